// The tokens that end a sequence. The list closes with NO_TOKEN, because an array cannot be empty.

fn is_end_token(token: u32) -> bool {
    var found = false;
    for (var i = 0u; i < END_COUNT; i++) { // unroll
        found |= token == END_TOKENS[i];
    }
    return found;
}
