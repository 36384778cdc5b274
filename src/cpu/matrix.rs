//! Weight matrices, laid out for the `gemm` crate.

use std::{cell::RefCell, ops::Range};

use half::{f16, slice::HalfFloatSliceExt, vec::HalfFloatVecExt};
use rayon::prelude::*;

use crate::{
    Result,
    graph::{Precision, int8_scale, to_int8},
};

/// Output features in a panel: the width of `gemm`'s widest kernel, which then reads a panel front
/// to back without repacking it.
const PANEL: usize = 64;
/// Rows in one call. Given more, `gemm` copies the panel to a layout that it has already.
const BLOCK: usize = 48;

/// The weights of up to [`PANEL`] features, as `[inputs, features]`.
enum Panel {
    F32(Vec<f32>),
    F16(Vec<f16>),
    Int8 { steps: Vec<i8>, scales: Vec<f32> },
}

impl Panel {
    fn new(rows: &[f32], inputs: usize, precision: Precision) -> Self {
        let features = rows.len() / inputs;
        let mut transposed = vec![0.0; rows.len()];
        for (input, line) in transposed.chunks_mut(features).enumerate() {
            line.iter_mut().zip(rows[input..].iter().step_by(inputs)).for_each(|(to, from)| *to = *from);
        }
        match precision {
            Precision::F32 => Self::F32(transposed),
            Precision::F16 => Self::F16(Vec::from_f32_slice(&transposed)),
            Precision::Int8 => {
                let scales: Vec<f32> = rows.chunks(inputs).map(int8_scale).collect();
                let mut steps = Vec::with_capacity(rows.len());
                for line in transposed.chunks(features) {
                    steps.extend(line.iter().zip(&scales).map(|(&weight, &scale)| to_int8(weight, scale)));
                }
                Self::Int8 { steps, scales }
            }
        }
    }

    /// The weights as f32, unpacked into `scratch` if they are stored smaller.
    fn unpacked<'a>(&'a self, scratch: &'a mut Vec<f32>) -> &'a [f32] {
        match self {
            Self::F32(weights) => return weights,
            Self::F16(weights) => {
                scratch.resize(weights.len(), 0.0);
                weights.convert_to_f32_slice(scratch);
            }
            Self::Int8 { steps, scales } => {
                scratch.clear();
                for line in steps.chunks(scales.len()) {
                    scratch.extend(line.iter().zip(scales).map(|(&step, scale)| f32::from(step) * scale));
                }
            }
        }
        scratch
    }
}

/// A matrix `[outputs, inputs]`.
pub struct Matrix {
    pub outputs: usize,
    pub inputs: usize,
    panels: Vec<Panel>,
}

/// Lets threads write their own columns of one output.
struct SharedOutput(*mut f32);

// SAFETY: `Matrix::multiply` gives each thread columns that no other touches.
unsafe impl Sync for SharedOutput {}

impl Matrix {
    pub fn load(
        outputs: usize,
        inputs: usize,
        precision: Precision,
        read_rows: impl Fn(Range<usize>) -> Result<Vec<f32>> + Sync,
    ) -> Result<Self> {
        let panels = (0..outputs.div_ceil(PANEL)).into_par_iter().map(|index| {
            let rows = read_rows(index * PANEL..outputs.min((index + 1) * PANEL))?;
            Ok(Panel::new(&rows, inputs, precision))
        });
        Ok(Self { outputs, inputs, panels: panels.collect::<Result<_>>()? })
    }

    fn features_in(&self, panel: usize) -> usize {
        PANEL.min(self.outputs - panel * PANEL)
    }

    pub fn get(&self, output: usize, input: usize) -> f32 {
        let at = input * self.features_in(output / PANEL) + output % PANEL;
        match &self.panels[output / PANEL] {
            Panel::F32(weights) => weights[at],
            Panel::F16(weights) => weights[at].to_f32(),
            Panel::Int8 { steps, scales } => f32::from(steps[at]) * scales[output % PANEL],
        }
    }

    /// `out = scale * x Wᵀ`, for `x` of `[rows, inputs]` and `out` of `[rows, outputs]`.
    pub fn multiply(&self, x: &[f32], scale: f32, out: &mut [f32]) {
        thread_local!(static SCRATCH: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) });
        let rows = x.len() / self.inputs;
        assert_eq!(out.len(), rows * self.outputs);
        if rows == 1 {
            // The library's path for one row keeps its sums in memory, and is slower than that for two.
            let mut twice = vec![0.0; 2 * self.outputs];
            self.multiply(&x.repeat(2), scale, &mut twice);
            return out.copy_from_slice(&twice[..self.outputs]);
        }
        let out = &SharedOutput(out.as_mut_ptr());

        // One panel a task, so that no thread is left with several while the others are idle.
        self.panels.par_iter().enumerate().with_max_len(1).for_each(|(index, panel)| {
            let features = self.features_in(index);
            SCRATCH.with_borrow_mut(|scratch| {
                let weights = panel.unpacked(scratch);
                for (block, x) in x.chunks(BLOCK * self.inputs).enumerate() {
                    // The library computes outᵀ = W xᵀ. Each matrix has its column stride, then its row stride.
                    #[rustfmt::skip]
                    // SAFETY: the lengths of `x`, `out` and the panel cover those shapes and strides.
                    unsafe {
                        gemm::gemm(
                            features, x.len() / self.inputs, self.inputs,
                            out.0.add(block * BLOCK * self.outputs + index * PANEL), self.outputs as isize, 1, false,
                            weights.as_ptr(), features as isize, 1,
                            x.as_ptr(), self.inputs as isize, 1,
                            0.0, scale, false, false, false, gemm::Parallelism::None,
                        );
                    };
                }
            });
        });
    }
}

/// A matrix's elements, and the distances between its rows and between its columns.
type Strided<'a> = (&'a [f32], [usize; 2]);

/// `out = scale * a b` on this thread, for `a` of `[rows, depth]` and `b` of `[depth, columns]`.
pub fn product([rows, depth, columns]: [usize; 3], scale: f32, a: Strided<'_>, b: Strided<'_>, out: &mut [f32]) {
    let holds = |(values, [down, across]): Strided<'_>, rows: usize, columns: usize| {
        rows > 0 && columns > 0 && (rows - 1) * down + (columns - 1) * across < values.len()
    };
    assert!(holds(a, rows, depth) && holds(b, depth, columns) && out.len() == rows * columns);
    #[rustfmt::skip]
    // SAFETY: the assertion covers every element that those shapes and strides reach.
    unsafe {
        gemm::gemm(
            rows, columns, depth,
            out.as_mut_ptr(), 1, columns as isize, false,
            a.0.as_ptr(), a.1[1] as isize, a.1[0] as isize,
            b.0.as_ptr(), b.1[1] as isize, b.1[0] as isize,
            0.0, scale, false, false, false, gemm::Parallelism::None,
        );
    };
}
