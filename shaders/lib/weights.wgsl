// Reading a weight matrix, which the kernel binds as `weights: array<PackedQuad>`.
//
// The matrix has one row an output feature, each of INPUTS values in QUADS groups of four. A
// matrix larger than one binding is cut into shards, a dispatch each: this one holds FEATURES rows
// from FIRST_FEATURE on, and `feature` counts from the start of the shard.
//
// include: lib/weights_{precision}.wgsl

// Four weights, still to be multiplied by weight_scale(feature).
fn weight_quad(feature: u32, quad: u32) -> vec4f {
    return unpack_quad(weights[feature * QUADS + quad]);
}

fn weight(feature: u32, input: u32) -> f32 {
    return weight_quad(feature, input / 4u)[input % 4u] * weight_scale(feature);
}
