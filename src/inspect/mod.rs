//! Looking inside: checking kernels against the CPU, timing them, and reading a model's logits.

mod case;
mod cases;
mod ceilings;
mod check;
mod logits;
mod profile;
mod tune;

pub use case::{Case, Stopwatch};
pub use cases::{AttentionShape, ProductShape};
pub use ceilings::Ceilings;
pub use check::{Check, Verdict};
pub use logits::{Writer, logits};
pub use profile::{NodeProfile, Profile};
pub use tune::{Trial, tune};
