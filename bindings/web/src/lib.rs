//! The library as JavaScript sees it. `js/` wraps this in the package's public classes.

#![cfg(target_family = "wasm")]

mod device;
mod lab;
mod options;
mod store;
mod task;
mod tasks;

use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = console)]
    fn warn(message: &str);
    #[wasm_bindgen(js_namespace = console)]
    fn error(message: &str);
}

struct Console;

impl log::Log for Console {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("shadelate")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            warn(&format!("shadelate: {}", record.args()));
        }
    }

    fn flush(&self) {}
}

#[wasm_bindgen(start)]
fn start() {
    std::panic::set_hook(Box::new(|panic| error(&format!("shadelate {panic}"))));
    log::set_logger(&Console).expect("it starts once");
    log::set_max_level(log::LevelFilter::Warn);
}
