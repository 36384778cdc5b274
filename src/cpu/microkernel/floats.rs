//! Multiplying in f32, by weights of any float type.

use super::{BLOCK, Instructions, Line, PANEL, Prefetcher, Simd, Tile, Work, cover, load, store};

/// The bits of an IEEE half.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct F16(pub u16);

/// The upper half of an f32.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Bf16(pub u16);

#[allow(private_bounds, reason = "no other module implements it")]
pub trait Weight: Load {}
impl<T: Load> Weight for T {}

pub(super) trait Load: Copy {
    unsafe fn load<S: Simd>(from: *const Self) -> S::Floats;
}

#[allow(unsafe_op_in_unsafe_fn)]
impl Load for f32 {
    #[inline(always)]
    unsafe fn load<S: Simd>(from: *const Self) -> S::Floats {
        load(from)
    }
}

#[allow(unsafe_op_in_unsafe_fn)]
impl Load for F16 {
    #[inline(always)]
    unsafe fn load<S: Simd>(from: *const Self) -> S::Floats {
        S::load_f16(from.cast())
    }
}

#[allow(unsafe_op_in_unsafe_fn)]
impl Load for Bf16 {
    #[inline(always)]
    unsafe fn load<S: Simd>(from: *const Self) -> S::Floats {
        S::load_bf16(from.cast())
    }
}

/// `sums[i][j] += Σ x[i * pitch + k * stride] * weights[k][j]`
pub fn add_products<W: Weight>(
    with: Instructions,
    weights: &[Line<W>],
    (x, [pitch, stride]): (&[f32], [usize; 2]),
    sums: &mut [Line<f32>],
) {
    assert!((sums.len() - 1) * pitch + (weights.len() - 1) * stride < x.len());
    with.run(Products { weights, x, pitch, stride, sums, prefetcher: Prefetcher::after(weights, 1) });
}

struct Products<'a, W> {
    weights: &'a [Line<W>],
    x: &'a [f32],
    pitch: usize,
    stride: usize,
    sums: &'a mut [Line<f32>],
    prefetcher: Prefetcher,
}

impl<W: Weight> Work for Products<'_, W> {
    #[inline(always)]
    unsafe fn run<S: Simd>(mut self) {
        let rows = self.sums.len();
        self.prefetcher = Prefetcher::after(self.weights, if S::LANES == 16 { rows / 8 } else { rows / 3 });
        // SAFETY: those are the rows of `sums`.
        unsafe {
            match S::LANES {
                16 => cover::<S, 8, 2, 2>(&mut self, rows),
                8 => cover::<S, 6, 2, 4>(&mut self, rows),
                _ if S::HAS_FEW_REGISTERS => cover::<S, 2, 4, 8>(&mut self, rows),
                _ => cover::<S, 6, 4, 8>(&mut self, rows),
            }
        }
    }
}

impl<W: Weight> Tile for Products<'_, W> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "counted loops are sure to be unrolled")]
    unsafe fn add<S: Simd, const ROWS: usize, const VECTORS: usize>(&mut self, row: usize, column: usize) {
        let first = self.sums.as_mut_ptr().wrapping_add(row).cast::<f32>().wrapping_add(column);
        let place = |r: usize, v: usize| first.wrapping_add(r * PANEL + v * S::LANES);
        let x: [*const f32; ROWS] = std::array::from_fn(|r| self.x.as_ptr().wrapping_add((row + r) * self.pitch));
        // SAFETY: the tile lies within `sums`, and `add_products` has checked the length of `x`.
        unsafe {
            let mut sums = [[S::splat(0.0); VECTORS]; ROWS];
            for (k, line) in self.weights.iter().enumerate() {
                self.prefetcher.advance(VECTORS * S::LANES * size_of::<W>() > 64);
                let mut weights = [S::splat(0.0); VECTORS];
                for v in 0..VECTORS {
                    weights[v] = W::load::<S>(line.as_ptr().wrapping_add(column).wrapping_add(v * S::LANES));
                }
                for r in 0..ROWS {
                    let input = S::splat(load(x[r].wrapping_add(k.wrapping_mul(self.stride))));
                    for v in 0..VECTORS {
                        sums[r][v] = S::mul_add(input, weights[v], sums[r][v]);
                    }
                }
            }
            for r in 0..ROWS {
                for v in 0..VECTORS {
                    store(place(r, v), S::mul_add(sums[r][v], S::splat(1.0), load(place(r, v))));
                }
            }
        }
    }
}

/// Blocks that [`add_row_products`] reads at once.
pub const STREAMS: usize = 4;

/// For one row, the same to the last bit as [`add_products`] on each block in turn. It reads the blocks side by side,
/// so that a processor which cannot be asked to prefetch has several streams to foresee.
pub fn add_row_products(with: Instructions, weights: &[Line<f32>; STREAMS * BLOCK], x: &[f32], sums: &mut Line<f32>) {
    struct Row<'a>(&'a [Line<f32>; STREAMS * BLOCK], &'a [f32; STREAMS * BLOCK], &'a mut Line<f32>);
    impl Work for Row<'_> {
        #[inline(always)]
        unsafe fn run<S: Simd>(self) {
            let (Self(weights, x, sums), mut parts) = (self, [[0.0; PANEL]; STREAMS]);
            let add = |sums: &mut Line<f32>, input: f32, line: &Line<f32>| {
                for (sums, line) in sums.chunks_exact_mut(S::LANES).zip(line.chunks_exact(S::LANES)) {
                    // SAFETY: each chunk is one vector.
                    unsafe {
                        store(sums.as_mut_ptr(), S::mul_add(S::splat(input), load(line.as_ptr()), load(sums.as_ptr())))
                    };
                }
            };
            for pair in 0..BLOCK / 2 {
                for (block, part) in parts.iter_mut().enumerate() {
                    // Only one block's sums fit the registers.
                    let mut own = *std::hint::black_box(&mut *part);
                    let k = block * BLOCK + 2 * pair;
                    add(&mut own, x[k], &weights[k]);
                    add(&mut own, x[k + 1], &weights[k + 1]);
                    *part = own;
                }
            }
            parts.iter().for_each(|part| add(sums, 1.0, part));
        }
    }
    with.run(Row(weights, x.first_chunk().expect("each line has an input"), sums));
}

/// Converts weights once, for many rows to use.
pub fn widen<W: Weight>(with: Instructions, weights: &[Line<W>], out: &mut [Line<f32>]) {
    struct Widening<'a, W>(&'a [Line<W>], &'a mut [Line<f32>]);
    impl<W: Weight> Work for Widening<'_, W> {
        #[inline(always)]
        unsafe fn run<S: Simd>(self) {
            let mut prefetcher = Prefetcher::after(self.0, 1);
            for (from, to) in self.0.iter().zip(self.1) {
                prefetcher.advance(false);
                for (from, to) in from.chunks_exact(S::LANES).zip(to.chunks_exact_mut(S::LANES)) {
                    // SAFETY: each chunk is one vector.
                    unsafe { store(to.as_mut_ptr(), W::load::<S>(from.as_ptr())) };
                }
            }
        }
    }
    with.run(Widening(weights, out));
}
