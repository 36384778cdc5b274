// Weights stored as f32. See weights.wgsl.

alias PackedQuad = vec4f;

fn unpack_quad(packed: PackedQuad) -> vec4f {
    return packed;
}

fn weight_scale(feature: u32) -> f32 {
    return 1.0;
}
