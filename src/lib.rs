//! Transformer inference on raw wgpu. Each stage is a hand-written WGSL compute shader, dispatched
//! from a pipeline [`graph`] and checked against a CPU reference.
//!
//! ```
//! use shadelate::{Options, Translator};
//!
//! let options = Options::pair("en", "fr");
//! # let options = Options { model: Some("tests/fixtures/marian-relu".into()), ..options };
//! let mut translator = Translator::with_options(&options)?;
//! println!("{}", translator.translate("The dog barked at the cat.")?);
//! # Ok::<(), shadelate::Error>(())
//! ```
//!
//! [`Generator`], [`Chat`], [`Summarizer`], [`MaskFiller`], [`Embedder`] and [`Scorer`] run the rest of
//! the Transformer's family. [`Options`] chooses the model, the device and the search.
//! [`Executor`] runs a graph of your own.

#![cfg_attr(not(any(test, feature = "cli")), warn(unused_crate_dependencies))]

// In the order of dependence: each module imports only from those above it.

mod error;

pub mod graph;

mod cpu;

pub mod gpu;

mod device;

mod executor;

mod checkpoint;

mod model;

mod engine;

pub mod text;

mod prose;

pub mod document;

mod tasks;

pub mod inspect;

#[cfg(feature = "server")]
pub mod pool;

#[cfg(feature = "server")]
pub mod server;

pub use checkpoint::{Download, OnDownload};
pub use device::{Device, DeviceChoice};
pub use error::{Error, Result};
pub use executor::{Executor, Timing};
pub use graph::{Precision, search::EarlyStopping};
pub use model::Kernels;
pub use prose::Glossary;
pub use tasks::{
    Chat, Doubt, Embedder, Generated, Generator, Guess, MaskFiller, Options, Score, Scorer, Stats, Summarizer,
    TranslatedSentence, Translator, WordLink,
};
/// The version of wgpu whose devices [`gpu::Gpu::from_wgpu`] takes.
pub use wgpu;
