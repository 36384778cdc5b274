// Cross-attention: out[row, head] = softmax(q[row, head] · source keys) · source values.
//
// The decoder looks at the sentence that it translates: queries come from the decoder, keys and
// values from the encoder. Nothing is masked, since the whole source is known. These are the three
// steps of qk_scores, softmax and weighted_sum in one workgroup, with the scores kept in workgroup
// memory: a first step toward fusing.
// Reference: cpu::attention::attend. Fused into: fused/attention_*.wgsl.
//
// include: lib/grid.wgsl lib/reduce.wgsl lib/query_key.wgsl

@group(0) @binding(0) var<storage, read> rows: Rows;
@group(0) @binding(1) var<storage, read> cells: array<u32>;
@group(0) @binding(2) var<storage, read> q: array<f32>;         // [rows, HEADS, HEAD_SIZE]
@group(0) @binding(3) var<storage, read> keys: array<f32>;      // [cells, KEY_HEADS, HEAD_SIZE]
@group(0) @binding(4) var<storage, read> values: array<f32>;    // [cells, KEY_HEADS, HEAD_SIZE]
@group(0) @binding(5) var<storage, read> relative_bias: array<f32>;
@group(0) @binding(6) var<storage, read_write> out: array<f32>; // [rows, HEADS, HEAD_SIZE]

var<workgroup> scores: array<f32, MAX_KEYS>;

@compute @workgroup_size(THREADS)
fn main(grid: Grid, thread: Thread) {
    let at = workgroup_place(grid, HEADS);
    if at.row >= rows.count {
        return;
    }
    let head = at.column;
    let count = visible_keys(at.row);

    // 1. Score the query against each source word.
    var largest: f32 = MASKED;
    for (var j = thread.index; j < count; j += THREADS) {
        scores[j] = query_key_score(at.row, head, j);
        largest = max(largest, scores[j]);
    }
    largest = workgroup_max(thread, largest);

    // 2. Softmax. The reduction's barriers also show each score to the other invocations.
    var sum = 0.0;
    for (var j = thread.index; j < count; j += THREADS) {
        scores[j] = softmax_numerator(scores[j], largest);
        sum += scores[j];
    }
    let factor = softmax_factor(workgroup_sum(thread, sum));

    // 3. The context vector.
    for (var d = thread.index; d < HEAD_SIZE; d += THREADS) {
        var context = 0.0;
        for (var j = 0u; j < count; j++) {
            context += scores[j] * values[cached_head(key_span(at.row), j, head) * HEAD_SIZE + d];
        }
        out[(at.row * HEADS + head) * HEAD_SIZE + d] = context * factor;
    }
}
