// The layout of weights_int8.wgsl, loaded two quads at a time.

alias Pack = StoredPair;

fn unpack_quad(pack: Pack, part: u32) -> vec4f {
    return signed_bytes(as_words(pack)[part]);
}

fn weight_scale(feature: u32) -> f32 {
    return bitcast<f32>(as_words(weights[FEATURES * PACKS + feature / 2u])[feature % 2u]);
}
