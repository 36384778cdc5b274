//! Models that JavaScript fetches and caches: see `js/store.js`.

use std::sync::Arc;

use js_sys::{Reflect, Uint8Array};
use shadelate::{BoxFuture, ByteSource, Error, ModelStore, Result};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "object")]
    pub type Store;
    #[wasm_bindgen(method, js_name = isCached)]
    fn has(this: &Store, model: &str) -> bool;
    #[wasm_bindgen(method, catch, js_name = open)]
    fn files_of(this: &Store, model: &str, has_substitute: bool) -> Result<ModelFiles, JsValue>;

    type ModelFiles;
    #[wasm_bindgen(method, getter)]
    fn model(this: &ModelFiles) -> String;
    #[wasm_bindgen(method, catch, js_name = size)]
    async fn size_of(this: &ModelFiles, file: &str, is_optional: bool) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = read)]
    async fn bytes_of(this: &ModelFiles, file: &str, offset: f64, length: usize) -> Result<JsValue, JsValue>;
}

fn caught(error: JsValue) -> Error {
    let field = |name: &str| Reflect::get(&error, &name.into()).ok().and_then(|value| value.as_string());
    let message = field("message").unwrap_or_else(|| format!("{error:?}"));
    match field("kind").as_deref() {
        Some("ModelNotFound") => Error::ModelNotFound(message),
        Some("Options") => Error::Options(message),
        _ => Error::Download(message),
    }
}

impl ModelStore for Store {
    fn is_cached(&self, model: &str) -> bool {
        self.has(model)
    }

    fn open(&self, model: &str, has_substitute: bool) -> Result<Arc<dyn ByteSource>> {
        Ok(Arc::new(self.files_of(model, has_substitute).map_err(caught)?))
    }
}

impl ByteSource for ModelFiles {
    fn name(&self) -> String {
        self.model()
    }

    fn size<'a>(&'a self, file: &'a str, is_optional: bool) -> BoxFuture<'a, Result<Option<u64>>> {
        Box::pin(async move { Ok(self.size_of(file, is_optional).await.map_err(caught)?.as_f64().map(|it| it as u64)) })
    }

    fn read<'a>(&'a self, file: &'a str, offset: u64, out: &'a mut [u8]) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            Uint8Array::from(self.bytes_of(file, offset as f64, out.len()).await.map_err(caught)?).copy_to(out);
            Ok(())
        })
    }
}
