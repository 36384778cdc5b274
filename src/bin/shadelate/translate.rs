//! `shadelate translate`.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, IsTerminal},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use shadelate::{
    Error, Generated, Options, Translator,
    document::{Anchors, Document, Format, MAX_DOCUMENT_BYTES},
    text::{Line, Lines},
};

use crate::{
    args::TranslateArgs,
    files::{self, Source},
    output::Output,
    progress, report,
};

/// Files shorter than this are done before a bar would be read.
const LONG_INPUT_BYTES: u64 = 2000;

/// A source's index, and which line of it this is unless it is all of it.
type Origin = (usize, Option<Line>);

pub fn run(args: &TranslateArgs) -> Result<()> {
    let (options, encoding) = (args.translator.options(), args.io.encoding.clone());
    Lines::new(io::empty(), &encoding)?;
    let sources: Arc<[Source]> = files::list(args, &options)?.into();
    let options = args.terms.added_to(options, &encoding)?;
    let mut translator = Translator::with_options(&Options { alignment: args.io.json, ..options })?;
    report::loaded(&translator.stats());

    // On a terminal, the translations themselves show the progress.
    let total_bytes = sources.iter().map(|source| source.bytes).sum();
    let shows_bar = total_bytes >= LONG_INPUT_BYTES && (args.output.is_some() || !io::stdout().is_terminal());
    let bar = if shows_bar { progress::bar("translating", total_bytes) } else { ProgressBar::hidden() };
    let output = sources[0].target.is_none().then(|| Output::open(args.output.as_deref())).transpose()?;
    let mut writer = Writer {
        json: args.io.json,
        sources: &sources,
        bar,
        output,
        present: None,
        failed: Vec::new(),
        ends_line: None,
    };

    let (all, anchors) = (Arc::clone(&sources), Arc::new(anchors(&sources, &encoding)));
    let items = (0..all.len()).flat_map(move |index| read(index, &all[index], &encoding, &anchors));
    let work = translator.translate_stream(items, |origin, translation| writer.take(origin, translation));
    writer.finish(work)?;
    report::finished(translator.stats(), &args.io)
}

/// What the pages' links to each other point at. A page that cannot be read is reported in its turn.
fn anchors(sources: &[Source], encoding: &str) -> Anchors {
    let mut anchors = Anchors::default();
    let is_markdown = |source: &Source| matches!(source.format, Format::Markdown | Format::Mdx);
    // Only Markdown's headings are given anchors.
    if !sources.iter().any(is_markdown) {
        return anchors;
    }
    let pages = sources.iter().filter(|source| is_markdown(source) || source.format == Format::Html);
    for path in pages.filter_map(|page| page.path.as_ref()).filter(|path| path.is_file()) {
        let lines = File::open(path).ok().and_then(|file| Lines::new(BufReader::new(file), encoding).ok());
        anchors.add_links_of(&lines.and_then(|lines| lines.whole(MAX_DOCUMENT_BYTES).ok()).unwrap_or_default());
    }
    anchors
}

/// Plain text comes a line at a time, and any other format whole. An empty file is one document.
fn read(
    index: usize,
    source: &Source,
    encoding: &str,
    anchors: &Arc<Anchors>,
) -> Box<dyn Iterator<Item = (Origin, Result<Document, Error>)> + Send> {
    let reader: Result<Box<dyn BufRead + Send>, _> = match &source.path {
        None => Ok(Box::new(BufReader::new(io::stdin()))),
        Some(path) => File::open(path)
            .map(|file| Box::new(BufReader::new(file)) as _)
            .map_err(|error| Error::Input(error.to_string())),
    };
    let whole = |document| Box::new([((index, None), document)].into_iter());
    if source.format != Format::Text || (source.bytes == 0 && source.target.is_some()) {
        let document = reader.and_then(|reader| Document::read(reader, encoding, source.format));
        return whole(document.map(|document| document.linked_by(Arc::clone(anchors))));
    }
    match reader.and_then(|reader| Lines::new(reader, encoding)) {
        Ok(lines) => Box::new(lines.map(move |line| ((index, line.clone().ok()), line.map(|line| line.text.into())))),
        Err(error) => whole(Err(error)),
    }
}

struct Writer<'a> {
    json: bool,
    sources: &'a [Source],
    bar: ProgressBar,
    output: Option<Output>,
    /// The source whose own file `output` is.
    present: Option<usize>,
    failed: Vec<usize>,
    /// Whether the output ends a line, once it has any text.
    ends_line: Option<bool>,
}

impl Writer<'_> {
    fn take(&mut self, (index, line): Origin, translation: Result<Generated, Error>) -> Result<()> {
        let (source, first_line) = (&self.sources[index], line.as_ref().map_or(1, |line| line.number));
        let translation = match translation {
            _ if self.failed.last() == Some(&index) => return Ok(()),
            Ok(translation) => translation,
            Err(error) => {
                let place = line.map_or(source.name(), |line| format!("{}: line {}", source.name(), line.number));
                // The other files are still done, unless it is the model or the device that has failed.
                if self.sources.len() == 1 || !matches!(error, Error::Input(_)) {
                    return Err(error).context(place);
                }
                self.bar.suspend(|| eprintln!("error: {place}: {error}"));
                self.failed.push(index);
                return Ok(());
            }
        };
        for doubt in &translation.doubts {
            self.bar.suspend(|| {
                eprintln!("warning: {}: line {}: {}", source.name(), first_line + doubt.line - 1, doubt.message)
            });
        }
        self.bar.inc(line.as_ref().map_or(source.bytes, |line| (line.text.len() + line.ending.len()) as u64));

        if let Some(target) = source.target.as_ref().filter(|_| self.present != Some(index)) {
            self.close_output(true)?;
            target
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .with_context(|| format!("cannot write {}", target.display()))?;
            (self.output, self.present, self.ends_line) = (Some(Output::open(Some(target))?), Some(index), None);
        }
        let lead = match self.ends_line {
            None if line.as_ref().is_some_and(|line| line.after_bom) => "\u{feff}",
            // One file's last line must not run into the next file's first.
            Some(false) => "\n",
            _ => "",
        };
        let text = match (self.json, line) {
            (true, _) => report::json(&translation)?,
            (false, Some(line)) => format!("{lead}{}{}", report::plain(&translation), line.ending),
            (false, None) if lead.is_empty() => translation.text,
            (false, None) => format!("{lead}{}", translation.text),
        };
        self.ends_line = Some(text.ends_with('\n'));
        self.output.as_mut().expect("one is open").write(&text).context("cannot write the translation")
    }

    /// A file that failed does not replace an old translation.
    fn close_output(&mut self, is_finished: bool) -> Result<()> {
        let has_failed = self.present.map_or(!self.failed.is_empty(), |index| self.failed.contains(&index));
        self.output.take().map_or(Ok(()), |output| output.close(is_finished && !has_failed))
    }

    fn finish(mut self, work: Result<()>) -> Result<()> {
        self.bar.finish_and_clear();
        self.close_output(work.is_ok()).and(work)?;
        ensure!(
            self.failed.is_empty(),
            "{} of {} files could not be translated",
            self.failed.len(),
            self.sources.len()
        );
        Ok(())
    }
}
