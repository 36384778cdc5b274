//! Where a document's prose is, and what else a translation changes in it.

use std::{ops::Range, sync::Arc};

use super::{
    Document, Format, MAX_DOCUMENT_BYTES, Segment, collector::Runs, html, json, markdown, plain, po, strings::Strings,
    subtitles, token::Syntax, too_large,
};
use crate::{Error, Result};

/// What a document is read for. Its languages decide which elements are prose, and what its header says.
#[derive(Debug, Clone, Default)]
pub struct Purpose {
    /// Language tags, such as `en` or `zh-Hant`.
    pub from: Option<String>,
    pub to: Option<String>,
    /// Whether each line or string goes to the model as it is.
    pub raw: bool,
}

impl Purpose {
    pub(super) fn or_verbatim(&self, syntax: Syntax) -> Syntax {
        if self.raw { Syntax::Verbatim } else { syntax }
    }
}

/// The language of a tag or a locale's name: `pt` of `pt-BR` and of `pt_BR`.
pub fn primary_language(tag: &str) -> String {
    tag.trim().split(['-', '_', '@', '.']).next().unwrap_or_default().to_lowercase()
}

/// A change to markup that a translation calls for, such as a page's `lang`.
#[derive(Debug)]
pub struct Amendment {
    range: Range<u32>,
    pub text: Box<str>,
    if_changed_since: Option<u32>,
}

impl Amendment {
    pub fn new(range: Range<usize>, text: &str) -> Self {
        Self { range: range.start as u32..range.end as u32, text: text.into(), if_changed_since: None }
    }

    /// Text to add after some prose, if that changes.
    pub fn after(prose: &Range<usize>, text: &str) -> Self {
        Self { if_changed_since: Some(prose.start as u32), ..Self::new(prose.end..prose.end, text) }
    }

    pub fn range(&self) -> Range<usize> {
        self.range.start as usize..self.range.end as usize
    }

    /// Takes the end of the last prose before it that changed.
    pub fn is_due(&self, changed: usize) -> bool {
        self.if_changed_since.is_none_or(|since| changed > since as usize)
    }
}

/// What a format's reader finds.
#[derive(Debug, Default)]
pub struct Found {
    pub runs: Runs,
    pub amendments: Vec<Amendment>,
    /// Strings that were taken out of the source. If there are any, the runs lie in them.
    pub strings: Option<Strings>,
    pub markdown: markdown::Context,
    /// Each with its place in the source.
    pub warnings: Vec<(usize, String)>,
}

#[derive(Debug)]
pub struct Layout {
    source: Arc<String>,
    pub(super) found: Found,
}

impl Layout {
    pub fn new(document: &Document, purpose: &Purpose) -> Result<Self> {
        let source = document.source();
        if source.len() > MAX_DOCUMENT_BYTES {
            return Err(too_large());
        }
        let mut found = match document.format {
            None => Ok(plain::line(source, purpose)),
            Some(Format::Text) => Ok(plain::text(source, purpose)),
            Some(Format::Paragraphs) => Ok(plain::paragraphs(source, purpose)),
            Some(Format::Html) => html::parse(source, purpose),
            Some(format @ (Format::Markdown | Format::Mdx)) => {
                markdown::parse(source, format == Format::Mdx, purpose, document.anchors.as_deref())
            }
            Some(Format::Subtitles) => subtitles::parse(source, purpose),
            Some(Format::Po) => po::parse(source, purpose),
            Some(Format::Json) => json::parse(source, purpose),
        }
        .map_err(|(at, cause)| Error::Input(format!("line {}: {cause}", 1 + source[..at].matches('\n').count())))?;
        found.amendments.sort_unstable_by_key(|amendment| amendment.range.start);
        Ok(Self { source: Arc::clone(&document.source), found })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// What the segments lie in.
    pub(super) fn text(&self) -> &str {
        self.found.strings.as_ref().map_or(&self.source, |strings| &strings.text)
    }

    pub fn has_segments_left(&self) -> bool {
        !self.found.runs.is_empty()
    }

    pub fn next_segment(&mut self) -> Option<Segment> {
        let text = self.found.strings.as_ref().map_or(&*self.source, |strings| &strings.text);
        self.found.runs.take_next().map(|(run, tokens)| Segment::new(text, tokens, run))
    }

    /// Where a segment starts in the source.
    pub fn place_of(&self, segment: &Segment) -> usize {
        self.found.strings.as_ref().map_or(segment.range.start, |strings| strings.origin(segment.range.start))
    }

    /// What a user should know of the whole document, each with its place in the source.
    pub fn warnings(&self) -> &[(usize, String)] {
        &self.found.warnings
    }
}
