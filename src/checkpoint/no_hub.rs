//! What takes the hub's place without the `hub` feature.

use std::sync::Arc;

use super::{ByteSource, ModelStore, OnDownload};
use crate::{Error, Result};

pub struct Hub;

impl Hub {
    pub fn new(_: Option<OnDownload>) -> Self {
        Self
    }
}

impl ModelStore for Hub {
    fn is_offline(&self) -> bool {
        true
    }

    fn is_cached(&self, _: &str) -> bool {
        false
    }

    fn open(&self, id: &str, _: bool) -> Result<Arc<dyn ByteSource>> {
        Err(Error::ModelNotFound(format!("{id} (it cannot be fetched without the `hub` feature: name a folder)")))
    }
}
