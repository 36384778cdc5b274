// One step of beam search, with the semantics of transformers. One beam makes it greedy search.
//
// One workgroup owns a sentence. It ranks its beams' candidates, sets aside those that end the
// sentence, and makes the best of the rest the new beams. A new beam takes over its parent's cache
// by copying a line of cell numbers: no key or value moves.
// Reference: cpu::search::beam_step.
//
// include: lib/rows.wgsl lib/grid.wgsl lib/candidates.wgsl lib/sentences.wgsl

@group(0) @binding(0) var<storage, read> rows: Rows;
@group(0) @binding(1) var<storage, read> candidates: array<Candidate>; // [rows, CANDIDATES]
@group(0) @binding(2) var<storage, read_write> sentences: array<Sentence>;
@group(0) @binding(3) var<storage, read_write> outcomes: Outcomes;

const STOP_WHEN_FULL = 0u;
const STOP_NEVER = 2u;
const NO_BEAM = 0xffffffffu;

var<workgroup> totals: array<f32, BEAMS * CANDIDATES>; // beam's score + candidate's
var<workgroup> ranking: array<u32, CANDIDATES>;        // the best of them, as indices
var<workgroup> parents: array<u32, BEAMS>;
var<workgroup> best_parent: u32;                       // of a new best finished translation

// How many totals come before this one. Each beam's are in order already.
fn rank_of(i: u32) -> u32 {
    var rank = 0u;
    for (var beam = 0u; beam < BEAMS; beam++) {
        for (var other = beam * CANDIDATES; other < (beam + 1u) * CANDIDATES; other++) {
            if rank >= CANDIDATES || !beats(Candidate(totals[other], other), Candidate(totals[i], i)) {
                break;
            }
            rank++;
        }
    }
    return rank;
}

fn penalised(score: f32, length: u32) -> f32 {
    return score / pow(f32(length), LENGTH_PENALTY);
}

// Inserts a score among the BEAMS best finished ones, and says whether it is now the best.
fn record_finished(slot: u32, score: f32) -> bool {
    let sentence = &sentences[slot];
    var place = (*sentence).finished_count;
    while place > 0u && score > (*sentence).finished_scores[place - 1u] {
        if place < BEAMS {
            (*sentence).finished_scores[place] = (*sentence).finished_scores[place - 1u];
        }
        place--;
    }
    if place < BEAMS {
        (*sentence).finished_scores[place] = score;
    }
    (*sentence).finished_count = min((*sentence).finished_count + 1u, BEAMS);
    return place == 0u;
}

fn search_is_over(slot: u32, length: u32) -> bool {
    let sentence = &sentences[slot];
    if (*sentence).finished_count < BEAMS {
        return false;
    }
    let hoped_length = select(length, (*sentence).max_tokens, EARLY_STOPPING == STOP_NEVER && LENGTH_PENALTY > 0.0);
    let can_improve = penalised((*sentence).scores[0], hoped_length) > (*sentence).finished_scores[BEAMS - 1u];
    return EARLY_STOPPING == STOP_WHEN_FULL || !can_improve;
}

// The decisions, made by one invocation.
fn choose(slot: u32, first_row: u32, position: u32) {
    let sentence = &sentences[slot];
    let outcome = &outcomes.at[slot];
    let length = position + 1u;
    let at_limit = length == (*sentence).max_tokens;

    var not_finite = false;
    for (var beam = 0u; beam < BEAMS; beam++) {
        not_finite |= candidates[(first_row + beam) * CANDIDATES].token == NOT_FINITE;
        parents[beam] = beam;
    }
    best_parent = NO_BEAM;

    var live = 0u;
    for (var rank = 0u; rank < CANDIDATES && !not_finite; rank++) {
        let i = ranking[rank];
        let token = candidates[first_row * CANDIDATES + i].token;
        if token == END_TOKEN || at_limit {
            let score = penalised(totals[i], length);
            if rank < BEAMS && totals[i] > DEAD_BEAM && record_finished(slot, score) {
                best_parent = i / CANDIDATES;
                (*outcome).length = length;
                (*outcome).score = score;
                (*outcome).tokens[position] = token;
            }
        } else if live < BEAMS {
            parents[live] = i / CANDIDATES;
            (*sentence).scores[live] = totals[i];
            (*sentence).tokens[live][position] = token;
            live++;
        }
    }

    (*sentence).length = length;
    if live < BEAMS || search_is_over(slot, length) {
        (*outcome).not_finite = u32(not_finite || (*sentence).finished_count == 0u);
        (*outcome).steps = length;
        (*outcome).ticket = (*sentence).ticket;
        (*sentence).ticket = 0u;
    }
}

@compute @workgroup_size(THREADS)
fn main(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let first_row = workgroup_index(grid) * BEAMS;
    if first_row >= rows.count {
        return;
    }
    let slot = rows.at[first_row].slot;
    let position = rows.at[first_row].position;
    let sentence = &sentences[slot];

    for (var i = thread; i < BEAMS * CANDIDATES; i += THREADS) {
        totals[i] = (*sentence).scores[i / CANDIDATES] + candidates[first_row * CANDIDATES + i].value;
    }
    workgroupBarrier();
    for (var i = thread; i < BEAMS * CANDIDATES; i += THREADS) {
        let rank = rank_of(i);
        if rank < CANDIDATES {
            ranking[rank] = i;
        }
    }
    storageBarrier();
    workgroupBarrier();
    if thread == 0u {
        choose(slot, first_row, position);
    }
    workgroupBarrier();

    // An invocation owns a position across all beams, so it can reorder them in place.
    for (var at = thread; at <= position; at += THREADS) {
        var tokens: array<u32, BEAMS>;
        var cells: array<u32, BEAMS>;
        for (var beam = 0u; beam < BEAMS; beam++) { // unroll
            cells[beam] = (*sentence).cells[parents[beam]][at];
            if at < position {
                tokens[beam] = (*sentence).tokens[parents[beam]][at];
            }
        }
        if best_parent != NO_BEAM && at < position {
            outcomes.at[slot].tokens[at] = (*sentence).tokens[best_parent][at];
        }
        for (var beam = 0u; beam < BEAMS; beam++) { // unroll
            (*sentence).cells[beam][at] = cells[beam];
            if at < position {
                (*sentence).tokens[beam][at] = tokens[beam];
            }
        }
    }
}
