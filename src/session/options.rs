use std::{fmt, path::PathBuf, sync::Arc};

use super::Cancel;
use crate::{DeviceChoice, EarlyStopping, Glossary, Kernels, ModelStore, OnDownload, Precision, checkpoint::Finder};

/// Which model to run, and how. A `None` takes the checkpoint's or the device's default.
///
/// ```
/// let options = shadelate::Options { beams: Some(1), ..shadelate::Options::pair("en", "de") };
/// ```
#[derive(Clone, Default)]
pub struct Options {
    /// The source language's code, such as `en`.
    pub from: Option<String>,
    /// The target language's code.
    pub to: Option<String>,
    /// A hub id or a folder. Without one, the languages or the task pick the model.
    pub model: Option<String>,
    /// Where to run.
    pub device: DeviceChoice,
    /// Which shaders to run.
    pub kernels: Kernels,
    /// A folder that mirrors `shaders/`, whose files replace the built-in ones. It needs an adapter.
    pub shaders: Option<PathBuf>,
    /// Kernels of the course or of that folder, to run wherever they can. By default, the folder's new ones.
    pub use_kernels: Vec<String>,
    /// How to store the weights.
    pub precision: Precision,
    /// The width of the beam search, up to 32. One is greedy search.
    pub beams: Option<usize>,
    /// The fewest new tokens before the end token.
    pub min_tokens: Option<usize>,
    /// The most new tokens for a sentence.
    pub max_tokens: Option<usize>,
    /// As in transformers.
    pub length_penalty: Option<f32>,
    /// As in transformers.
    pub early_stopping: Option<EarlyStopping>,
    /// Asks for sampling, with the logits divided by this. Zero is greedy search.
    pub temperature: Option<f32>,
    /// Asks for sampling among so many tokens, or among all if zero. For masks, the guesses wanted.
    pub top_k: Option<usize>,
    /// Asks for sampling among the fewest tokens that hold this share of the probability.
    pub top_p: Option<f32>,
    /// Makes sampling repeatable.
    pub seed: Option<u64>,
    /// Above one, it discourages tokens that were used before.
    pub repetition_penalty: Option<f32>,
    /// No run of so many tokens may come twice. Zero is no ban.
    pub no_repeat_ngram: Option<usize>,
    /// How many of the beam search's best results to return.
    pub n_best: Option<usize>,
    /// Text that the output must start with.
    pub prefix: Option<String>,
    /// The system message of a chat.
    pub system: Option<String>,
    /// The most sentences in flight.
    pub batch: Option<usize>,
    /// The most bytes for the KV cache.
    pub memory: Option<u64>,
    /// Makes each line one model input, with none of the text handling.
    pub raw: bool,
    /// Terms whose translation is forced.
    pub glossary: Glossary,
    /// Regular expressions for more text that a translation must keep as it is.
    pub protect: Vec<String>,
    /// Gives each translated sentence with its word alignment, which takes one more pass over it.
    pub alignment: bool,
    /// Stops a blocking call from another thread.
    pub cancel: Cancel,
    /// Hears of downloads as they go.
    pub on_download: Option<OnDownload>,
    /// Where models are found, in place of folders and the hub.
    pub store: Option<Arc<dyn ModelStore>>,
}

impl Options {
    pub(crate) fn finder(&self) -> Finder {
        Finder::new(self.store.clone(), self.on_download.clone())
    }

    /// The defaults for the model with this hub id, or in this folder.
    pub fn model(model: &str) -> Self {
        Self { model: Some(model.to_owned()), ..Self::default() }
    }

    /// The defaults for translating between two languages.
    pub fn pair(from: &str, to: &str) -> Self {
        Self { from: Some(from.to_owned()), to: Some(to.to_owned()), ..Self::default() }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, to, model, .. } = self;
        f.debug_struct("Options").field("from", from).field("to", to).field("model", model).finish_non_exhaustive()
    }
}
