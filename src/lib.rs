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
//! Those tasks block, but for their methods that end in `_async`. A [`Session`] never does. [`Executor`] runs a graph of your own.

#![cfg_attr(not(any(test, feature = "cli", target_family = "wasm")), warn(unused_crate_dependencies))]
#![cfg_attr(target_family = "wasm", allow(clippy::arc_with_non_send_sync, reason = "elsewhere they cross threads"))]

// In the order of dependence: each module imports only from those above it.

mod error;

mod future;

pub mod graph;

mod reference;

mod cpu;

pub mod gpu;

mod device;

mod executor;

mod cases;

mod self_test;

mod checkpoint;

mod model;

mod engine;

pub mod text;

mod prose;

mod session;

pub mod document;

mod translate;

mod tasks;

pub mod inspect;

#[cfg(feature = "server")]
pub mod pool;

#[cfg(feature = "server")]
pub mod server;

pub use checkpoint::{ByteSource, Download, Folder, ModelStore, OnDownload};
pub use device::{Device, DeviceChoice};
pub use error::{Error, Result};
pub use executor::{Executor, Timing};
pub use future::{BoxFuture, Shareable};
pub use graph::{Precision, search::EarlyStopping};
pub use model::Kernels;
pub use prose::Glossary;
pub use session::{
    Cancel, Doubt, Event, Generated, Options, RequestId, Search, Session, Stats, TranslatedSentence, WordLink,
};
pub use tasks::{Chat, Embedder, Generator, Guess, MaskFiller, Score, Scorer, Summarizer, Translator};
/// The version of wgpu whose devices [`gpu::Gpu::from_wgpu`] takes.
pub use wgpu;
