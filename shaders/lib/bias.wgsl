// A layer's bias, bound as `bias`, or zero where it has none.

fn bias_of(column: u32) -> f32 {
    if HAS_BIAS {
        return bias[column];
    }
    return 0.0;
}
