//! Translates a sentence with a published model, on the shaders if there is any adapter.
//!
//! ```sh
//! cargo run --example translate
//! cargo run --example translate -- "Where is the station?" en de
//! ```

use std::{process::ExitCode, sync::Arc};

use shadelate::{DeviceChoice, Download, Options, Translator};

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("shadelate=warn")).init();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (text, from, to) = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => ("The children are playing in the garden.", "en", "fr"),
        [text] if !text.starts_with("--") => (text, "en", "fr"),
        [text, from, to] if !text.starts_with("--") => (text, from, to),
        _ => {
            eprintln!("usage: cargo run --example translate -- [TEXT [FROM TO]]");
            return ExitCode::FAILURE;
        }
    };
    match translate(text, from, to) {
        Ok(translation) => println!("{translation}"),
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

fn translate(text: &str, from: &str, to: &str) -> shadelate::Result<String> {
    let options =
        Options { device: DeviceChoice::GpuOrCpu, on_download: Some(Arc::new(show)), ..Options::pair(from, to) };
    let mut translator = Translator::with_options(&options)?;
    eprintln!("{} on {}: {text}", translator.model(), translator.device());
    translator.translate(text)
}

fn show(download: Download<'_>) {
    if std::io::IsTerminal::is_terminal(&std::io::stderr()) {
        let end = if download.done < download.total { '\r' } else { '\n' };
        eprint!("downloading {}: {}%{end}", download.file, 100 * download.done / download.total.max(1));
    }
}
