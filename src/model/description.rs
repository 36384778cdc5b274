//! A Transformer as data: sizes, tensor names and a few choices.

use crate::graph::{Activation, Attention, NormKind};

/// Where a layer normalises.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// Each branch's input.
    Before,
    /// The stream, after each branch is added: the original Transformer.
    After,
}

/// How a stack learns the order of its tokens.
#[derive(Debug, Clone)]
pub enum Positions {
    /// Sines, then cosines, added to the embeddings. Old checkpoints store the table.
    Sinusoidal { stored: String },
    /// The same with fairseq's wavelengths, counted from `first`.
    Fairseq { first: usize },
    /// A table's rows from `first` on. The first row of `token_types`, of so many, is added to each.
    Learned { table: String, first: usize, token_types: Option<(String, usize)> },
    /// RoPE: queries and keys are turned, by angles with wavelengths from one to `base`.
    Rotary { base: f32 },
    /// A bias on self-attention scores, by buckets of distance.
    Relative { table: String, buckets: usize, max_distance: usize },
}

impl Positions {
    /// The tensors that its tables are made of, where a checkpoint has them.
    pub fn tensors(&self) -> Vec<&str> {
        match self {
            Self::Sinusoidal { stored: table } | Self::Relative { table, .. } => vec![table],
            Self::Learned { table, token_types, .. } => {
                [table].into_iter().chain(token_types.as_ref().map(|it| &it.0)).map(String::as_str).collect()
            }
            Self::Fairseq { .. } | Self::Rotary { .. } => Vec::new(),
        }
    }
}

/// The names of an attention block's parts, after the layer's prefix and before `.weight`.
#[derive(Debug, Clone, Copy)]
pub struct AttentionNames {
    pub query: &'static str,
    pub key: &'static str,
    pub value: &'static str,
    pub output: &'static str,
    pub norm: &'static str,
}

/// The same for a feed-forward network.
#[derive(Debug, Clone, Copy)]
pub struct FfnNames {
    /// In a gated network, the layer that is activated and multiplies `up`. Without one, `up` is activated.
    pub gate: Option<&'static str>,
    pub up: &'static str,
    pub down: &'static str,
    pub norm: &'static str,
}

/// An encoder or a decoder.
#[derive(Debug, Clone)]
pub struct Stack {
    pub width: usize,
    pub norm: NormKind,
    pub epsilon: f32,
    pub placement: Placement,
    pub activation: Activation,
    pub biases: Biases,
    pub embedding_scale: f32,
    pub embedding: String,
    pub embedding_norm: Option<String>,
    pub vocabulary: usize,
    pub positions: Positions,
    /// Relative positions have no limit.
    pub max_positions: Option<usize>,
    pub layers: usize,
    pub heads: usize,
    /// Fewer than `heads` in grouped-query attention.
    pub key_heads: usize,
    pub head_size: usize,
    pub intermediate_size: usize,
    pub score_scale: f32,
    /// Followed by the layer's number, a dot and a part's name.
    pub layer_prefix: String,
    pub self_attention: AttentionNames,
    pub cross_attention: Option<AttentionNames>,
    pub ffn: FfnNames,
    pub final_norm: Option<String>,
}

impl Stack {
    /// The width of a token's key, and of its value.
    pub fn key_width(&self) -> usize {
        self.key_heads * self.head_size
    }

    /// The widest of the activations that its layers keep for a row.
    pub fn widest(&self) -> usize {
        self.intermediate_size.max(self.heads * self.head_size)
    }
}

/// Which dense layers have biases. A layer norm has one, and an RMS norm has none.
#[derive(Debug, Clone, Copy)]
pub struct Biases {
    pub qkv: bool,
    pub attention_output: bool,
    pub ffn: bool,
}

impl Biases {
    pub const ALL: Self = Self { qkv: true, attention_output: true, ffn: true };
    pub const NONE: Self = Self { qkv: false, attention_output: false, ffn: false };
}

/// From the last stack's output to logits.
#[derive(Debug, Clone)]
pub struct Head {
    /// BERT's activated dense layer and norm, which come first.
    pub transform: Option<[&'static str; 2]>,
    pub weights: String,
    pub bias: Option<String>,
    pub scale: f32,
    /// Whether a few of its inputs are so large that they magnify the rounding of int8. It is then kept as f16.
    pub has_outliers: bool,
}

impl Head {
    pub fn plain(weights: String) -> Self {
        Self { transform: None, weights, bias: None, scale: 1.0, has_outliers: false }
    }
}

/// An encoder, a decoder, or both.
#[derive(Debug, Clone)]
pub struct Model {
    pub encoder: Option<Stack>,
    pub decoder: Option<Stack>,
    pub head: Head,
}

impl Model {
    pub fn stacks(&self) -> impl DoubleEndedIterator<Item = &Stack> {
        self.encoder.iter().chain(&self.decoder)
    }

    /// The stack that reads the input.
    pub fn first_stack(&self) -> &Stack {
        self.stacks().next().expect("a model has a stack")
    }

    /// The stack that feeds the head.
    pub fn last_stack(&self) -> &Stack {
        self.stacks().next_back().expect("a model has a stack")
    }

    /// Fused shaders load four numbers at a time.
    pub fn can_fuse(&self) -> bool {
        let fits = |stack: &Stack| stack.intermediate_size.is_multiple_of(4) && Attention::can_fuse(stack.head_size);
        self.stacks().all(|stack| stack.width.is_multiple_of(4) && fits(stack))
    }
}
