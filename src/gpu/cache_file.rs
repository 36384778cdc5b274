//! What is remembered of an adapter: its tuning, and the verdicts of its self-test. Each file is a cache,
//! and is ignored if it does not apply.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io,
    path::PathBuf,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Gpu, files::fingerprint};

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    adapter: String,
    shaders: u64,
    contents: T,
}

pub fn path(gpu: &Gpu, name: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("SHADELATE_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("shadelate")))?;
    let mut hasher = DefaultHasher::new();
    gpu.to_string().hash(&mut hasher);
    Some(folder.join(format!("{name}-{:016x}.json", hasher.finish())))
}

/// What was stored on this adapter and driver, with these shaders, or else nothing.
pub fn read<T: DeserializeOwned + Default>(gpu: &Gpu, name: &str) -> T {
    let stored = || serde_json::from_str::<Stored<T>>(&load(gpu, name)?).ok();
    let applies = |stored: &Stored<T>| stored.adapter == gpu.identity() && stored.shaders == fingerprint();
    stored().filter(applies).map(|stored| stored.contents).unwrap_or_default()
}

pub fn write<T: Serialize>(gpu: &Gpu, name: &str, contents: &T) -> io::Result<PathBuf> {
    let stored = Stored { adapter: gpu.identity(), shaders: fingerprint(), contents };
    save(gpu, name, serde_json::to_string_pretty(&stored)?)
}

#[cfg(not(target_family = "wasm"))]
fn load(gpu: &Gpu, name: &str) -> Option<String> {
    std::fs::read_to_string(path(gpu, name)?).ok()
}

#[cfg(not(target_family = "wasm"))]
fn save(gpu: &Gpu, name: &str, text: String) -> io::Result<PathBuf> {
    let path = path(gpu, name).ok_or_else(|| io::Error::other("there is no cache folder; set SHADELATE_CACHE"))?;
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::write(&path, text).map(|()| path)
}

#[cfg(target_family = "wasm")]
thread_local! {
    /// What would be in the cache folder, by name. A page keeps it from one visit to the next.
    pub static CACHE_FILES: std::cell::RefCell<std::collections::BTreeMap<String, String>> = Default::default();
}

#[cfg(target_family = "wasm")]
fn load(_: &Gpu, name: &str) -> Option<String> {
    CACHE_FILES.with_borrow(|files| files.get(name).cloned())
}

#[cfg(target_family = "wasm")]
fn save(_: &Gpu, name: &str, text: String) -> io::Result<PathBuf> {
    CACHE_FILES.with_borrow_mut(|files| files.insert(name.into(), text));
    Ok(name.into())
}
