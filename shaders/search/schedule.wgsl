// Starts a step: writes the row table, with one row for each beam of each unfinished sentence.
//
// The rows are packed, so a sentence stops costing anything on the step after its last, long before
// the host hears of it. Each invocation takes a run of slots, and learns where its rows start by
// adding up the counts of those before it.
// Reference: cpu::search::schedule.
//
// include: lib/rows.wgsl lib/sentences.wgsl

@group(0) @binding(0) var<storage, read_write> rows: Rows;
@group(0) @binding(1) var<storage, read> sentences: array<Sentence>; // [SLOTS]
@group(0) @binding(2) var<storage, read_write> outcomes: Outcomes;

const RUN = (SLOTS + THREADS - 1u) / THREADS;

var<workgroup> counts: array<u32, THREADS>;

fn next_row(slot: u32, beam: u32) -> Row {
    let sentence = &sentences[slot];
    let length = (*sentence).length;
    let position = (*sentence).prompt_length + length - 1u;
    let line = line_of(beam, length);

    var forced = select(NO_TOKEN, (*sentence).first_token, length == 0u);
    if LAST_TOKEN != NO_TOKEN && length + 1u == (*sentence).max_tokens {
        forced = LAST_TOKEN;
    }
    let must_go_on = u32(length < (*sentence).min_tokens);

    // Attention sees this same buffer as plain words, so spans are addresses in it.
    let own = Span(slot * SLOT_WORDS + CELLS_OFFSET + line * MAX_LENGTH, position + 1u);
    let source = Span(slot * SLOT_WORDS + CELLS_OFFSET + BEAMS * MAX_LENGTH, (*sentence).source_length);
    let token = (*sentence).tokens[line][position];
    let cell = (*sentence).cells[beam][position];
    return Row(token, position, cell, own, source, slot, forced, must_go_on, (*sentence).seed, (*sentence).ngram);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    let end = min((thread + 1u) * RUN, SLOTS);
    var count = 0u;
    for (var slot = thread * RUN; slot < end; slot++) {
        count += select(0u, BEAMS, sentences[slot].ticket != 0u);
    }
    counts[thread] = count;
    workgroupBarrier();

    var row = 0u;
    for (var before = 0u; before < thread; before++) {
        row += counts[before];
    }
    for (var slot = thread * RUN; slot < end; slot++) {
        for (var beam = 0u; beam < BEAMS && sentences[slot].ticket != 0u; beam++) {
            rows.at[row] = next_row(slot, beam);
            row++;
        }
    }
    if thread == THREADS - 1u {
        rows.count = row;
        outcomes.rows_computed += row;
    }
}
