//! Text on its way to tokens and back.

mod lines;
mod sentencepiece;
mod sentences;
mod tokenizer;

pub use lines::{Line, Lines, MAX_LINE_BYTES};
pub(crate) use sentences::{Measure, Splitter};
pub use tokenizer::Tokenizer;
