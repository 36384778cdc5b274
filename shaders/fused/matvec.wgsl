// The product for few rows: split each dot product across a workgroup.
//
// With a handful of rows there is little to reuse, and the time goes into streaming the weights.
// So a workgroup takes only four features, which makes enough workgroups to fill a GPU, and
// neighbouring invocations read neighbouring weights. Each weight is read once for TILE_ROWS rows.
//
// include: fused/product.wgsl lib/reduce.wgsl

const_assert TILE_COLUMNS == 4u && TILE_ROWS * 4u <= THREADS;

@compute @workgroup_size(THREADS)
fn main(grid: Grid, thread: Thread) {
    let corner = tile_corner(grid);
    if corner.row >= rows.count {
        return;
    }

    var sums: array<vec4f, TILE_ROWS>;
    var squares: array<vec4f, (TILE_ROWS + 3u) / 4u>;
    for (var quad = thread.index; quad < QUADS; quad += THREADS) {
        var w: array<vec4f, 4>;
        for (var c = 0u; c < TILE_COLUMNS; c++) { // unroll
            w[c] = weight_quad(clamp_feature(corner.column + c), quad);
        }
        for (var r = 0u; r < TILE_ROWS; r++) { // unroll
            let raw = x[clamp_row(corner.row + r) * QUADS + quad];
            squares[r / 4u][r % 4u] += dot(raw, raw);
            sums[r] += with_gain(raw, quad) * mat4x4f(w[0], w[1], w[2], w[3]);
        }
    }

    // Invocation 4r + c keeps the total of row r and feature c, so that all finish side by side.
    var total = 0.0;
    for (var r = 0u; r < TILE_ROWS; r++) { // unroll
        if HAS_NORM && r % 4u == 0u {
            squares[r / 4u] = workgroup_sum4(thread, squares[r / 4u]);
        }
        let totals = workgroup_sum4(thread, sums[r]);
        if thread.index / 4u == r {
            total = totals[thread.index % 4u] * row_factor(squares[r / 4u][r % 4u]);
        }
    }
    if thread.index < TILE_ROWS * 4u {
        finish(corner.row + thread.index / 4u, corner.column + thread.index % 4u, total);
    }
}
