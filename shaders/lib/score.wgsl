// From a query's dot product with key j to its score. T5 adds a learned bias for each distance,
// bound as `relative_bias`: [HEADS, 2 * MAX_DISTANCE + 1]. Reference: cpu::attention::qk_scores.

fn attention_score(product: f32, head: u32, position: u32, j: u32) -> f32 {
    if HAS_RELATIVE_BIAS {
        let distance = clamp(i32(j) - i32(position), -i32(MAX_DISTANCE), i32(MAX_DISTANCE));
        let entry = head * (2u * MAX_DISTANCE + 1u) + u32(distance + i32(MAX_DISTANCE));
        return SCALE * product + relative_bias[entry];
    }
    return SCALE * product;
}
