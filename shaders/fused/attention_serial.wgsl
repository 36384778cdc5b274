// Online-softmax attention at its simplest: one invocation takes one head of one row through all
// of its keys. With no barrier and no workgroup memory, it is also the best on software adapters.
//
// include: fused/attention.wgsl

@compute @workgroup_size(THREADS)
fn main(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let at = invocation_place(grid, thread, HEADS);
    if at.row >= rows.count {
        return;
    }
    let head = at.column;
    let own = (at.row * HEADS + head) * HEAD_QUADS;
    let span = key_span(at.row);
    let position = rows.at[at.row].position;
    let count = visible_keys(at.row);

    var query: array<vec4f, HEAD_QUADS>;
    for (var d = 0u; d < HEAD_QUADS; d++) { // unroll
        query[d] = q[own + d];
    }

    var softmax = OnlineSoftmax(MASKED, 0.0);
    var context: array<vec4f, HEAD_QUADS>;
    for (var j = 0u; j < count; j++) {
        let cached = cached_head(span, j, head) * HEAD_QUADS;
        var products = vec4f();
        for (var d = 0u; d < HEAD_QUADS; d++) { // unroll
            products += query[d] * as_floats(keys[cached + d]);
        }
        let score = attention_score(dot(products, vec4f(1.0)), head, position, j);
        let correction = raise_largest(&softmax, score);
        let share = count_score(&softmax, score);
        for (var d = 0u; d < HEAD_QUADS; d++) { // unroll
            context[d] = context[d] * correction + share * as_floats(values[cached + d]);
        }
    }

    for (var d = 0u; d < HEAD_QUADS; d++) { // unroll
        out[own + d] = context[d] * softmax_factor(softmax.sum);
    }
}
