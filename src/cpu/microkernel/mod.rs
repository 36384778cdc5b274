//! The inner loops of the matmul, of attention and of softmax, written once over each processor's vector instructions.
//!
//! A result is summed in the order of its inputs, whatever tile it lies in. So it does not depend on
//! the other rows of a batch.
//!
//! This folder needs only `std`, so that `tests/arm.sh` can build its tests alone.

#[cfg(target_arch = "aarch64")]
mod arm;
mod floats;
mod integers;
mod paged;
mod portable;
mod softmax;
#[cfg(test)]
mod tests;
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod wasm;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

pub use floats::{Bf16, F16, STREAMS, Weight, add_products, add_row_products, widen};
pub use integers::{Block, OCTET, Quad, WEIGHT_OFFSET, add_integer_products};
pub use paged::Pages;
pub use softmax::{FACTORIALS, LN_2, Peak, ROUNDER, exponentiate_lanes, exponentiate_lines};

/// Output features in a panel of weights.
pub const PANEL: usize = 32;
/// Inputs in a block. So many lines stay in the first cache, and so many int8 inputs share a scale.
pub const BLOCK: usize = 128;

/// One input's weights in a panel, or one row's sums.
pub type Line<T> = [T; PANEL];

/// The vector instructions of one kind of processor. Only it may call them.
trait Simd {
    /// Numbers of 32 bits in a vector.
    const LANES: usize;
    /// Whether a tile of four-lane vectors has to fit in 16 registers, and not in 32.
    const HAS_FEW_REGISTERS: bool = false;
    type Floats: Copy;
    type Integers: Copy;

    /// Calls `work` with these instructions enabled.
    unsafe fn run(work: impl Work);
    unsafe fn splat(value: f32) -> Self::Floats;
    unsafe fn splat_integer(value: i32) -> Self::Integers;
    unsafe fn mul_add(a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats;
    unsafe fn add(a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// It is NaN if `b` is.
    unsafe fn max(a: Self::Floats, b: Self::Floats) -> Self::Floats;
    unsafe fn sum_across(floats: Self::Floats) -> f32;
    unsafe fn max_across(floats: Self::Floats) -> f32;
    /// A bit for each lane.
    unsafe fn lanes_equal_to(floats: Self::Floats, value: f32) -> u32;
    /// Moves the lowest bits to the place of the exponent.
    unsafe fn shift_to_exponent(floats: Self::Floats) -> Self::Floats;
    unsafe fn to_floats(integers: Self::Integers) -> Self::Floats;
    unsafe fn load_f16(from: *const u16) -> Self::Floats;
    unsafe fn load_bf16(from: *const u16) -> Self::Floats;
    /// Adds to each lane the dot product of its eight bytes of `weights` and of `inputs`, which are a [`Block`]'s.
    unsafe fn add_dots(
        sums: Self::Integers,
        weights: [Self::Integers; 2],
        inputs: [Self::Integers; 2],
    ) -> Self::Integers;
}

/// A loop that is compiled for each [`Simd`].
trait Work {
    /// The processor must have the instructions of `S`.
    unsafe fn run<S: Simd>(self);
}

/// A set of instructions that this processor has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Instructions(Kind);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    #[cfg(target_arch = "x86_64")]
    X86(x86::Kind),
    #[cfg(target_arch = "aarch64")]
    Arm(arm::Kind),
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    Wasm,
    Portable,
}

impl Instructions {
    /// Fastest first.
    fn available() -> Vec<Self> {
        let mut kinds = vec![Kind::Portable];
        #[cfg(target_arch = "x86_64")]
        kinds.extend(x86::Kind::available().map(Kind::X86));
        #[cfg(target_arch = "aarch64")]
        kinds.extend(arm::Kind::available().map(Kind::Arm));
        #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
        kinds.push(Kind::Wasm);
        kinds.rotate_left(1);
        kinds.into_iter().map(Self).collect()
    }

    pub fn fastest() -> Self {
        static FASTEST: LazyLock<Instructions> = LazyLock::new(|| Instructions::available()[0]);
        *FASTEST
    }

    pub fn name(self) -> String {
        format!("{:?}", self.0)
    }

    /// Calls a closure as compiled for these instructions. That holds for what is inlined into it.
    pub fn enable(self, closure: impl FnOnce()) {
        struct Closure<F>(F);
        impl<F: FnOnce()> Work for Closure<F> {
            #[inline(always)]
            unsafe fn run<S: Simd>(self) {
                self.0();
            }
        }
        self.run(Closure(closure));
    }

    fn run(self, work: impl Work) {
        // SAFETY: only `available` makes one, of what it detected.
        unsafe {
            match self.0 {
                #[cfg(target_arch = "x86_64")]
                Kind::X86(kind) => kind.run(work),
                #[cfg(target_arch = "aarch64")]
                Kind::Arm(kind) => kind.run(work),
                #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
                Kind::Wasm => wasm::Simd128::run(work),
                Kind::Portable => portable::Portable::run(work),
            }
        }
    }
}

/// Work on some rows and some vectors of a panel's sums, so few that they stay in registers.
trait Tile {
    /// The rows must exist, and the processor must have the instructions of `S`.
    unsafe fn add<S: Simd, const ROWS: usize, const VECTORS: usize>(&mut self, row: usize, column: usize);
}

/// Covers so many rows with tiles of `ROWS` by `VECTORS`, and the last few with smaller ones. `WHOLE`
/// vectors make a line.
#[inline(always)]
unsafe fn cover<S: Simd, const ROWS: usize, const VECTORS: usize, const WHOLE: usize>(
    tile: &mut impl Tile,
    rows: usize,
) {
    let mut row = 0;
    // SAFETY: each tile lies within the rows.
    unsafe {
        row = repeat::<S, ROWS, VECTORS>(tile, row, rows);
        if ROWS > 4 {
            row = repeat::<S, 4, VECTORS>(tile, row, rows);
        }
        if WHOLE <= 4 {
            row = repeat::<S, 2, WHOLE>(tile, row, rows);
        }
        repeat::<S, 1, WHOLE>(tile, row, rows);
    }
}

/// Gives the first row that is left.
#[inline(always)]
unsafe fn repeat<S: Simd, const ROWS: usize, const VECTORS: usize>(
    tile: &mut impl Tile,
    mut row: usize,
    end: usize,
) -> usize {
    while row + ROWS <= end {
        let mut column = 0;
        while column < PANEL {
            // SAFETY: the loop's condition covers the rows.
            unsafe { tile.add::<S, ROWS, VECTORS>(row, column) };
            column += VECTORS * S::LANES;
        }
        row += ROWS;
    }
    row
}

/// Asks for the weights of the next block while this one is multiplied. Each tile asks for its share
/// of them, a step at each line, so that memory is never idle and never waited for.
struct Prefetcher {
    next: *const u8,
    step: usize,
}

impl Prefetcher {
    #[inline(always)]
    fn after<T>(lines: &[Line<T>], tiles: usize) -> Self {
        Self { next: lines.as_ptr_range().end.cast(), step: size_of::<Line<T>>().div_ceil(tiles.max(1)) }
    }

    /// `is_wide` is for a tile that takes more than a cache line at each step.
    #[inline(always)]
    fn advance(&mut self, is_wide: bool) {
        prefetch(self.next);
        if is_wide {
            prefetch(self.next.wrapping_add(64));
        }
        self.next = self.next.wrapping_add(self.step);
    }
}

/// Starts to bring some memory into the cache. Any address will do.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    x86::prefetch(address.cast());
    #[cfg(target_arch = "aarch64")]
    arm::prefetch(address.cast());
    let _ = address;
}

/// Unlike `read_unaligned`, this has no check in a debug build, which `cargo run` is.
#[repr(C, packed)]
struct Unaligned<T>(T);

#[inline(always)]
unsafe fn load<V: Copy, T>(from: *const T) -> V {
    // SAFETY: the caller's.
    unsafe { (*from.cast::<Unaligned<V>>()).0 }
}

#[inline(always)]
unsafe fn store<V: Copy, T>(to: *mut T, vector: V) {
    // SAFETY: the caller's.
    unsafe { (*to.cast::<Unaligned<V>>()).0 = vector }
}
