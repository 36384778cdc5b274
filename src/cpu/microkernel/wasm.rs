//! WebAssembly's 128-bit vectors, which every current browser has.

#![allow(unsafe_op_in_unsafe_fn, reason = "only loads are unsafe, under the trait's one condition")]

use std::arch::wasm32::*;

use super::{Simd, Work};

pub struct Simd128;

/// Combines the four lanes.
#[inline(always)]
fn across(floats: v128, combine: impl Fn(v128, v128) -> v128) -> f32 {
    let two = combine(floats, i32x4_shuffle::<2, 3, 0, 1>(floats, floats));
    f32x4_extract_lane::<0>(combine(two, i32x4_shuffle::<1, 0, 3, 2>(two, two)))
}

impl Simd for Simd128 {
    const LANES: usize = 4;
    /// The browser may be on x86.
    const HAS_FEW_REGISTERS: bool = true;
    type Floats = v128;
    type Integers = v128;

    unsafe fn run(work: impl Work) {
        work.run::<Self>();
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> v128 {
        f32x4_splat(value)
    }

    #[inline(always)]
    unsafe fn splat_integer(value: i32) -> v128 {
        i32x4_splat(value)
    }

    /// The fused one is in relaxed SIMD, which not every browser has.
    #[inline(always)]
    unsafe fn mul_add(a: v128, b: v128, sum: v128) -> v128 {
        f32x4_add(f32x4_mul(a, b), sum)
    }

    #[inline(always)]
    unsafe fn add(a: v128, b: v128) -> v128 {
        f32x4_add(a, b)
    }

    #[inline(always)]
    unsafe fn max(a: v128, b: v128) -> v128 {
        f32x4_pmax(b, a)
    }

    #[inline(always)]
    unsafe fn sum_across(floats: v128) -> f32 {
        across(floats, |a, b| f32x4_add(a, b))
    }

    #[inline(always)]
    unsafe fn max_across(floats: v128) -> f32 {
        across(floats, |a, b| f32x4_pmax(a, b))
    }

    #[inline(always)]
    unsafe fn lanes_equal_to(floats: v128, value: f32) -> u32 {
        i32x4_bitmask(f32x4_eq(floats, f32x4_splat(value))).into()
    }

    #[inline(always)]
    unsafe fn shift_to_exponent(floats: v128) -> v128 {
        i32x4_shl(floats, 23)
    }

    #[inline(always)]
    unsafe fn to_floats(integers: v128) -> v128 {
        f32x4_convert_i32x4(integers)
    }

    /// With its bits in an f32's places, a half is 2¹¹² times too small. It is made as much too large first, so that
    /// just those that are not finite overflow. A NaN thus becomes an infinity.
    #[inline(always)]
    unsafe fn load_f16(from: *const u16) -> v128 {
        let bits = v128_and(i32x4_shl(i32x4_load_extend_i16x4(from.cast()), 13), u32x4_splat(0x8fff_e000));
        let (up, down) = (u32x4_splat((127 + 112) << 23), u32x4_splat((127 - 112) << 23));
        f32x4_mul(f32x4_mul(f32x4_mul(bits, up), up), down)
    }

    #[inline(always)]
    unsafe fn load_bf16(from: *const u16) -> v128 {
        i32x4_shl(u32x4_load_extend_u16x4(from), 16)
    }

    /// The only dot product is of 16-bit numbers, so the even bytes are widened, and then the odd ones.
    #[inline(always)]
    unsafe fn add_dots(mut sums: v128, weights: [v128; 2], inputs: [v128; 2]) -> v128 {
        let (even, odd) = (|bytes| i16x8_shr(i16x8_shl(bytes, 8), 8), |bytes| i16x8_shr(bytes, 8));
        for (weights, inputs) in weights.into_iter().zip(inputs) {
            let evens = i32x4_dot_i16x8(even(weights), even(inputs));
            sums = i32x4_add(sums, i32x4_add(evens, i32x4_dot_i16x8(odd(weights), odd(inputs))));
        }
        sums
    }
}
