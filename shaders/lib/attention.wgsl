// What every attention kernel agrees on: which keys a row sees, where they are, and their scores.
// The kernel binds `rows`, `cells` and, if it computes scores, `relative_bias`.
// Reference: cpu::attention.
//
// include: lib/rows.wgsl lib/softmax.wgsl

fn key_span(row: u32) -> Span {
    if CROSS {
        return rows.at[row].source;
    }
    return rows.at[row].own;
}

// The causal mask: a row sees the keys up to its own position, and none after it.
fn visible_keys(row: u32) -> u32 {
    let count = key_span(row).count;
    if CAUSAL {
        return min(count, rows.at[row].position + 1u);
    }
    return count;
}

// Where a head of key j, or of value j, stands in the cache, counted in heads. With grouped keys
// the cache has fewer heads than a row, and each serves a run of the row's.
fn cached_head(span: Span, j: u32, head: u32) -> u32 {
    return cells[span.first + j] * KEY_HEADS + head / (HEADS / KEY_HEADS);
}
