//! Models as data, and the graphs that are built from them.

mod families;
mod generation;
mod layers;
mod positions;
mod seq2seq;

use std::str::FromStr;

pub(crate) use families::Family;
pub(crate) use generation::Generation;
pub(crate) use seq2seq::{Capacity, Seq2SeqGraph};

use crate::{
    Error,
    graph::{Activation, Attention, NormKind},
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

/// Where a layer normalises.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placement {
    /// Each branch's input.
    Before,
    /// The stream, after each branch is added: the original Transformer.
    After,
}

/// How a stack learns the order of its tokens.
#[derive(Debug, Clone)]
pub(crate) enum Positions {
    /// Sines, then cosines, added to the embeddings. Old checkpoints store the table.
    Sinusoidal { count: usize, stored: String },
    /// A bias on self-attention scores, by buckets of distance.
    Relative { table: String, buckets: usize, max_distance: usize },
}

/// The names of an attention block's parts, after the layer's prefix and before `.weight`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct AttentionNames {
    pub query: &'static str,
    pub key: &'static str,
    pub value: &'static str,
    pub output: &'static str,
    pub norm: &'static str,
}

/// The same for a feed-forward network.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FfnNames {
    /// The layer that is activated.
    pub up: &'static str,
    /// The linear layer that multiplies it, in a gated network.
    pub gate: Option<&'static str>,
    pub down: &'static str,
    pub norm: &'static str,
}

/// An encoder or a decoder.
#[derive(Debug, Clone)]
pub(crate) struct Stack {
    pub embedding: String,
    pub vocabulary: usize,
    pub positions: Positions,
    pub layers: usize,
    pub heads: usize,
    pub head_size: usize,
    pub hidden: usize,
    pub score_scale: f32,
    /// Followed by the layer's number, a dot and a part's name.
    pub layer_prefix: String,
    pub self_attention: AttentionNames,
    pub cross_attention: Option<AttentionNames>,
    pub ffn: FfnNames,
    pub final_norm: Option<String>,
}

impl Stack {
    /// The width of all heads together.
    pub fn inner(&self) -> usize {
        self.heads * self.head_size
    }

    pub fn max_positions(&self) -> Option<usize> {
        match self.positions {
            Positions::Sinusoidal { count, .. } => Some(count),
            Positions::Relative { .. } => None,
        }
    }
}

/// An encoder-decoder Transformer: sizes, tensor names and a few choices.
#[derive(Debug, Clone)]
pub(crate) struct Model {
    pub width: usize,
    pub norm: NormKind,
    pub epsilon: f32,
    pub placement: Placement,
    pub activation: Activation,
    /// Whether dense layers and norms have biases.
    pub biases: bool,
    pub embedding_scale: f32,
    pub encoder: Stack,
    pub decoder: Stack,
    pub head: String,
    pub head_bias: Option<String>,
    pub head_scale: f32,
}

impl Model {
    /// Fused shaders load four numbers at a time.
    pub fn can_fuse(&self) -> bool {
        let fits = |stack: &Stack| stack.hidden.is_multiple_of(4) && Attention::can_fuse(stack.head_size);
        self.width.is_multiple_of(4) && fits(&self.encoder) && fits(&self.decoder)
    }
}
