//! Text on its way to tokens and back.

mod chat_template;
mod lines;
mod sentencepiece;
mod sentences;
mod spelling;
mod tokenizer;
mod tokenizer_json;
mod vocabularies;

pub(crate) use chat_template::ChatTemplate;
pub use lines::{Line, Lines, MAX_LINE_BYTES};
pub(crate) use sentences::{cut_to_fit, place, sentences};
pub(crate) use spelling::Readable;
pub use tokenizer::Tokenizer;
pub(crate) use tokenizer::{Frame, TextStream};
