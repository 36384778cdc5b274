// The search state: one slot for each sentence in flight. Reference: graph::search::Layout.

struct Sentence {
    ticket: u32,                            // names the request; zero in a free slot
    length: u32,                            // tokens decoded so far
    source_length: u32,
    min_tokens: u32,
    max_tokens: u32,
    forced_count: u32,                      // so many of tokens[0] are given in advance
    finished_count: u32,
    scores: array<f32, BEAMS>,              // each live beam's log-probability
    finished_scores: array<f32, BEAMS>,     // the best finished ones', best first
    tokens: array<array<u32, MAX_TOKENS>, BEAMS>,
    cells: array<array<u32, MAX_TOKENS>, BEAMS>, // the ancestry table: where each beam's keys are
    source_cells: array<u32, MAX_SOURCE>,
}

// A slot's best finished translation. It is final once `ticket` is the sentence's.
struct Outcome {
    ticket: u32,
    not_finite: u32,
    steps: u32,
    length: u32,
    score: f32,
    tokens: array<u32, MAX_TOKENS>,
}

// All that the host reads back.
struct Outcomes {
    rows_computed: u32,
    at: array<Outcome>,
}
