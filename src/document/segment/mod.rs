//! A run of tokens as prose with tags, and the way back from its translation.

mod escape;
mod grouping;
mod read_back;
mod separation;
mod write;

use std::ops::Range;

use escape::{Spelling, unescape};
use grouping::Piece;
pub use write::Written;

use super::{
    collector::Run,
    token::{Kind, Pair, Syntax, Token},
    trimmed,
};
use crate::prose::{OBJECT, Prose, Tag, TagKind};

pub struct Segment {
    /// The bytes that its translation replaces.
    pub(super) range: Range<usize>,
    syntax: Syntax,
    pub prose: Prose,
    /// One for each tag.
    markup: Vec<Markup>,
    spelling: Spelling,
    /// Whether it is the rest of a line or a paragraph that was too long for one segment.
    pub continues: bool,
    pub(super) is_nested: bool,
}

/// What is written for a tag.
struct Markup {
    start: Piece,
    /// Only a tag around words has one.
    end: Option<Piece>,
}

impl Markup {
    fn is_emphasis(&self) -> bool {
        self.start.kind == Kind::Open(Pair::Emphasis)
    }
}

impl Segment {
    pub(super) fn new(source: &str, tokens: &[Token], run: &Run) -> Self {
        let mut segment = Self {
            range: tokens[0].range().start..tokens[tokens.len() - 1].range().end,
            syntax: run.syntax,
            prose: Prose::default(),
            markup: Vec::new(),
            spelling: Spelling::of(source, tokens),
            continues: run.continues,
            is_nested: run.is_nested,
        };
        let mut open = Vec::new();
        for piece in grouping::group(source, tokens, run.syntax) {
            segment.add(source, piece, &mut open);
        }
        segment
    }

    /// `open` has the index of each tag that is not yet closed.
    fn add(&mut self, source: &str, piece: Piece, open: &mut Vec<usize>) {
        let (Prose { text, tags }, raw) = (&mut self.prose, &source[piece.range.clone()]);
        let (kind, stands_as) = match piece.kind {
            Kind::Text if self.syntax.collapses_space() => {
                let words: Vec<&str> = raw.split_ascii_whitespace().collect();
                return *text += &words.join(" ");
            }
            Kind::Text | Kind::Counted => return *text += raw,
            Kind::Escaped => return *text += &unescape(raw),
            Kind::Space => return text.extend((!text.ends_with(' ')).then_some(' ')),
            Kind::Close(_) => {
                let first = open.pop().expect("the collector pairs tags");
                tags[first].range = trimmed(text, tags[first].range.start..text.len());
                return self.markup[first].end = Some(piece);
            }
            Kind::Open(_) => {
                open.push(tags.len());
                (TagKind::Around, "")
            }
            Kind::Object | Kind::Figure => (TagKind::Object, OBJECT),
            Kind::Number(count) => (TagKind::Number(count), OBJECT),
            Kind::Break => (TagKind::Break, "\n"),
            Kind::CueBreak => (TagKind::Break, " "),
            Kind::Wrap => (TagKind::Wrap, " "),
            Kind::Mark | Kind::Script | Kind::Note | Kind::Suffix | Kind::Block(_) => (TagKind::Mark, ""),
        };
        tags.push(Tag { kind, range: text.len()..text.len() + stands_as.len() });
        *text += stands_as;
        self.markup.push(Markup { start: piece, end: None });
    }
}

impl Syntax {
    /// Whether any run of white space is one space.
    fn collapses_space(self) -> bool {
        self == Self::Html
    }
}
