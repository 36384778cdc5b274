// Attention scores, QKᵀ with the causal mask:
//     scores[row, head, j] = SCALE * dot(q[row, head], key[j, head]), if the row may see key j.
//
// A key that comes later, or that the sequence does not have, scores minus infinity, which softmax
// turns into a weight of zero. One invocation owns one score, so each key is read once a row and
// every score goes through memory: the costs that fusing removes.
// Reference: cpu::attention::qk_scores. Fused into: fused/attention_*.wgsl.
//
// include: lib/grid.wgsl lib/query_key.wgsl

@group(0) @binding(0) var<storage, read> rows: Rows;
@group(0) @binding(1) var<storage, read> cells: array<u32>;
@group(0) @binding(2) var<storage, read> q: array<f32>;            // [rows, HEADS, HEAD_SIZE]
@group(0) @binding(3) var<storage, read> keys: array<f32>;         // [cells, KEY_HEADS, HEAD_SIZE]
@group(0) @binding(4) var<storage, read> relative_bias: array<f32>;
@group(0) @binding(5) var<storage, read_write> scores: array<f32>; // [rows, HEADS, MAX_KEYS]

@compute @workgroup_size(THREADS)
fn main(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let at = invocation_place(grid, thread, HEADS * MAX_KEYS);
    if at.row >= rows.count {
        return;
    }
    let head = at.column / MAX_KEYS;
    let j = at.column % MAX_KEYS;

    var score: f32 = MASKED;
    if j < visible_keys(at.row) {
        score = query_key_score(at.row, head, j);
    }
    scores[at.row * HEADS * MAX_KEYS + at.column] = score;
}
