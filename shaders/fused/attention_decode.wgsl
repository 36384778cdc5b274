// Attention for decoding, where each row has keys of its own: split the keys across a workgroup.
//
// One workgroup owns one head of one row, and takes THREADS keys at a time. Each invocation scores
// one of them. For the values the invocations regroup into teams: a team takes a share of the
// keys, and each member one quad of the head, so that neighbours read neighbouring memory.
//
// include: fused/attention.wgsl lib/reduce.wgsl

const TEAMS = THREADS / HEAD_QUADS;
const_assert TEAMS >= 1u;

var<workgroup> shares: array<f32, THREADS>;
var<workgroup> places: array<u32, THREADS>;
var<workgroup> contexts: array<vec4f, THREADS>;

@compute @workgroup_size(THREADS)
fn main(grid: Grid, thread: Thread) {
    let at = workgroup_place(grid, HEADS);
    if at.row >= rows.count {
        return;
    }
    let head = at.column;
    let own = (at.row * HEADS + head) * HEAD_QUADS;
    let count = visible_keys(at.row);
    let team = thread.index / HEAD_QUADS;
    let quad = thread.index % HEAD_QUADS;

    // All agree on the largest score, but each sums only the keys that it scored.
    var softmax = OnlineSoftmax(MASKED, 0.0);
    var context = vec4f();
    for (var start = 0u; start < count; start += THREADS) {
        let j = start + thread.index;
        var score: f32 = MASKED;
        if j < count {
            let cached = cached_head(key_span(at.row), j, head) * HEAD_QUADS;
            var products = vec4f();
            for (var d = 0u; d < HEAD_QUADS; d++) { // unroll
                products += q[own + d] * keys[cached + d];
            }
            score = attention_score(dot(products, vec4f(1.0)), head, rows.at[at.row].position, j);
            places[thread.index] = cached;
        }
        context *= raise_largest(&softmax, workgroup_max(thread, score));
        shares[thread.index] = count_score(&softmax, score);
        workgroupBarrier();

        for (var i = team; team < TEAMS && i < min(THREADS, count - start); i += TEAMS) {
            context += shares[i] * values[places[i] + quad];
        }
        workgroupBarrier();
    }

    // The reduction's barriers also show the teams' contexts to the first team, which adds them.
    contexts[thread.index] = context;
    let factor = softmax_factor(workgroup_sum(thread, softmax.sum));
    if team == 0u {
        for (var other = 1u; other < TEAMS; other++) {
            context += contexts[other * HEAD_QUADS + quad];
        }
        out[own + quad] = context * factor;
    }
}
