//! The public API: text in, text out.

mod alignment;
mod chat;
mod decoding;
mod embedder;
mod generated;
mod generator;
pub(crate) mod job;
mod language_codes;
mod languages;
pub(crate) mod loading;
mod mask_filler;
mod options;
mod queue;
mod reading;
mod scorer;
mod search_options;
mod sentence_job;
mod stats;
mod summarizer;
mod translator;
pub(crate) mod tuning_file;

pub use chat::Chat;
pub(crate) use decoding::Decoding;
pub use embedder::Embedder;
pub use generated::{Doubt, Generated, TranslatedSentence, WordLink};
pub use generator::Generator;
pub use mask_filler::{Guess, MaskFiller};
pub use options::Options;
pub use scorer::{Score, Scorer};
pub use stats::Stats;
pub use summarizer::Summarizer;
pub use translator::Translator;
