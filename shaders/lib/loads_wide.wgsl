// Loading 32-bit values two at a time. A software adapter loads each component of a vector lane by
// lane, so 64-bit components halve its loads. Only the kernels made for it are given this file.

alias StoredQuad = vec2<u64>;

fn as_floats(stored: StoredQuad) -> vec4f {
    let low = vec2u(stored);
    let high = vec2u(stored >> vec2u(32u));
    return bitcast<vec4f>(vec4u(low.x, high.x, low.y, high.y));
}

alias StoredPair = u64;

fn as_words(stored: StoredPair) -> vec2u {
    return vec2u(u32(stored), u32(stored >> 32u));
}
