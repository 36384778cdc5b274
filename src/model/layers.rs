//! The wiring of a Transformer layer, written once for encoder and decoder, staged and fused.

use std::collections::HashMap;

use super::{AttentionNames, Kernels, Model, Placement, Positions, Stack, positions};
use crate::{
    Result,
    checkpoint::Tensors,
    graph::{
        Activation, Attention, Contents, Dense, Graph, Keys, Norm, NormKind, Op, PassId, Precision, Product, RmsNorm,
        Store, TensorId, Values,
    },
};

/// One layer's keys and values.
#[derive(Clone, Copy)]
pub struct Cache {
    pub keys: TensorId,
    pub values: TensorId,
}

/// A dense layer's input, with the norm that the layer still has to apply to it.
#[derive(Clone, Copy)]
pub struct Input {
    x: TensorId,
    norm: Option<RmsNorm>,
}

/// The settings of a stack's two kinds of attention.
#[derive(Clone, Copy)]
pub struct Attentions {
    pub own: Attention,
    pub cross: Attention,
}

/// Adds a model's tensors and nodes to a graph.
pub struct Builder<'a> {
    pub graph: Graph,
    pub model: &'a Model,
    pub tensors: &'a Tensors,
    pub kernels: Kernels,
    pub precision: Precision,
    /// Tensors by name, so that tied weights load once and layers share their scratch space.
    pub known: HashMap<String, TensorId>,
    /// The pass being built, and its capacity in rows.
    pub pass: (PassId, usize),
}

impl Builder<'_> {
    pub fn push(&mut self, label: &str, op: Op) {
        self.graph.push(self.pass.0, label, op);
    }

    fn once(&mut self, name: &str, shape: [usize; 2], contents: Contents) -> TensorId {
        let key = format!("{name}{shape:?}");
        *self.known.entry(key).or_insert_with(|| self.graph.tensor(name, shape, contents))
    }

    pub fn scratch(&mut self, name: &str, width: usize) -> TensorId {
        let name = format!("{}.{name}", self.graph[self.pass.0].name);
        self.once(&name, [self.pass.1, width], Contents::Activations)
    }

    /// Stored matrices of one shape, stacked.
    pub fn matrix(&mut self, names: Vec<String>, [outputs, inputs]: [usize; 2]) -> Result<TensorId> {
        names.iter().try_for_each(|name| self.tensors.expect(name, &[outputs, inputs]))?;
        let shape = [names.len() * outputs, inputs];
        Ok(self.once(&names.join(" + "), shape, Contents::Weights(Values::Stored(names), self.precision)))
    }

    /// Stored vectors of one length, end to end.
    pub fn vector(&mut self, names: Vec<String>, length: usize) -> Result<TensorId> {
        names.iter().try_for_each(|name| self.tensors.expect(name, &[length]))?;
        Ok(self.once(&names.join(" + "), [1, names.len() * length], Contents::Constant(Values::Stored(names))))
    }

    /// The layers with these names, as one whose outputs are theirs side by side.
    fn dense(&mut self, prefix: &str, layers: &[&str], shape: [usize; 2]) -> Result<Dense> {
        let names = |suffix: &str| layers.iter().map(|layer| format!("{prefix}{layer}.{suffix}")).collect();
        let weights = self.matrix(names("weight"), shape)?;
        Ok(Dense { weights, bias: self.model.biases.then(|| self.vector(names("bias"), shape[0])).transpose()? })
    }

    fn norm(&mut self, name: &str) -> Result<Norm> {
        let Model { width, norm: kind, epsilon, biases, .. } = *self.model;
        let gain = self.vector(vec![format!("{name}.weight")], width)?;
        let bias = biases.then(|| self.vector(vec![format!("{name}.bias")], width)).transpose()?;
        Ok(Norm { kind, gain, bias, epsilon })
    }

    /// `x`, normalised by the norm of this name, if any.
    pub fn input(&mut self, label: &str, x: TensorId, norm: Option<&str>) -> Result<Input> {
        let Some(name) = norm else { return Ok(Input { x, norm: None }) };
        let norm = self.norm(name)?;
        if self.kernels == Kernels::Fused && norm.kind == NormKind::Rms && norm.bias.is_none() {
            return Ok(Input { x, norm: Some(RmsNorm { gain: norm.gain, epsilon: norm.epsilon }) });
        }
        let out = self.scratch("normed", self.model.width);
        self.push(&format!("{label}.norm"), Op::Norm { x, norm, out });
        Ok(Input { x: out, norm: None })
    }

    /// A dense layer whose result goes to `store`. Staged graphs take two stores only.
    fn project(&mut self, label: &str, Input { x, norm }: Input, dense: Dense, store: Store) {
        match (self.kernels, store) {
            (Kernels::Staged, Store::Write(out)) => self.push(label, Op::Linear { x, dense, out }),
            (Kernels::Staged, Store::Add(stream)) => {
                let branch = self.scratch("branch", self.model.width);
                self.push(label, Op::Linear { x, dense, out: branch });
                self.push(&format!("{label}.residual"), Op::Residual { branch, stream });
            }
            _ => self.push(
                label,
                Op::Product(Product { x, norm, dense, scale: 1.0, activation: Activation::Identity, store }),
            ),
        }
    }

    pub fn logits(&mut self, Input { x, norm }: Input, dense: Dense, out: TensorId) {
        let scale = self.model.head_scale;
        let op = match self.kernels {
            Kernels::Staged => Op::VocabProjection { x, dense, scale, out },
            Kernels::Fused => Op::Product(Product {
                x,
                norm,
                dense,
                scale,
                activation: Activation::Identity,
                store: Store::Write(out),
            }),
        };
        self.push("logits", op);
    }

    /// Projects `input` to keys and values in the cache, and to `queries` if there are any.
    pub fn fill_cache(
        &mut self,
        label: &str,
        input: Input,
        (prefix, names): (&str, AttentionNames),
        queries: Option<TensorId>,
        Cache { keys, values }: Cache,
    ) -> Result<()> {
        let shape = [self.graph[keys].columns, self.model.width];
        if self.kernels == Kernels::Fused {
            let layers: Vec<_> = queries.map(|_| names.query).into_iter().chain([names.key, names.value]).collect();
            let dense = self.dense(prefix, &layers, shape)?;
            let label = format!("{label}.{}", if queries.is_some() { "qkv" } else { "kv" });
            self.project(&label, input, dense, Store::Cache { queries, keys, values });
            return Ok(());
        }
        if let Some(queries) = queries {
            let dense = self.dense(prefix, &[names.query], shape)?;
            self.project(&format!("{label}.q"), input, dense, Store::Write(queries));
        }
        for (part, name, cache) in [("k", names.key, keys), ("v", names.value, values)] {
            let (dense, x) = (self.dense(prefix, &[name], shape)?, self.scratch("uncached", shape[0]));
            self.project(&format!("{label}.{part}"), input, dense, Store::Write(x));
            self.push(&format!("{label}.{part}.cache"), Op::CacheWrite { x, cache });
        }
        Ok(())
    }

    fn attend(&mut self, label: &str, q: TensorId, Cache { keys, values }: Cache, attention: Attention) -> TensorId {
        let out = self.scratch("context", self.graph[q].columns);
        if self.kernels == Kernels::Fused {
            self.push(&format!("{label}.attend"), Op::Attend { q, keys, values, attention, out });
        } else if attention.keys == Keys::Source {
            self.push(&format!("{label}.attend"), Op::CrossAttention { q, keys, values, attention, out });
        } else {
            let [scores, weights] =
                ["scores", "attention"].map(|name| self.scratch(name, attention.heads * attention.max_keys));
            self.push(&format!("{label}.scores"), Op::QkScores { q, keys, attention, scores });
            self.push(&format!("{label}.softmax"), Op::Softmax { x: scores, groups: attention.heads, out: weights });
            self.push(&format!("{label}.sum"), Op::WeightedSum { weights, values, attention, out });
        }
        out
    }

    /// Adds a branch to the stream, with its norm before or after. `branch` gives its last layer
    /// and that layer's input. Returns the new stream.
    fn sublayer(
        &mut self,
        label: &str,
        stream: TensorId,
        norm: &str,
        branch: impl FnOnce(&mut Self, Input) -> Result<(TensorId, Dense)>,
    ) -> Result<TensorId> {
        let before = self.model.placement == Placement::Before;
        let input = self.input(label, stream, before.then_some(norm))?;
        let (x, dense) = branch(self, input)?;
        self.project(&format!("{label}.out"), Input { x, norm: None }, dense, Store::Add(stream));
        if before {
            return Ok(stream);
        }
        let (norm, out) = (self.norm(norm)?, self.other_stream(stream));
        self.push(&format!("{label}.norm"), Op::Norm { x: stream, norm, out });
        Ok(out)
    }

    /// An op cannot read and write one tensor, so the stream moves between two.
    fn other_stream(&mut self, stream: TensorId) -> TensorId {
        let first = self.scratch("stream", self.model.width);
        if stream == first { self.scratch("stream2", self.model.width) } else { first }
    }

    fn attention(
        &mut self,
        label: &str,
        stream: TensorId,
        (prefix, names): (&str, AttentionNames),
        cache: Cache,
        attention: Attention,
    ) -> Result<TensorId> {
        let (width, inner) = (self.model.width, self.graph[cache.keys].columns);
        self.sublayer(label, stream, &format!("{prefix}{}", names.norm), |this, input| {
            let q = this.scratch("queries", inner);
            if attention.keys == Keys::Source {
                let dense = this.dense(prefix, &[names.query], [inner, width])?;
                this.project(&format!("{label}.q"), input, dense, Store::Write(q));
            } else {
                this.fill_cache(label, input, (prefix, names), Some(q), cache)?;
            }
            Ok((this.attend(label, q, cache, attention), this.dense(prefix, &[names.output], [width, inner])?))
        })
    }

    fn ffn(&mut self, label: &str, stream: TensorId, prefix: &str, stack: &Stack) -> Result<TensorId> {
        let (names, shape, activation) = (stack.ffn, [stack.hidden, self.model.width], self.model.activation);
        self.sublayer(label, stream, &format!("{prefix}{}", names.norm), |this, input| {
            let (staged, out) = (this.kernels == Kernels::Staged, this.scratch("hidden", stack.hidden));
            let mut gate = None;
            if let Some(name) = names.gate {
                // A fused product multiplies into the gate where it stands.
                let place = *gate.insert(if staged { this.scratch("gate", stack.hidden) } else { out });
                let dense = this.dense(prefix, &[name], shape)?;
                this.project(&format!("{label}.gate"), input, dense, Store::Write(place));
            }
            let (Input { x, norm }, dense) = (input, this.dense(prefix, &[names.up], shape)?);
            let op = match staged {
                true => Op::Ffn { x, dense, activation, gate, out },
                false => Op::Product(Product {
                    x,
                    norm,
                    dense,
                    scale: 1.0,
                    activation,
                    store: gate.map_or(Store::Write(out), Store::Multiply),
                }),
            };
            this.push(&format!("{label}.up"), op);
            Ok((out, this.dense(prefix, &[names.down], [shape[1], shape[0]])?))
        })
    }

    /// Returns the stream, and the relative bias for self-attention if the stack has one.
    fn embed(&mut self, side: &str, stack: &Stack, keys: Keys) -> Result<(TensorId, Option<TensorId>)> {
        let width = self.model.width;
        let table = self.matrix(vec![stack.embedding.clone()], [stack.vocabulary, width])?;
        let x = self.scratch("stream", width);
        self.push(&format!("{side}.embed"), Op::Embed { table, scale: self.model.embedding_scale, out: x });
        match stack.positions {
            Positions::Sinusoidal { count, ref stored } => {
                let positions = if self.tensors.has(stored) {
                    self.tensors.expect(stored, &[count, width])?;
                    self.once(stored, [count, width], Contents::Constant(Values::Stored(vec![stored.clone()])))
                } else {
                    self.graph.constant("sinusoids", [count, width], &positions::sinusoids(count, width))
                };
                let out = self.other_stream(x);
                self.push(&format!("{side}.positions"), Op::PositionalAdd { x, positions, out });
                Ok((out, None))
            }
            Positions::Relative { ref table, buckets, max_distance } => {
                self.tensors.expect(table, &[buckets, stack.heads])?;
                let bias = positions::bias_by_distance(
                    &self.tensors.read_all(table)?,
                    stack.heads,
                    max_distance,
                    keys == Keys::Own,
                );
                Ok((x, Some(self.graph.constant(table, [stack.heads, 2 * max_distance + 1], &bias))))
            }
        }
    }

    /// An encoder or a decoder, from tokens to its output. Layer `i` uses `caches[i]`, or the last.
    pub fn stack(&mut self, side: &str, stack: &Stack, caches: &[Cache], attentions: Attentions) -> Result<Input> {
        let (mut stream, relative_bias) = self.embed(side, stack, attentions.own.keys)?;
        let own = Attention { relative_bias, ..attentions.own };
        for layer in 0..stack.layers {
            let (label, prefix) = (format!("{side}.{layer}"), &format!("{}{layer}.", stack.layer_prefix));
            let cache = caches[layer.min(caches.len() - 1)];
            stream = self.attention(&format!("{label}.self"), stream, (prefix, stack.self_attention), cache, own)?;
            if let Some(names) = stack.cross_attention {
                stream = self.attention(&format!("{label}.cross"), stream, (prefix, names), cache, attentions.cross)?;
            }
            stream = self.ffn(&format!("{label}.ffn"), stream, prefix, stack)?;
        }
        self.input(side, stream, stack.final_norm.as_deref())
    }
}
