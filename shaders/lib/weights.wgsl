// Reading a weight matrix, which the kernel binds as `weights: array<Pack>`.
//
// The matrix has one row an output feature, each of INPUTS values in QUADS groups of four. A
// matrix larger than one binding is cut into shards, a dispatch each: this one holds FEATURES rows
// from FIRST_FEATURE on, and `feature` counts from the start of the shard.
//
// include: lib/weights_{precision}.wgsl lib/loads_{loads}.wgsl

// A pack is what one load brings: one quad, or two of int8.
const PACKS = QUADS / PACK_QUADS;

// Four weights, still to be multiplied by weight_scale(feature).
fn quad_of_pack(feature: u32, pack: u32, part: u32) -> vec4f {
    return unpack_quad(weights[feature * PACKS + pack], part);
}

fn weight_quad(feature: u32, quad: u32) -> vec4f {
    return quad_of_pack(feature, quad / PACK_QUADS, quad % PACK_QUADS);
}

fn weight(feature: u32, input: u32) -> f32 {
    return weight_quad(feature, input / 4u)[input % 4u] * weight_scale(feature);
}

fn signed_bytes(word: u32) -> vec4f {
    return vec4f((vec4i(bitcast<i32>(word)) << vec4u(24u, 16u, 8u, 0u)) >> vec4u(24u));
}
