//! Progress bars, on standard error and only if that is a terminal.

use std::sync::{Arc, Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use shadelate::OnDownload;

pub fn bar(label: &str, bytes: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg} [{bar:30}] {bytes}/{total_bytes}, {eta} left").expect("a valid template");
    let bar = ProgressBar::new(bytes).with_style(style.progress_chars("=> "));
    bar.with_message(label.to_owned()).with_finish(ProgressFinish::AndClear)
}

pub fn downloads() -> OnDownload {
    let current = Mutex::new(None);
    Arc::new(move |download| {
        let mut current = current.lock().unwrap_or_else(PoisonError::into_inner);
        current.get_or_insert_with(|| bar(download.file, download.total)).set_position(download.done);
        if download.done >= download.total {
            *current = None;
        }
    })
}
