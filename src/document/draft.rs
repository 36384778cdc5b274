//! A translated document in the making.

use std::ops::Range;

use super::{Layout, Segment, Written};

#[derive(Debug, Clone, Default)]
pub struct Draft {
    /// The translation of the layout's text up to `done`.
    out: String,
    done: usize,
    /// Replacements after that, in order. They may lie in the markup of a segment that is yet to come.
    edits: Vec<(Range<usize>, String)>,
    /// Where the last segment that changed ends.
    changed: usize,
    /// How many of the layout's amendments have had their turn.
    amended: usize,
}

impl Draft {
    /// Takes each segment in turn, with nothing for one that stays as it was.
    pub fn add(&mut self, layout: &Layout, segment: &Segment, written: Option<&Written>) {
        self.amend_before(layout, segment.range.end);
        if let Some(Written { text, markup }) = written.filter(|written| !written.text.is_empty()) {
            // Edits within its markup, such as an image's description, move with that markup.
            let inner = self.edits.split_off(self.edits.partition_point(|(own, _)| own.end <= segment.range.start));
            let (mut whole, mut done) = (String::new(), 0);
            for (at, source) in markup {
                whole += &text[done..*at];
                apply(&inner, layout.text(), source.clone(), &mut whole);
                done = at + source.len();
            }
            self.edits.push((segment.range.clone(), whole + &text[done..]));
            self.changed = segment.range.end;
        }
        if !segment.is_nested {
            self.write_to(layout, segment.range.end);
        }
    }

    fn amend_before(&mut self, layout: &Layout, end: usize) {
        for amendment in layout.found.amendments[self.amended..].iter().take_while(|it| it.range().start < end) {
            let is_free = self.edits.last().map_or(self.done, |(last, _)| last.end) <= amendment.range().start;
            if is_free && amendment.is_due(self.changed) {
                self.edits.push((amendment.range(), amendment.text.to_string()));
            }
            self.amended += 1;
        }
    }

    fn write_to(&mut self, layout: &Layout, end: usize) {
        apply(&self.edits, layout.text(), std::mem::replace(&mut self.done, end)..end, &mut self.out);
        self.edits.clear();
    }

    pub fn finish(mut self, layout: &Layout) -> String {
        self.amend_before(layout, usize::MAX);
        self.write_to(layout, layout.text().len());
        match &layout.found.strings {
            Some(strings) => strings.merge(layout.source(), &self.out),
            None => self.out,
        }
    }
}

/// Writes some of `source`, with the edits that lie in it.
fn apply(edits: &[(Range<usize>, String)], source: &str, range: Range<usize>, out: &mut String) {
    let (first, mut done) = (edits.partition_point(|(own, _)| own.start < range.start), range.start);
    for (own, text) in edits[first..].iter().take_while(|(own, _)| own.end <= range.end) {
        out.extend([&source[done..own.start], text]);
        done = own.end;
    }
    *out += &source[done..range.end];
}
