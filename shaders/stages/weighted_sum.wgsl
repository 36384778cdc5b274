// Weighted sum: out[row, head] = sum over j of attention[row, head, j] * value[j, head].
//
// Each row becomes an average of the values, in the proportions that softmax gave. One invocation
// owns one output. Masked keys are skipped, not multiplied by zero: their cells may hold anything.
// Reference: cpu::attention::weighted_sum. Fused into: fused/attention_*.wgsl.
//
// include: lib/grid.wgsl lib/attention.wgsl

@group(0) @binding(0) var<storage, read> rows: Rows;
@group(0) @binding(1) var<storage, read> cells: array<u32>;
@group(0) @binding(2) var<storage, read> attention: array<f32>; // [rows, HEADS, MAX_KEYS]
@group(0) @binding(3) var<storage, read> values: array<f32>;    // [cells, KEY_HEADS, HEAD_SIZE]
@group(0) @binding(4) var<storage, read_write> out: array<f32>; // [rows, HEADS, HEAD_SIZE]

@compute @workgroup_size(THREADS)
fn main(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let at = invocation_place(grid, thread, HEADS * HEAD_SIZE);
    if at.row >= rows.count {
        return;
    }
    let head = at.column / HEAD_SIZE;
    let d = at.column % HEAD_SIZE;
    let span = key_span(at.row);

    var sum = 0.0;
    for (var j = 0u; j < visible_keys(at.row); j++) {
        let share = attention[(at.row * HEADS + head) * MAX_KEYS + j];
        sum += share * values[cached_head(span, j, head) * HEAD_SIZE + d];
    }
    out[at.row * HEADS * HEAD_SIZE + at.column] = sum;
}
