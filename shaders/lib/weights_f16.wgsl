// Weights stored as f16, two to a word, which needs no `shader-f16`. See weights.wgsl.

alias PackedQuad = vec2u;

fn unpack_quad(packed: PackedQuad) -> vec4f {
    return vec4f(unpack2x16float(packed.x), unpack2x16float(packed.y));
}

fn weight_scale(feature: u32) -> f32 {
    return 1.0;
}
