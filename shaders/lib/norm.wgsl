// The factor that gives a row a root mean square of one. Reference: cpu::layers::norm.

fn inverse_rms(sum_of_squares: f32, width: u32) -> f32 {
    return inverseSqrt(sum_of_squares / f32(width) + EPSILON);
}
