// The rules that forbid a token. BANNED lists the checkpoint's, and ends with NO_TOKEN because an
// array cannot be empty. Reference: cpu::ranking::banned.
//
// include: lib/rows.wgsl lib/candidates.wgsl

// Loses to every real candidate.
const NO_CANDIDATE = Candidate(-3e38, NO_TOKEN);

fn apply_rules(logit: f32, token: u32, row_banned_token: u32) -> Candidate {
    var banned = token == row_banned_token;
    for (var i = 0u; i < BANNED_COUNT; i++) { // unroll
        banned |= token == BANNED[i];
    }
    return Candidate(select(logit, IMPOSSIBLE, banned), token);
}
