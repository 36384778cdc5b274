//! From one row's logits to its likeliest tokens.

use bytemuck::cast;
use rayon::prelude::*;
use wide::f32x8;

use crate::graph::{
    NO_TOKEN, Row,
    search::{CHUNK, Candidate, IMPOSSIBLE, NOT_FINITE, Rules, Summary},
};

const FAULT: Candidate = Candidate { value: 0.0, token: NOT_FINITE };

fn banned<'a>(row: &'a Row, rules: &'a Rules) -> impl Iterator<Item = usize> + 'a {
    rules.banned.iter().chain([&row.banned_token]).map(|&token| token as usize)
}

/// A chunk as vectors, since the exponentials of a vocabulary would otherwise take a fifth of a step.
type Chunk = [f32x8; CHUNK / 8];

fn largest(chunk: Chunk) -> f32 {
    chunk.into_iter().fold(f32x8::splat(IMPOSSIBLE), f32x8::fast_max).to_array().into_iter().fold(IMPOSSIBLE, f32::max)
}

pub fn summarize(row: &Row, rules: &Rules, logits: &[f32], summaries: &mut [Summary]) {
    (logits.par_chunks(CHUNK), summaries).into_par_iter().enumerate().with_min_len(256).for_each(
        |(index, (logits, summary))| {
            *summary = summarize_chunk(row, rules, index * CHUNK, logits);
        },
    );
}

fn summarize_chunk(row: &Row, rules: &Rules, first: usize, logits: &[f32]) -> Summary {
    let mut all = [IMPOSSIBLE; CHUNK];
    all[..logits.len()].copy_from_slice(logits);
    if !cast::<_, Chunk>(all).iter().all(|logits| logits.is_finite().all()) {
        return Summary { best: FAULT, largest: 0.0, sum: 0.0 };
    }
    let mut allowed = all;
    for token in banned(row, rules).filter(|token| (first..first + CHUNK).contains(token)) {
        allowed[token - first] = IMPOSSIBLE;
    }
    let value = largest(cast(allowed));
    // Backwards and without an early exit, which would be mispredicted.
    let place = (0..CHUNK).rev().fold(0, |place, i| if allowed[i] == value { i } else { place });

    let counted: Chunk = cast(if rules.renormalize { allowed } else { all });
    let largest = largest(counted);
    let mut sums = f32x8::ZERO;
    for logits in counted {
        sums += (logits - largest).exp();
    }
    let sum = if largest > IMPOSSIBLE { sums.reduce_add() } else { 0.0 };
    Summary { best: Candidate { value, token: (first + place) as u32 }, largest, sum }
}

/// Fills `candidates` with the likeliest allowed tokens, best first; ties go to the lower token.
pub fn top_k(row: &Row, rules: &Rules, logits: &[f32], summaries: &[Summary], candidates: &mut [Candidate]) {
    if summaries.iter().any(|summary| summary.best.token == NOT_FINITE) {
        return candidates.fill(FAULT);
    }
    if row.forced_token != NO_TOKEN {
        candidates.fill(Candidate { value: IMPOSSIBLE, token: row.forced_token });
        candidates[0].value = 0.0;
        return;
    }

    candidates.fill(Candidate { value: f32::MIN, token: NO_TOKEN });
    let mut worst = f32::MIN;
    for (token, &logit) in logits.iter().enumerate() {
        if logit > worst {
            let value = if banned(row, rules).any(|banned| banned == token) { IMPOSSIBLE } else { logit };
            let place = candidates.partition_point(|kept| kept.value >= value);
            if place < candidates.len() {
                candidates[place..].rotate_right(1);
                candidates[place] = Candidate { value, token: token as u32 };
                worst = candidates[candidates.len() - 1].value;
            }
        }
    }

    let largest = summaries.iter().map(|summary| summary.largest).fold(IMPOSSIBLE, f32::max);
    let sum: f32 = summaries.iter().map(|summary| summary.sum * (summary.largest - largest).exp()).sum();
    for candidate in candidates {
        candidate.value = candidate.value - largest - sum.ln();
    }
}
