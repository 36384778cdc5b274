//! The tables through which a model sees the order of its tokens.

/// `[count, width]`: each position's sines, and then its cosines.
pub fn sinusoids(count: usize, width: usize) -> Vec<f32> {
    let sines = width.div_ceil(2);
    let wavelengths: Vec<f64> = (0..sines).map(|i| 10_000f64.powf(2.0 * i as f64 / width as f64)).collect();
    let mut table = Vec::with_capacity(count * width);
    for position in 0..count {
        let angles = wavelengths.iter().map(|wavelength| position as f64 / wavelength);
        table.extend(angles.clone().map(f64::sin).chain(angles.map(f64::cos)).take(width).map(|value| value as f32));
    }
    table
}

/// T5's bucket for a key `distance` after the query: one each for near keys, and wider ones for far.
fn bucket(distance: isize, both_ways: bool, buckets: usize, max_distance: usize) -> usize {
    let (buckets, first, far) = match both_ways {
        true => (buckets / 2, if distance > 0 { buckets / 2 } else { 0 }, distance.unsigned_abs()),
        false => (buckets, 0, distance.min(0).unsigned_abs()),
    };
    let exact = buckets / 2;
    if far < exact {
        return first + far;
    }
    // In f32 and in this order, as transformers does it, because some distances lie on a boundary.
    let share = (far as f32 / exact as f32).ln() / (max_distance as f64 / exact as f64).ln() as f32;
    first + (exact + (share * (buckets - exact) as f32) as usize).min(buckets.saturating_sub(1))
}

/// Spreads `learned`, which is `[buckets, heads]`, to `[heads, 2 * max_distance + 1]`, so that a
/// shader needs no logarithm.
pub fn bias_by_distance(learned: &[f32], heads: usize, max_distance: usize, both_ways: bool) -> Vec<f32> {
    let reach = max_distance as isize;
    let entry =
        |head, distance| learned[bucket(distance, both_ways, learned.len() / heads, max_distance) * heads + head];
    (0..heads).flat_map(|head| (-reach..=reach).map(move |distance| entry(head, distance))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bucket_starts(distances: impl Iterator<Item = isize>, both_ways: bool) -> Vec<isize> {
        let distances: Vec<_> = distances.collect();
        let alike = |a: &isize, b: &isize| bucket(*a, both_ways, 32, 128) == bucket(*b, both_ways, 32, 128);
        distances.chunk_by(alike).map(|run| run[0].abs()).collect()
    }

    #[test]
    fn buckets_start_where_those_of_transformers_do() {
        assert_eq!(bucket_starts(0..200, true), [0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91]);
        let behind = bucket_starts((-200..=0).rev(), false);
        assert_eq!(behind[16..], [16, 19, 21, 24, 27, 31, 35, 40, 46, 52, 59, 67, 77, 87, 99, 113]);
    }
}
