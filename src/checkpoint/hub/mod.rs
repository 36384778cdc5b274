//! The Hugging Face Hub, and the cache that it shares with Python's clients.

mod cache;
mod client;
mod repository;
mod retry;
mod settings;
mod transfer;

use std::sync::{Arc, OnceLock};

use client::{Client, Fault};
use repository::{Repository, not_cached};
use settings::Settings;

use super::{ByteSource, ModelStore, OnDownload};
use crate::{Error, Result};

/// The hub, for the time that one model takes to choose and load.
pub struct Hub {
    client: Arc<Client>,
    on_download: Option<OnDownload>,
    /// Why it could not be reached, so that it is not waited for twice.
    outage: OnceLock<String>,
}

impl Hub {
    pub fn new(on_download: Option<OnDownload>) -> Self {
        Self { client: Arc::new(Client::new(Settings::from_environment())), on_download, outage: OnceLock::new() }
    }

    fn repository(&self, id: &str) -> Repository {
        Repository::new(Arc::clone(&self.client), id, self.on_download.clone())
    }

    fn probe(&self, id: &str, repository: &Repository) -> Result<()> {
        if self.outage.get().is_none() {
            match repository.look_up("config.json") {
                Ok(_) => return Ok(()),
                Err(Fault::Passing(cause, _) | Fault::Lasting(cause)) => {
                    log::warn!("cannot ask for {id}, so the next best that is cached takes its place: {cause}");
                    _ = self.outage.set(cause);
                }
                Err(fault) => return Err(repository.error("config.json", fault)),
            }
        }
        Err(Error::ModelNotFound(format!("{id} ({})", self.outage.get().expect("it was set"))))
    }
}

impl ModelStore for Hub {
    fn is_offline(&self) -> bool {
        self.client.settings.offline.is_some()
    }

    fn is_cached(&self, id: &str) -> bool {
        self.repository(id).has_commit()
    }

    /// A cached model is used without asking for a newer one.
    ///
    /// If a cached substitute can take its place, a hub that cannot be reached is asked only once, and
    /// the model counts as not found.
    fn open(&self, id: &str, has_substitute: bool) -> Result<Arc<dyn ByteSource>> {
        let repository = self.repository(id);
        let unavailable = if has_substitute { Error::ModelNotFound } else { Error::Download };
        match self.client.settings.offline {
            _ if repository.has_commit() => {}
            Some(variable) => return Err(unavailable(not_cached(id, variable))),
            None if has_substitute => self.probe(id, &repository)?,
            None => {}
        }
        Ok(Arc::new(repository))
    }
}
