//! Looking inside: checking kernels and models against the CPU, timing them, and tracing a sentence.

mod case;
mod cases;
mod ceilings;
mod check;
mod check_model;
mod export;
mod logits;
#[cfg(test)]
mod portability;
mod profile;
mod replay;
mod report;
mod subject;
mod trace;
mod tune;

pub use case::{Case, Stopwatch};
pub use cases::{AttentionShape, ProductShape};
pub use ceilings::Ceilings;
pub use check::{Check, Verdict};
pub use check_model::check_model;
pub use logits::{Writer, logits};
pub use profile::{NodeProfile, Profile};
pub use report::Report;
pub use subject::Subject;
pub use trace::Trace;
pub use tune::{Trial, tune};
