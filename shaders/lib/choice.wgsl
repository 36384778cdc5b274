// What the kernels that choose a row's tokens share. One workgroup owns a row, and each invocation
// some of its chunks. Reference: cpu::ranking.
//
// include: lib/rows.wgsl lib/grid.wgsl lib/reduce.wgsl lib/softmax.wgsl lib/candidates.wgsl

@group(0) @binding(0) var<storage, read> rows: Rows;
@group(0) @binding(1) var<storage, read> logits: array<f32>;                 // [rows, VOCABULARY]
@group(0) @binding(2) var<storage, read> summaries: array<Summary>;          // [rows, CHUNKS]
@group(0) @binding(3) var<storage, read_write> candidates: array<Candidate>; // [rows, CANDIDATES]

struct Survey {
    own_best: Candidate, // of this invocation's chunks; the rest is of the whole row
    largest: f32,
    log_sum: f32,        // of exp(logit - largest)
    finite: bool,
}

fn survey(row: u32, thread: Thread) -> Survey {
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
    return Survey(best, largest, log(totals.x), totals.y == 0.0);
}

// A token fits an f32 exactly, so the lowest among equals is a maximum too.
fn workgroup_best(thread: Thread, own: Candidate) -> Candidate {
    let value = workgroup_max(thread, own.value);
    let token = -workgroup_max(thread, select(-1e9, -f32(min(own.token, VOCABULARY)), own.value == value));
    return Candidate(value, u32(token));
}

fn with_log_probability(chosen: Candidate, whole: Survey) -> Candidate {
    if !whole.finite {
        return Candidate(0.0, NOT_FINITE);
    }
    return Candidate(chosen.value - whole.largest - whole.log_sum, chosen.token);
}

// Writes the row's choice of this rank, unless it has a forced token, which is then certain.
fn write_choice(row: u32, rank: u32, chosen: Candidate, whole: Survey) {
    var result = with_log_probability(chosen, whole);
    if whole.finite && rows.at[row].forced_token != NO_TOKEN {
        result = Candidate(select(IMPOSSIBLE, 0.0, rank == 0u), rows.at[row].forced_token);
    }
    candidates[row * CANDIDATES + rank] = result;
}
