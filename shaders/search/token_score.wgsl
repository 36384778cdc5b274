// The log-probability of a given token: logit - log(sum of exp(logit)). With one row for each
// position of a text, and the next token given, a single masked pass scores the whole text.
// Reference: cpu::ranking::token_score.
//
// include: lib/choice.wgsl

@compute @workgroup_size(THREADS)
fn main(grid: Grid, thread: Thread) {
    let row = workgroup_index(grid);
    if row >= rows.count {
        return;
    }
    let whole = survey(row, thread);
    if thread.index == 0u {
        let token = rows.at[row].forced_token;
        candidates[row] = with_log_probability(Candidate(logits[row * VOCABULARY + token], token), whole);
    }
}
