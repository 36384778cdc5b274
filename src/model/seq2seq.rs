//! The graph of a translation: admit sentences, encode them, and step until they end.

use std::collections::HashMap;

use super::{
    Kernels, Model, Stack,
    layers::{Attentions, Builder, Cache},
};
use crate::{
    Result,
    checkpoint::Tensors,
    graph::{
        Attention, Dense, Graph, Keys, Op, PassId, Precision, TensorId,
        search::{Layout, Rules, Summary},
    },
};

/// How much a graph can hold at once.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    pub layout: Layout,
    /// Source tokens in one run of the encoder.
    pub encoder_rows: usize,
    /// Tokens in the cache, source and target alike.
    pub cells: usize,
    /// Words of the search state that the host changes at once.
    pub changes: usize,
}

/// The parts of the graph that the engine drives.
#[derive(Debug, Clone, Copy)]
pub struct Seq2SeqGraph {
    pub patch: PassId,
    pub encode: PassId,
    pub step: PassId,
    pub logits: TensorId,
    pub outcomes: TensorId,
}

impl Seq2SeqGraph {
    pub fn build(
        model: &Model,
        tensors: &Tensors,
        kernels: Kernels,
        precision: Precision,
        capacity: Capacity,
        rules: &Rules,
    ) -> Result<(Graph, Self)> {
        let Capacity { layout, encoder_rows, cells, changes } = capacity;
        let (decoder, step_rows) = (&model.decoder, layout.slots * layout.beams);

        let mut graph = Graph::default();
        let sentences = graph.words("sentences", layout.sentences_shape());
        let outcomes = graph.words("outcomes", [1, layout.outcome_words(layout.slots)]);
        let mut cache =
            |part: &str, layer| graph.activations(&format!("cache.{layer}.{part}"), [cells, decoder.inner()]);
        let caches: Vec<_> = (0..decoder.layers)
            .map(|layer| Cache { keys: cache("keys", layer), values: cache("values", layer) })
            .collect();
        let patch = graph.pass_of("patch", changes, 2);
        graph.push(patch, "patch", Op::Patch { state: sentences });
        let (encode, step) = (graph.pass("encode", encoder_rows), graph.pass("step", step_rows));

        let attention = |stack: &Stack, keys, max_keys, sharing| Attention {
            heads: stack.heads,
            head_size: stack.head_size,
            scale: stack.score_scale,
            keys,
            cells: sentences,
            max_keys,
            relative_bias: None,
            sharing,
        };
        let cross = attention(decoder, Keys::Source, layout.max_source, layout.beams);
        let mut builder =
            Builder { graph, model, tensors, kernels, precision, known: HashMap::new(), pass: (encode, encoder_rows) };

        // The encoder keeps its own keys in the cells that cross-attention's will then fill.
        let own = attention(&model.encoder, Keys::Own, layout.max_source, 16);
        let encoded = builder.stack("encoder", &model.encoder, &caches[..1], Attentions { own, cross })?;
        for (layer, &cache) in caches.iter().enumerate() {
            let names = decoder.cross_attention.expect("a translating decoder has cross-attention");
            let prefix = format!("{}{layer}.", decoder.layer_prefix);
            builder.fill_cache(&format!("decoder.{layer}.cross"), encoded, (&prefix, names), None, cache)?;
        }

        builder.pass = (step, step_rows);
        builder.push("schedule", Op::Schedule { sentences, outcomes, layout, rules: rules.clone() });
        let own = attention(decoder, Keys::Causal, layout.max_tokens, 1);
        let decoded = builder.stack("decoder", decoder, &caches, Attentions { own, cross })?;
        let weights = builder.matrix(vec![model.head.clone()], [decoder.vocabulary, model.width])?;
        let bias = model.head_bias.clone().map(|name| builder.vector(vec![name], decoder.vocabulary)).transpose()?;
        let logits = builder.scratch("logits", decoder.vocabulary);
        builder.logits(decoded, Dense { weights, bias }, logits);

        let summaries = builder.graph.words("summaries", [step_rows, Summary::row_words(decoder.vocabulary)]);
        let candidates = builder.graph.words("candidates", [step_rows, 2 * layout.candidates()]);
        builder.push("summarize", Op::Summarize { logits, rules: rules.clone(), summaries });
        builder.push("top_k", Op::TopK { logits, summaries, rules: rules.clone(), candidates });
        builder.push("beam_step", Op::BeamStep { candidates, sentences, outcomes, layout, rules: rules.clone() });
        Ok((builder.graph, Self { patch, encode, step, logits, outcomes }))
    }
}
