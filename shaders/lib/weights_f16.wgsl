// Weights stored as f16, two to a word, which needs no `shader-f16`. See weights.wgsl.

alias Pack = StoredPair;

fn unpack_quad(pack: Pack, part: u32) -> vec4f {
    let words = as_words(pack);
    return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
}

fn weight_scale(feature: u32) -> f32 {
    return 1.0;
}
