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

use super::{Checkpoint, Download, OnDownload, WEIGHT_FILES};
use crate::{Error, Result};

impl Checkpoint {
    /// Reads the first of these models whose weights are cached, else the first that the hub has.
    pub fn read_first<T>(
        ids: &[String],
        on_download: Option<OnDownload>,
        read: impl Fn(&Self) -> Result<T>,
    ) -> Result<T> {
        let client = HFClientSync::new().map_err(|error| fault("cannot reach the hub", &error))?;
        let offline = std::env::var("HF_HUB_OFFLINE")
            .is_ok_and(|value| ["1", "true", "on", "yes"].contains(&&*value.to_lowercase()));
        let source = |id: &String| Source { client: client.clone(), id: id.clone(), on_download: on_download.clone() };
        let is_cached = |id: &&String| WEIGHT_FILES.iter().any(|file| source(id).cached(file).is_some());
        let cached = ids.iter().find(is_cached);
        if offline && cached.is_none() {
            return Err(Error::Download(format!("{} is not cached, and HF_HUB_OFFLINE is set", ids.join(" or "))));
        }

        let mut misses = Vec::new();
        for id in cached.map_or(ids, std::slice::from_ref) {
            let (source, trust_absences) = (source(id), cached.is_some());
            let finder = move |file: &str, may_download: bool| match source.cached(file) {
                None if may_download && !offline => source.download(file, trust_absences),
                found => Ok(found),
            };
            match read(&Self { name: id.clone(), finder: Box::new(finder) }) {
                Err(Error::ModelNotFound(miss)) => misses.push(miss),
                outcome => return outcome,
            }
        }
        Err(Error::ModelNotFound(format!("model not found on the hub, or not open to you: {}", misses.join("; "))))
    }
}

struct Source {
    client: HFClientSync,
    id: String,
    on_download: Option<OnDownload>,
}

impl Source {
    fn cached(&self, file: &str) -> Option<PathBuf> {
        let (owner, name) = hf_hub::split_id(&self.id);
        self.client.model(owner, name).download_file().filename(file).local_files_only(true).send().ok()
    }

    /// The files that say that the cached revision lacks `file`: Python's, and ours. Ours also
    /// stands for a refusal, which Python's clients must not take for an absence.
    fn absence_markers(&self, file: &str) -> Option<[PathBuf; 2]> {
        let config = self.cached("config.json")?;
        let (revision, repository) = (config.parent()?.file_name()?, config.ancestors().nth(3)?);
        Some([".no_exist", ".not_served"].map(|folder| repository.join(folder).join(revision).join(file)))
    }

    /// Remembers what the hub lacks, so that a cached model starts without the network.
    fn download(&self, file: &str, trust_absences: bool) -> Result<Option<PathBuf>> {
        let markers = self.absence_markers(file);
        if trust_absences && markers.iter().flatten().any(|marker| marker.exists()) {
            return Ok(None);
        }
        let found = self.fetch(file)?;
        if let (None, Some([_, marker])) = (&found, markers) {
            // A read-only cache only costs the same question next time.
            _ = marker.parent().map(fs::create_dir_all).map(|_| fs::write(&marker, ""));
        }
        Ok(found)
    }

    fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        let (owner, name) = hf_hub::split_id(&self.id);
        let watcher =
            Arc::new(Watcher { file: file.to_owned(), size: AtomicU64::new(0), on_download: self.on_download.clone() });
        let repository = self.client.model(owner, name);
        let request = repository.download_file().filename(file);
        let what = || format!("cannot download {file} of {}", self.id);
        let path = match request.progress(Arc::clone(&watcher)).send() {
            Ok(path) => path,
            Err(
                HFError::AuthRequired { .. }
                | HFError::Forbidden { .. }
                | HFError::RepoNotFound { .. }
                | HFError::EntryNotFound { .. },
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
