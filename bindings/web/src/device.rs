//! Opening the browser's adapter: see `js/device.js`.

use shadelate::{
    Device, Error,
    gpu::{Adapter, CACHE_FILES, Class, Profile},
    wgpu,
};
use wasm_bindgen::prelude::*;

use crate::task::Task;

#[wasm_bindgen]
#[derive(Clone)]
pub struct OpenDevice(pub(crate) Device);

#[wasm_bindgen]
impl OpenDevice {
    pub fn cpu() -> Self {
        Self(Device::Cpu)
    }

    /// It calls `navigator.gpu.requestAdapter` before it returns. The arguments describe that adapter.
    pub fn gpu(name: String, browser: String, is_software: bool, is_discrete: bool, has_subgroups: bool) -> Task {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
        let adapter = instance.request_adapter(&wgpu::RequestAdapterOptions::default());
        let class = match (is_software, is_discrete) {
            (true, _) => Class::Software,
            (_, true) => Class::Discrete,
            _ => Class::Integrated,
        };
        Task::new(async move {
            let adapter = Adapter::from(adapter.await.map_err(|error| Error::NoDevice(error.to_string()))?);
            Ok(Self(adapter.open(Profile::Native).await?.described(name, browser, class, has_subgroups).into()))
        })
    }

    pub fn name(&self) -> String {
        self.0.to_string()
    }

    /// Whether loading a model will start with the self-test.
    #[wasm_bindgen(js_name = needsTesting)]
    pub fn needs_testing(&self) -> bool {
        let is_known = CACHE_FILES.with_borrow(|files| files.values().any(|file| file.contains(&self.0.identity())));
        !is_known && self.0.class().is_some_and(|class| class != Class::Software)
    }

    /// The browser would otherwise keep a device until it collects garbage.
    pub fn destroy(&self) {
        if let Device::Gpu(gpu) = &self.0 {
            gpu.device().destroy();
        }
    }
}

/// The verdicts of the self-test, as JSON.
#[wasm_bindgen(js_name = cacheFiles)]
pub fn cache_files() -> String {
    CACHE_FILES.with_borrow(|files| serde_json::to_string(files).expect("they are strings"))
}

#[wasm_bindgen(js_name = restoreCacheFiles)]
pub fn restore_cache_files(json: &str) {
    CACHE_FILES.set(serde_json::from_str(json).unwrap_or_default());
}
