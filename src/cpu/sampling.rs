//! Drawing a token at random.

use super::ranking::banned;
use crate::graph::{
    Row,
    search::{Candidate, IMPOSSIBLE, Rules, Sampling},
};

/// The PCG hash of Jarzynski and Olano (2020).
fn hash(value: u32) -> u32 {
    let state = value.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
    let word = ((state >> ((state >> 28) + 4)) ^ state).wrapping_mul(277_803_737);
    (word >> 22) ^ word
}

/// A draw from the exponential distribution that depends on nothing but its arguments.
fn waiting_time(row: &Row, token: u32) -> f32 {
    let bits = hash(hash(hash(row.seed).wrapping_add(row.position)) ^ hash(token));
    -(-((bits as f32 + 0.5) * 2f32.powi(-32)).min(0.999_999_9)).ln_1p()
}

/// Each kept token waits a random time, divided by its probability, and the first to come wins.
pub fn sample(row: &Row, rules: &Rules, sampling: Sampling, logits: &[f32]) -> Candidate {
    let mut kept: Vec<_> = (0..).zip(logits).map(|(token, &value)| Candidate { value, token }).collect();
    banned(row, rules).filter(|&token| token < logits.len()).for_each(|token| kept[token].value = IMPOSSIBLE);
    let largest = kept.iter().map(|candidate| candidate.value).fold(IMPOSSIBLE, f32::max);
    let log_weight = |candidate: &Candidate| (candidate.value - largest) / sampling.temperature;
    let best_first = |a: &Candidate, b: &Candidate| b.value.total_cmp(&a.value);

    if (1..kept.len()).contains(&sampling.top_k) {
        let least = kept.select_nth_unstable_by(sampling.top_k - 1, best_first).1.value;
        kept.retain(|candidate| candidate.value >= least);
    }
    if sampling.top_p < 1.0 {
        kept.sort_unstable_by(best_first);
        let weight = |candidate: &Candidate| f64::from(log_weight(candidate).exp());
        let mut missing = f64::from(sampling.top_p) * kept.iter().map(weight).sum::<f64>();
        let last = kept.iter().find(|candidate| {
            missing -= weight(candidate);
            missing <= 0.0
        });
        let least = last.map_or(IMPOSSIBLE, |candidate| candidate.value);
        kept.retain(|candidate| candidate.value >= least);
    }

    let arrival = |candidate: Candidate| (waiting_time(row, candidate.token).ln() - log_weight(&candidate), candidate);
    kept.into_iter().map(arrival).min_by(|a, b| a.0.total_cmp(&b.0)).expect("the best token is kept").1
}
