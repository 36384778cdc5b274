//! Models as data, and the graphs that are built from them.

mod builder;
mod description;
mod families;
mod generation;
mod layers;
mod positions;
mod reading;
mod searching;

use std::str::FromStr;

pub(crate) use builder::Recipe;
pub(crate) use description::{Model, Stack};
pub(crate) use families::Family;
pub(crate) use generation::{Generation, Search};
pub(crate) use reading::{Answer, ReadingCapacity, ReadingGraph};
pub(crate) use searching::{Capacity, SearchGraph};

use crate::Error;

/// Which of two graphs of the same model to run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kernels {
    /// Few, fast shaders that each do several stages.
    #[default]
    Fused,
    /// One plain shader for each textbook stage.
    Staged,
}

impl FromStr for Kernels {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "fused" => Ok(Self::Fused),
            "staged" => Ok(Self::Staged),
            _ => Err(Error::Options("the kernels are fused or staged".into())),
        }
    }
}
