// The feed-forward network's hidden layer: out = activate(x Wᵀ + bias), times `gate` if gated.
//
// Attention only mixes rows linearly; this is where a row is transformed, on its own. The layer
// widens the row, usually fourfold, and linear.wgsl then narrows it again. In a gated network
// (T5 1.1) a second linear layer of x scales each hidden unit.
// Reference: cpu::layers::ffn. Fused into: fused/product.wgsl.
//
// include: lib/rows.wgsl lib/grid.wgsl lib/dense.wgsl lib/activation.wgsl

@group(0) @binding(0) var<storage, read> rows: Rows;
@group(0) @binding(1) var<storage, read> x: array<f32>;              // [rows, INPUTS]
@group(0) @binding(2) var<storage, read> weights: array<Pack>;       // [FEATURES, INPUTS]
@group(0) @binding(3) var<storage, read> bias: array<f32>;           // [WIDTH]
@group(0) @binding(4) var<storage, read> gate: array<f32>;           // [rows, WIDTH]
@group(0) @binding(5) var<storage, read_write> out: array<f32>;      // [rows, WIDTH]

@compute @workgroup_size(THREADS)
fn main(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let at = invocation_place(grid, thread, FEATURES);
    if at.row >= rows.count {
        return;
    }
    let unit = FIRST_FEATURE + at.column;
    var hidden = activate(row_times_weights(at.row, at.column) + bias_of(unit));
    if GATED {
        hidden *= gate[at.row * WIDTH + unit];
    }
    out[at.row * WIDTH + unit] = hidden;
}
