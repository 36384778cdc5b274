// The product for software adapters: one SIMD register is the whole workgroup.
//
// lavapipe runs eight invocations as the lanes of a vector register. A load costs as much as some
// forty multiply-adds there, and barriers and workgroup memory only add loads. So a lane keeps a
// large block of sums, TILE_ROWS by OWN_COLUMNS, and loads as little as it can: its own features'
// weights, and one row in eight of x, which it passes to the other lanes by shuffling.
//
// include: fused/product.wgsl lib/lanes_{lanes}.wgsl

const_assert TILE_COLUMNS == OWN_COLUMNS * THREADS && TILE_ROWS == X_LOADS * SHARERS;

@compute @workgroup_size(THREADS)
fn main(grid: Grid, @builtin(local_invocation_index) lane: u32) {
    let corner = tile_corner(grid);
    if corner.row >= rows.count {
        return;
    }
    var row_starts: array<u32, X_LOADS>;
    for (var i = 0u; i < X_LOADS; i++) { // unroll
        row_starts[i] = clamp_row(corner.row + i * SHARERS + lane % SHARERS) * QUADS;
    }

    var sums: array<array<f32, OWN_COLUMNS>, TILE_ROWS>;
    var squares: array<f32, X_LOADS>;
    for (var pack = 0u; pack < PACKS; pack++) {
        for (var part = 0u; part < PACK_QUADS; part++) { // unroll
            let quad = pack * PACK_QUADS + part;
            var w: array<vec4f, OWN_COLUMNS>;
            for (var c = 0u; c < OWN_COLUMNS; c++) { // unroll
                w[c] = quad_of_pack(clamp_feature(corner.column + c * THREADS + lane), pack, part);
            }
            for (var i = 0u; i < X_LOADS; i++) { // unroll
                let raw = as_floats(x[row_starts[i] + quad]);
                squares[i] = add_dot(squares[i], raw, raw);
                let loaded = with_gain(raw, quad);
                for (var sharer = 0u; sharer < SHARERS; sharer++) { // unroll
                    const r = i * SHARERS + sharer;
                    let input = from_lane(loaded, sharer);
                    for (var c = 0u; c < OWN_COLUMNS; c++) { // unroll
                        sums[r][c] = add_dot(sums[r][c], input, w[c]);
                    }
                }
            }
        }
    }

    // A loop, so that `finish` is compiled once and not for each sum. The sums move to an array of
    // their own first, since one that is indexed by a variable cannot live in registers.
    var results: array<f32, TILE_ROWS * OWN_COLUMNS>;
    for (var i = 0u; i < X_LOADS; i++) { // unroll
        let own_factor = vec4f(row_factor(squares[i]));
        for (var sharer = 0u; sharer < SHARERS; sharer++) { // unroll
            const r = i * SHARERS + sharer;
            let factor = from_lane(own_factor, sharer).x;
            for (var c = 0u; c < OWN_COLUMNS; c++) { // unroll
                results[r * OWN_COLUMNS + c] = sums[r][c] * factor;
            }
        }
    }
    for (var i = 0u; i < min(TILE_ROWS, rows.count - corner.row) * OWN_COLUMNS; i++) {
        finish(corner.row + i / OWN_COLUMNS, corner.column + (i % OWN_COLUMNS) * THREADS + lane, results[i]);
    }
}
