//! Multiplying in integers: int8 weights by inputs that are rounded to int8 in blocks.

use super::{BLOCK, Instructions, Line, PANEL, Prefetcher, ROUNDER, Simd, Tile, Work, cover, load, store};

/// One feature's weights for four neighbouring inputs, each with [`WEIGHT_OFFSET`] added.
pub type Quad = [u8; 4];

/// Inputs are multiplied so many at a time.
pub const OCTET: usize = 8;

/// x86 multiplies unsigned bytes by signed ones, so there the weights are made unsigned.
pub const WEIGHT_OFFSET: u8 = if cfg!(target_arch = "x86_64") { 128 } else { 0 };

/// Inputs as whole multiples of one scale.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Rounded<const N: usize> {
    pub steps: [i8; N],
    pub scale: f32,
    /// What takes the weights' offset out of a sum again.
    correction: i32,
}

impl<const N: usize> Rounded<N> {
    const ZERO: Self = Self { steps: [0; N], scale: 0.0, correction: 0 };

    /// `reach` is the largest of their octets'.
    #[inline(always)]
    fn new(inputs: &[f32; N], reach: f32) -> Self {
        /// Rounding four steps can add two to their sum.
        const MOST_STEPS: f32 = 126.0;
        let (inverse, mut steps, mut sum) = (MOST_STEPS / reach, [0; N], 0i32);
        for (step, input) in steps.iter_mut().zip(inputs) {
            let whole = (input * inverse + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
            (*step, sum) = (whole as i8, sum.wrapping_add(whole));
        }
        Self { steps, scale: reach / MOST_STEPS, correction: sum.wrapping_mul(-i32::from(WEIGHT_OFFSET)) }
    }
}

/// For each octet, the bits of twice the largest sum that AVX2 makes of it, and so a NaN is the largest of all.
///
/// Without VNNI, x86 adds products in 16 bits: those of inputs 0, 1, 4 and 5, and those of the rest. So any sum of
/// such four steps must stay within 128. That costs a small part of a bit. Every processor rounds alike.
#[inline(always)]
fn reaches(inputs: &[f32; BLOCK]) -> [u32; BLOCK / OCTET] {
    // Two places of each octet are wanted. Working out all of them takes no shuffles, and is faster.
    let mut twice = [0.0; BLOCK - 5];
    for (k, twice) in twice.iter_mut().enumerate() {
        let [a, b, c, d] = [inputs[k], inputs[k + 1], inputs[k + 4], inputs[k + 5]];
        // The positive ones of four numbers, or the negative ones, sum to half of |Σ x| + Σ |x|.
        *twice = ((a + b) + (c + d)).abs() + ((a.abs() + b.abs()) + (c.abs() + d.abs()));
    }
    let twice = std::hint::black_box(&twice);
    let (bits, mut reaches) = (|k: usize| twice[k].abs().to_bits(), [0; BLOCK / OCTET]);
    for (octet, reach) in reaches.iter_mut().enumerate() {
        *reach = bits(octet * OCTET).max(bits(octet * OCTET + 2)).max(1e-30f32.to_bits());
    }
    reaches
}

/// Some inputs of a row. Trained models have outliers, which would leave few steps for the numbers beside
/// them. So the octet that stands out most has a scale of its own, if one does.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Block {
    /// With zeros in the outlier's place.
    pub(super) usual: Rounded<BLOCK>,
    /// With the number of its octet.
    pub(super) outlier: Option<(u8, Rounded<OCTET>)>,
}

impl Block {
    pub const ZERO: Self = Self { usual: Rounded::ZERO, outlier: None };

    /// It may change `inputs`.
    #[inline(always)]
    pub fn new(inputs: &mut [f32; BLOCK]) -> Self {
        /// A smaller gain does not pay for the outlier's own products.
        const STANDING_OUT: f32 = 1.3;
        let (reaches, octets) = (reaches(inputs), inputs.as_chunks_mut::<OCTET>().0);
        let (mut largest, mut second, mut place) = (0, 0, 0);
        for (index, reach) in reaches.into_iter().enumerate() {
            place = if reach > largest { index } else { place };
            (largest, second) = (largest.max(reach), second.max(largest.min(reach)));
        }
        let [largest, second] = [largest, second].map(|bits| 0.5 * f32::from_bits(bits));
        let outlier = (largest > STANDING_OUT * second)
            .then(|| (place as u8, Rounded::new(&std::mem::take(&mut octets[place]), largest)));
        Self { usual: Rounded::new(inputs, if outlier.is_some() { second } else { largest }), outlier }
    }
}

/// `sums[i][j] += Σ x[i * pitch][k] * weights[k][j]`, for the weights of one block of inputs.
pub fn add_integer_products(
    with: Instructions,
    weights: &[Line<Quad>],
    x: &[Block],
    pitch: usize,
    sums: &mut [Line<f32>],
) {
    assert!((sums.len() - 1) * pitch < x.len() && weights.len() <= BLOCK / 4 && weights.len().is_multiple_of(2));
    with.run(Products { weights, x, pitch, sums, prefetcher: Prefetcher::after(weights, 1) });
}

struct Products<'a> {
    weights: &'a [Line<Quad>],
    x: &'a [Block],
    pitch: usize,
    sums: &'a mut [Line<f32>],
    prefetcher: Prefetcher,
}

impl Work for Products<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(mut self) {
        let rows = self.sums.len();
        self.prefetcher = Prefetcher::after(self.weights, if S::LANES == 16 { rows / 8 } else { rows * 2 / 3 });
        // SAFETY: those are the rows of `sums`.
        unsafe {
            match S::LANES {
                16 => cover::<S, 8, 2, 2>(&mut self, rows),
                8 => cover::<S, 3, 2, 4>(&mut self, rows),
                _ if S::HAS_FEW_REGISTERS => cover::<S, 4, 2, 8>(&mut self, rows),
                _ => cover::<S, 4, 4, 8>(&mut self, rows),
            }
        }
    }
}

impl Tile for Products<'_> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "counted loops are sure to be unrolled")]
    unsafe fn add<S: Simd, const ROWS: usize, const VECTORS: usize>(&mut self, row: usize, column: usize) {
        let first = self.sums.as_mut_ptr().wrapping_add(row).cast::<f32>().wrapping_add(column);
        let place = |r: usize, v: usize| first.wrapping_add(r * PANEL + v * S::LANES);
        // SAFETY: the tile lies within `sums`, and `add_integer_products` has checked the lengths.
        unsafe {
            let x: [&Block; ROWS] = std::array::from_fn(|r| &*self.x.as_ptr().wrapping_add((row + r) * self.pitch));
            let mut sums = [[S::splat_integer(0); VECTORS]; ROWS];
            for r in 0..ROWS {
                sums[r] = [S::splat_integer(x[r].usual.correction); VECTORS];
            }
            for (k, lines) in self.weights.as_chunks::<2>().0.iter().enumerate() {
                let mut weights = [[S::splat_integer(0); 2]; VECTORS];
                for half in 0..2 {
                    self.prefetcher.advance(VECTORS * S::LANES > 16);
                    for v in 0..VECTORS {
                        weights[v][half] = load(lines[half].as_ptr().wrapping_add(column).wrapping_add(v * S::LANES));
                    }
                }
                for r in 0..ROWS {
                    let octet = x[r].usual.steps.as_ptr().cast::<[i32; 2]>().wrapping_add(k).cast::<i32>();
                    let inputs = [S::splat_integer(load(octet)), S::splat_integer(load(octet.wrapping_add(1)))];
                    for v in 0..VECTORS {
                        sums[r][v] = S::add_dots(sums[r][v], weights[v], inputs);
                    }
                }
            }
            for r in 0..ROWS {
                let mut results = [S::splat(0.0); VECTORS];
                for v in 0..VECTORS {
                    results[v] = S::mul_add(S::to_floats(sums[r][v]), S::splat(x[r].usual.scale), load(place(r, v)));
                }
                if let Some((octet, outlier)) = &x[r].outlier
                    && let Some(lines) = self.weights.as_chunks::<2>().0.get(usize::from(*octet))
                {
                    let [low, high]: [i32; 2] = load(outlier.steps.as_ptr());
                    for v in 0..VECTORS {
                        let at = |line: &Line<Quad>| line.as_ptr().wrapping_add(column + v * S::LANES);
                        let (weights, inputs) = (
                            [load(at(&lines[0])), load(at(&lines[1]))],
                            [S::splat_integer(low), S::splat_integer(high)],
                        );
                        let sum = S::add_dots(S::splat_integer(outlier.correction), weights, inputs);
                        results[v] = S::mul_add(S::to_floats(sum), S::splat(outlier.scale), results[v]);
                    }
                }
                store(place(r, 0), results);
            }
        }
    }
}
