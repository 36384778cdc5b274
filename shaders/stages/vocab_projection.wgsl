// Vocabulary projection: logits[row, token] = SCALE * dot(x[row], table[token]) + bias[token].
//
// A token's logit says how well the decoder's output matches that token's vector. The table is
// often the embedding itself, read the other way: embed.wgsl goes from a token to a vector, and
// this from a vector to every token. It is about half of a small model's arithmetic.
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
    let token = FIRST_FEATURE + at.column;
    out[at.row * WIDTH + token] = SCALE * row_times_weights(at.row, at.column) + bias_of(token);
}
