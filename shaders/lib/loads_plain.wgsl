// Four floats, and two words, as they are loaded from a buffer. loads_wide.wgsl has another way.

alias StoredQuad = vec4f;

fn as_floats(stored: StoredQuad) -> vec4f {
    return stored;
}

alias StoredPair = vec2u;

fn as_words(stored: StoredPair) -> vec2u {
    return stored;
}
