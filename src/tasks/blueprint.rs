//! All that a search needs but a device, so that it can be loaded on several, and again.

use std::sync::Arc;

use super::{
    Options,
    job::Job,
    loading::{Task, check_length},
    search_options::{self, within},
};
use crate::{
    Result,
    engine::{Settings, most_decoder_tokens},
    model::{Recipe, Search},
};

/// For a checkpoint that states no limit. That of transformers, 20, would cut most sentences.
const DEFAULT_MAX_TOKENS: usize = 256;
const DEFAULT_MAX_CHAT_TOKENS: usize = 1024;
/// The default batch of tasks that are mostly given one text at a time.
const SMALL_BATCH: usize = 8;

pub struct Blueprint {
    pub task: Arc<Task>,
    pub recipe: Recipe,
    pub settings: Settings,
    /// The tokens of [`Options::prefix`].
    pub forced: Vec<u32>,
    /// The fewest and the most new tokens. The user's are kept or refused, where a checkpoint's
    /// yield to the model's positions.
    pub asked: [Option<usize>; 2],
    pub seed: Option<u64>,
}

impl Blueprint {
    pub fn new(task: Task, recipe: Recipe, options: &Options, job: Job) -> Result<Self> {
        let (stated, decoder) = (&task.generation, recipe.model.last_stack());
        let for_documents = job == Job::Translate && !options.raw;
        let mut search = Search { for_documents, ..search_options::search(stated, options, decoder.vocabulary)? };
        // The unknown token has no text, so writing it would drop a letter.
        search.rules.banned =
            search.rules.banned.iter().copied().chain(task.tokenizer.unknown.filter(|_| for_documents)).collect();
        let forced = task.encode_target(options.prefix.as_deref().unwrap_or_default())?;

        let lead = if forced.is_empty() { 1 } else { 1 + usize::from(stated.first_token.is_some()) + forced.len() };
        check_length("the prefix", lead, most_decoder_tokens(decoder))?;
        let most_tokens = most_decoder_tokens(decoder) + 1 - lead;
        let default = if job == Job::Chat { DEFAULT_MAX_CHAT_TOKENS } else { DEFAULT_MAX_TOKENS };
        let default =
            stated.longest.map_or(default, |length| length.new_tokens(1)).max(options.min_tokens.unwrap_or(0));
        let max_tokens =
            within("the most tokens", options.max_tokens.unwrap_or(default.min(most_tokens)), 1..=most_tokens)?;
        within("the fewest tokens", options.min_tokens.unwrap_or(0), 0..=max_tokens)?;

        let small_batch = if job == Job::Chat { 1 } else { SMALL_BATCH };
        let settings = Settings {
            search,
            max_tokens,
            max_prompt: task.has_encoder.then_some(lead),
            batch: options.batch.or((job != Job::Translate).then_some(small_batch)),
            memory: options.memory,
        };
        let (asked, seed) = ([options.min_tokens, options.max_tokens], options.seed);
        Ok(Self { task: Arc::new(task), recipe, settings, forced, asked, seed })
    }
}
