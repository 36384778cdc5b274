//! GPT, the decoder alone, and GPT-2, which normalises before each branch and not after it.

use super::{Family, activation, any_of, head_weights, heads};
use crate::{
    Result,
    checkpoint::{Config, Tensors},
    graph::{Activation, NormKind},
    model::description::{AttentionNames, Biases, FfnNames, Head, Model, Placement, Positions, Stack},
};

const ATTENTION: AttentionNames = AttentionNames {
    query: "attn.c_attn.query",
    key: "attn.c_attn.key",
    value: "attn.c_attn.value",
    output: "attn.c_proj",
    norm: "ln_1",
};
const FFN: FfnNames = FfnNames { up: "mlp.c_fc", gate: None, down: "mlp.c_proj", norm: "ln_2" };

/// Each stored layer is transposed, and the first holds three side by side.
const STORED: [(&str, &[&str]); 4] = [
    ("attn.c_attn", &[ATTENTION.query, ATTENTION.key, ATTENTION.value]),
    (ATTENTION.output, &[ATTENTION.output]),
    (FFN.up, &[FFN.up]),
    (FFN.down, &[FFN.down]),
];

pub fn describe(family: Family, config: &Config, tensors: &mut Tensors) -> Result<Model> {
    let (width, layers) = (config.size("n_embd", 768)?, config.size("n_layer", 12)?);
    for layer in 0..layers {
        for (stored, parts) in STORED {
            for kind in ["weight", "bias"] {
                let name = |part: &&str| format!("h.{layer}.{part}.{kind}");
                tensors.split_columns(&name(&stored), &parts.iter().map(name).collect::<Vec<_>>())?;
            }
        }
    }

    let is_first = family == Family::Gpt;
    let [tokens, positions] = if is_first { ["tokens_embed", "positions_embed"] } else { ["wte", "wpe"] };
    let embedding = any_of(tensors, &[&format!("{tokens}.weight"), "lm_head.weight"]);
    let head = head_weights(tensors, config.or("tie_word_embeddings", true)?, "lm_head.weight", &embedding);
    let heads = heads(config, "n_head", 12, width)?;
    let decoder = Stack {
        width,
        norm: NormKind::Layer,
        epsilon: config.or("layer_norm_epsilon", 1e-5)?,
        placement: if is_first { Placement::After } else { Placement::Before },
        activation: match activation(config, if is_first { "afn" } else { "activation_function" }, "gelu_new")? {
            // The first GPT's "gelu" is the tanh form.
            Activation::Gelu if is_first => Activation::GeluTanh,
            stated => stated,
        },
        biases: Biases::ALL,
        embedding_scale: 1.0,
        embedding,
        embedding_norm: None,
        vocabulary: config.size("vocab_size", if is_first { 40478 } else { 50257 })?,
        positions: Positions::Learned { table: format!("{positions}.weight"), first: 0, token_types: None },
        max_positions: Some(config.size("n_positions", if is_first { 512 } else { 1024 })?),
        layers,
        heads,
        key_heads: heads,
        head_size: width / heads,
        intermediate_size: config.size("n_inner", 4 * width)?,
        score_scale: if config.or("scale_attn_weights", true)? { ((width / heads) as f32).powf(-0.5) } else { 1.0 },
        layer_prefix: "h.".into(),
        self_attention: ATTENTION,
        cross_attention: None,
        ffn: FFN,
        final_norm: (!is_first).then(|| "ln_f".into()),
    };

    Ok(Model { encoder: None, decoder: Some(decoder), head: Head { has_outliers: !is_first, ..Head::plain(head) } })
}
