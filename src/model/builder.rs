//! A graph under construction: its tensors, and its dense layers, staged or fused.

use std::collections::HashMap;

use super::{Kernels, Model};
use crate::{
    Result,
    checkpoint::Tensors,
    graph::{
        Activation, Contents, Dense, Graph, Norm, NormKind, Op, PassId, Precision, Product, RmsNorm, Store, TensorId,
        Values,
    },
};

/// All that a model's graphs are built from.
pub struct Recipe {
    pub model: Model,
    pub tensors: Tensors,
    pub kernels: Kernels,
    pub precision: Precision,
}

/// A dense layer's input, with the norm that the layer still has to apply to it.
#[derive(Clone, Copy)]
pub struct Input {
    x: TensorId,
    norm: Option<RmsNorm>,
}

impl From<TensorId> for Input {
    fn from(x: TensorId) -> Self {
        Self { x, norm: None }
    }
}

impl Input {
    fn product(self, dense: Dense, store: Store) -> Product {
        Product { x: self.x, norm: self.norm, dense, scale: 1.0, activation: Activation::Identity, store }
    }
}

pub struct Builder<'a> {
    pub graph: Graph,
    pub model: &'a Model,
    pub tensors: &'a Tensors,
    pub staged: bool,
    precision: Precision,
    /// Tensors by name, so that tied weights load once and layers share their scratch space.
    known: HashMap<String, TensorId>,
    /// The pass being built, and its capacity in rows.
    pass: (PassId, usize),
}

impl<'a> Builder<'a> {
    pub fn new(Recipe { model, tensors, kernels, precision }: &'a Recipe) -> Self {
        let (graph, known, staged) = (Graph::default(), HashMap::new(), *kernels == Kernels::Staged);
        Self { graph, model, tensors, staged, precision: *precision, known, pass: (PassId(0), 0) }
    }

    /// Starts a pass, which takes the nodes from now on.
    pub fn begin(&mut self, name: &str, capacity: usize) -> PassId {
        self.pass = (self.graph.pass(name, capacity), capacity);
        self.pass.0
    }

    pub fn push(&mut self, label: &str, op: Op) {
        self.graph.push(self.pass.0, label, op);
    }

    fn once(&mut self, name: &str, shape: [usize; 2], contents: impl FnOnce() -> Contents) -> TensorId {
        let key = format!("{name}{shape:?}");
        *self.known.entry(key).or_insert_with(|| self.graph.tensor(name, shape, contents()))
    }

    pub fn scratch(&mut self, name: &str, width: usize) -> TensorId {
        let name = format!("{}.{name}", self.graph[self.pass.0].name);
        self.once(&name, [self.pass.1, width], || Contents::Activations)
    }

    /// A table with so many words for each row of the pass.
    pub fn row_words(&mut self, name: &str, words: usize) -> TensorId {
        self.once(name, [self.pass.1, words], || Contents::Words)
    }

    /// A constant that the host computes.
    pub fn table(&mut self, name: &str, shape: [usize; 2], values: impl FnOnce() -> Vec<f32>) -> TensorId {
        self.once(name, shape, || Contents::Constant(Values::Given(values().into())))
    }

    /// Stored matrices, each with its number of outputs, stacked.
    pub fn matrix(&mut self, parts: &[(String, usize)], inputs: usize) -> Result<TensorId> {
        parts.iter().try_for_each(|(name, outputs)| self.tensors.expect(name, &[*outputs, inputs]))?;
        let (name, outputs, values) = joined(parts, inputs);
        let contents = Contents::Weights(values, self.precision);
        Ok(self.once(&name, [outputs, inputs], || contents))
    }

    /// Stored vectors, each with its length, end to end.
    fn vector(&mut self, parts: &[(String, usize)]) -> Result<TensorId> {
        parts.iter().try_for_each(|(name, length)| self.tensors.expect(name, &[*length]))?;
        let (name, length, values) = joined(parts, 1);
        Ok(self.once(&name, [1, length], || Contents::Constant(values)))
    }

    /// Layers, each with its number of outputs, as one whose outputs are theirs side by side.
    pub fn dense(&mut self, prefix: &str, layers: &[(&str, usize)], inputs: usize, has_bias: bool) -> Result<Dense> {
        let parts = |suffix: &str| -> Vec<_> {
            layers.iter().map(|(layer, outputs)| (format!("{prefix}{layer}.{suffix}"), *outputs)).collect()
        };
        let weights = self.matrix(&parts("weight"), inputs)?;
        Ok(Dense { weights, bias: has_bias.then(|| self.vector(&parts("bias"))).transpose()? })
    }

    pub fn norm(&mut self, name: &str) -> Result<Norm> {
        let Model { width, norm: kind, epsilon, .. } = *self.model;
        let gain = self.vector(&[(format!("{name}.weight"), width)])?;
        let bias = (kind == NormKind::Layer).then(|| self.vector(&[(format!("{name}.bias"), width)])).transpose()?;
        Ok(Norm { kind, gain, bias, epsilon })
    }

    /// `x`, normalised by the norm of this name, if any.
    pub fn input(&mut self, label: &str, x: TensorId, norm: Option<&str>) -> Result<Input> {
        let Some(name) = norm else { return Ok(x.into()) };
        let norm = self.norm(name)?;
        if !self.staged && norm.kind == NormKind::Rms {
            return Ok(Input { x, norm: Some(RmsNorm { gain: norm.gain, epsilon: norm.epsilon }) });
        }
        let out = self.scratch("normed", self.model.width);
        self.push(&format!("{label}.norm"), Op::Norm { x, norm, out });
        Ok(out.into())
    }

    /// A dense layer whose result goes to `store`. Staged graphs take two stores only.
    pub fn project(&mut self, label: &str, input: Input, dense: Dense, store: Store) {
        match store {
            Store::Write(out) if self.staged => self.push(label, Op::Linear { x: input.x, dense, out }),
            Store::Add(stream) if self.staged => {
                let branch = self.scratch("branch", self.model.width);
                self.push(label, Op::Linear { x: input.x, dense, out: branch });
                self.push(&format!("{label}.residual"), Op::Residual { branch, stream });
            }
            _ => self.push(label, Op::Product(input.product(dense, store))),
        }
    }

    /// A dense layer and the model's activation, times the layer `gate` if there is one.
    pub fn activated(&mut self, label: &str, input: Input, dense: Dense, gate: Option<Dense>) -> TensorId {
        let (width, activation) = (self.graph[dense.weights].rows, self.model.activation);
        let out = self.scratch("hidden", width);
        let gate = gate.map(|gate| {
            // A fused product multiplies into the gate where it stands.
            let place = if self.staged { self.scratch("gate", width) } else { out };
            self.project(&format!("{label}.gate"), input, gate, Store::Write(place));
            place
        });
        let store = gate.map_or(Store::Write(out), Store::Multiply);
        let op = match self.staged {
            true => Op::Ffn { x: input.x, dense, activation, gate, out },
            false => Op::Product(Product { activation, ..input.product(dense, store) }),
        };
        self.push(&format!("{label}.up"), op);
        out
    }

    /// From the last stack's stream to logits.
    pub fn head(&mut self, stream: TensorId) -> Result<TensorId> {
        let (Model { width, head, .. }, stack) = (self.model, self.model.last_stack());
        let mut input = self.input("head", stream, stack.final_norm.as_deref())?;
        if let Some([layer, norm]) = head.transform {
            let dense = self.dense("", &[(layer, *width)], *width, true)?;
            let hidden = self.activated("head", input, dense, None);
            input = self.input("head", hidden, Some(norm))?;
        }
        let weights = self.matrix(&[(head.weights.clone(), stack.vocabulary)], *width)?;
        let bias = head.bias.clone().map(|name| self.vector(&[(name, stack.vocabulary)])).transpose()?;
        let (dense, scale, out) = (Dense { weights, bias }, head.scale, self.scratch("logits", stack.vocabulary));
        let op = match self.staged {
            true => Op::VocabProjection { x: input.x, dense, scale, out },
            false => Op::Product(Product { scale, ..input.product(dense, Store::Write(out)) }),
        };
        self.push("logits", op);
        Ok(out)
    }
}

/// The name, rows and values of the tensor that these make together.
fn joined(parts: &[(String, usize)], columns: usize) -> (String, usize, Values) {
    let names: Vec<&str> = parts.iter().map(|(name, _)| name.as_str()).collect();
    let values = Values::Stored(parts.iter().map(|(name, rows)| (name.clone(), rows * columns)).collect());
    (names.join(" + "), parts.iter().map(|(_, rows)| rows).sum(), values)
}
