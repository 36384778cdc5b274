//! Where a checkpoint's bytes come from.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use crate::{BoxFuture, Error, Result, Shareable};

/// The files of one model, such as `config.json`, read a range at a time.
///
/// [`Folder`](super::Folder) is one, and so is a map from names to bytes.
pub trait ByteSource: Shareable + 'static {
    /// What to call the model in messages.
    fn name(&self) -> String;

    /// A file's length, or nothing if there is no such file. It `is_optional` if a model may lack it.
    fn size<'a>(&'a self, file: &'a str, is_optional: bool) -> BoxFuture<'a, Result<Option<u64>>>;

    /// Fills `out` with a file's bytes from `offset` on. The range lies within the file.
    fn read<'a>(&'a self, file: &'a str, offset: u64, out: &'a mut [u8]) -> BoxFuture<'a, Result<()>>;

    /// Where a file is on disk, if it is there already. Such files are preferred, and a PyTorch file
    /// that has no path is held in memory whole.
    fn path(&self, _file: &str) -> Option<PathBuf> {
        None
    }
}

/// Finds models by name, as the Hugging Face Hub does. [`Options::store`](crate::Options::store) takes one.
pub trait ModelStore: Shareable + 'static {
    /// Whether a model can be had without a download. Of those for a pair of languages, such a one is preferred.
    fn is_cached(&self, model: &str) -> bool;

    /// Whether nothing can be downloaded.
    fn is_offline(&self) -> bool {
        false
    }

    /// A model's files. If this or its `config.json` gives [`Error::ModelNotFound`], the next best model is tried.
    ///
    /// It `has_substitute` if such a model is cached. Then a store that cannot be reached should give that error too.
    fn open(&self, model: &str, has_substitute: bool) -> Result<Arc<dyn ByteSource>>;
}

impl ByteSource for HashMap<String, Vec<u8>> {
    fn name(&self) -> String {
        "the model in memory".into()
    }

    fn size<'a>(&'a self, file: &'a str, _: bool) -> BoxFuture<'a, Result<Option<u64>>> {
        Box::pin(async move { Ok(self.get(file).map(|bytes| bytes.len() as u64)) })
    }

    fn read<'a>(&'a self, file: &'a str, offset: u64, out: &'a mut [u8]) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let bytes = self.get(file).and_then(|bytes| bytes.get(offset as usize..)?.get(..out.len()));
            bytes
                .map(|bytes| out.copy_from_slice(bytes))
                .ok_or_else(|| Error::Checkpoint(format!("{file} is too short")))
        })
    }
}
