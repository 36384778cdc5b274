// The rules that forbid a token. BANNED lists the checkpoint's, and closes with NO_TOKEN because an
// array cannot be empty. Reference: cpu::ranking::banned.
//
// include: lib/rows.wgsl lib/candidates.wgsl lib/end_tokens.wgsl

fn apply_rules(logit: f32, token: u32, must_go_on: u32) -> Candidate {
    var banned = must_go_on != 0u && is_end_token(token);
    for (var i = 0u; i < BANNED_COUNT; i++) { // unroll
        banned |= token == BANNED[i];
    }
    return Candidate(select(logit, IMPOSSIBLE, banned), token);
}
