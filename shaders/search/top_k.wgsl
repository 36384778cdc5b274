// Each row's CANDIDATES likeliest allowed tokens, best first, with their log-probabilities.
//
// One workgroup owns a row, and each invocation some of its chunks. Every round takes the best
// token that is left; only the invocation that held it then has to look for its next.
// Reference: cpu::ranking::top_k.
//
// include: lib/grid.wgsl lib/reduce.wgsl lib/softmax.wgsl lib/logit_rules.wgsl

@group(0) @binding(0) var<storage, read> rows: Rows;
@group(0) @binding(1) var<storage, read> logits: array<f32>;                 // [rows, VOCABULARY]
@group(0) @binding(2) var<storage, read> summaries: array<Summary>;          // [rows, CHUNKS]
@group(0) @binding(3) var<storage, read_write> candidates: array<Candidate>; // [rows, CANDIDATES]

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
            let candidate = apply_rules(logits[row * VOCABULARY + token], token, rows.at[row].banned_token);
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

    var best = NO_CANDIDATE;
    var largest: f32 = MASKED;
    var faults = 0.0;
    for (var chunk = thread.index; chunk < CHUNKS; chunk += THREADS) {
        let summary = summaries[row * CHUNKS + chunk];
        if beats(summary.best, best) {
            best = summary.best;
        }
        largest = max(largest, summary.largest);
        faults += f32(summary.best.token == NOT_FINITE);
    }
    largest = workgroup_max(thread, largest);
    var sum = 0.0;
    for (var chunk = thread.index; chunk < CHUNKS; chunk += THREADS) {
        let summary = summaries[row * CHUNKS + chunk];
        sum += summary.sum * softmax_numerator(summary.largest, largest);
    }
    let totals = workgroup_sum4(thread, vec4f(sum, faults, 0.0, 0.0));
    let forced_token = rows.at[row].forced_token;

    for (var rank = 0u; rank < CANDIDATES; rank++) {
        // A token fits an f32 exactly, so the lowest among equals is a maximum too.
        let value = workgroup_max(thread, best.value);
        let token = -workgroup_max(thread, select(-1e9, -f32(min(best.token, VOCABULARY)), best.value == value));
        let winner = Candidate(value, u32(token));

        if thread.index == 0u {
            var result = Candidate(winner.value - largest - log(totals.x), winner.token);
            if totals.y > 0.0 {
                result = Candidate(0.0, NOT_FINITE);
            } else if forced_token != NO_TOKEN {
                result = Candidate(select(IMPOSSIBLE, 0.0, rank == 0u), forced_token);
            }
            candidates[row * CANDIDATES + rank] = result;
        }
        if best.token == winner.token && rank + 1u < CANDIDATES {
            best = best_after(winner, row, thread.index);
        }
    }
}
