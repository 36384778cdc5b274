// Attention for rows that share their keys: the words of a sentence in the encoder, or its beams
// in cross-attention. Keys and values go through workgroup memory, read once for QUERIES rows.
//
// One workgroup owns one head of QUERIES neighbouring rows, with KEYS invocations for each. For
// each tile of KEYS keys, an invocation computes one score, and then adds the tile's values into
// its own quads of its row's context.
//
// include: fused/attention.wgsl

const_assert THREADS == QUERIES * KEYS && OWN_QUADS * KEYS >= HEAD_QUADS;

// One quad of padding puts neighbouring keys in different memory banks.
const PITCH = HEAD_QUADS + 1u;

var<workgroup> query_tile: array<vec4f, QUERIES * PITCH>;
var<workgroup> key_tile: array<vec4f, KEYS * PITCH>;
var<workgroup> value_tile: array<vec4f, KEYS * PITCH>;
var<workgroup> scores: array<f32, QUERIES * KEYS>;

// Attends for rows `first` to `end` of the workgroup's, which all have the same keys.
fn attend(tile_row: u32, first: u32, end: u32, head: u32, thread: u32) {
    let line = thread / KEYS;
    let lane = thread % KEYS;
    let row = clamp(tile_row + line, first, end - 1u);
    let span = key_span(first);
    var needed = 0u;
    for (var other = first; other < end; other++) {
        needed = max(needed, visible_keys(other));
    }

    var softmax = OnlineSoftmax(MASKED, 0.0);
    var context: array<vec4f, OWN_QUADS>;
    for (var start = 0u; start < needed; start += KEYS) {
        for (var i = thread; i < min(KEYS, needed - start) * HEAD_QUADS; i += THREADS) {
            let key = i / HEAD_QUADS;
            let d = i % HEAD_QUADS;
            let cached = cached_head(span, start + key, head) * HEAD_QUADS + d;
            key_tile[key * PITCH + d] = keys[cached];
            value_tile[key * PITCH + d] = values[cached];
        }
        workgroupBarrier();

        let seen = min(KEYS, max(visible_keys(row), start) - start);
        if lane < seen {
            var products = vec4f();
            for (var d = 0u; d < HEAD_QUADS; d++) {
                products += query_tile[line * PITCH + d] * key_tile[lane * PITCH + d];
            }
            scores[thread] = attention_score(dot(products, vec4f(1.0)), head, rows.at[row].position, start + lane);
        }
        workgroupBarrier();

        var largest: f32 = MASKED;
        for (var key = 0u; key < seen; key++) {
            largest = max(largest, scores[line * KEYS + key]);
        }
        let correction = raise_largest(&softmax, largest);
        for (var i = 0u; i < OWN_QUADS; i++) { // unroll
            context[i] *= correction;
        }
        for (var key = 0u; key < seen; key++) {
            let share = count_score(&softmax, scores[line * KEYS + key]);
            for (var i = 0u; i < OWN_QUADS; i++) { // unroll
                context[i] += share * value_tile[key * PITCH + min(lane + i * KEYS, HEAD_QUADS - 1u)];
            }
        }
        workgroupBarrier();
    }

    for (var i = 0u; i < OWN_QUADS; i++) { // unroll
        if row == tile_row + line && lane + i * KEYS < HEAD_QUADS {
            out[(row * HEADS + head) * HEAD_QUADS + lane + i * KEYS] = context[i] * softmax_factor(softmax.sum);
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let at = workgroup_place(grid, HEADS);
    let tile_row = at.row * QUERIES;
    if tile_row >= rows.count {
        return;
    }
    let head = at.column;
    let tile_end = min(tile_row + QUERIES, rows.count);
    for (var i = thread; i < QUERIES * HEAD_QUADS; i += THREADS) {
        let row = min(tile_row + i / HEAD_QUADS, tile_end - 1u);
        query_tile[i / HEAD_QUADS * PITCH + i % HEAD_QUADS] = q[(row * HEADS + head) * HEAD_QUADS + i % HEAD_QUADS];
    }

    // Sentences are packed without padding, so the rows may belong to several.
    var first = tile_row;
    while first < tile_end {
        var end = first + 1u;
        while end < tile_end && key_span(end).first == key_span(first).first {
            end++;
        }
        attend(tile_row, first, end, head, thread);
        first = end;
    }
}
