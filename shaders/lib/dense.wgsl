// One output of a dense layer, the plain way: the dot product of a row of `x` with a row of the
// weights. Reference: cpu::Matrix::multiply.
//
// include: lib/weights.wgsl lib/bias.wgsl

fn row_times_weights(row: u32, feature: u32) -> f32 {
    var sum = 0.0;
    for (var i = 0u; i < INPUTS; i++) {
        sum += x[row * INPUTS + i] * weight(feature, i);
    }
    return sum;
}
