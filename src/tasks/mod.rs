//! The public API: text in, text out.

mod languages;
mod loading;
mod options;
mod queue;
mod translator;
pub(crate) mod tuning_file;

pub use options::Options;
pub use queue::Translation;
pub use translator::{Stats, Translator};
