// Discourages repetition: lowers the logit of each token that the row has used, and forbids any
// that would complete a run of NGRAM tokens for the second time.
//
// One invocation owns a chunk of the logits. It reads the row's history and marks its own tokens in
// the bits of a word, so a token that came often is still lowered once, with no atomics.
// Reference: cpu::ranking::penalize.
//
// include: lib/rows.wgsl lib/grid.wgsl lib/softmax.wgsl lib/candidates.wgsl

@group(0) @binding(0) var<storage, read> rows: Rows;
@group(0) @binding(1) var<storage, read> cells: array<u32>;         // the search state, as words
@group(0) @binding(2) var<storage, read> summaries: array<Summary>; // [rows, CHUNKS]
@group(0) @binding(3) var<storage, read_write> logits: array<f32>;  // [rows, VOCABULARY]

const_assert CHUNK == 32u;

// Whether the ngram - 1 tokens before `at` are also the last ones before `end`.
fn follows_same_run(at: u32, end: u32, ngram: u32) -> bool {
    var same = true;
    for (var back = 1u; back < ngram && same; back++) {
        same = cells[at - back] == cells[end - back];
    }
    return same;
}

// The logit whose score is zero. Beam search scores by log-probability, as in transformers.
fn zero_score(row: u32) -> f32 {
    if !HAS_SUMMARIES {
        return 0.0;
    }
    var largest: f32 = MASKED;
    for (var chunk = row * CHUNKS; chunk < (row + 1u) * CHUNKS; chunk++) {
        largest = max(largest, summaries[chunk].largest);
    }
    var sum = 0.0;
    for (var chunk = row * CHUNKS; chunk < (row + 1u) * CHUNKS; chunk++) {
        sum += summaries[chunk].sum * softmax_numerator(summaries[chunk].largest, largest);
    }
    return largest + log(sum);
}

@compute @workgroup_size(THREADS)
fn main(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let at = invocation_place(grid, thread, CHUNKS);
    if at.row >= rows.count {
        return;
    }
    let ngram = select(rows.at[at.row].ngram, NGRAM, rows.at[at.row].ngram == 0u);
    if ngram == 0u && REPETITION == 1.0 {
        return;
    }
    // A beam's tokens lie this far before its cells.
    let start = rows.at[at.row].own.first - LINES_WORDS;
    let end = start + rows.at[at.row].own.count;

    var used = 0u;
    var forbidden = 0u;
    for (var place = start; place < end; place++) {
        let token = cells[place];
        if token / CHUNK == at.column {
            used |= 1u << (token % CHUNK);
            if ngram > 0u && place + 1u >= start + ngram && follows_same_run(place, end, ngram) {
                forbidden |= 1u << (token % CHUNK);
            }
        }
    }

    let first = at.row * VOCABULARY + at.column * CHUNK;
    if REPETITION != 1.0 && used != 0u {
        let zero = zero_score(at.row);
        for (; used != 0u; used &= used - 1u) {
            let score = logits[first + firstTrailingBit(used)] - zero;
            logits[first + firstTrailingBit(used)] = zero + select(score / REPETITION, score * REPETITION, score < 0.0);
        }
    }
    for (; forbidden != 0u; forbidden &= forbidden - 1u) {
        logits[first + firstTrailingBit(forbidden)] = IMPOSSIBLE;
    }
}
