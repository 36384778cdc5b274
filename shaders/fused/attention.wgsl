// What the fused attention kernels share: their bindings, and online softmax.
//
// Softmax seems to need all scores before it can weigh any value. But a running sum weighed
// against the largest score so far can be corrected when a larger one comes: multiply it by
// exp(old largest - new largest). So scores are used as they are made, and never stored.
// Reference: cpu::attention::attend.
//
// include: lib/grid.wgsl lib/attention.wgsl lib/score.wgsl lib/loads_{loads}.wgsl

@group(0) @binding(0) var<storage, read> rows: Rows;
@group(0) @binding(1) var<storage, read> cells: array<u32>;
@group(0) @binding(2) var<storage, read> q: array<vec4f>;          // [rows, HEADS, HEAD_QUADS]
@group(0) @binding(3) var<storage, read> keys: array<StoredQuad>;  // [cells, KEY_HEADS, HEAD_QUADS]
@group(0) @binding(4) var<storage, read> values: array<StoredQuad>;// [cells, KEY_HEADS, HEAD_QUADS]
@group(0) @binding(5) var<storage, read> relative_bias: array<f32>;
@group(0) @binding(6) var<storage, read_write> out: array<vec4f>;  // [rows, HEADS, HEAD_QUADS]

struct OnlineSoftmax {
    largest: f32,
    sum: f32,
}

// Takes in a score that may be the new largest, and returns the correction for what was summed.
fn raise_largest(softmax: ptr<function, OnlineSoftmax>, score: f32) -> f32 {
    let largest = max((*softmax).largest, score);
    let correction = softmax_numerator((*softmax).largest, largest);
    *softmax = OnlineSoftmax(largest, (*softmax).sum * correction);
    return correction;
}

// Counts a score into the sum, and returns the weight of its value.
fn count_score(softmax: ptr<function, OnlineSoftmax>, score: f32) -> f32 {
    let share = softmax_numerator(score, (*softmax).largest);
    (*softmax).sum += share;
    return share;
}
