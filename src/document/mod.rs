//! Documents: their prose is found, and all else is left as it was.
//!
//! A format's reader says which bytes are prose, as runs of tokens in a `Layout`. Each run becomes a
//! `Segment`, whose translation is written, read back, and added to a `Draft` only if it has the
//! source's structure. What is not translated comes out byte for byte.

mod collector;
mod draft;
mod format;
mod html;
mod json;
mod layout;
mod markdown;
mod message;
mod plain;
mod po;
mod segment;
mod strings;
mod subtitles;
mod template;
#[cfg(test)]
mod tests;
mod token;

use std::{io::BufRead, ops::Range, sync::Arc};

pub(crate) use draft::Draft;
pub use format::Format;
pub(crate) use layout::{Layout, Purpose};
pub use markdown::Anchors;
pub(crate) use segment::{Segment, Written};

use crate::{
    Error, Result,
    prose::{Assembly, Passage},
    text::{Lines, place},
};

/// The largest document that is read.
pub const MAX_DOCUMENT_BYTES: usize = 32 << 20;
/// The deepest that a document's elements may nest.
pub const MAX_NESTING: usize = 512;

/// A text in a known format.
#[derive(Debug, Clone)]
pub struct Document {
    source: Arc<String>,
    /// None for a single line.
    format: Option<Format>,
    anchors: Option<Arc<Anchors>>,
}

/// One line of text.
impl From<String> for Document {
    fn from(line: String) -> Self {
        Self { source: line.into(), format: None, anchors: None }
    }
}

impl Document {
    /// Checks that the text is in this format. An error names its line.
    pub fn parse(source: String, format: Format) -> Result<Self> {
        let document = Self { format: Some(format), ..source.into() };
        // Any text is plain text, so only its size can be at fault.
        if document.source.len() > MAX_DOCUMENT_BYTES || !matches!(format, Format::Text | Format::Paragraphs) {
            Layout::new(&document, &Purpose::default())?;
        }
        Ok(document)
    }

    /// Reads and parses bytes in the encoding with this label, unless a BOM names another. In place
    /// of UTF-8, a gettext catalogue is read in the charset that its header declares.
    pub fn read(reader: impl BufRead, encoding: &str, format: Format) -> Result<Self> {
        let source = match format {
            Format::Po => po::decode(reader, encoding)?,
            _ => Lines::new(reader, encoding)?.whole(MAX_DOCUMENT_BYTES)?,
        };
        Self::parse(source, format)
    }

    /// Keeps a Markdown page's headings reachable by the links that other pages have to them.
    pub fn linked_by(self, anchors: Arc<Anchors>) -> Self {
        Self { anchors: Some(anchors), ..self }
    }

    /// The text as it was given.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The text of each segment.
    #[cfg(feature = "server")]
    pub(crate) fn prose(&self) -> impl Iterator<Item = String> + use<> {
        let layout = Layout::new(self, &Purpose::default()).into_iter();
        layout.flat_map(|mut layout| std::iter::from_fn(move || Some(layout.next_segment()?.prose.text)))
    }

    /// The document with each word and punctuation mark of its prose put through `change`. It shows
    /// what would be translated, with no model. A passage that the change would break stays as it was.
    pub fn rewrite(&self, change: impl FnMut(&str) -> String) -> String {
        self.rewrite_for(&Purpose::default(), change)
    }

    fn rewrite_for(&self, purpose: &Purpose, mut change: impl FnMut(&str) -> String) -> String {
        let Ok(mut layout) = Layout::new(self, purpose) else { return self.source().to_owned() };
        let mut draft = Draft::default();
        while let Some(segment) = layout.next_segment() {
            let passage = Passage::verbatim(&segment.prose);
            let edges = passage.tag_edges();
            let changed = Assembly::new(&passage.whole, &edges, false).word_by_word(&mut change);
            draft.add(&layout, &segment, segment.write(&layout, &changed.finish_with(&passage.tags)).as_ref());
        }
        draft.finish(&layout)
    }
}

/// A reader's result, or the place and the cause of a fault.
type Parsed<T> = Result<T, (usize, String)>;

fn too_deep(at: usize) -> (usize, String) {
    (at, format!("elements are nested more than {MAX_NESTING} deep"))
}

fn too_large() -> Error {
    Error::Input(format!("it is larger than {} MiB", MAX_DOCUMENT_BYTES >> 20))
}

/// Whether a list of words, with spaces between them, has this one.
fn among(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|known| known == word)
}

fn without_bom(source: &str) -> &str {
    source.strip_prefix('\u{feff}').unwrap_or(source)
}

/// The place of each line, without its ending or a byte order mark. A file that was converted to
/// CRLF twice has two CRs in each ending.
fn lines(source: &str) -> impl Iterator<Item = Range<usize>> {
    let lines = without_bom(source).lines().map(|line| line.trim_end_matches('\r'));
    lines.flat_map(|line| line.split('\r')).map(|line| place(source, line))
}

fn trimmed(source: &str, range: Range<usize>) -> Range<usize> {
    place(source, source[range].trim())
}
