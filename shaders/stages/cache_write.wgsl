// Cache write: cache[cell of row] = x[row], for a key or a value.
//
// The causal mask means that a token's key and value never change once computed, so each step
// computes them for the newest token alone. Cells are handed out a page at a time and found
// through a table, so a sentence's keys need not be neighbours, and its beams can share them.
// Reference: cpu::attention::cache_write. Fused into: fused/product.wgsl.
//
// include: lib/rows.wgsl lib/grid.wgsl

@group(0) @binding(0) var<storage, read> rows: Rows;
@group(0) @binding(1) var<storage, read> x: array<f32>;           // [rows, WIDTH]
@group(0) @binding(2) var<storage, read_write> cache: array<f32>; // [cells, WIDTH]

@compute @workgroup_size(THREADS)
fn main(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let at = invocation_place(grid, thread, WIDTH);
    if at.row < rows.count {
        cache[rows.at[at.row].cell * WIDTH + at.column] = x[at.row * WIDTH + at.column];
    }
}
