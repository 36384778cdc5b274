//! What lets the compiler turn plain loops into vector instructions.

use std::{cell::RefCell, f32::consts::LOG2_E};

use super::microkernel::{FACTORIALS, LN_2, Line, PANEL, ROUNDER};

/// Runs a statement as compiled for this processor's widest registers. That holds for what
/// is inlined into it, so the functions that it calls are marked `#[inline(always)]`.
macro_rules! widest {
    ($work:expr) => {
        $crate::cpu::microkernel::Instructions::fastest().enable(
            #[inline(always)]
            || $work,
        )
    };
}
pub(super) use widest;

/// A line that starts at a cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Aligned(Line<f32>);

impl Aligned {
    /// Lends so many lines of this thread's scratch, which hold whatever was left in them.
    pub fn with(lines: usize, work: impl FnOnce(&mut [Line<f32>])) {
        thread_local!(static SCRATCH: RefCell<Vec<Aligned>> = const { RefCell::new(Vec::new()) });
        SCRATCH.with_borrow_mut(|scratch| {
            scratch.resize(scratch.len().max(lines), Self([0.0; PANEL]));
            // SAFETY: there are so many, and each is a line with no padding.
            work(unsafe { std::slice::from_raw_parts_mut(scratch.as_mut_ptr().cast(), lines) });
        });
    }
}

/// Combines the halves of an array until one value is left. Its length is a power of two.
#[inline(always)]
pub fn reduce<const N: usize>(values: [f32; N], combine: impl Fn(f32, f32) -> f32) -> f32 {
    // Otherwise the compiler works back from the last pair, and makes the caller's loop two lanes wide.
    let mut values = std::hint::black_box(values);
    for level in (0..N.ilog2()).rev() {
        let (low, high) = values.split_at_mut(1 << level);
        low.iter_mut().zip(high).for_each(|(low, high)| *low = combine(*low, *high));
    }
    values[0]
}

/// Combines any number of values, in sixteen parts at once.
#[inline(always)]
pub fn fold(values: &[f32], neutral: f32, combine: impl Fn(f32, f32) -> f32) -> f32 {
    let ((vectors, rest), mut parts) = (values.as_chunks::<16>(), [neutral; 16]);
    for vector in vectors {
        parts = std::array::from_fn(|i| combine(parts[i], vector[i]));
    }
    rest.iter().fold(reduce(parts, &combine), |all, &value| combine(all, value))
}

/// As `f32::max`, but one instruction, since it need not care for NaN.
#[inline(always)]
pub fn larger(a: f32, b: f32) -> f32 {
    if b > a { b } else { a }
}

/// As `f32::exp`, without a branch or a call: eˣ = 2ⁿ eʳ, for a whole n and a small r.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // At these ends, 2ⁿ has the bits of zero and of infinity.
    let x = x.clamp(-88.0, 89.0);
    let rounded = x * LOG2_E + ROUNDER;
    let r = x - (rounded - ROUNDER) * LN_2[0] - (rounded - ROUNDER) * LN_2[1];
    let series = FACTORIALS[1..].iter().fold(1.0 / FACTORIALS[0], |sum, factorial| sum * r + 1.0 / factorial);
    series * f32::from_bits(rounded.to_bits().wrapping_add(127) << 23)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_is_right_to_rounding() {
        for x in (-87_000..88_000).map(|step| step as f32 / 1000.0) {
            assert!((f64::from(exp(x)) / f64::from(x).exp() - 1.0).abs() < 1.5e-7, "{x}");
        }
        assert_eq!(
            [f32::NEG_INFINITY, -1e30, -88.0, 0.0, 89.0, 1e30].map(exp),
            [0.0, 0.0, 0.0, 1.0, f32::INFINITY, f32::INFINITY]
        );
        assert!(exp(f32::NAN).is_nan());
    }
}
