//! From one row's logits to its likeliest tokens.

use crate::graph::{
    NO_TOKEN, Row,
    search::{CHUNK, Candidate, IMPOSSIBLE, NOT_FINITE, Rules, Summary},
};

const FAULT: Candidate = Candidate { value: 0.0, token: NOT_FINITE };

/// The logits, with those of forbidden tokens made impossible.
fn allowed(row: &Row, rules: &Rules, logits: &[f32]) -> Vec<f32> {
    let mut allowed = logits.to_vec();
    for &token in rules.banned.iter().chain([&row.banned_token]) {
        if let Some(logit) = allowed.get_mut(token as usize) {
            *logit = IMPOSSIBLE;
        }
    }
    allowed
}

fn largest(values: &[f32]) -> f32 {
    values.iter().copied().fold(IMPOSSIBLE, f32::max)
}

pub fn summarize(row: &Row, rules: &Rules, logits: &[f32], summaries: &mut [Summary]) {
    let allowed = allowed(row, rules, logits);
    for (index, ((logits, allowed), summary)) in
        logits.chunks(CHUNK).zip(allowed.chunks(CHUNK)).zip(summaries).enumerate()
    {
        if !logits.iter().all(|logit| logit.is_finite()) {
            *summary = Summary { best: FAULT, largest: 0.0, sum: 0.0 };
            continue;
        }
        let value = largest(allowed);
        let place = allowed.iter().position(|&logit| logit == value).unwrap_or(0);
        let counted = if rules.renormalize { allowed } else { logits };
        let largest = largest(counted);
        let sum = counted.iter().filter(|&&logit| logit > IMPOSSIBLE).map(|logit| (logit - largest).exp()).sum();
        *summary = Summary { best: Candidate { value, token: (index * CHUNK + place) as u32 }, largest, sum };
    }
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
    for (token, value) in (0..).zip(allowed(row, rules, logits)) {
        if value > candidates[candidates.len() - 1].value {
            let place = candidates.partition_point(|kept| kept.value >= value);
            candidates[place..].rotate_right(1);
            candidates[place] = Candidate { value, token };
        }
    }

    let largest = summaries.iter().map(|summary| summary.largest).fold(IMPOSSIBLE, f32::max);
    let sum: f32 = summaries.iter().map(|summary| summary.sum * (summary.largest - largest).exp()).sum();
    for candidate in candidates {
        candidate.value = candidate.value - largest - sum.ln();
    }
}
