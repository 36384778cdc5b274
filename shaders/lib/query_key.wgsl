// The score of one query against one key, a number at a time. The kernel binds `q` and `keys`.
//
// include: lib/attention.wgsl lib/score.wgsl

fn query_key_score(row: u32, head: u32, j: u32) -> f32 {
    let query = (row * HEADS + head) * HEAD_SIZE;
    let key = cached_head(key_span(row), j, head) * HEAD_SIZE;
    var product = 0.0;
    for (var d = 0u; d < HEAD_SIZE; d++) {
        product += q[query + d] * keys[key + d];
    }
    return attention_score(product, head, rows.at[row].position, j);
}
