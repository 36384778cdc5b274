//! A checkpoint's search settings.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Result,
    checkpoint::Config,
    graph::search::{EarlyStopping, Rules},
};

/// For a checkpoint that states no limit. That of transformers, 20, would cut most sentences.
const DEFAULT_MAX_TOKENS: usize = 256;

/// How to search. Counts are of new tokens, where a checkpoint's also count the start token.
#[derive(Debug, Clone)]
pub struct Generation {
    pub beams: usize,
    pub min_tokens: usize,
    pub max_tokens: usize,
    pub first_token: Option<u32>,
    pub rules: Rules,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Tokens {
    One(u32),
    Many(Vec<u32>),
}

impl Generation {
    /// Reads `settings`, and takes the special tokens that it lacks from the model's `config`.
    pub fn read(settings: &Config, config: &Config) -> Result<Self> {
        refuse_unsupported(settings)?;
        let special = |key: &str| -> Result<u32> {
            token(settings, key)?.or(token(config, key)?).map_or_else(|| config.require(key), Ok)
        };
        let end_token = special("eos_token_id")?;

        let mut banned: Vec<u32> = settings.or("suppress_tokens", Vec::new())?;
        for phrase in settings.or::<Vec<Vec<u32>>>("bad_words_ids", Vec::new())? {
            match phrase[..] {
                // transformers does not let this list ban the end token.
                [token] => banned.extend((token != end_token).then_some(token)),
                _ => return Err(settings.unsupported("bad_words_ids")),
            }
        }
        let early_stopping = match settings.or("early_stopping", Value::Bool(false))? {
            Value::Bool(true) => EarlyStopping::WhenFull,
            Value::Bool(false) => EarlyStopping::Heuristic,
            never if never == "never" => EarlyStopping::Never,
            _ => return Err(settings.unsupported("early_stopping")),
        };
        let count = |new_key: &str, length_key: &str| -> Result<Option<usize>> {
            Ok(settings.get(new_key)?.or(settings.get::<usize>(length_key)?.map(|length| length.saturating_sub(1))))
        };

        Ok(Self {
            beams: settings.or("num_beams", 1)?,
            min_tokens: count("min_new_tokens", "min_length")?.unwrap_or(0),
            max_tokens: count("max_new_tokens", "max_length")?.unwrap_or(DEFAULT_MAX_TOKENS),
            first_token: token(settings, "forced_bos_token_id")?,
            rules: Rules {
                start_token: special("decoder_start_token_id")
                    .or_else(|error| special("pad_token_id").or(Err(error)))?,
                end_token,
                last_token: token(settings, "forced_eos_token_id")?,
                banned: banned.into(),
                renormalize: settings.or("renormalize_logits", false)?,
                length_penalty: settings.or("length_penalty", 1.0)?,
                early_stopping,
            },
        })
    }
}

fn token(config: &Config, key: &str) -> Result<Option<u32>> {
    match config.get(key)? {
        None => Ok(None),
        Some(Tokens::One(token)) => Ok(Some(token)),
        Some(Tokens::Many(tokens)) if tokens.len() == 1 => Ok(Some(tokens[0])),
        Some(Tokens::Many(_)) => Err(config.unsupported(key)),
    }
}

/// Each of these changes the output of transformers unless it has the value given here.
fn refuse_unsupported(settings: &Config) -> Result<()> {
    let harmless = [
        ("do_sample", json!(false)),
        ("repetition_penalty", json!(1)),
        ("encoder_repetition_penalty", json!(1)),
        ("no_repeat_ngram_size", json!(0)),
        ("encoder_no_repeat_ngram_size", json!(0)),
        ("num_beam_groups", json!(1)),
        ("diversity_penalty", json!(0)),
        ("penalty_alpha", json!(0)),
        ("guidance_scale", json!(1)),
        ("remove_invalid_values", json!(false)),
        ("begin_suppress_tokens", json!([])),
        ("forced_decoder_ids", json!([])),
        ("force_words_ids", json!([])),
        ("sequence_bias", json!([])),
        ("stop_strings", json!([])),
        ("constraints", Value::Null),
        ("dola_layers", Value::Null),
        ("exponential_decay_length_penalty", Value::Null),
        ("max_time", Value::Null),
        ("watermarking_config", Value::Null),
    ];
    harmless.iter().try_for_each(|(key, value)| settings.refuse_unless(key, value))
}
