//! The ops that move the search state along.

use crate::graph::{
    NO_TOKEN, Row, Span,
    search::{Candidate, DEAD_BEAM, EarlyStopping, Found, Layout, NOT_FINITE, Outcome, Results, Rules, Sentence},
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
        let position = progress.prompt_length + progress.length - 1;
        let last = rules.last_token.filter(|_| progress.length + 1 == progress.max_tokens);
        let first = (progress.length == 0).then_some(progress.first_token);
        rows.extend((0..layout.beams).map(|beam| {
            let line = line_of(beam, progress.length);
            Row {
                token: tokens[line * layout.max_length + position as usize],
                position,
                cell: cells[beam * layout.max_length + position as usize],
                own: Span { first: layout.cells_address(slot, line) as u32, count: position + 1 },
                source: Span { first: layout.source_address(slot) as u32, count: progress.source_length },
                slot: slot as u32,
                forced_token: last.or(first).unwrap_or(NO_TOKEN),
                must_go_on: u32::from(progress.length < progress.min_tokens),
                seed: progress.seed,
                ngram: progress.ngram,
            }
        }));
    }
    rows
}

/// Only the first beam is given the prompt. The others read it there until they have a token.
fn line_of(beam: usize, new_tokens: u32) -> usize {
    if new_tokens == 0 { 0 } else { beam }
}

pub fn beam_step(
    rows: &[Row],
    candidates: &[Candidate],
    state: &mut [u32],
    outcomes: &mut [u32],
    layout: Layout,
    rules: &Rules,
) {
    let per_sentence = layout.beams * rules.candidates(layout.beams);
    for (rows, candidates) in rows.chunks(layout.beams).zip(candidates.chunks(per_sentence)) {
        let slot = rows[0].slot as usize;
        let (mut sentence, mut results) = (layout.sentence(state, slot), layout.results(outcomes, slot));
        sentence.progress.length += 1;

        let not_finite = candidates.iter().any(|candidate| candidate.token == NOT_FINITE);
        let stopped = not_finite || extend_beams(&mut sentence, candidates, &mut results, rules) < layout.beams;
        let (over, progress) = (stopped || search_is_over(&sentence, rules), sentence.progress);
        let status = match over {
            false => Outcome::RUNNING,
            true if not_finite || progress.finished_count == 0 => Outcome::FAILED,
            true => Outcome::FINISHED,
        };
        let count = progress.finished_count.min(layout.kept as u32);
        *results.outcome = Outcome { ticket: progress.ticket, status, steps: progress.length, count };
        if over {
            progress.ticket = 0;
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
    results: &mut Results<'_>,
    rules: &Rules,
) -> usize {
    let beams = sentence.scores.len();
    let (per_beam, stride) = (candidates.len() / beams, sentence.tokens.len() / beams);
    let (prompt, length) = (sentence.progress.prompt_length as usize, sentence.progress.length);
    let known = prompt + length as usize - 1;

    let mut ranked: Vec<(f32, usize, u32)> = (candidates.iter().enumerate())
        .map(|(i, candidate)| (sentence.scores[i / per_beam] + candidate.value, i / per_beam, candidate.token))
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));

    let lines = |table: &[u32]| table.chunks(stride).map(|line| line[..known].to_vec()).collect::<Vec<_>>();
    let (old_tokens, old_cells) = (lines(sentence.tokens), lines(sentence.cells));
    let mut live = 0;
    for (rank, &(total, beam, token)) in ranked[..per_beam].iter().enumerate() {
        let parent = line_of(beam, length - 1);
        let extended = [&old_tokens[parent][..], &[token]].concat();
        // One beam is never replaced, so the host may read its tokens as they come.
        if beams == 1 {
            results.found[0].1[length as usize - 1] = token;
        }
        if rules.end_tokens.contains(&token) || length == sentence.progress.max_tokens {
            let score = penalised(total, length, rules);
            if let Some(entry) = (rank < beams && total > DEAD_BEAM).then(|| record(sentence, results, score)).flatten()
            {
                *results.found[entry].0 = Found { length, score };
                results.found[entry].1[..length as usize].copy_from_slice(&extended[prompt..]);
            }
        } else if live < beams {
            sentence.scores[live] = total;
            sentence.tokens[live * stride..][..=known].copy_from_slice(&extended);
            sentence.cells[live * stride..][..known].copy_from_slice(&old_cells[parent]);
            live += 1;
        }
    }
    live
}

/// Inserts a score among the best finished ones. If it is to be kept, says in which result.
fn record(sentence: &mut Sentence<'_>, results: &Results<'_>, score: f32) -> Option<usize> {
    let (before, kept) = (sentence.progress.finished_count as usize, results.found.len());
    let mut scores = sentence.finished_scores[..before].to_vec();
    let place = scores.partition_point(|&kept| kept >= score);
    scores.insert(place, score);
    scores.truncate(sentence.finished_scores.len());
    sentence.finished_scores[..scores.len()].copy_from_slice(&scores);
    sentence.progress.finished_count = scores.len() as u32;

    let worst = (0..kept).min_by(|&a, &b| results.found[a].0.score.total_cmp(&results.found[b].0.score));
    if before < kept { Some(before) } else { worst.filter(|_| place < kept) }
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
