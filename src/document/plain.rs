//! Text without markup.

use super::{Escape, Slot, lines, trimmed};
use crate::prose::marker_length;

pub fn text(source: &str) -> Vec<Slot> {
    let lines = lines(source).filter(|line| !source[line.clone()].trim().is_empty());
    lines.map(|line| Slot::plain(line.clone(), source[line].to_owned(), Escape::None)).collect()
}

/// A line goes on from the one before, unless either has no words or it starts an item of a list.
pub fn paragraphs(source: &str) -> Vec<Slot> {
    let lines: Vec<_> = lines(source).map(|line| trimmed(source, line)).collect();
    let has_words = |line: &str| line.contains(char::is_alphanumeric);
    let paragraphs = lines.chunk_by(|a, b| {
        let (a, b) = (&source[a.clone()], &source[b.clone()]);
        has_words(a) && has_words(b) && marker_length(b) == 0
    });
    let slot = |lines: &[std::ops::Range<usize>]| {
        let text = lines.iter().map(|line| &source[line.clone()]).collect::<Vec<_>>().join(" ");
        Slot::plain(lines[0].start..lines[lines.len() - 1].end, text, Escape::None)
    };
    paragraphs.map(slot).collect()
}
