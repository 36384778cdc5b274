// Weights stored as f32. See weights.wgsl.

alias Pack = StoredQuad;

fn unpack_quad(pack: Pack, part: u32) -> vec4f {
    return as_floats(pack);
}

fn weight_scale(feature: u32) -> f32 {
    return 1.0;
}
