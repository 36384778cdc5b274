//! Writes a segment's translation into its markup.

use std::{cmp::Reverse, ops::Range};

use super::{
    Segment,
    escape::{Escaper, block_marker},
    grouping::Piece,
};
use crate::{
    document::{
        Layout,
        message::{takes_next_argument, with_position},
        token::{Printf, Syntax},
    },
    prose::{Prose, Tag, TagKind},
};

/// A segment's translation in its format.
#[derive(Debug, Clone, Default)]
pub struct Written {
    /// Nothing, if the translation is the same as the source.
    pub(in crate::document) text: String,
    /// Where each piece of markup is in `text`, and where it was copied from.
    pub(in crate::document) markup: Vec<(usize, Range<usize>)>,
}

impl Segment {
    /// The translation as it is to be written, or nothing if that would not have the source's structure.
    pub fn write(&self, layout: &Layout, translation: &Prose) -> Option<Written> {
        if translation.text == self.prose.text {
            return Some(Written::default());
        }
        if self.prose.tags.iter().zip(&translation.tags).any(|(old, new)| old.is_object() && !new.is_object()) {
            return None;
        }
        let order = in_order(&translation.tags);
        if nesting(&translation.tags, &order) != nesting(&self.prose.tags, &in_order(&self.prose.tags)) {
            return None;
        }
        let positions = self.positions(layout.text(), &order)?;
        let expected = self.outline(layout, &layout.text()[self.range.clone()], true);
        let write = |is_careful| {
            let raw = &layout.text()[self.range.clone()];
            let escaper = Escaper { syntax: self.syntax, spelling: &self.spelling, is_careful, raw };
            let out = Written::default();
            Writer { segment: self, source: layout.text(), escaper, positions: &positions, out }
                .write(translation, &order)
        };
        let mut written =
            [false, true].into_iter().map(write).find(|it| self.outline(layout, &it.text, false) == expected)?;
        if self.syntax == Syntax::Attribute(None) {
            written.text = format!("\"{}\"", written.text);
            written.markup.iter_mut().for_each(|(at, _)| *at += 1);
        }
        Some(written)
    }

    /// If a program's arguments have changed their order, the tags that now have to name their
    /// positions. Nothing, if they cannot.
    fn positions(&self, source: &str, order: &[usize]) -> Option<Vec<usize>> {
        let Syntax::Message(dialect) = self.syntax else { return Some(Vec::new()) };
        let raw = |tag: usize| &source[self.markup[tag].start.range.clone()];
        let mut moved: Vec<usize> = order.iter().copied().filter(|&tag| takes_next_argument(raw(tag))).collect();
        if moved.is_sorted() {
            return Some(Vec::new());
        }
        moved.sort_unstable();
        // Markup may hold a directive too, as in `<a href="%s">`, and that cannot be given a position.
        let all = source[self.range.clone()].replace("%%", "").matches('%').count();
        let is_plain = |&tag: &usize| with_position(raw(tag), 1).is_some();
        (dialect.printf == Printf::Positional && moved.len() == all && moved.iter().all(is_plain)).then_some(moved)
    }
}

/// The indexes of the tags, in the order that they are written.
fn in_order(tags: &[Tag]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..tags.len()).filter(|&tag| tags[tag].kind != TagKind::Dropped).collect();
    order.sort_by_key(|&tag| {
        let (range, kind) = (&tags[tag].range, tags[tag].kind);
        (range.start, !range.is_empty(), kind != TagKind::Around && !range.is_empty(), Reverse(range.end))
    });
    order
}

/// For each pair and each break, the pair that it lies in.
fn nesting(tags: &[Tag], order: &[usize]) -> Vec<Option<usize>> {
    let (mut parents, mut open) = (vec![None; tags.len()], Vec::<usize>::new());
    for &tag in order.iter().filter(|&&tag| matches!(tags[tag].kind, TagKind::Around | TagKind::Break)) {
        while open.pop_if(|outer| tags[*outer].range.end <= tags[tag].range.start).is_some() {}
        parents[tag] = open.last().copied();
        open.extend((tags[tag].kind == TagKind::Around).then_some(tag));
    }
    parents
}

struct Writer<'a> {
    segment: &'a Segment,
    source: &'a str,
    escaper: Escaper<'a>,
    positions: &'a [usize],
    out: Written,
}

impl Writer<'_> {
    fn write(mut self, Prose { text, tags }: &Prose, order: &[usize]) -> Written {
        let (mut open, mut done) = (Vec::<usize>::new(), 0);
        let mut text_to = |writer: &mut Self, end: usize, skip_to: usize| {
            writer.escaper.write(&text[done..end.max(done)], &mut writer.out.text);
            done = done.max(skip_to);
        };
        for next in order.iter().copied().map(Some).chain([None]) {
            let start = next.map_or(text.len(), |tag| tags[tag].range.start);
            while let Some(closed) = open.pop_if(|tag| tags[*tag].range.end <= start) {
                let (end, markup) = (tags[closed].range.end, &self.segment.markup[closed]);
                text_to(&mut self, end, end);
                markup.end.iter().for_each(|piece| self.copy(piece));
                self.set_apart(closed, text[end..].chars().next());
            }
            let Some(tag) = next else { break };
            let Tag { kind, range } = &tags[tag];
            text_to(&mut self, start, if *kind == TagKind::Around { start } else { range.end });
            self.set_apart(tag, self.out.text.chars().next_back());
            self.start_tag(tag, *kind, &text[range.end..]);
            open.extend((*kind == TagKind::Around).then_some(tag));
        }
        text_to(&mut self, text.len(), text.len());
        self.out
    }

    fn is_markdown(&self) -> bool {
        matches!(self.segment.syntax, Syntax::Markdown { .. })
    }

    /// Emphasis that touches a word may not count, which in Chinese and Japanese is the rule.
    fn set_apart(&mut self, tag: usize, neighbour: Option<char>) {
        if self.escaper.is_careful
            && self.segment.markup[tag].is_emphasis()
            && neighbour.is_some_and(char::is_alphanumeric)
        {
            self.out.text.push(' ');
        }
    }

    fn start_tag(&mut self, tag: usize, kind: TagKind, rest: &str) {
        let piece = &self.segment.markup[tag].start;
        let raw = &self.source[piece.range.clone()];
        let position = self.positions.iter().position(|&moved| moved == tag);
        if let Some(directive) = position.and_then(|index| with_position(raw, index + 1)) {
            return self.out.text += &directive;
        }
        if self.is_markdown() && kind == TagKind::Wrap && (self.escaper.is_careful || block_marker(rest).is_some()) {
            return self.out.text.push(' ');
        }
        // That would make an image of a link.
        if self.is_markdown() && raw.starts_with('[') && self.out.text.ends_with('!') && !self.out.text.ends_with("\\!")
        {
            self.out.text.insert(self.out.text.len() - 1, '\\');
        }
        self.copy(piece);
    }

    fn copy(&mut self, Piece { range, label, .. }: &Piece) {
        let Some(label) = label else { return self.copy_source(range.clone()) };
        // A translation is no label, so the old text follows it as one.
        self.copy_source(range.start..label.end);
        self.out.text += &self.source[label.clone()];
        let rest = self.source[label.end..range.end].trim_start_matches("[]");
        self.copy_source(range.end - rest.len()..range.end);
    }

    fn copy_source(&mut self, range: Range<usize>) {
        self.out.markup.push((self.out.text.len(), range.clone()));
        self.out.text += &self.source[range];
    }
}
