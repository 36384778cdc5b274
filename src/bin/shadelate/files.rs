//! Which files `translate` reads, and where each one's translation goes.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use shadelate::document::Format;

use crate::args::TranslateArgs;

pub struct Source {
    /// None for standard input.
    pub path: Option<PathBuf>,
    pub format: Format,
    pub bytes: u64,
    /// A file of its own, when the output is a folder.
    pub target: Option<PathBuf>,
}

impl Source {
    pub fn name(&self) -> String {
        self.path.as_ref().map_or("standard input".into(), |path| path.display().to_string())
    }
}

/// Finds mistakes in the arguments before a model is downloaded.
pub fn list(args: &TranslateArgs, raw: bool) -> Result<Vec<Source>> {
    let is_folder = |path: &&PathBuf| path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
    let folder = args.output.as_ref().filter(|output| is_folder(output) || args.files.iter().any(|file| file.is_dir()));
    let source = |path: &Path, name: &Path| -> Result<Source> {
        let is_stdin = path == "-";
        ensure!(!is_stdin || folder.is_none(), "standard input has no name to give its file in a folder");
        let bytes = if is_stdin {
            0
        } else {
            fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?.len()
        };
        let format = args.format.or(Format::of(path).filter(|_| !raw)).unwrap_or(Format::Text);
        Ok(Source {
            path: (!is_stdin).then(|| path.to_owned()),
            format,
            bytes,
            target: folder.map(|folder| folder.join(name)),
        })
    };

    let (mut sources, output) = (Vec::new(), folder.and_then(|folder| fs::canonicalize(folder).ok()));
    for file in args.files.iter().map(PathBuf::as_path).chain(args.files.is_empty().then_some(Path::new("-"))) {
        if !file.is_dir() {
            sources.push(source(file, Path::new(file.file_name().unwrap_or_default()))?);
            continue;
        }
        ensure!(folder.is_some(), "{} is a folder; name another for its translations with -o", file.display());
        let is_wanted = |entry: &walkdir::DirEntry| {
            let is_output = entry.file_type().is_dir() && fs::canonicalize(entry.path()).ok() == output;
            entry.depth() == 0 || !(is_output || entry.file_name().to_string_lossy().starts_with('.'))
        };
        let before = sources.len();
        for entry in walkdir::WalkDir::new(file).sort_by_file_name().into_iter().filter_entry(is_wanted) {
            let path = entry?.into_path();
            if path.is_file() && Format::of(&path).is_some() {
                sources.push(source(&path, path.strip_prefix(file)?)?);
            }
        }
        ensure!(
            sources.len() > before,
            "{} has no file with a known ending, such as .txt, .md or .html",
            file.display()
        );
    }

    let inputs = sources.iter().filter_map(|source| source.path.as_ref()).chain(&args.terms.glossary);
    let inputs: HashSet<_> =
        inputs.filter(|path| path.is_file()).filter_map(|path| fs::canonicalize(path).ok()).collect();
    let mut targets = HashSet::new();
    for target in sources.iter().filter_map(|source| source.target.as_ref()).chain(&args.output) {
        ensure!(targets.insert(target), "two inputs would both be written to {}", target.display());
        let is_input = fs::canonicalize(target).is_ok_and(|target| inputs.contains(&target));
        ensure!(!is_input, "{} is both input and output; write to another file", target.display());
    }
    Ok(sources)
}
