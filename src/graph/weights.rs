use std::{fmt, ops::Range, str::FromStr, sync::Arc};

use super::Tensor;
use crate::{Error, Result};

/// How weight matrices are stored. Activations and sums are always f32.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    /// Gives the output of transformers.
    #[default]
    F32,
    /// Half the memory.
    F16,
    /// A quarter of the memory: signed bytes, with one scale an output feature.
    Int8,
}

impl Precision {
    /// Every precision.
    pub const ALL: [Self; 3] = [Self::F32, Self::F16, Self::Int8];

    /// The memory for one output feature, with its inputs padded to a multiple of four.
    pub fn row_bytes(self, inputs: usize) -> usize {
        let padded = inputs.next_multiple_of(4);
        match self {
            Self::F32 => padded * 4,
            Self::F16 => padded * 2,
            Self::Int8 => padded + 4,
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::Int8 => "int8",
        })
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = Self::ALL.into_iter().find(|precision| precision.to_string() == name);
        known.ok_or_else(|| Error::Options("the precisions are f32, f16 and int8".into()))
    }
}

/// The size of one int8 step for a feature's weights. It is not finite if a weight is not, so
/// that rounding cannot hide a damaged checkpoint.
pub(crate) fn int8_scale(weights: &[f32]) -> f32 {
    let largest = weights.iter().map(|weight| weight.abs().to_bits()).max().unwrap_or(0);
    f32::from_bits(largest) / 127.0
}

pub(crate) fn to_int8(weight: f32, scale: f32) -> i8 {
    (weight / scale + 0.5f32.copysign(weight)) as i8
}

/// Where the numbers of a constant or a weight matrix come from.
#[derive(Debug, Clone)]
pub enum Values {
    /// Tensors of a [`WeightSource`], each with its number of elements, end to end.
    Stored(Vec<(String, usize)>),
    /// The numbers themselves, row by row.
    Given(Arc<[f32]>),
}

/// Supplies stored tensors a piece at a time, so that loading never holds a second copy of them.
pub trait WeightSource: Sync {
    /// Fills `out` with a tensor's elements from `start` on. Of a matrix, whole rows are asked for.
    fn read(&self, name: &str, start: usize, out: &mut [f32]) -> Result<()>;
}

/// The source for a graph that holds all of its own values.
#[derive(Debug, Clone, Copy)]
pub struct NoWeights;

impl WeightSource for NoWeights {
    fn read(&self, name: &str, _start: usize, _out: &mut [f32]) -> Result<()> {
        Err(Error::Graph(format!("tensor {name} is stored, but there is no checkpoint")))
    }
}

impl Values {
    /// Reads some rows of `tensor`, whose values these are.
    pub(crate) fn read(&self, tensor: &Tensor, rows: Range<usize>, source: &dyn WeightSource) -> Result<Vec<f32>> {
        let wanted = rows.start * tensor.columns..rows.end * tensor.columns;
        let names = match self {
            Self::Given(values) => return Ok(values[wanted].to_vec()),
            Self::Stored(names) => names,
        };
        let mut out = vec![0.0; wanted.len()];
        let mut first = 0;
        for (name, elements) in names {
            let (start, end) = (wanted.start.max(first), wanted.end.min(first + elements));
            if start < end {
                source.read(name, start - first, &mut out[start - wanted.start..end - wanted.start])?;
            }
            first += elements;
        }
        Ok(out)
    }
}
