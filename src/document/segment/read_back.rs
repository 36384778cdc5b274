//! Reads a segment with its format's reader, to compare a translation's structure with the source's.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Segment, grouping::Piece};
use crate::document::{
    Layout,
    collector::Collector,
    html, markdown, message, plain, subtitles,
    token::{Kind, Pair, Place, Syntax, Token},
};

/// All that a translation must leave as it is.
#[derive(Debug, Default, PartialEq)]
pub struct Outline {
    /// Blocks and breaks in their order, and whether words come before each that ends a cue.
    fixed: Vec<(Kind, String, bool)>,
    /// Markup that may move with the words, sorted.
    movable: Vec<Movable>,
    /// The tabs and line breaks of plain text.
    separators: String,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Movable {
    markup: String,
    /// How many blocks and breaks come before it.
    section: usize,
    holds_words: bool,
    is_link_in_link: bool,
}

impl Segment {
    /// Nothing, if the reader refuses the text.
    pub(super) fn outline(&self, layout: &Layout, text: &str, is_source: bool) -> Option<Outline> {
        let fragment = match self.syntax {
            Syntax::Verbatim => {
                return Some(Outline { separators: text.replace(|c| c != '\0', ""), ..Outline::default() });
            }
            Syntax::Markdown { place, .. } => &markdown_alone(text, place, is_source),
            _ => text,
        };
        let mut out = Collector::for_fragment(fragment, self.syntax);
        out.push(Kind::Space, 0..0);
        match self.syntax {
            Syntax::Verbatim | Syntax::Text => plain::read(&mut out, 0..fragment.len()),
            Syntax::Html | Syntax::Attribute(_) => html::read_fragment(&mut out).ok()?,
            Syntax::Markdown { .. } => markdown::read_fragment(&mut out, &layout.found.markdown).ok()?,
            Syntax::Cue { .. } => subtitles::read_fragment(&mut out),
            Syntax::Message(dialect) => message::read(&mut out, 0..fragment.len(), dialect),
        }
        let mut outline = Outline::of(fragment, &out.into_fragment(), matches!(self.syntax, Syntax::Message(_)));
        let is_separator = |c: char| c == '\0' || (self.syntax == Syntax::Text && "\n\r\t".contains(c));
        // Joined lines are no longer in the prose.
        let text = if is_source && self.syntax == Syntax::Text { &self.prose.text } else { text };
        outline.separators = text.matches(is_separator).collect();
        Some(outline)
    }
}

/// A run of Markdown without the lists and quotes around it. The source's lines are known to start no
/// block, and indenting them keeps it so.
fn markdown_alone(text: &str, place: Place, is_source: bool) -> String {
    static PREFIX: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\n[ \t>]*").expect("it is valid"));
    let start = match place {
        Place::LineStart => "",
        Place::Heading => "# ",
        Place::Inline | Place::Title => "x ",
    };
    // No list's marker starts a line of a translation unless it did so in the source.
    let line_start =
        |prefix: &Captures<'_>| match is_source || markdown::ITEM_MARKER.is_match(&text[prefix.get_match().end()..]) {
            true => "\n    ",
            false => "\n",
        };
    format!("{start}{}", PREFIX.replace_all(text, line_start))
}

impl Outline {
    fn of(text: &str, tokens: &[Token], has_arguments: bool) -> Self {
        let (mut outline, mut open, mut section) = (Self::default(), Vec::<(&Token, usize)>::new(), 0);
        // The worded tokens so far, their number at the last cue's end, and the arguments so far.
        let (mut words, mut words_before_cue, mut arguments) = (0, 0, 0);
        for token in tokens {
            let raw = &text[token.range()];
            let mut movable = Movable { markup: raw.to_owned(), section, holds_words: false, is_link_in_link: false };
            words += usize::from(token.kind.is_object() || Piece::new(token.kind, token.range()).has_words(text));
            match token.kind {
                Kind::Text | Kind::Escaped | Kind::Space | Kind::Wrap => continue,
                Kind::Open(_) => {
                    open.push((token, words));
                    continue;
                }
                Kind::Break | Kind::CueBreak | Kind::Block(_) => {
                    let is_cue = token.kind == Kind::CueBreak;
                    let has_words = is_cue && std::mem::replace(&mut words_before_cue, words) < words;
                    outline.fixed.push((token.kind, without_spaces(raw), has_words));
                    section += usize::from(!is_cue);
                    continue;
                }
                Kind::Close(pair) => {
                    let (first, words_before) = open.pop().expect("the collector pairs tags");
                    // A label is written out, as in `[text][label]`.
                    let label = &text[first.range().start..token.range().end];
                    let end = if pair == Pair::Label { &format!("]{}", label.trim_end_matches("[]")) } else { raw };
                    movable.markup = format!("{}{end}", &text[first.range()]);
                    movable.holds_words = words_before < words;
                    let is_link = |(outer, _): &(&Token, _)| matches!(outer.kind, Kind::Open(it) if it.is_link());
                    movable.is_link_in_link = pair.is_link() && open.iter().any(is_link);
                }
                _ if has_arguments && message::takes_next_argument(raw) => {
                    arguments += 1;
                    movable.markup = message::with_position(raw, arguments).unwrap_or(movable.markup);
                }
                _ => {}
            }
            outline.movable.push(Movable { markup: without_spaces(&movable.markup), ..movable });
        }
        outline.fixed.push((Kind::CueBreak, String::new(), words_before_cue < words));
        outline.movable.sort();
        outline
    }
}

fn without_spaces(markup: &str) -> String {
    markup.split_whitespace().collect()
}
