//! Gathers a run of text and inline markup into a slot.

use std::ops::Range;

use super::{Escape, Slot, Snippet, trimmed};
use crate::prose::{OBJECT, Prose, Tag, TagKind};

#[derive(Default)]
pub struct Inline {
    prose: Prose,
    markup: Vec<[Vec<Snippet>; 2]>,
    /// The name and the index of each tag that is not yet closed.
    open: Vec<(String, usize)>,
    range: Option<Range<usize>>,
    owes_space: bool,
}

impl Inline {
    /// Where it ends in the source so far.
    pub fn end(&self) -> Option<usize> {
        self.range.as_ref().map(|range| range.end)
    }

    /// The name of the innermost open tag that is a link's.
    pub fn innermost(&self) -> Option<&str> {
        self.open.iter().rev().map(|(name, _)| name.as_str()).find(|name| ["link", "label"].contains(name))
    }

    /// How many tags are open.
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    fn cover(&mut self, source: &Range<usize>) {
        self.range.get_or_insert(source.clone()).end = source.end;
    }

    /// White space that counts as one space, and as none at either end.
    pub fn space(&mut self) {
        self.owes_space = !self.prose.text.is_empty() && !self.prose.text.ends_with([' ', '\n']);
    }

    pub fn text(&mut self, text: &str, source: Range<usize>) {
        self.cover(&source);
        self.prose.text.extend([if std::mem::take(&mut self.owes_space) { " " } else { "" }, text]);
    }

    /// Markup that stands in the prose as `text`.
    pub fn tag(&mut self, kind: TagKind, text: &str, source: Range<usize>) {
        if text.is_empty() {
            self.cover(&source)
        } else {
            self.text(text, source.clone())
        }
        let end = self.prose.text.len();
        self.prose.tags.push(Tag { kind, range: end - text.len()..end });
        self.markup.push([vec![Snippet::Source(source)], Vec::new()]);
    }

    pub fn object(&mut self, source: Range<usize>) {
        self.tag(TagKind::Object, OBJECT, source);
    }

    /// It is a mark until it is closed around some words.
    pub fn open(&mut self, name: &str, source: Range<usize>) {
        self.open.push((name.to_owned(), self.markup.len()));
        self.tag(TagKind::Mark, "", source);
    }

    /// `literal` is written in place of the source's closing markup.
    pub fn close(&mut self, name: &str, source: Range<usize>, literal: Option<String>) {
        let depth = self.open.iter().rposition(|(open, _)| open == name);
        let first = depth.and_then(|depth| self.open.drain(depth..).next()).map(|(_, first)| first);
        self.tag(TagKind::Mark, "", source);
        let (Prose { text, tags }, last) = (&mut self.prose, self.markup.len() - 1);
        if let Some(literal) = literal {
            self.markup[last][0] = vec![Snippet::Literal(literal)];
        }
        let Some(first) = first else { return };
        let words = trimmed(text, tags[first].range.start..text.len());
        // A wrap cannot move out of the tag, since then the tag might start a block.
        let starts_wrapped = tags[first..].iter().any(|tag| tag.kind == TagKind::Wrap && tag.range.end <= words.start);
        if words.is_empty() || starts_wrapped {
            return;
        }
        // Marks at either end, such as an icon in a link, become a part of the tag's own markup.
        for (index, tag) in tags.iter_mut().enumerate().skip(first + 1) {
            let at = tag.range.start;
            if tag.kind == TagKind::Mark && (at <= words.start || at >= words.end) {
                tag.kind = TagKind::Dropped;
                let snippets = std::mem::take(&mut self.markup[index][0]);
                self.markup[first][usize::from(at >= words.end)].extend(snippets);
            }
        }
        tags[first] = Tag { kind: TagKind::Around, range: words };
    }

    /// Ends the run, and starts another.
    pub fn finish(&mut self, escape: Escape) -> Option<Slot> {
        let Self { prose, markup, range, .. } = std::mem::take(self);
        Some(Slot { range: range?, prose, markup, escape, line: 1 })
    }
}
