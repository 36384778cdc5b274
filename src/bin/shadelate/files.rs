//! Which files `translate` reads, and where each one's translation goes.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use shadelate::{Options, document::Format};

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

/// A folder run names so many of the files of each ending that it leaves out.
const MOST_NAMED: usize = 5;

/// The format of a file that was named. An ending that is the source's language, as in `news.pl`, is no format's.
fn format_of(path: &Path, options: &Options) -> Result<Format> {
    let is_language =
        options.from.as_ref().is_some_and(|from| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(from)));
    match Format::unsupported(path) {
        _ if options.raw => Ok(Format::Text),
        Some(what) if !is_language => bail!(
            "{} is {what}, which cannot be translated without breaking it; to translate each of its lines as plain \
             text all the same, pass --format text",
            path.display()
        ),
        _ => Ok(Format::of(path).unwrap_or(Format::Text)),
    }
}

fn report_left_out(folder: &Path, paths: &[PathBuf]) {
    let mut by_kind = BTreeMap::<String, Vec<String>>::new();
    for path in paths.iter().map(|path| path.strip_prefix(folder).unwrap_or(path)) {
        let kind = match path.extension() {
            _ if is_hidden(path) => "hidden".into(),
            Some(ending) => format!(".{}", ending.display()),
            None => "no ending".into(),
        };
        by_kind.entry(kind).or_default().push(path.display().to_string());
    }
    for (kind, names) in by_kind {
        let more =
            names.len().checked_sub(MOST_NAMED + 1).map_or(String::new(), |more| format!(" and {} more", more + 1));
        eprintln!(
            "left out of {} ({kind}): {}{more}",
            folder.display(),
            names[..names.len().min(MOST_NAMED)].join(", ")
        );
    }
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// The files to translate in a folder, but not in `output`.
fn search(folder: &Path, output: Option<&Path>) -> Result<Vec<PathBuf>> {
    let (mut found, mut left_out) = (Vec::new(), Vec::new());
    let mut entries = walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next().transpose()? {
        let (is_folder, path) = (entry.file_type().is_dir(), entry.into_path());
        let is_output = is_folder && fs::canonicalize(&path).ok().as_deref() == output;
        if is_folder && (is_output || is_hidden(&path)) {
            entries.skip_current_dir();
        }
        match path.is_file() && Format::of(&path).is_some() {
            true if !is_hidden(&path) => found.push(path),
            _ if is_output || (is_folder && !is_hidden(&path)) => {}
            _ => left_out.push(path),
        }
    }
    report_left_out(folder, &left_out);
    ensure!(!found.is_empty(), "{} has no file with a known ending, such as .txt, .md or .html", folder.display());
    Ok(found)
}

/// Finds mistakes in the arguments before a model is downloaded.
pub fn list(args: &TranslateArgs, options: &Options) -> Result<Vec<Source>> {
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
        let format = args.format.map_or_else(|| format_of(path, options), Ok)?;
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
        for path in search(file, output.as_deref())? {
            sources.push(source(&path, path.strip_prefix(file)?)?);
        }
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
