// What passes from the logits to the beam step. Reference: graph::search.

// The log-probability of a token that the rules forbid. Sums of it stay finite.
const IMPOSSIBLE = -1e30;
// In a token's place: the row's logits held an infinity or a NaN.
const NOT_FINITE = 0xfffffffeu;

struct Candidate {
    value: f32,
    token: u32,
}

// Loses to every real candidate.
const NO_CANDIDATE = Candidate(-3e38, 0xffffffffu);

// All that the search needs to know of CHUNK neighbouring logits.
struct Summary {
    best: Candidate, // among those that the rules allow
    largest: f32,
    sum: f32,        // of exp(logit - largest)
}

// A total order, so that every device breaks a tie the same way: toward the lower token.
fn beats(a: Candidate, b: Candidate) -> bool {
    return a.value > b.value || (a.value == b.value && a.token < b.token);
}
