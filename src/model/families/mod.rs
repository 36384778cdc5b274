//! One file a family: from its `config.json` to a [`Model`].

mod marian;
mod t5;

use serde_json::Value;

use super::Model;
use crate::{
    Error, Result,
    checkpoint::{Config, Tensors},
    graph::Activation,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Marian,
    T5,
}

impl Family {
    pub fn of(config: &Config) -> Result<Self> {
        config.refuse_unless("quantization_config", &Value::Null)?;
        config.refuse_unless("pruned_heads", &serde_json::json!({}))?;
        config.refuse_unless("is_encoder_decoder", &true.into())?;
        match config.require::<String>("model_type")?.as_str() {
            "marian" => Ok(Self::Marian),
            "t5" => Ok(Self::T5),
            other => Err(Error::Unsupported(format!("the architecture {other:?} is not supported; marian and t5 are"))),
        }
    }

    pub fn describe(self, config: &Config, tensors: &Tensors) -> Result<Model> {
        match self {
            Self::Marian => marian::describe(config, tensors),
            Self::T5 => t5::describe(config, tensors),
        }
    }
}

/// By the names that transformers gives them.
fn activation(name: &str) -> Option<Activation> {
    match name {
        "linear" => Some(Activation::Identity),
        "relu" => Some(Activation::Relu),
        "gelu" | "gelu_python" => Some(Activation::Gelu),
        "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" => Some(Activation::GeluTanh),
        "swish" | "silu" => Some(Activation::Swish),
        _ => None,
    }
}
