//! A graph under construction: its tensors, and its dense layers, staged or fused.

use std::collections::HashMap;

use super::{Kernels, Model, Recipe, Stack};
use crate::{
    Result,
    graph::{
        Contents, Dense, Epilogue, FoldedNorm, Graph, Matmul, Norm, NormKind, Op, PassId, TensorId, Values, WeightType,
        search::{Rules, Summary},
    },
};

/// A tensor, with the norm that its readers still have to apply to it.
#[derive(Clone, Copy)]
pub struct Input {
    pub x: TensorId,
    pub norm: Option<FoldedNorm>,
}

impl From<TensorId> for Input {
    fn from(x: TensorId) -> Self {
        Self { x, norm: None }
    }
}

impl Input {
    fn matmul(self, dense: Dense, epilogue: Epilogue) -> Matmul {
        Matmul { norm: self.norm, ..Matmul::plain(self.x, dense, epilogue) }
    }
}

pub struct Builder<'a> {
    pub graph: Graph,
    pub recipe: &'a Recipe,
    /// The stack whose layers are being built.
    pub stack: &'a Stack,
    pub staged: bool,
    /// Whether layer norm goes into the matmuls, as RMS norm always does. Each tile then measures its own rows,
    /// which costs less than a dispatch only in a decoder's step.
    pub folds_layer_norm: bool,
    /// Tensors by name, so that tied weights load once and layers share their scratch space.
    known: HashMap<String, TensorId>,
    /// The pass being built, and its capacity in rows.
    pass: (PassId, usize),
}

impl<'a> Builder<'a> {
    pub fn new(recipe: &'a Recipe) -> Self {
        let (stack, staged) = (recipe.model.first_stack(), recipe.kernels == Kernels::Staged);
        let (graph, known, folds_layer_norm) = Default::default();
        Self { graph, recipe, stack, staged, folds_layer_norm, known, pass: (PassId(0), 0) }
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
        parts.iter().try_for_each(|(name, outputs)| self.recipe.tensors.expect(name, &[*outputs, inputs]))?;
        let (name, outputs, values) = joined(parts, inputs);
        // f32 holds any mix of types exactly.
        let types = parts.iter().map(|(name, _)| self.recipe.tensors.weight_type(name)).collect::<Result<Vec<_>>>()?;
        let stored =
            types.into_iter().reduce(|a, b| if a == b { a } else { WeightType::F32 }).expect("there is a part");
        let contents = Contents::Weights(values, self.recipe.precision_of(&name).weight_type(stored));
        Ok(self.once(&name, [outputs, inputs], || contents))
    }

    /// Stored vectors, each with its length, end to end.
    fn vector(&mut self, parts: &[(String, usize)]) -> Result<TensorId> {
        parts.iter().try_for_each(|(name, length)| self.recipe.tensors.expect(name, &[*length]))?;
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
        let Stack { width, norm: kind, epsilon, .. } = *self.stack;
        let gain = self.vector(&[(format!("{name}.weight"), width)])?;
        let bias = (kind == NormKind::Layer).then(|| self.vector(&[(format!("{name}.bias"), width)])).transpose()?;
        Ok(Norm { kind, gain, bias, epsilon })
    }

    /// The norm of this name, if matmuls are to apply it.
    pub fn folded_norm(&mut self, name: &str) -> Result<Option<FoldedNorm>> {
        let Stack { width, norm: kind, epsilon, .. } = *self.stack;
        let parts: &[&str] = match kind {
            _ if self.staged => return Ok(None),
            NormKind::Rms => &["weight"],
            NormKind::Layer if self.folds_layer_norm => &["weight", "bias"],
            NormKind::Layer => return Ok(None),
        };
        let gain = self.vector(&parts.iter().map(|part| (format!("{name}.{part}"), width)).collect::<Vec<_>>())?;
        Ok(Some(FoldedNorm { kind, gain, epsilon }))
    }

    /// `x`, normalised by the norm of this name, if any.
    pub fn input(&mut self, label: &str, x: TensorId, norm: Option<&str>) -> Result<Input> {
        let Some(name) = norm else { return Ok(x.into()) };
        if let norm @ Some(_) = self.folded_norm(name)? {
            return Ok(Input { x, norm });
        }
        let (norm, out) = (self.norm(name)?, self.scratch("normed", self.stack.width));
        self.push(&format!("{label}.norm"), Op::Norm { x, norm, out });
        Ok(out.into())
    }

    /// A dense layer whose result goes to `epilogue`. Staged graphs take two epilogues only.
    pub fn project(&mut self, label: &str, input: Input, dense: Dense, epilogue: Epilogue) {
        match epilogue {
            Epilogue::Write(out) if self.staged => self.push(label, Op::Linear { x: input.x, dense, out }),
            Epilogue::Add(stream) if self.staged => {
                let branch = self.scratch("branch", self.stack.width);
                self.push(label, Op::Linear { x: input.x, dense, out: branch });
                self.push(&format!("{label}.residual"), Op::Residual { branch, stream });
            }
            _ => self.push(label, Op::Matmul(input.matmul(dense, epilogue))),
        }
    }

    /// A dense layer and the stack's activation. In a gated network, `dense` is the gate and multiplies `up`.
    pub fn activated(&mut self, label: &str, input: Input, dense: Dense, up: Option<Dense>) -> TensorId {
        let (width, activation) = (self.graph[dense.weights].rows, self.stack.activation);
        let out = self.scratch("intermediate", width);
        let up = up.map(|up| {
            // A fused matmul multiplies into it where it stands.
            let place = if self.staged { self.scratch("up", width) } else { out };
            self.project(&format!("{label}.up"), input, up, Epilogue::Write(place));
            place
        });
        let epilogue = up.map_or(Epilogue::Write(out), Epilogue::Multiply);
        let op = match self.staged {
            true => Op::Ffn { x: input.x, dense, activation, up, out },
            false => Op::Matmul(Matmul { activation, ..input.matmul(dense, epilogue) }),
        };
        self.push(&format!("{label}.{}", if up.is_some() { "gate" } else { "up" }), op);
        out
    }

    /// From the last stack's stream to logits and their summaries.
    pub fn head(&mut self, stream: TensorId, rules: Rules) -> Result<TensorId> {
        let (Model { head, .. }, stack @ Stack { width, .. }) = (&self.recipe.model, self.recipe.model.last_stack());
        // A vocabulary has so many tiles that they must not each measure the rows.
        (self.stack, self.folds_layer_norm) = (stack, false);
        let mut input = self.input("head", stream, stack.final_norm.as_deref())?;
        if let Some([layer, norm]) = head.transform {
            let dense = self.dense("", &[(layer, *width)], *width, true)?;
            let transformed = self.activated("head", input, dense, None);
            input = self.input("head", transformed, Some(norm))?;
        }
        let weights = self.matrix(&[(head.weights.clone(), stack.vocabulary)], *width)?;
        let bias = head.bias.clone().map(|name| self.vector(&[(name, stack.vocabulary)])).transpose()?;
        let (dense, scale, out) = (Dense { weights, bias }, head.scale, self.scratch("logits", stack.vocabulary));
        if self.staged {
            self.push("logits", Op::VocabProjection { x: input.x, dense, scale, out });
            self.reduce_logits("reduce_logits", out, rules, false);
            return Ok(out);
        }
        let epilogue = Epilogue::Logits { out, rules, summaries: self.summaries(out) };
        self.push("logits", Op::Matmul(Matmul { scale, ..input.matmul(dense, epilogue) }));
        Ok(out)
    }

    pub fn summaries(&mut self, logits: TensorId) -> TensorId {
        self.row_words("summaries", Summary::row_words(self.graph[logits].columns))
    }

    pub fn reduce_logits(&mut self, label: &str, logits: TensorId, rules: Rules, only_best: bool) {
        let summaries = self.summaries(logits);
        self.push(label, Op::ReduceLogits { logits, rules, only_best, summaries });
    }
}

/// The name, rows and values of the tensor that these make together.
fn joined(parts: &[(String, usize)], columns: usize) -> (String, usize, Values) {
    let names: Vec<&str> = parts.iter().map(|(name, _)| name.as_str()).collect();
    let values = Values::Stored(parts.iter().map(|(name, rows)| (name.clone(), rows * columns)).collect());
    (names.join(" + "), parts.iter().map(|(_, rows)| rows).sum(), values)
}
