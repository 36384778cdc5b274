// Linear layer: out = x Wᵀ + bias. It makes queries, keys and values, mixes the heads after
// attention, and ends the feed-forward network.
//
// One invocation owns one output and reads two numbers for each multiplication, so memory sets
// the pace. Every fused product is a way of using a number more than once.
// Reference: cpu::layers::linear. Fused into: fused/product.wgsl.
//
// include: lib/rows.wgsl lib/grid.wgsl lib/dense.wgsl

@group(0) @binding(0) var<storage, read> rows: Rows;
@group(0) @binding(1) var<storage, read> x: array<f32>;              // [rows, INPUTS]
@group(0) @binding(2) var<storage, read> weights: array<Pack>;       // [FEATURES, INPUTS]
@group(0) @binding(3) var<storage, read> bias: array<f32>;           // [WIDTH]
@group(0) @binding(4) var<storage, read_write> out: array<f32>;      // [rows, WIDTH]

@compute @workgroup_size(THREADS)
fn main(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let at = invocation_place(grid, thread, FEATURES);
    if at.row >= rows.count {
        return;
    }
    let column = FIRST_FEATURE + at.column;
    out[at.row * WIDTH + column] = row_times_weights(at.row, at.column) + bias_of(column);
}
