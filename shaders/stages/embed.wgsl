// Embedding: out[row] = SCALE * table[token of row].
//
// A lookup and no arithmetic: the table has one row a token. One invocation copies one number.
// The original Transformer scales by the square root of the width, so that the position vector
// added next does not drown the word.
// Reference: cpu::layers::embed.
//
// include: lib/rows.wgsl lib/grid.wgsl lib/weights.wgsl

@group(0) @binding(0) var<storage, read> rows: Rows;
@group(0) @binding(1) var<storage, read> weights: array<Pack>;       // [vocabulary, INPUTS]
@group(0) @binding(2) var<storage, read_write> out: array<f32>;      // [rows, INPUTS]

@compute @workgroup_size(THREADS)
fn main(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let at = invocation_place(grid, thread, INPUTS);
    if at.row >= rows.count {
        return;
    }
    let token = rows.at[at.row].token;
    // Another shard of the table may hold this token.
    if token >= FIRST_FEATURE && token < FIRST_FEATURE + FEATURES {
        out[at.row * INPUTS + at.column] = SCALE * weight(token - FIRST_FEATURE, at.column);
    }
}
