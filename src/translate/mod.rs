//! From documents to a model's requests, and from their results to translations. It knows no device.
//!
//! ```text
//! document -> segments -> sentences -> requests -> (a session) -> results -> checked segments -> document
//! ```

mod alignment;
mod attempt;
pub mod choice;
mod direction;
mod document;
#[cfg(test)]
mod garbled;
pub mod language_codes;
pub mod languages;
mod leg;
pub mod opus_mt;
mod passage;
mod pipeline;
mod segment;
mod sentence;
mod sentences;

pub use direction::Direction;
#[cfg(feature = "server")]
pub use direction::t5_pairs;
pub use leg::Leg;
pub use pipeline::Pipeline;
pub use sentences::Order;
