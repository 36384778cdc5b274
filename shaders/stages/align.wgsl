// Word alignment: out[row, j] = the mean over heads of the attention that the row pays to key j.
//
// Fused attention never stores its weights, so this works them out again where they are wanted. One
// workgroup owns a row and takes its heads in turn; an invocation keeps the same keys throughout.
// Reference: cpu::attention::align.
//
// include: lib/grid.wgsl lib/reduce.wgsl lib/query_key.wgsl

@group(0) @binding(0) var<storage, read> rows: Rows;
@group(0) @binding(1) var<storage, read> cells: array<u32>;
@group(0) @binding(2) var<storage, read> q: array<f32>;         // [rows, HEADS, HEAD_SIZE]
@group(0) @binding(3) var<storage, read> keys: array<f32>;      // [cells, KEY_HEADS, HEAD_SIZE]
@group(0) @binding(4) var<storage, read> relative_bias: array<f32>;
@group(0) @binding(5) var<storage, read_write> out: array<f32>; // [rows, MAX_KEYS]

var<workgroup> scores: array<f32, MAX_KEYS>;

@compute @workgroup_size(THREADS)
fn main(grid: Grid, thread: Thread) {
    let row = workgroup_index(grid);
    if row >= rows.count {
        return;
    }
    let count = visible_keys(row);
    for (var j = thread.index; j < MAX_KEYS; j += THREADS) {
        out[row * MAX_KEYS + j] = 0.0;
    }
    for (var head = 0u; head < HEADS; head++) {
        var largest: f32 = MASKED;
        for (var j = thread.index; j < count; j += THREADS) {
            scores[j] = query_key_score(row, head, j);
            largest = max(largest, scores[j]);
        }
        largest = workgroup_max(thread, largest);

        var sum = 0.0;
        for (var j = thread.index; j < count; j += THREADS) {
            sum += softmax_numerator(scores[j], largest);
        }
        let factor = softmax_factor(workgroup_sum(thread, sum)) / f32(HEADS);
        for (var j = thread.index; j < count; j += THREADS) {
            out[row * MAX_KEYS + j] += softmax_numerator(scores[j], largest) * factor;
        }
    }
}
