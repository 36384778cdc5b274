//! The pipeline graph: labelled ops over shaped tensors, as plain data.
//!
//! A [`Graph`] needs no device. An [`Executor`](crate::Executor) runs it, as one WGSL dispatch or
//! one plain function a node. `examples/walkthrough` builds a small one by hand.

mod op;
mod parts;
mod rows;
pub mod search;
mod shapes;
mod weights;

use std::{fmt, ops::Index};

pub use op::{Op, PROBE_CHAINS, PROBE_LENGTH};
pub use parts::{Activation, Attention, Dense, Epilogue, FoldedNorm, Keys, Matmul, Norm, NormKind, Pooling};
pub use rows::{Choice, NO_TOKEN, Row, Span};
pub use weights::{Elements, NoWeights, Precision, Values, WeightSource, WeightType};

/// Names a tensor of a [`Graph`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TensorId(pub(crate) usize);

/// Names a pass of a [`Graph`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct PassId(pub(crate) usize);

/// A row-major matrix of 32-bit elements.
#[derive(Debug, Clone, PartialEq)]
pub struct Tensor {
    /// For messages and printing.
    pub name: String,
    /// For an activation this is a capacity: a row table says how many rows are live.
    pub rows: usize,
    /// Elements in a row.
    pub columns: usize,
    /// What it holds.
    pub contents: Contents,
}

/// What a [`Tensor`] holds.
#[derive(Debug, Clone, PartialEq)]
pub enum Contents {
    /// Floats that nodes or the host write. They start as zeros.
    Activations,
    /// The same, but a device may keep them as f16. The host still writes and reads f32. Only the KV cache of
    /// fused ops, RoPE and alignment can be such a tensor, and its width comes in fours.
    Halves,
    /// Tables and state that nodes or the host write. They start as zeros.
    Words,
    /// Floats that never change.
    Constant(Values),
    /// A weight matrix with one row an output feature, in the layout that its executor likes.
    Weights(Values, WeightType),
}

impl Tensor {
    /// How many elements it has.
    pub fn elements(&self) -> usize {
        self.rows * self.columns
    }

    /// Whether nodes or the host may write it.
    pub(crate) fn is_writable(&self) -> bool {
        matches!(self.contents, Contents::Activations | Contents::Halves | Contents::Words)
    }

    /// The memory that it takes on a device, which may keep [`Contents::Halves`] as f16.
    pub(crate) fn kept_bytes(&self, keeps_halves: bool) -> u64 {
        self.bytes() / if keeps_halves && self.contents == Contents::Halves { 2 } else { 1 }
    }

    /// The memory that it takes, unless it is kept as f16.
    pub fn bytes(&self) -> u64 {
        let row_bytes = match self.contents {
            Contents::Weights(_, weight_type) => weight_type.row_bytes(self.columns),
            _ => self.columns * 4,
        };
        self.rows as u64 * row_bytes as u64
    }
}

/// One op at its place in a model.
#[derive(Debug, Clone)]
pub struct Node {
    /// Such as `decoder.3.cross.scores`.
    pub label: String,
    /// What it computes.
    pub op: Op,
}

/// Nodes that run in order over the same rows, such as the encoder or one step of the decoder.
#[derive(Debug, Clone)]
pub struct Pass {
    /// For messages and printing.
    pub name: String,
    /// The row table: a count, then an entry for each row.
    pub rows: TensorId,
    /// In the order that they run.
    pub nodes: Vec<Node>,
}

/// Tensors, and the passes that work on them.
#[derive(Debug, Clone, Default)]
pub struct Graph {
    tensors: Vec<Tensor>,
    passes: Vec<Pass>,
}

impl Graph {
    /// Adds a tensor.
    pub fn tensor(&mut self, name: &str, [rows, columns]: [usize; 2], contents: Contents) -> TensorId {
        self.tensors.push(Tensor { name: name.to_owned(), rows, columns, contents });
        TensorId(self.tensors.len() - 1)
    }

    /// Adds a tensor of floats for nodes or the host to write.
    pub fn activations(&mut self, name: &str, shape: [usize; 2]) -> TensorId {
        self.tensor(name, shape, Contents::Activations)
    }

    /// Adds a table for nodes or the host to write.
    pub fn words(&mut self, name: &str, shape: [usize; 2]) -> TensorId {
        self.tensor(name, shape, Contents::Words)
    }

    /// Adds a constant with the given values.
    pub fn constant(&mut self, name: &str, shape: [usize; 2], values: &[f32]) -> TensorId {
        self.tensor(name, shape, Contents::Constant(Values::Given(values.into())))
    }

    /// Adds an f32 weight matrix of shape `[outputs, inputs]` with the given values.
    pub fn weights(&mut self, name: &str, shape: [usize; 2], values: &[f32]) -> TensorId {
        self.tensor(name, shape, Contents::Weights(Values::Given(values.into()), WeightType::F32))
    }

    /// Adds an empty pass, with a table for up to `capacity` [`Row`]s.
    pub fn pass(&mut self, name: &str, capacity: usize) -> PassId {
        self.pass_of(name, capacity, Row::WORDS)
    }

    /// Adds an empty pass whose table has entries of another size than a [`Row`].
    pub fn pass_of(&mut self, name: &str, capacity: usize, entry_words: usize) -> PassId {
        let rows = self.words(&format!("{name}.rows"), [1, 1 + capacity * entry_words]);
        self.passes.push(Pass { name: name.to_owned(), rows, nodes: Vec::new() });
        PassId(self.passes.len() - 1)
    }

    /// Appends a node to a pass.
    pub fn push(&mut self, pass: PassId, label: &str, op: Op) {
        self.passes[pass.0].nodes.push(Node { label: label.to_owned(), op });
    }

    /// Drops the nodes of a pass that come after the last to write one of these tensors.
    pub(crate) fn end_pass_at(&mut self, pass: PassId, tensors: &[TensorId]) {
        let nodes = &mut self.passes[pass.0].nodes;
        let last = nodes.iter().rposition(|node| node.op.outputs().iter().any(|id| tensors.contains(id)));
        nodes.truncate(last.map_or(0, |last| last + 1));
    }

    /// Every tensor, in the order added.
    pub fn tensors(&self) -> impl Iterator<Item = (TensorId, &Tensor)> {
        self.tensors.iter().enumerate().map(|(index, tensor)| (TensorId(index), tensor))
    }

    /// For each tensor that a source fills, the same one in another graph.
    pub(crate) fn twins_in(&self, other: &Self) -> Vec<Option<TensorId>> {
        let is_stored = |it: &Tensor| {
            matches!(it.contents, Contents::Weights(Values::Stored(_), _) | Contents::Constant(Values::Stored(_)))
        };
        let twin = |own: &Tensor| other.tensors.iter().position(|it| is_stored(own) && it == own).map(TensorId);
        self.tensors.iter().map(twin).collect()
    }

    /// Keeps one node of a pass.
    pub(crate) fn keep_only(&mut self, pass: PassId, node: usize) {
        let nodes = &mut self.passes[pass.0].nodes;
        *nodes = vec![nodes.swap_remove(node)];
    }

    /// Gives every weight matrix one type.
    pub(crate) fn retype_weights(&mut self, weight_type: WeightType) {
        for tensor in &mut self.tensors {
            if let Contents::Weights(_, own) = &mut tensor.contents {
                *own = weight_type;
            }
        }
    }

    /// Every pass, in the order added.
    pub fn passes(&self) -> impl Iterator<Item = (PassId, &Pass)> {
        self.passes.iter().enumerate().map(|(index, pass)| (PassId(index), pass))
    }
}

impl Index<TensorId> for Graph {
    type Output = Tensor;

    fn index(&self, id: TensorId) -> &Tensor {
        &self.tensors[id.0]
    }
}

impl Index<PassId> for Graph {
    type Output = Pass;

    fn index(&self, id: PassId) -> &Pass {
        &self.passes[id.0]
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for pass in &self.passes {
            writeln!(f, "{}:", pass.name)?;
            for node in &pass.nodes {
                write!(f, "  {:<28} {:<17}", node.label, node.op.name())?;
                for (role, id) in node.op.tensors() {
                    write!(f, " {role}[{}, {}]", self[id].rows, self[id].columns)?;
                }
                writeln!(f)?;
            }
        }
        Ok(())
    }
}

/// What an executor does in one go: it writes, then runs, then reads.
#[derive(Debug, Clone, Copy)]
pub struct Work<'a> {
    /// Words to put at the start of each tensor.
    pub writes: &'a [(TensorId, &'a [u32])],
    /// Passes in order, each with an upper bound on the count in its row table.
    pub runs: &'a [(PassId, usize)],
    /// A tensor, and how many of its first words to bring back.
    pub read: (TensorId, usize),
}
