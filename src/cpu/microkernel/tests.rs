//! Every set of instructions that this processor has, against plain sums.

use std::array::from_fn;

use super::*;

/// Seeded whole numbers from -127 to 127.
fn steps() -> impl FnMut() -> i32 {
    let mut state = 1u32;
    move || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 16) as i32 % 255 - 127
    }
}

/// Rows that need every size of tile.
const ROWS: [usize; 6] = [1, 2, 3, 7, 13, 23];

#[test]
fn float_products_are_exact_on_whole_numbers() {
    let mut next = steps();
    for (with, rows) in Instructions::available().into_iter().flat_map(|with| ROWS.map(|rows| (with, rows))) {
        let (inputs, pitch) = (5 * rows, 5 * rows + 3);
        let weights: Vec<Line<f32>> = (0..inputs).map(|_| from_fn(|_| next() as f32)).collect();
        let x: Vec<f32> = (0..rows * pitch).map(|_| next() as f32).collect();
        let sum = |i: usize, j: usize| 1.0 + (0..inputs).map(|k| x[i * pitch + k] * weights[k][j]).sum::<f32>();
        let expected: Vec<Line<f32>> = (0..rows).map(|i| from_fn(|j| sum(i, j))).collect();

        let mut sums = vec![[1.0; PANEL]; rows];
        add_products(with, &weights, (&x, [pitch, 1]), &mut sums);
        assert_eq!(sums, expected, "{with:?}");
        let halves: Vec<_> = weights.iter().map(|line| line.map(|it| Bf16((it.to_bits() >> 16) as u16))).collect();
        sums.fill([1.0; PANEL]);
        add_products(with, &halves, (&x, [pitch, 1]), &mut sums);
        assert_eq!(sums, expected, "{with:?}");
    }
}

#[test]
fn a_row_is_summed_alike_whether_or_not_its_blocks_are_read_side_by_side() {
    let mut next = steps();
    let weights = Box::new(from_fn(|_| from_fn(|_| next() as f32 / 7.0)));
    let x: Vec<f32> = weights.iter().map(|_| next() as f32 / 3.0).collect();
    for with in Instructions::available() {
        let (mut found, mut expected) = ([1.0; PANEL], [[1.0; PANEL]]);
        add_row_products(with, &weights, &x, &mut found);
        for (weights, x) in weights.chunks(BLOCK).zip(x.chunks(BLOCK)) {
            add_products(with, weights, (x, [0, 1]), &mut expected);
        }
        assert_eq!([found], expected, "{with:?}");
    }
}

#[test]
fn every_f16_is_widened_exactly() {
    let all: Vec<Line<F16>> = (0..=u16::MAX).step_by(PANEL).map(|first| from_fn(|i| F16(first + i as u16))).collect();
    for with in Instructions::available() {
        let mut floats = vec![[0.0; PANEL]; all.len()];
        widen(with, &all, &mut floats);
        for (bits, &found) in (0..).zip(floats.as_flattened()) {
            let size = match (bits >> 10 & 31, (bits & 1023) as f32) {
                (0, fraction) => fraction * 2f32.powi(-24),
                (31, 0.0) => f32::INFINITY,
                (31, _) => f32::NAN,
                (exponent, fraction) => (1024.0 + fraction) * 2f32.powi(exponent - 25),
            };
            let expected = if bits >> 15 == 1 { -size } else { size };
            assert!(found.to_bits() == expected.to_bits() || found.is_nan() && size.is_nan(), "{with:?} {bits:x}");
        }
    }
}

#[test]
fn integer_products_are_exact_and_never_saturate() {
    let mut next = steps();
    for (with, rows) in Instructions::available().into_iter().flat_map(|with| ROWS.map(|rows| (with, rows))) {
        // The first features and the first rows are all at one end of their range.
        let weights: Vec<Line<i32>> = (0..BLOCK).map(|_| from_fn(|j| *[127, -127].get(j).unwrap_or(&next()))).collect();
        let stored = |k: usize, j: usize| (weights[k][j] as u8).wrapping_add(WEIGHT_OFFSET);
        let quads: Vec<Line<Quad>> = (0..BLOCK / 4).map(|k| from_fn(|j| from_fn(|i| stored(4 * k + i, j)))).collect();
        let block = |i: usize| {
            let mut inputs = from_fn(|_| *[3.0, -3.0].get(i / 2).unwrap_or(&(next() as f32)));
            inputs[17 * i % BLOCK] *= if i % 3 == 1 { 900.0 } else { 1.0 };
            Block::new(&mut inputs)
        };
        let x: Vec<Block> = (0..2 * rows).map(block).collect();

        let mut sums = vec![[0.0; PANEL]; rows];
        add_integer_products(with, &quads, &x, 2, &mut sums);
        for (sums, Block { usual, outlier }) in sums.iter().zip(x.iter().step_by(2)) {
            let dot = |steps: &[i8], first: usize, j: usize| {
                steps.iter().zip(&weights[first..]).map(|(&step, line)| i32::from(step) * line[j]).sum::<i32>() as f32
            };
            for (j, &found) in sums.iter().enumerate() {
                let sum = dot(&usual.steps, 0, j) * usual.scale;
                // Some processors round the last product, and some do not.
                let allowed = outlier.map_or([sum; 2], |(octet, own)| {
                    let dot = dot(&own.steps, OCTET * usize::from(octet), j);
                    [dot.mul_add(own.scale, sum), dot * own.scale + sum]
                });
                assert!(allowed.contains(&found), "{with:?}: {found} is not {allowed:?}");
            }
        }
    }
}

#[test]
fn an_outlier_coarsens_only_its_own_octet_and_a_fault_is_kept() {
    let mut next = steps();
    for size in [0.0, 1e-20, 1.0, 1e30] {
        let inputs: [f32; BLOCK] = from_fn(|k| size * if k == 43 { 1e5 } else { next() as f32 });
        let Block { usual, outlier } = Block::new(&mut { inputs });
        assert!(usual.scale <= 4.1 * size + 1e-30 && outlier.map(|it| it.0) == (size > 0.0).then_some(5));
        for (k, input) in inputs.into_iter().enumerate() {
            let own = outlier.filter(|_| k / OCTET == 5).map(|(_, own)| (own.steps[k % OCTET], own.scale));
            let (step, scale) = own.unwrap_or((usual.steps[k], usual.scale));
            assert!((f32::from(step) - input / scale).abs() < 0.501);
        }
    }
    for fault in [f32::NAN, f32::NEG_INFINITY] {
        let Block { usual, outlier } = Block::new(&mut from_fn(|k| if k == 5 { fault } else { 1.0 }));
        assert!(!outlier.map_or(usual.scale, |(_, own)| own.scale).is_finite());
    }
}

#[test]
fn exponentials_are_right_to_rounding() {
    let mut next = steps();
    let near = |found: f32, expected: f64| (f64::from(found) - expected).abs() <= 4e-7 * expected + 1e-37;
    for with in Instructions::available() {
        let mut lines: Vec<Line<f32>> = (0..40).map(|_| from_fn(|_| next() as f32 / 2.0)).collect();
        (lines[1][7], lines[1][30], lines[1][3]) = (99.0, 99.0, -1e30);
        let (mut weights, mut peaks) = (lines.clone(), [Peak::default(); 40]);
        exponentiate_lines(with, &mut weights, &mut peaks);
        for ((line, weights), peak) in lines.iter().zip(&weights).zip(peaks) {
            let largest = line.iter().copied().fold(f32::MIN, f32::max);
            let expected = line.map(|number| f64::from(number - largest).exp());
            assert_eq!((peak.largest, Some(peak.place as usize)), (largest, line.iter().position(|&it| it == largest)));
            assert!(
                near(peak.sum, expected.iter().sum()) && (0..PANEL).all(|i| near(weights[i], expected[i])),
                "{with:?}"
            );
        }

        let (mut weights, mut largest, mut sums, mut context) =
            (lines.clone(), [62.0; PANEL], [1.0; PANEL], [[2.0; PANEL]]);
        exponentiate_lanes(with, &mut weights, [&mut largest, &mut sums], &mut context);
        for lane in 0..PANEL {
            assert_eq!(largest[lane], lines.iter().map(|line| line[lane]).fold(62.0, f32::max));
            let weight = |score: f32| f64::from(score - largest[lane]).exp();
            assert!(
                near(sums[lane], weight(62.0) + lines.iter().map(|line| weight(line[lane])).sum::<f64>()),
                "{with:?}"
            );
            assert!(near(context[0][lane], 2.0 * weight(62.0)) && near(weights[9][lane], weight(lines[9][lane])));
        }

        let mut faulty =
            [f32::NAN, f32::INFINITY, f32::NEG_INFINITY].map(|fault| from_fn(|i| if i == 9 { fault } else { 1.0 }));
        exponentiate_lines(with, &mut faulty, &mut peaks);
        assert!(peaks[..3].iter().all(|peak| peak.sum.is_nan()), "{with:?}");
    }
}

#[test]
fn paged_products_are_exact_on_whole_numbers() {
    let mut next = steps();
    for (with, head_size) in
        Instructions::available().into_iter().flat_map(|it| [12, 16, 64, 96, 128].map(|size| (it, size)))
    {
        let mut numbers = |count: usize| (0..count).map(|_| next() as f32).collect::<Vec<_>>();
        let (keys, values, q) = (numbers(10 * head_size), numbers(10 * head_size), numbers(6 * head_size));
        let pages = Pages { keys: &keys, values: &values, kv_slots: &[4, 0, 2], key_heads: 2, head_size };
        let at = |head: usize, j: usize, d: usize| (pages.kv_slots[j] as usize * 2 + head / 3) * head_size + d;
        let (mut scores, mut out) = ([[0.0; PANEL]; 6], vec![0.0; q.len()]);
        let weights: [Line<f32>; 6] = from_fn(|head| from_fn(|j| (head + 2 * j) as f32));
        pages.score(with, &q, 0.5, &mut scores);
        pages.sum(with, &weights, &mut out);
        for head in 0..6 {
            let dot = |j: usize| (0..head_size).map(|d| q[head * head_size + d] * keys[at(head, j, d)]).sum::<f32>();
            assert_eq!(scores[head], from_fn(|j| if j < 3 { 0.5 * dot(j) } else { 0.0 }), "{with:?}");
            let sum = |d: usize| (0..3).map(|j| weights[head][j] * values[at(head, j, d)]).sum::<f32>();
            assert!((0..head_size).all(|d| out[head * head_size + d] == sum(d)), "{with:?}");
        }
    }
}
