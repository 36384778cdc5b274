// The product for many rows on a hardware GPU: tiles in workgroup memory, sums in registers.
//
// A workgroup of 16 x 16 invocations owns a tile of the output and walks along the inputs, DEPTH
// quads at a time. It copies that slice of x and of the weights to workgroup memory once, and each
// invocation multiplies OWN_ROWS by OWN_COLUMNS of them, so every number that it loads is used
// several times. The next slice is fetched into registers meanwhile, which hides the wait for it.
//
// include: fused/product.wgsl

const SIDE = 16u;
const_assert THREADS == SIDE * SIDE && TILE_ROWS == OWN_ROWS * SIDE && TILE_COLUMNS == OWN_COLUMNS * SIDE;
const_assert X_LOADS * THREADS == TILE_ROWS * DEPTH && W_LOADS * THREADS == TILE_COLUMNS * DEPTH;

// One quad of padding puts neighbouring rows in different memory banks.
const PITCH = DEPTH + 1u;
// How many rows of a slice the workgroup loads at once.
const BAND = THREADS / DEPTH;

var<workgroup> x_slice: array<vec4f, TILE_ROWS * PITCH>;
var<workgroup> w_slice: array<vec4f, TILE_COLUMNS * PITCH>;

var<private> x_next: array<vec4f, X_LOADS>;
var<private> w_next: array<vec4f, W_LOADS>;
var<private> squares: array<f32, X_LOADS>;

fn fetch(corner: Place, line: u32, quad: u32) {
    // Past the last input, zeros add nothing to the sums.
    let inside = quad < QUADS;
    let safe_quad = min(quad, QUADS - 1u);
    for (var i = 0u; i < X_LOADS; i++) { // unroll
        let raw = select(vec4f(), x[clamp_row(corner.row + line + i * BAND) * QUADS + safe_quad], inside);
        squares[i] += dot(raw, raw);
        x_next[i] = with_gain(raw, safe_quad);
    }
    for (var i = 0u; i < W_LOADS; i++) { // unroll
        w_next[i] = weight_quad(clamp_feature(corner.column + line + i * BAND), safe_quad);
    }
}

@compute @workgroup_size(THREADS)
fn main(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let corner = tile_corner(grid);
    if corner.row >= rows.count {
        return;
    }
    // What this invocation loads, and what it computes. Its outputs are SIDE apart, so that
    // neighbouring invocations write neighbouring numbers.
    let load = Place(thread / DEPTH, thread % DEPTH);
    let own = Place(thread / SIDE, thread % SIDE);

    var sums: array<array<f32, OWN_COLUMNS>, OWN_ROWS>;
    fetch(corner, load.row, load.column);
    for (var start = 0u; start < QUADS; start += DEPTH) {
        for (var i = 0u; i < X_LOADS; i++) { // unroll
            x_slice[(load.row + i * BAND) * PITCH + load.column] = x_next[i];
        }
        for (var i = 0u; i < W_LOADS; i++) { // unroll
            w_slice[(load.row + i * BAND) * PITCH + load.column] = w_next[i];
        }
        workgroupBarrier();
        if start + DEPTH < QUADS {
            fetch(corner, load.row, start + DEPTH + load.column);
        }
        for (var quad = 0u; quad < DEPTH; quad++) {
            var w: array<vec4f, OWN_COLUMNS>;
            for (var c = 0u; c < OWN_COLUMNS; c++) { // unroll
                w[c] = w_slice[(own.column + c * SIDE) * PITCH + quad];
            }
            for (var r = 0u; r < OWN_ROWS; r++) { // unroll
                let input = x_slice[(own.row + r * SIDE) * PITCH + quad];
                for (var c = 0u; c < OWN_COLUMNS; c++) { // unroll
                    sums[r][c] = add_dot(sums[r][c], input, w[c]);
                }
            }
        }
        workgroupBarrier();
    }

    // DEPTH invocations each saw a part of a row's squares. The slice is free to collect them.
    if HAS_NORM {
        for (var i = 0u; i < X_LOADS; i++) { // unroll
            x_slice[(load.row + i * BAND) * PITCH + load.column] = vec4f(squares[i]);
        }
        workgroupBarrier();
    }
    for (var r = 0u; r < OWN_ROWS; r++) { // unroll
        let line = own.row + r * SIDE;
        var row_squares = 0.0;
        for (var part = 0u; HAS_NORM && part < DEPTH; part++) {
            row_squares += x_slice[line * PITCH + part].x;
        }
        let factor = row_factor(row_squares);
        for (var c = 0u; c < OWN_COLUMNS; c++) { // unroll
            finish(corner.row + line, corner.column + own.column + c * SIDE, sums[r][c] * factor);
        }
    }
}
