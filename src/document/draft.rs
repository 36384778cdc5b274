//! A translated document in the making: the edits to its source so far.

use std::ops::Range;

use super::{Layout, Written};

#[derive(Debug, Clone, Default)]
pub struct Draft {
    /// In order: the bytes that each edit replaces, and where its own text starts in `texts`.
    edits: Vec<(Range<u32>, usize)>,
    texts: String,
    /// How many of the layout's amendments have had their turn.
    amended: usize,
}

impl Draft {
    /// Takes each segment in turn, or nothing for one that stays as it was.
    pub fn add(&mut self, layout: &Layout, written: Option<&Written>) {
        let Some(Written { replaces, text, markup }) = written.filter(|written| !written.replaces.is_empty()) else {
            return;
        };
        self.amend_before(layout, replaces.end);

        // Edits within its markup, such as an image's description, move with that markup.
        let inner = self.split_off(replaces.start);
        self.edits.push((replaces.start as u32..replaces.end as u32, self.texts.len()));
        let mut done = 0;
        for (at, source) in markup.iter().filter(|_| !inner.edits.is_empty()) {
            self.texts += &text[done..*at];
            inner.apply(layout.text(), source.clone(), &mut self.texts);
            done = at + source.len();
        }
        self.texts += &text[done..];
    }

    fn amend_before(&mut self, layout: &Layout, end: usize) {
        for amendment in layout.found.amendments[self.amended..].iter().take_while(|it| it.range.start < end) {
            let last_end = self.edits.last().map_or(0, |(last, _)| last.end as usize);
            if last_end <= amendment.range.start && amendment.if_changed_since.is_none_or(|since| last_end > since) {
                self.edits.push((amendment.range.start as u32..amendment.range.end as u32, self.texts.len()));
                self.texts += &amendment.text;
            }
            self.amended += 1;
        }
    }

    /// Takes out the edits that end after `start`.
    fn split_off(&mut self, start: usize) -> Self {
        let mut edits = self.edits.split_off(self.edits.partition_point(|(range, _)| range.end as usize <= start));
        let first = edits.first().map_or(self.texts.len(), |(_, first)| *first);
        edits.iter_mut().for_each(|(_, start)| *start -= first);
        Self { edits, texts: self.texts.split_off(first), amended: 0 }
    }

    /// Writes some of `source`, with the edits that lie in it.
    fn apply(&self, source: &str, range: Range<usize>, out: &mut String) {
        let (first, mut done) =
            (self.edits.partition_point(|(own, _)| (own.start as usize) < range.start), range.start);
        for (index, (own, start)) in self.edits.iter().enumerate().skip(first) {
            if own.end as usize > range.end {
                break;
            }
            let end = self.edits.get(index + 1).map_or(self.texts.len(), |(_, next)| *next);
            out.extend([&source[done..own.start as usize], &self.texts[*start..end]]);
            done = own.end as usize;
        }
        *out += &source[done..range.end];
    }

    pub fn finish(mut self, layout: &Layout) -> String {
        self.amend_before(layout, usize::MAX);
        let mut text = String::new();
        self.apply(layout.text(), 0..layout.text().len(), &mut text);
        drop(self);
        match &layout.found.strings {
            Some(strings) => strings.merge(layout.source(), &text),
            None => text,
        }
    }
}
