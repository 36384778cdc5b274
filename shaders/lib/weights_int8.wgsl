// Weights stored as signed bytes, four to a word. One f32 scale a feature follows the matrix.
// See weights.wgsl.

alias PackedQuad = i32;

fn unpack_quad(packed: PackedQuad) -> vec4f {
    return vec4f((vec4i(packed) << vec4u(24u, 16u, 8u, 0u)) >> vec4u(24u));
}

fn weight_scale(feature: u32) -> f32 {
    return bitcast<f32>(weights[FEATURES * QUADS + feature]);
}
