//! Published checkpoints, read as they are from a folder, the hub or any source of bytes.

mod config;
mod folder;
#[cfg_attr(not(feature = "hub"), path = "no_hub.rs")]
mod hub;
mod source;
mod stored;
mod tensors;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use config::Config;
pub use folder::Folder;
use hub::Hub;
pub use source::{ByteSource, ModelStore};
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

/// How a Git LFS pointer starts.
const LFS_POINTER: &[u8] = b"version https://git-lfs";
/// A pointer is no longer than this.
const MOST_POINTER_BYTES: u64 = 1024;

/// Where models are looked for.
pub(crate) struct Finder {
    pub store: Arc<dyn ModelStore>,
    /// Whether it is the hub, beside which a name may be that of a folder.
    is_hub: bool,
}

impl Finder {
    pub fn new(store: Option<Arc<dyn ModelStore>>, on_download: Option<OnDownload>) -> Self {
        Self { is_hub: store.is_none(), store: store.unwrap_or_else(|| Arc::new(Hub::new(on_download))) }
    }

    /// Reads one of the store's models.
    pub async fn read_stored<T>(
        &self,
        model: &str,
        has_substitute: bool,
        read: impl AsyncFn(&Checkpoint) -> Result<T>,
    ) -> Result<T> {
        let source = self.store.open(model, has_substitute)?;
        read(&Checkpoint { name: source.name(), source }).await
    }

    /// Reads the model that a user has named.
    pub async fn read<T>(&self, model: &str, read: impl AsyncFn(&Checkpoint) -> Result<T>) -> Result<T> {
        if self.is_hub && Path::new(model).is_dir() {
            return read(&Checkpoint::new(Folder(model.into()))).await;
        }
        if self.is_hub && !is_hub_id(model) {
            return Err(Error::ModelNotFound(format!("model {model} is neither a folder nor a hub id")));
        }
        self.read_stored(model, false, read).await.map_err(|error| match error {
            Error::ModelNotFound(miss) if is_hub_id(model) => {
                Error::ModelNotFound(format!("model not found on the hub, or not open to you: {miss}"))
            }
            other => other,
        })
    }
}

/// The files of one model, fetched as they are asked for.
pub(crate) struct Checkpoint {
    pub name: String,
    source: Arc<dyn ByteSource>,
}

/// A file that a source has.
#[derive(Clone)]
pub(crate) struct Located {
    /// For messages.
    path: PathBuf,
    name: String,
    size: u64,
    source: Arc<dyn ByteSource>,
}

/// All of a file's bytes.
#[derive(Debug)]
pub(crate) struct File {
    /// For messages.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

impl Located {
    fn on_disk(&self) -> Option<PathBuf> {
        self.source.path(&self.name)
    }

    async fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.source.read(&self.name, offset, out).await
    }

    async fn read(&self) -> Result<File> {
        let bytes = usize::try_from(self.size).ok().and_then(|size| bytemuck::try_zeroed_vec(size).ok());
        let no_room = || Error::OutOfMemory(format!("{} has to be read whole, and is too large", self.path.display()));
        let mut bytes = bytes.ok_or_else(no_room)?;
        self.read_at(0, &mut bytes).await.map(|()| File { path: self.path.clone(), bytes })
    }
}

impl File {
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        encoding_rs::UTF_8.decode(&self.bytes).0
    }
}

impl Checkpoint {
    pub fn new(source: impl ByteSource) -> Self {
        Self { name: source.name(), source: Arc::new(source) }
    }

    /// A file that a model may lack. A refusal is an error, since the file may change every result.
    pub async fn find(&self, file: &str) -> Result<Option<File>> {
        match self.search(&[file], true).await {
            Ok(Some(found)) => found.read().await.map(Some),
            Ok(None) => Ok(None),
            Err(Error::ModelNotFound(refusal)) => Err(Error::Download(format!("cannot download {refusal}"))),
            Err(error) => Err(error),
        }
    }

    /// A file that only later calls may need, if it is here or the model is being fetched anyway.
    pub async fn find_if_cheap(&self, file: &str) -> Option<File> {
        if self.source.path(file).is_none() && self.has_weights_on_disk() {
            None
        } else {
            self.find(file).await.ok()?
        }
    }

    /// The first of these files that is on disk, else the first that can be had, with its name.
    pub async fn first_of(&self, files: &[&str]) -> Result<(String, File)> {
        let found = self.locate(files).await?;
        Ok((found.name.clone(), found.read().await?))
    }

    pub async fn require(&self, file: &str) -> Result<File> {
        Ok(self.first_of(&[file]).await?.1)
    }

    pub async fn config(&self) -> Result<Config> {
        Config::read(&self.require("config.json").await?)
    }

    /// A JSON file, or an empty object if there is none.
    pub async fn optional_config(&self, file: &str) -> Result<Config> {
        self.find(file).await?.map_or_else(|| Ok(Config::default()), |file| Config::read(&file))
    }

    fn has_weights_on_disk(&self) -> bool {
        WEIGHT_FILES.iter().any(|file| self.source.path(file).is_some())
    }

    async fn locate(&self, files: &[&str]) -> Result<Located> {
        let missing = || Error::ModelNotFound(format!("{} has no {}", self.name, files.join(" or ")));
        self.search(files, false).await.and_then(|found| found.ok_or_else(missing)).map_err(|error| match error {
            // A model that is here must not give way to another for want of one file.
            Error::ModelNotFound(cause) if self.has_weights_on_disk() => Error::Checkpoint(cause),
            other => other,
        })
    }

    async fn search(&self, files: &[&str], is_optional: bool) -> Result<Option<Located>> {
        let mut files = files.to_vec();
        files.sort_by_key(|file| self.source.path(file).is_none());
        for name in files {
            let Some(size) = self.source.size(name, is_optional).await? else { continue };
            let path = self.source.path(name).unwrap_or_else(|| format!("{name} of {}", self.name).into());
            let found = Located { path, name: name.to_owned(), size, source: Arc::clone(&self.source) };
            // A clone made without Git LFS holds a few lines of text in place of each large file.
            if size <= MOST_POINTER_BYTES && found.read().await?.bytes.starts_with(LFS_POINTER) {
                let cause = "it is a Git LFS pointer, and not the file itself; run `git lfs pull` in its folder";
                return Err(damaged(&found.path, cause));
            }
            return Ok(Some(found));
        }
        Ok(None)
    }
}

/// Whether text may be a part of a hub id, or a name in the cache.
fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_hub_id(id: &str) -> bool {
    id.split('/').count() <= 2 && id.split('/').all(is_plain_name)
}

/// An error about a file that is there but cannot be used.
pub(crate) fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Checkpoint(format!("cannot read {}: {cause}", path.display()))
}
