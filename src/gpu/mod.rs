//! The executor on wgpu: one WGSL dispatch a node. No other module uses wgpu.

mod adapters;
mod added;
mod buffers;
pub(crate) mod cache_file;
mod compile;
mod device;
mod executor;
mod files;
mod kernels;
mod listing;
mod pipeline;
mod plan;
mod readback;
mod source;
mod target;
mod technique;
mod timing;

pub use adapters::{Adapter, Class, Profile};
pub(crate) use added::AddedKernel;
pub(crate) use buffers::{from_halves, to_halves};
#[cfg(target_family = "wasm")]
pub use cache_file::CACHE_FILES;
pub(crate) use compile::Compiled;
pub use device::Gpu;
pub(crate) use executor::GpuExecutor;
pub use files::SHADERS;
pub(crate) use files::nearest;
pub(crate) use listing::{ListedDispatch, Listing, Modules};
pub(crate) use source::{Joined, Origin};
pub use target::Target;
pub use technique::{Technique, Tuning};
