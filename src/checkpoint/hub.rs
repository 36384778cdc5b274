//! The Hugging Face Hub, and the cache that it shares with Python's clients.

use std::{
    error::Error as _,
    fs,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use hf_hub::{
    HFClientSync, HFError,
    progress::{DownloadEvent, ProgressEvent, ProgressHandler},
};

use super::{Checkpoint, Download, OnDownload};
use crate::{Error, Result};

impl Checkpoint {
    /// Reads the first of these models that is wholly cached, else the first that the hub has.
    pub fn read_first<T>(
        ids: &[String],
        on_download: Option<OnDownload>,
        read: impl Fn(&Self) -> Result<T>,
    ) -> Result<T> {
        let client = HFClientSync::new().map_err(|error| fault("cannot reach the hub", &error))?;
        let offline = std::env::var("HF_HUB_OFFLINE")
            .is_ok_and(|value| ["1", "true", "on", "yes"].contains(&&*value.to_lowercase()));
        let mut misses = Vec::new();
        for cached_only in [true, false] {
            if offline && !cached_only {
                return Err(Error::Download(format!("{} is not cached, and HF_HUB_OFFLINE is set", ids.join(" or "))));
            }
            misses.clear();
            for id in ids {
                let source =
                    Source { client: client.clone(), id: id.clone(), cached_only, on_download: on_download.clone() };
                match read(&Self { name: id.clone(), finder: Box::new(move |file| source.fetch(file)) }) {
                    Err(Error::ModelNotFound(miss)) => misses.push(miss),
                    outcome => return outcome,
                }
            }
        }
        Err(Error::ModelNotFound(format!("model not found on the hub, or not open to you: {}", misses.join("; "))))
    }
}

struct Source {
    client: HFClientSync,
    id: String,
    cached_only: bool,
    on_download: Option<OnDownload>,
}

impl Source {
    fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        let (owner, name) = hf_hub::split_id(&self.id);
        let watcher =
            Arc::new(Watcher { file: file.to_owned(), size: AtomicU64::new(0), on_download: self.on_download.clone() });
        let repository = self.client.model(owner, name);
        let request = repository.download_file().filename(file).local_files_only(self.cached_only);
        let what = || format!("cannot download {file} of {}", self.id);
        let path = match request.progress(Arc::clone(&watcher)).send() {
            Ok(path) => path,
            Err(
                HFError::AuthRequired { .. }
                | HFError::Forbidden { .. }
                | HFError::RepoNotFound { .. }
                | HFError::EntryNotFound { .. }
                | HFError::LocalEntryNotFound { .. },
            ) => return Ok(None),
            Err(error) => return Err(fault(&what(), &error)),
        };

        // The client caches whatever answers its GET, even an error page.
        let promised = watcher.size.load(Relaxed);
        if promised != 0 && fs::metadata(&path).is_ok_and(|found| found.len() != promised) {
            _ = fs::canonicalize(&path).and_then(fs::remove_file);
            _ = fs::remove_file(&path);
            return Err(Error::Download(format!("{}: the hub did not send the {promised} bytes it promised", what())));
        }
        Ok(Some(path))
    }
}

/// The innermost cause is the one that says what went wrong, such as a refused connection.
fn fault(what: &str, error: &HFError) -> Error {
    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
    Error::Download(format!("{what}: {error}{}", cause.map(|cause| format!(": {cause}")).unwrap_or_default()))
}

struct Watcher {
    file: String,
    size: AtomicU64,
    on_download: Option<OnDownload>,
}

impl ProgressHandler for Watcher {
    fn on_progress(&self, event: &ProgressEvent) {
        let done = match event {
            ProgressEvent::Download(DownloadEvent::Start { total_bytes, .. }) => {
                return self.size.store(*total_bytes, Relaxed);
            }
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                files.iter().map(|file| file.bytes_completed).sum()
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress { bytes_completed, .. }) => *bytes_completed,
            _ => return,
        };
        if let Some(on_download) = &self.on_download {
            on_download(Download { file: &self.file, done, total: self.size.load(Relaxed) });
        }
    }
}
