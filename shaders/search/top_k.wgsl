// Each row's CANDIDATES likeliest allowed tokens, best first, with their log-probabilities.
//
// Every round takes the best token that is left; only the invocation that held it then has to
// look for its next.
// Reference: cpu::ranking::top_k.
//
// include: lib/choice.wgsl lib/logit_rules.wgsl

// The best of this invocation's tokens that comes after `taken`.
fn best_after(taken: Candidate, row: u32, thread: u32) -> Candidate {
    var best = NO_CANDIDATE;
    for (var chunk = thread; chunk < CHUNKS; chunk += THREADS) {
        let first_choice = summaries[row * CHUNKS + chunk].best;
        if beats(taken, first_choice) {
            if beats(first_choice, best) {
                best = first_choice;
            }
            continue;
        }
        for (var token = chunk * CHUNK; token < min((chunk + 1u) * CHUNK, VOCABULARY); token++) {
            let candidate = apply_rules(logits[row * VOCABULARY + token], token, rows.at[row].must_go_on);
            if beats(taken, candidate) && beats(candidate, best) {
                best = candidate;
            }
        }
    }
    return best;
}

@compute @workgroup_size(THREADS)
fn main(grid: Grid, thread: Thread) {
    let row = workgroup_index(grid);
    if row >= rows.count {
        return;
    }

    let whole = survey(row, thread);
    var best = whole.own_best;
    for (var rank = 0u; rank < CANDIDATES; rank++) {
        let winner = workgroup_best(thread, best);
        if thread.index == 0u {
            write_choice(row, rank, winner, whole);
        }
        if best.token == winner.token && rank + 1u < CANDIDATES {
            best = best_after(winner, row, thread.index);
        }
    }
}
