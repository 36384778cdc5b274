// Weights stored as signed bytes, four to a word. One f32 scale a feature follows the matrix.
// See weights.wgsl.

alias Pack = u32;

fn unpack_quad(pack: Pack, part: u32) -> vec4f {
    return signed_bytes(pack);
}

fn weight_scale(feature: u32) -> f32 {
    return bitcast<f32>(weights[FEATURES * QUADS + feature]);
}
