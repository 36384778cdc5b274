//! The ops that move the search state along. They are bookkeeping, so the fast CPU executor uses them too.

use std::ops::DerefMut;

use bytemuck::cast_slice;

use crate::graph::{
    NO_TOKEN, Op, Row, Span, TensorId,
    search::{
        Candidate, DEAD_BEAM, EarlyStopping, Found, Layout, NOT_FINITE, Outcome, Progress, Results, Rules, Sequence,
    },
};

/// Runs `op` over the row table `table` if it is one of these ops, and says whether it was.
pub fn move_search(op: &Op, table: TensorId, tensors: &mut [impl DerefMut<Target = [u32]>]) -> bool {
    const CHECKED: &str = "the graph was checked";
    match *op {
        Op::Patch { state } => {
            let [table, state] = tensors.get_disjoint_mut([table.0, state.0]).expect(CHECKED);
            patch(cast_slice(&table[1..][..2 * table[0] as usize]), state);
        }
        Op::Schedule { sequences, outcomes, layout, ref rules } => {
            let words = Row::table(&schedule(&mut tensors[sequences.0], layout, rules));
            tensors[outcomes.0][0] = tensors[outcomes.0][0].wrapping_add(words[0]);
            tensors[table.0][..words.len()].copy_from_slice(&words);
        }
        Op::BeamStep { candidates, sequences, outcomes, layout, ref rules } => {
            let ids = [table, candidates, sequences, outcomes].map(|id| id.0);
            let [table, candidates, state, outcomes] = tensors.get_disjoint_mut(ids).expect(CHECKED);
            beam_step(Row::live(table), cast_slice(candidates), state, outcomes, layout, rules);
        }
        _ => return false,
    }
    true
}

fn patch(changes: &[[u32; 2]], state: &mut [u32]) {
    for &[address, value] in changes {
        state[address as usize] = value;
    }
}

/// One row for each beam of each unfinished sequence.
fn schedule(state: &mut [u32], layout: Layout, rules: &Rules) -> Vec<Row> {
    let mut rows = Vec::new();
    for slot in 0..layout.slots {
        let Sequence { progress, tokens, page_table, .. } = layout.sequence(state, slot);
        if progress.ticket == 0 {
            continue;
        }
        let position = progress.prompt_length + progress.length - 1;
        let last = rules.last_token.filter(|_| progress.length + 1 == progress.max_tokens);
        let first = (progress.length == 0).then_some(progress.first_token);
        rows.extend((0..layout.beams).map(|beam| {
            let read = beam_to_read(beam, progress.length);
            Row {
                token: tokens[read * layout.max_length + position as usize],
                position,
                kv_slot: page_table[beam * layout.max_length + position as usize],
                own: Span { first: layout.page_table_address(slot, read) as u32, count: position + 1 },
                source: Span { first: layout.source_address(slot) as u32, count: progress.source_length },
                slot: slot as u32,
                forced_token: last.or(first).unwrap_or(NO_TOKEN),
                must_go_on: u32::from(progress.length < progress.min_tokens),
                choice: progress.choice,
            }
        }));
    }
    rows
}

/// Only the first beam is given the prompt. The others read it there until they have a token.
fn beam_to_read(beam: usize, new_tokens: u32) -> usize {
    if new_tokens == 0 { 0 } else { beam }
}

/// Gives each sequence that has rows its next beams, and sets aside those that have ended.
fn beam_step(
    rows: &[Row],
    candidates: &[Candidate],
    state: &mut [u32],
    outcomes: &mut [u32],
    layout: Layout,
    rules: &Rules,
) {
    let per_sequence = layout.beams * rules.candidates(layout.beams);
    for (rows, candidates) in rows.chunks(layout.beams).zip(candidates.chunks(per_sequence)) {
        let slot = rows[0].slot as usize;
        let (mut sequence, mut results) = (layout.sequence(state, slot), layout.results(outcomes, slot));
        sequence.progress.length += 1;

        let not_finite = candidates.iter().any(|candidate| candidate.token == NOT_FINITE);
        let stopped = not_finite || extend_beams(&mut sequence, candidates, &mut results, rules) < layout.beams;
        let (over, progress) = (stopped || search_is_over(&sequence), sequence.progress);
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

fn penalised(score: f32, length: u32, sequence: &Sequence<'_>) -> f32 {
    score / (length as f32).powf(sequence.progress.length_penalty)
}

/// Gives the sequence its next beams, and returns how many there are.
fn extend_beams(
    sequence: &mut Sequence<'_>,
    candidates: &[Candidate],
    results: &mut Results<'_>,
    rules: &Rules,
) -> usize {
    let beams = sequence.scores.len();
    let (per_beam, stride) = (candidates.len() / beams, sequence.tokens.len() / beams);
    let (prompt, length) = (sequence.progress.prompt_length as usize, sequence.progress.length);
    let known = prompt + length as usize - 1;

    let mut ranked: Vec<(f32, usize, u32)> = (candidates.iter().enumerate())
        .map(|(i, candidate)| (sequence.scores[i / per_beam] + candidate.value, i / per_beam, candidate.token))
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));

    let each_beam = |table: &[u32]| table.chunks(stride).map(|beam| beam[..known].to_vec()).collect::<Vec<_>>();
    let (old_tokens, old_page_tables) = (each_beam(sequence.tokens), each_beam(sequence.page_table));
    let mut live = 0;
    for (rank, &(total, beam, token)) in ranked[..per_beam].iter().enumerate() {
        let parent = beam_to_read(beam, length - 1);
        let extended = [&old_tokens[parent][..], &[token]].concat();
        // One beam is never replaced, so the host may read its tokens as they come.
        if beams == 1 {
            results.found[0].1[length as usize - 1] = token;
        }
        if rules.end_tokens.contains(&token) || length == sequence.progress.max_tokens {
            let score = penalised(total, length, sequence);
            if let Some(entry) = (rank < beams && total > DEAD_BEAM).then(|| record(sequence, results, score)).flatten()
            {
                *results.found[entry].0 = Found { length, score };
                results.found[entry].1[..length as usize].copy_from_slice(&extended[prompt..]);
            }
        } else if live < beams {
            sequence.scores[live] = total;
            sequence.tokens[live * stride..][..=known].copy_from_slice(&extended);
            sequence.page_table[live * stride..][..known].copy_from_slice(&old_page_tables[parent]);
            live += 1;
        }
    }
    live
}

/// Inserts a score among the best finished ones. If it is to be kept, says in which result.
fn record(sequence: &mut Sequence<'_>, results: &Results<'_>, score: f32) -> Option<usize> {
    let (before, kept) = (sequence.progress.finished_count as usize, results.found.len());
    let mut scores = sequence.finished_scores[..before].to_vec();
    let place = scores.partition_point(|&kept| kept >= score);
    scores.insert(place, score);
    scores.truncate(sequence.finished_scores.len());
    sequence.finished_scores[..scores.len()].copy_from_slice(&scores);
    sequence.progress.finished_count = scores.len() as u32;

    let worst = (0..kept).min_by(|&a, &b| results.found[a].0.score.total_cmp(&results.found[b].0.score));
    if before < kept { Some(before) } else { worst.filter(|_| place < kept) }
}

fn search_is_over(sequence: &Sequence<'_>) -> bool {
    let beams = sequence.scores.len();
    if (sequence.progress.finished_count as usize) < beams {
        return false;
    }
    let Progress { early_stopping, length_penalty, length, max_tokens, .. } = *sequence.progress;
    if early_stopping == EarlyStopping::WhenFull as u32 {
        return true;
    }
    let hoped_length =
        if early_stopping == EarlyStopping::Never as u32 && length_penalty > 0.0 { max_tokens } else { length };
    penalised(sequence.scores[0], hoped_length, sequence) <= sequence.finished_scores[beams - 1]
}
