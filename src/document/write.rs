//! Writes a document with its prose replaced.

use std::{cmp::Reverse, ops::Range};

use super::{Document, Escape, Snippet};
use crate::prose::{Prose, TagKind};

struct Writer<'a> {
    document: &'a Document,
    translations: &'a [Prose],
    /// Whether any prose changed.
    is_translated: bool,
    out: String,
}

impl Document {
    /// Takes a translation for each slot.
    pub(crate) fn write(&self, translations: &[Prose]) -> String {
        let is_translated =
            self.slots.iter().zip(translations).any(|(slot, translation)| slot.prose.text != translation.text);
        let mut writer = Writer { document: self, translations, is_translated, out: String::new() };
        writer.source(0..self.source.len(), 0);
        writer.out
    }
}

impl Writer<'_> {
    /// Some of the source, with those slots in it that come from the `first` on.
    fn source(&mut self, range: Range<usize>, first: usize) {
        let (Document { source, slots }, mut done) = (self.document, range.start);
        let first = first.max(slots.partition_point(|slot| slot.range.start < range.start));
        for (index, slot) in slots.iter().enumerate().skip(first).take_while(|(_, slot)| slot.range.start <= range.end)
        {
            let is_due = match slot.escape {
                Escape::Po | Escape::Fixed(_) => self.is_translated,
                _ => slot.prose.text != self.translations[index].text,
            };
            if is_due && done <= slot.range.start && slot.range.end <= range.end {
                self.out += &source[done..slot.range.start];
                self.slot(index);
                done = slot.range.end;
            }
        }
        self.out += &source[done..range.end];
    }

    fn markup(&mut self, slot: usize, tag: usize, side: usize) {
        for snippet in &self.document.slots[slot].markup[tag][side] {
            match snippet {
                Snippet::Source(range) => self.source(range.clone(), slot + 1),
                Snippet::Literal(text) => self.out += text,
            }
        }
    }

    fn slot(&mut self, index: usize) {
        let (slot, Prose { text, tags }) = (&self.document.slots[index], &self.translations[index]);
        let mut order: Vec<usize> = (0..tags.len()).filter(|&tag| tags[tag].kind != TagKind::Dropped).collect();
        order.sort_by_key(|&tag| {
            let (range, kind) = (&tags[tag].range, tags[tag].kind);
            (range.start, !range.is_empty(), kind != TagKind::Around && !range.is_empty(), Reverse(range.end))
        });

        self.out += slot.escape.edge();
        let (mut open, mut done, mut starts_line) = (Vec::<usize>::new(), 0, true);
        let raw = &self.document.source[slot.range.clone()];
        let mut text_to = |writer: &mut Self, end: usize, skip_to: usize, next_starts_line: bool| {
            slot.escape.write(&text[done..end.max(done)], starts_line, raw, &mut writer.out);
            (done, starts_line) = (done.max(skip_to), next_starts_line);
        };
        for next in order.into_iter().map(Some).chain([None]) {
            let start = next.map_or(text.len(), |tag| tags[tag].range.start);
            while let Some(closed) = open.pop_if(|tag| tags[*tag].range.end <= start) {
                text_to(self, tags[closed].range.end, tags[closed].range.end, false);
                self.markup(index, closed, 1);
            }
            let Some(tag) = next else { break };
            let kind = tags[tag].kind;
            let skip_to = if kind == TagKind::Around { start } else { tags[tag].range.end };
            text_to(self, start, skip_to, matches!(kind, TagKind::Break | TagKind::Wrap));
            let at = self.out.len();
            self.markup(index, tag, 0);
            // That would make an image of a link.
            if slot.escape == Escape::Markdown && self.out[..at].ends_with('!') && self.out[at..].starts_with('[') {
                self.out.insert(at - 1, '\\');
            }
            open.extend((kind == TagKind::Around).then_some(tag));
        }
        text_to(self, text.len(), text.len(), false);
        self.out += if matches!(slot.escape, Escape::Fixed(_)) { "" } else { slot.escape.edge() };
    }
}
