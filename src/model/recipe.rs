//! All that a model's graphs are built from.

use std::{collections::HashMap, str::FromStr};

use super::{Family, Model};
use crate::{
    Error, Precision, Result,
    checkpoint::{Checkpoint, Config, Tensors},
};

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

pub struct Recipe {
    pub model: Model,
    pub tensors: Tensors,
    /// The tensors that position tables are made of, so that building a graph reads nothing.
    pub(super) tables: HashMap<String, Vec<f32>>,
    pub kernels: Kernels,
    pub precision: Precision,
}

impl Recipe {
    /// Where the weights are rounded, the keys and values may be too.
    pub fn may_halve_kv_cache(&self) -> bool {
        self.kernels == Kernels::Fused && self.precision != Precision::F32
    }

    pub(super) fn precision_of(&self, matrix: &str) -> Precision {
        let is_spared = self.model.head.has_outliers && matrix == self.model.head.weights;
        if is_spared && self.precision == Precision::Int8 { Precision::F16 } else { self.precision }
    }

    pub async fn read(
        checkpoint: &Checkpoint,
        family: Family,
        config: &Config,
        kernels: Kernels,
        precision: Precision,
    ) -> Result<Self> {
        let mut tensors = Tensors::open(checkpoint).await?;
        let mut model = family.describe(config, &mut tensors)?;

        // Files may store a tied matrix under several names, and it should be loaded once.
        let Model { encoder, decoder, head } = &mut model;
        let mut names: Vec<_> = encoder.iter_mut().chain(decoder).map(|stack| &mut stack.embedding).collect();
        names.push(&mut head.weights);
        for later in 1..names.len() {
            for earlier in 0..later {
                if tensors.are_equal(names[earlier], names[later]).await? {
                    *names[later] = names[earlier].clone();
                    break;
                }
            }
        }

        let mut tables = HashMap::new();
        let names: Vec<&str> =
            model.stacks().flat_map(|stack| stack.positions.tensors()).filter(|name| tensors.has(name)).collect();
        for name in names {
            tables.insert(name.to_owned(), tensors.read_all(name).await?);
        }
        let kernels = if model.can_fuse() { kernels } else { Kernels::Staged };
        Ok(Self { model, tensors, tables, kernels, precision })
    }
}
