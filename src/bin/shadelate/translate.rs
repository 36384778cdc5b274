//! `shadelate translate`.

use std::{
    fs::{self, File},
    io::{self, BufReader, IsTerminal, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use shadelate::{
    Error, Translator,
    text::{Line, Lines},
};

use crate::{args::TranslateArgs, output::Output, progress, report};

/// Files shorter than this are done before a bar would be read.
const LONG_INPUT_BYTES: u64 = 2000;

/// A line's file, and the line unless it could not be read.
type Origin = (Arc<str>, Option<Line>);

pub fn run(args: &TranslateArgs) -> Result<()> {
    let files = if args.files.is_empty() { vec![PathBuf::from("-")] } else { args.files.clone() };
    let total_bytes = check_inputs(&files, args)?;
    let mut translator = Translator::with_options(&args.translator.options())?;
    report::loaded(&translator.stats());
    let mut output = Output::open(args.output.as_deref())?;

    // On a terminal, the translations themselves show the progress.
    let shows_bar = total_bytes >= LONG_INPUT_BYTES && (args.output.is_some() || !io::stdout().is_terminal());
    let bar = if shows_bar { progress::bar("translating", total_bytes) } else { ProgressBar::hidden() };
    let encoding = args.io.encoding.clone();
    let lines = files.into_iter().flat_map(move |file| read(&file, &encoding));
    let mut last_ending = None;
    let work = translator.translate_stream(lines, |(file, line), translation| {
        let place = || line.as_ref().map_or(file.to_string(), |line| format!("{file}: line {}", line.number));
        let translation = translation.with_context(place)?;
        if translation.hit_limit {
            bar.suspend(|| {
                eprintln!("warning: {}: reached the output limit (--max-tokens), and may be incomplete", place())
            });
        }
        let line = line.expect("a line that has a translation was read");
        bar.inc((line.text.len() + line.ending.len()) as u64);
        let lead = match last_ending.replace(line.ending) {
            None if line.after_bom => "\u{feff}",
            // One file's last line must not run into the next file's first.
            Some("") => "\n",
            _ => "",
        };
        let text = match args.io.json {
            true => report::json(&translation)?,
            false => format!("{lead}{}{}", report::plain(&translation), line.ending),
        };
        output.write(&text).context("cannot write the translation")
    });
    drop(bar);
    output.close(work)?;
    report::finished(translator.stats(), &args.io)
}

/// Finds mistakes in the arguments before a model is downloaded. Returns the size of the input.
fn check_inputs(files: &[PathBuf], args: &TranslateArgs) -> Result<u64> {
    Lines::new(io::empty(), &args.io.encoding)?;
    let output = args.output.as_ref().and_then(|path| fs::canonicalize(path).ok());
    let mut bytes = 0;
    for file in files.iter().filter(|file| *file != "-") {
        let metadata = fs::metadata(file).with_context(|| format!("cannot read {}", file.display()))?;
        ensure!(!metadata.is_dir(), "{} is a folder", file.display());
        let is_output = metadata.is_file() && output.is_some() && fs::canonicalize(file).ok() == output;
        ensure!(!is_output, "{} is both input and output; write to another file", file.display());
        bytes += metadata.len();
    }
    Ok(bytes)
}

fn read(file: &Path, encoding: &str) -> impl Iterator<Item = (Origin, Result<String, Error>)> + use<> {
    let (name, opened): (Arc<str>, io::Result<Box<dyn Read + Send>>) = match file.to_str() {
        Some("-") => ("standard input".into(), Ok(Box::new(io::stdin()))),
        _ => (file.display().to_string().into(), File::open(file).map(|file| Box::new(file) as _)),
    };
    let lines = opened
        .map_err(|error| Error::Input(error.to_string()))
        .and_then(|reader| Lines::new(BufReader::new(reader), encoding));
    let failure = lines.as_ref().err().cloned().map(Err);
    lines
        .into_iter()
        .flatten()
        .chain(failure)
        .map(move |line| ((Arc::clone(&name), line.clone().ok()), line.map(|line| line.text)))
}
