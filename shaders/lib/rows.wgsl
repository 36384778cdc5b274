// The row table. Every activation is a matrix with one row a token, and rows of different
// sentences share a dispatch, so all that depends on the sentence is looked up here.
// Reference: graph::Row.

const NO_TOKEN = 0xffffffffu;

// A run of entries in the cell table. Entry j is the cache cell that holds key j and value j.
struct Span {
    first: u32,
    count: u32,
}

struct Row {
    token: u32,
    position: u32,
    cell: u32,         // where this row's own key and value go
    own: Span,         // the keys of its own sequence
    source: Span,      // the keys of the sentence that it translates
    slot: u32,         // its sentence's place in the search state
    forced_token: u32, // the only token that may come next, or NO_TOKEN
    must_go_on: u32,   // not zero if no end token may come next
    seed: u32,         // with the position, it decides what sampling draws
    ngram: u32,        // if not zero, it replaces the length of the n-grams that may not come twice
}

// The host dispatches for as many rows as might be live; work past `count` leaves at once.
struct Rows {
    count: u32,
    at: array<Row>,
}
