//! Published checkpoints, read as they are from a folder or from the hub.

mod config;
#[cfg(feature = "hub")]
mod hub;
mod stored;
mod tensors;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use config::{Config, read_text};
pub(crate) use tensors::Tensors;

use crate::{Error, Result};

/// How far the download of one file has come.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Download<'a> {
    /// The file's name in its repository.
    pub file: &'a str,
    /// Bytes received.
    pub done: u64,
    /// Bytes in all.
    pub total: u64,
}

/// Hears of downloads as they go.
pub type OnDownload = Arc<dyn Fn(Download<'_>) + Send + Sync>;

/// The files that may hold or list a model's weights, best first.
const WEIGHT_FILES: [&str; 4] =
    ["model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"];

/// Takes a file's name, and whether it may be downloaded.
type Finder = Box<dyn Fn(&str, bool) -> Result<Option<PathBuf>>>;

/// The files of one model, fetched as they are asked for.
pub(crate) struct Checkpoint {
    pub name: String,
    finder: Finder,
}

impl Checkpoint {
    pub fn folder(path: &Path) -> Self {
        let folder = path.to_owned();
        let finder = move |file: &str, _| Ok(Some(folder.join(file)).filter(|path| path.is_file()));
        Self { name: path.display().to_string(), finder: Box::new(finder) }
    }

    /// Reads the model in a folder, or the one with this hub id.
    pub fn read<T>(model: &str, on_download: Option<OnDownload>, read: impl Fn(&Self) -> Result<T>) -> Result<T> {
        if Path::new(model).is_dir() {
            return read(&Self::folder(Path::new(model)));
        }
        if !is_hub_id(model) {
            return Err(Error::ModelNotFound(format!("model {model} is neither a folder nor a hub id")));
        }
        Self::read_first(&[model.to_owned()], on_download, read)
    }

    #[cfg(not(feature = "hub"))]
    pub fn read_first<T>(ids: &[String], _: Option<OnDownload>, _: impl Fn(&Self) -> Result<T>) -> Result<T> {
        Err(Error::ModelNotFound(format!("cannot fetch {} without the `hub` feature: name a folder", ids.join(" or "))))
    }

    pub fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        (self.finder)(file, true)
    }

    /// The first of these files that is at hand, else the first that can be had, with its name.
    pub fn first_of<'a>(&self, files: &[&'a str]) -> Result<(&'a str, PathBuf)> {
        for may_download in [false, true] {
            for file in files {
                if let Some(path) = (self.finder)(file, may_download)? {
                    return Ok((file, path));
                }
            }
        }
        Err(Error::ModelNotFound(format!("{} has no {}", self.name, files.join(" or "))))
    }

    pub fn require(&self, file: &str) -> Result<PathBuf> {
        Ok(self.first_of(&[file])?.1)
    }

    /// A JSON file, or an empty object if there is none.
    pub fn optional_config(&self, file: &str) -> Result<Config> {
        self.find(file)?.map_or_else(|| Ok(Config::default()), |path| Config::read(&path))
    }
}

fn is_hub_id(id: &str) -> bool {
    let is_name = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    id.split('/').count() <= 2 && id.split('/').all(is_name)
}

/// An error about a file that is there but cannot be used.
pub(crate) fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Checkpoint(format!("cannot read {}: {cause}", path.display()))
}
