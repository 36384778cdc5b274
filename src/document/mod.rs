//! Documents: their prose is found, and all else is left as it was.
//!
//! A parser only says which bytes of the source are prose. Writing replaces those that changed, so
//! what is not translated comes out byte for byte.

mod escape;
mod html;
mod inline;
mod markdown;
mod plain;
mod po;
mod subtitles;
mod write;

use std::{io::BufRead, ops::Range, path::Path, str::FromStr};

use escape::Escape;

use crate::{
    Error, Result,
    prose::{Assembly, Passage, Prose, Sentence},
    text::Lines,
};

/// The largest document that is read.
pub const MAX_DOCUMENT_BYTES: usize = 32 << 20;
/// The deepest that a document's elements may nest.
pub const MAX_NESTING: usize = 512;

/// How a document marks its prose.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Each line stands alone.
    Text,
    /// Hard-wrapped lines are joined.
    Paragraphs,
    /// HTML.
    Html,
    /// CommonMark, with GitHub's extensions and front matter.
    Markdown,
    /// SubRip or WebVTT.
    Subtitles,
    /// A gettext catalogue.
    Po,
}

impl Format {
    /// The format that a file's ending implies.
    pub fn of(path: &Path) -> Option<Self> {
        path.extension()?.to_str()?.parse().ok()
    }
}

/// Reads a format's name, or a file ending.
impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_lowercase().as_str() {
            "text" | "txt" => Ok(Self::Text),
            "paragraphs" => Ok(Self::Paragraphs),
            "html" | "htm" | "xhtml" => Ok(Self::Html),
            "markdown" | "md" => Ok(Self::Markdown),
            "srt" | "vtt" | "webvtt" => Ok(Self::Subtitles),
            "po" | "pot" => Ok(Self::Po),
            _ => Err(Error::Options("the formats are text, paragraphs, html, markdown, srt, vtt and po".into())),
        }
    }
}

/// A piece of markup.
#[derive(Debug, Clone)]
enum Snippet {
    Source(Range<usize>),
    Literal(String),
}

/// Some bytes of the source that a translation replaces.
#[derive(Debug, Clone)]
pub(crate) struct Slot {
    range: Range<usize>,
    pub prose: Prose,
    /// For each tag, what is written at its start and at its end.
    markup: Vec<[Vec<Snippet>; 2]>,
    escape: Escape,
    /// From one.
    pub line: usize,
}

impl Slot {
    fn plain(range: Range<usize>, text: String, escape: Escape) -> Self {
        Self { range, prose: Prose { text, tags: Vec::new() }, markup: Vec::new(), escape, line: 1 }
    }

    /// A change that comes with any translation of the document.
    fn fixed(range: Range<usize>, text: &str) -> Self {
        Self::plain(range, String::new(), Escape::Fixed(text.into()))
    }
}

/// A text, and the places of its prose.
#[derive(Debug, Clone)]
pub struct Document {
    source: String,
    /// In order. One may lie within the markup of another, as an image's `alt` does.
    pub(crate) slots: Vec<Slot>,
}

/// One line of text.
impl From<String> for Document {
    fn from(line: String) -> Self {
        Self { slots: vec![Slot::plain(0..line.len(), line.clone(), Escape::None)], source: line }
    }
}

impl Document {
    /// Finds the prose. An error names its line.
    pub fn parse(source: String, format: Format) -> Result<Self> {
        if source.len() > MAX_DOCUMENT_BYTES {
            return Err(Error::Input(format!("it is larger than {} MiB", MAX_DOCUMENT_BYTES >> 20)));
        }
        let mut slots = match format {
            Format::Text => Ok(plain::text(&source)),
            Format::Paragraphs => Ok(plain::paragraphs(&source)),
            Format::Html => html::parse(&source),
            Format::Markdown => markdown::parse(&source),
            Format::Subtitles => subtitles::parse(&source),
            Format::Po => po::parse(&source),
        }
        .map_err(|(at, cause)| Error::Input(format!("line {}: {cause}", 1 + source[..at].matches('\n').count())))?;

        slots.sort_by_key(|slot| (slot.range.start, std::cmp::Reverse(slot.range.end)));
        let (mut line, mut done) = (1, 0);
        for slot in &mut slots {
            line += source[std::mem::replace(&mut done, slot.range.start)..slot.range.start].matches('\n').count();
            slot.line = line;
        }
        Ok(Self { source, slots })
    }

    /// Reads and parses bytes in the encoding with this label, unless a BOM names another.
    pub fn read(reader: impl BufRead, encoding: &str, format: Format) -> Result<Self> {
        Self::parse(Lines::new(reader, encoding)?.whole(MAX_DOCUMENT_BYTES)?, format)
    }

    /// The text as it was given.
    pub fn source(&self) -> &str {
        &self.source
    }

    pub(crate) fn prose(&self) -> impl Iterator<Item = &Prose> {
        self.slots.iter().map(|slot| &slot.prose)
    }

    /// The document with each word and punctuation mark of its prose put through `change`. It shows
    /// what would be translated, with no model.
    pub fn rewrite(&self, mut change: impl FnMut(&str) -> String) -> String {
        let rewrite = |Slot { prose, .. }: &Slot| {
            let passage =
                Passage { whole: Sentence { text: prose.text.clone(), spans: Vec::new() }, tags: prose.tags.clone() };
            let edges = passage.tag_edges();
            Assembly::new(&passage.whole, &edges, false).word_by_word(&mut change).finish_with(&prose.tags)
        };
        self.write(&self.slots.iter().map(rewrite).collect::<Vec<_>>())
    }
}

/// A parser's slots, or the place and the cause of a fault.
type Parsed<T = Vec<Slot>> = Result<T, (usize, String)>;

fn too_deep(at: usize) -> (usize, String) {
    (at, format!("elements are nested more than {MAX_NESTING} deep"))
}

/// The place of each line, without its ending or a byte order mark.
fn lines(source: &str) -> impl Iterator<Item = Range<usize>> {
    let lines = source.strip_prefix('\u{feff}').unwrap_or(source).lines();
    lines.flat_map(|line| line.split('\r')).map(|line| crate::text::place(source, line))
}

fn trimmed(source: &str, range: Range<usize>) -> Range<usize> {
    crate::text::place(source, source[range].trim())
}
