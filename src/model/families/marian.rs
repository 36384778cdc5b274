//! Marian, the family of OPUS-MT: the original Transformer.

use crate::{
    Result,
    checkpoint::{Config, Tensors},
    graph::NormKind,
    model::{AttentionNames, FfnNames, Model, Placement, Positions, Stack},
};

const SELF_ATTENTION: AttentionNames = AttentionNames {
    query: "self_attn.q_proj",
    key: "self_attn.k_proj",
    value: "self_attn.v_proj",
    output: "self_attn.out_proj",
    norm: "self_attn_layer_norm",
};
const CROSS_ATTENTION: AttentionNames = AttentionNames {
    query: "encoder_attn.q_proj",
    key: "encoder_attn.k_proj",
    value: "encoder_attn.v_proj",
    output: "encoder_attn.out_proj",
    norm: "encoder_attn_layer_norm",
};
const FFN: FfnNames = FfnNames { up: "fc1", gate: None, down: "fc2", norm: "final_layer_norm" };

pub fn describe(config: &Config, tensors: &Tensors) -> Result<Model> {
    for key in ["normalize_before", "normalize_embedding", "add_final_layer_norm"] {
        config.refuse_unless(key, &false.into())?;
    }
    config.refuse_unless("static_position_embeddings", &true.into())?;

    let width = config.size("d_model", 1024)?;
    let vocabulary = config.size("vocab_size", 58101)?;
    let shares = config.or("share_encoder_decoder_embeddings", true)?;
    // A tied matrix may be stored under any of its names.
    let aliases = [
        "model.shared.weight",
        "model.encoder.embed_tokens.weight",
        "model.decoder.embed_tokens.weight",
        "lm_head.weight",
    ];
    let shared = aliases.into_iter().find(|name| tensors.has(name)).unwrap_or(aliases[0]);

    let stack = |side: &str, vocabulary, cross_attention| -> Result<Stack> {
        let heads_key = &format!("{side}_attention_heads");
        let heads = config.size(heads_key, 16)?;
        if !width.is_multiple_of(heads) {
            return Err(config.unsupported(heads_key));
        }
        let own_embedding = format!("model.{side}.embed_tokens.weight");
        Ok(Stack {
            embedding: if shares { tensors.untie(&own_embedding, shared)? } else { own_embedding },
            vocabulary,
            positions: Positions::Sinusoidal {
                count: config.size("max_position_embeddings", 1024)?,
                stored: format!("model.{side}.embed_positions.weight"),
            },
            layers: config.size(&format!("{side}_layers"), 12)?,
            heads,
            head_size: width / heads,
            hidden: config.size(&format!("{side}_ffn_dim"), 4096)?,
            score_scale: ((width / heads) as f32).powf(-0.5),
            layer_prefix: format!("model.{side}.layers."),
            self_attention: SELF_ATTENTION,
            cross_attention,
            ffn: FFN,
            final_norm: None,
        })
    };
    let target_vocabulary = if shares { vocabulary } else { config.size("decoder_vocab_size", vocabulary)? };
    let decoder = stack("decoder", target_vocabulary, Some(CROSS_ATTENTION))?;
    let tied = config.or("tie_word_embeddings", true)?;

    Ok(Model {
        width,
        norm: NormKind::Layer,
        epsilon: 1e-5,
        placement: Placement::After,
        activation: super::activation(&config.or("activation_function", "gelu".to_owned())?)
            .ok_or_else(|| config.unsupported("activation_function"))?,
        biases: true,
        embedding_scale: if config.or("scale_embedding", false)? { (width as f32).sqrt() } else { 1.0 },
        head: if tied { tensors.untie("lm_head.weight", &decoder.embedding)? } else { "lm_head.weight".into() },
        head_bias: Some("final_logits_bias".to_owned()).filter(|name| tensors.has(name)),
        head_scale: 1.0,
        encoder: stack("encoder", vocabulary, None)?,
        decoder,
    })
}
