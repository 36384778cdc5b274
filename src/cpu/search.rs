//! The ops that move the search state along.

use crate::graph::{
    NO_TOKEN, Row, Span,
    search::{Candidate, DEAD_BEAM, EarlyStopping, Layout, NOT_FINITE, Outcome, Rules, Sentence},
};

pub fn patch(changes: &[[u32; 2]], state: &mut [u32]) {
    for &[address, value] in changes {
        state[address as usize] = value;
    }
}

/// One row for each beam of each unfinished sentence.
pub fn schedule(state: &mut [u32], layout: Layout, rules: &Rules) -> Vec<Row> {
    let mut rows = Vec::new();
    for slot in 0..layout.slots {
        let Sentence { progress, tokens, cells, .. } = layout.sentence(state, slot);
        if progress.ticket == 0 {
            continue;
        }
        let position = progress.length;
        let last = rules.last_token.filter(|_| position + 1 == progress.max_tokens);
        let given = (position < progress.forced_count).then(|| tokens[position as usize]);
        rows.extend((0..layout.beams).map(|beam| {
            let at = beam * layout.max_tokens + position as usize;
            Row {
                token: if position == 0 { rules.start_token } else { tokens[at - 1] },
                position,
                cell: cells[at],
                own: Span { first: layout.cells_address(slot, beam) as u32, count: position + 1 },
                source: Span { first: layout.source_address(slot) as u32, count: progress.source_length },
                slot: slot as u32,
                forced_token: last.or(given).unwrap_or(NO_TOKEN),
                banned_token: if position < progress.min_tokens { rules.end_token } else { NO_TOKEN },
            }
        }));
    }
    rows
}

pub fn beam_step(
    rows: &[Row],
    candidates: &[Candidate],
    state: &mut [u32],
    outcomes: &mut [u32],
    layout: Layout,
    rules: &Rules,
) {
    for (rows, candidates) in rows.chunks(layout.beams).zip(candidates.chunks(layout.beams * layout.candidates())) {
        let slot = rows[0].slot as usize;
        let mut sentence = layout.sentence(state, slot);
        let (outcome, best_tokens) = layout.outcome(outcomes, slot);
        sentence.progress.length += 1;

        let not_finite = candidates.iter().any(|candidate| candidate.token == NOT_FINITE);
        let stopped = not_finite || extend_beams(&mut sentence, candidates, outcome, best_tokens, rules) < layout.beams;
        if stopped || search_is_over(&sentence, rules) {
            outcome.not_finite = u32::from(not_finite || sentence.progress.finished_count == 0);
            outcome.steps = sentence.progress.length;
            outcome.ticket = std::mem::take(&mut sentence.progress.ticket);
        }
    }
}

fn penalised(score: f32, length: u32, rules: &Rules) -> f32 {
    score / (length as f32).powf(rules.length_penalty)
}

/// Gives the sentence its next beams, and returns how many there are.
fn extend_beams(
    sentence: &mut Sentence<'_>,
    candidates: &[Candidate],
    outcome: &mut Outcome,
    best_tokens: &mut [u32],
    rules: &Rules,
) -> usize {
    let beams = sentence.scores.len();
    let (per_beam, stride) = (candidates.len() / beams, sentence.tokens.len() / beams);
    let length = sentence.progress.length as usize;

    let mut ranked: Vec<(f32, usize, u32)> = (candidates.iter().enumerate())
        .map(|(i, candidate)| (sentence.scores[i / per_beam] + candidate.value, i / per_beam, candidate.token))
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));

    let lines = |table: &[u32]| table.chunks(stride).map(|line| line[..length].to_vec()).collect::<Vec<_>>();
    let (old_tokens, old_cells) = (lines(sentence.tokens), lines(sentence.cells));
    let mut live = 0;
    for (rank, &(total, parent, token)) in ranked[..per_beam].iter().enumerate() {
        let extended = [&old_tokens[parent][..length - 1], &[token]].concat();
        if token == rules.end_token || length == sentence.progress.max_tokens as usize {
            let score = penalised(total, length as u32, rules);
            if rank < beams && total > DEAD_BEAM && record_finished(sentence, score) {
                (outcome.length, outcome.score) = (length as u32, score);
                best_tokens[..length].copy_from_slice(&extended);
            }
        } else if live < beams {
            sentence.scores[live] = total;
            sentence.tokens[live * stride..][..length].copy_from_slice(&extended);
            sentence.cells[live * stride..][..length].copy_from_slice(&old_cells[parent]);
            live += 1;
        }
    }
    live
}

/// Inserts a score among the best finished ones, and says whether it is now the best.
fn record_finished(sentence: &mut Sentence<'_>, score: f32) -> bool {
    let mut scores = sentence.finished_scores[..sentence.progress.finished_count as usize].to_vec();
    let place = scores.partition_point(|&kept| kept >= score);
    scores.insert(place, score);
    scores.truncate(sentence.finished_scores.len());
    sentence.finished_scores[..scores.len()].copy_from_slice(&scores);
    sentence.progress.finished_count = scores.len() as u32;
    place == 0
}

fn search_is_over(sentence: &Sentence<'_>, rules: &Rules) -> bool {
    let beams = sentence.scores.len();
    if (sentence.progress.finished_count as usize) < beams {
        return false;
    }
    let hoped_length = match rules.early_stopping {
        EarlyStopping::WhenFull => return true,
        EarlyStopping::Never if rules.length_penalty > 0.0 => sentence.progress.max_tokens,
        EarlyStopping::Heuristic | EarlyStopping::Never => sentence.progress.length,
    };
    penalised(sentence.scores[0], hoped_length, rules) <= sentence.finished_scores[beams - 1]
}
