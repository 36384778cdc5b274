//! The API of text in and text out: one file for each task, over a session.

mod chat;
mod driver;
mod embedder;
mod generator;
pub(crate) mod loading;
mod mask_filler;
mod scorer;
mod summarizer;
mod translator;
mod writing;

pub use chat::Chat;
pub use embedder::Embedder;
pub use generator::Generator;
pub use mask_filler::{Guess, MaskFiller};
pub use scorer::{Score, Scorer};
pub use summarizer::Summarizer;
pub use translator::Translator;
