// What the fused products share: their bindings, and all that happens before and after the sum.
//
//     y = activate(SCALE * rms_norm(x) Wᵀ + bias)
//
// and then y is written, added to the residual stream, multiplied into a gate, or split into
// queries and cached keys and values. The kernels differ only in how they share out the sum.
//
// RMS norm needs no pass of its own: its factor is the same for a whole row, so a kernel sums the
// squares of the inputs as they go by, and the factor is applied to the finished sum.
// Reference: cpu::fused::product.
//
// include: lib/rows.wgsl lib/grid.wgsl lib/weights.wgsl lib/bias.wgsl lib/norm.wgsl lib/activation.wgsl

@group(0) @binding(0) var<storage, read> rows: Rows;
@group(0) @binding(1) var<storage, read> x: array<StoredQuad>;       // [rows, QUADS]
@group(0) @binding(2) var<storage, read> gain: array<vec4f>;         // [QUADS]
@group(0) @binding(3) var<storage, read> weights: array<Pack>;       // [FEATURES, QUADS]
@group(0) @binding(4) var<storage, read> bias: array<f32>;           // [WIDTH + 2 * CACHE_WIDTH]
@group(0) @binding(5) var<storage, read_write> out: array<f32>;      // [rows, WIDTH]
@group(0) @binding(6) var<storage, read_write> keys: array<f32>;     // [cells, CACHE_WIDTH]
@group(0) @binding(7) var<storage, read_write> values: array<f32>;   // [cells, CACHE_WIDTH]

const WRITE = 0u;
const ADD = 1u;
const MULTIPLY = 2u;

// The first row and first feature of this workgroup's tile of the output.
fn tile_corner(grid: Grid) -> Place {
    let tile = workgroup_place(grid, (FEATURES + TILE_COLUMNS - 1u) / TILE_COLUMNS);
    return Place(tile.row * TILE_ROWS, tile.column * TILE_COLUMNS);
}

// A tile may hang over an edge of the matrix. It then repeats the last row or feature, which
// spares the inner loop a branch, and `finish` drops the repeats.
fn clamp_row(row: u32) -> u32 {
    return min(row, rows.count - 1u);
}

fn clamp_feature(feature: u32) -> u32 {
    return min(feature, FEATURES - 1u);
}

fn with_gain(input: vec4f, quad: u32) -> vec4f {
    if HAS_NORM {
        return input * gain[quad];
    }
    return input;
}

// sum + dot(a, b), as four fused multiply-adds.
fn add_dot(sum: f32, a: vec4f, b: vec4f) -> f32 {
    return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

// What a row's sums are multiplied by.
fn row_factor(sum_of_squares: f32) -> f32 {
    if HAS_NORM {
        return SCALE * inverse_rms(sum_of_squares, INPUTS);
    }
    return SCALE;
}

// Takes one finished sum, already times its row_factor, to its place.
fn finish(row: u32, feature: u32, sum: f32) {
    if row >= rows.count || feature >= FEATURES {
        return;
    }
    let column = FIRST_FEATURE + feature;
    let y = activate(sum * weight_scale(feature) + bias_of(column));

    if CACHE_WIDTH > 0u && column >= WIDTH {
        let cached = rows.at[row].cell * CACHE_WIDTH + column - WIDTH;
        if column < WIDTH + CACHE_WIDTH {
            keys[cached] = y;
        } else {
            values[cached - CACHE_WIDTH] = y;
        }
    } else if COMBINE == ADD {
        out[row * WIDTH + column] += y;
    } else if COMBINE == MULTIPLY {
        out[row * WIDTH + column] *= y;
    } else {
        out[row * WIDTH + column] = y;
    }
}
