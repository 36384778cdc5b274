// Weights stored as f32, and loaded two at a time. A software adapter loads each component of a
// vector lane by lane, so 64-bit components halve its loads. See weights.wgsl.

alias PackedQuad = vec2<u64>;

fn unpack_quad(packed: PackedQuad) -> vec4f {
    let low = vec2u(packed);
    let high = vec2u(packed >> vec2u(32u));
    return bitcast<vec4f>(vec4u(low.x, high.x, low.y, high.y));
}

fn weight_scale(feature: u32) -> f32 {
    return 1.0;
}
