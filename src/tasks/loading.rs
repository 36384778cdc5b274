//! From options to a model, its tokenizer and its search settings.

use super::{Options, languages::Languages};
use crate::{
    Error, Kernels, Result,
    checkpoint::{Checkpoint, Config, Tensors},
    engine::{MAX_SOURCE, MAX_TOKENS, Settings},
    graph::search::MAX_BEAMS,
    model::{Family, Generation, Model},
    text::Tokenizer,
};

/// All that turning lines into requests depends on.
pub struct Task {
    pub model_name: String,
    pub tokenizer: Tokenizer,
    pub languages: Languages,
    pub generation: Generation,
    /// Goes before each input: T5's task, or Marian's target language.
    pub prefix: String,
    /// The model's language tags, if each input needs one and `prefix` is none.
    pub missing_tag: Option<String>,
    pub raw: bool,
    pub source_vocabulary: usize,
    /// The most tokens that the model takes.
    pub max_source: usize,
    /// The most that it is given unless `raw`, so that the translation has room to be longer.
    pub comfortable_source: usize,
}

pub struct Loaded {
    pub task: Task,
    pub model: Model,
    pub tensors: Tensors,
    pub settings: Settings,
}

pub fn load(options: &Options) -> Result<Loaded> {
    let (on_download, read) = (options.on_download.clone(), |checkpoint: &Checkpoint| read(checkpoint, options));
    match &options.model {
        Some(model) => Checkpoint::read(model, on_download, read),
        None => {
            let ids = Languages::of(options)?.models()?;
            Checkpoint::read_first(&ids, on_download, read).map_err(|error| match error {
                Error::ModelNotFound(cause) => {
                    Error::ModelNotFound(format!("no model for this language pair: {cause}"))
                }
                other => other,
            })
        }
    }
}

/// The weights come last: a model that cannot be used is then not downloaded, and one whose weights
/// are cached has its optional files cached too.
fn read(checkpoint: &Checkpoint, options: &Options) -> Result<Loaded> {
    let name = &checkpoint.name;
    let config = Config::read(&checkpoint.require("config.json")?)?;
    let family = Family::of(&config)?;
    let mut search = checkpoint.config("generation_config.json")?.unwrap_or_else(|| config.clone());
    let tokenizer = Tokenizer::open(checkpoint, family)?;

    let mut languages = Languages::of(options)?;
    let (mut prefix, mut missing_tag) = (String::new(), None);
    if family == Family::T5 {
        prefix = languages.t5_prefix(name, &config, &mut search, options.raw)?;
    } else if !options.raw {
        if let Some(tokenizer_config) = checkpoint.config("tokenizer_config.json")? {
            languages.agree_with(name, &tokenizer_config)?;
        }
        let tags = tokenizer.language_tags();
        prefix = languages.marian_tag(&tags).unwrap_or_default();
        missing_tag = (prefix.is_empty() && tags.len() > 1).then(|| tags.join(" "));
    }
    let stated = Generation::read(&search, &config)?;

    let tensors = Tensors::open(checkpoint)?;
    let model = family.describe(&config, &tensors)?;
    let generation = search_settings(&stated, options, &model)?;
    let max_source = model.encoder.max_positions().unwrap_or(MAX_SOURCE).min(MAX_SOURCE);
    let settings = Settings {
        kernels: if model.can_fuse() { options.kernels } else { Kernels::Staged },
        precision: options.precision,
        rules: generation.rules.clone(),
        beams: generation.beams,
        max_tokens: generation.max_tokens,
        max_source,
        batch: options.batch,
        memory: options.memory,
    };
    let task = Task {
        model_name: name.clone(),
        tokenizer,
        languages,
        generation,
        prefix,
        missing_tag,
        raw: options.raw,
        source_vocabulary: model.encoder.vocabulary,
        max_source,
        comfortable_source: (stated.max_tokens / 2).clamp(64, 256).min(max_source),
    };
    Ok(Loaded { task, model, tensors, settings })
}

/// The checkpoint's settings, with the options that replace them.
fn search_settings(stated: &Generation, options: &Options, model: &Model) -> Result<Generation> {
    let most_tokens = model.decoder.max_positions().unwrap_or(MAX_TOKENS).min(MAX_TOKENS);
    let mut search = stated.clone();
    search.beams = options.beams.unwrap_or(stated.beams);
    search.max_tokens = options.max_tokens.unwrap_or(stated.max_tokens.min(most_tokens));
    search.min_tokens = options.min_tokens.unwrap_or(stated.min_tokens.min(search.max_tokens));
    search.rules.length_penalty = options.length_penalty.unwrap_or(stated.rules.length_penalty);
    search.rules.early_stopping = options.early_stopping.unwrap_or(stated.rules.early_stopping);

    let vocabulary = model.decoder.vocabulary;
    let counts = [
        ("the number of beams", search.beams, 1..=MAX_BEAMS.min(vocabulary / 2)),
        ("the most tokens", search.max_tokens, 1..=most_tokens),
        ("the fewest tokens", search.min_tokens, 0..=search.max_tokens),
        ("the batch", options.batch.unwrap_or(1), 1..=1 << 20),
    ];
    if let Some((what, count, range)) = counts.into_iter().find(|(_, count, range)| !range.contains(count)) {
        return Err(Error::Options(format!("{what} must be from {} to {}, not {count}", range.start(), range.end())));
    }
    // Beyond this, a length raised to the penalty leaves the range of f32.
    if !(-10.0..=10.0).contains(&search.rules.length_penalty) {
        return Err(Error::Options(format!(
            "the length penalty must be from -10 to 10, not {}",
            search.rules.length_penalty
        )));
    }
    let rules = &search.rules;
    let special = [Some(rules.start_token), Some(rules.end_token), rules.last_token, search.first_token];
    match special.into_iter().flatten().find(|&token| token as usize >= vocabulary) {
        Some(token) => {
            Err(Error::Checkpoint(format!("special token {token} is outside the vocabulary of {vocabulary}")))
        }
        None => Ok(search),
    }
}
