//! Joins markup to what it belongs to, so that a model is given words and not tags.

use std::ops::Range;

use super::{escape::unescape, separation::separate};
use crate::{
    document::token::{Kind, Pair, Syntax, Token},
    prose::{shifted, words},
    text::place,
};

/// One or more tokens.
#[derive(Debug, Clone)]
pub struct Piece {
    pub kind: Kind,
    pub range: Range<usize>,
    /// For the end of a link whose text is its label: that text, in its brackets.
    pub label: Option<Range<usize>>,
}

impl Piece {
    pub fn new(kind: Kind, range: Range<usize>) -> Self {
        Self { kind, range, label: None }
    }

    pub fn has_words(&self, source: &str) -> bool {
        match self.kind {
            Kind::Escaped => unescape(&source[self.range.clone()]).contains(char::is_alphanumeric),
            kind => kind.is_text() && source[self.range.clone()].contains(char::is_alphanumeric),
        }
    }
}

pub fn group(source: &str, tokens: &[Token], syntax: Syntax) -> Vec<Piece> {
    if syntax == Syntax::Verbatim {
        return tokens.iter().map(|token| Piece::new(token.kind, token.range())).collect();
    }
    let pieces = attach(source, split_spaces(source, tokens, syntax));
    let pieces = separate(source, collapse_wordless_pairs(source, pieces));
    settle_edges(absorb_into_tags(pieces))
}

/// Makes pieces of the tokens, and of the white space at the ends of their text.
fn split_spaces(source: &str, tokens: &[Token], syntax: Syntax) -> Vec<Piece> {
    let is_space = |c: char| c == ' ' || (syntax.collapses_space() && c.is_ascii_whitespace());
    let (mut pieces, mut starts) = (Vec::new(), Vec::new());
    for (kind, range) in tokens.iter().map(|token| (token.kind, token.range())) {
        if kind == Kind::Text {
            let inner = place(source, source[range.clone()].trim_start_matches(is_space).trim_end_matches(is_space));
            let parts =
                [(Kind::Space, range.start..inner.start), (kind, inner.clone()), (Kind::Space, inner.end..range.end)];
            pieces
                .extend(parts.into_iter().filter(|(_, part)| !part.is_empty()).map(|(kind, it)| Piece::new(kind, it)));
            continue;
        }
        starts.extend((kind == Kind::Open(Pair::Label)).then_some(range.start));
        let bracket = source[range.clone()].find(']').filter(|_| kind == Kind::Close(Pair::Label));
        let label = bracket.and_then(|bracket| Some(starts.pop()?..range.start + bracket + 1));
        pieces.push(Piece { kind, range, label });
    }
    pieces
}

/// Joins superscripts, subscripts, notes and attribute lists to what they follow.
fn attach(source: &str, pieces: Vec<Piece>) -> Vec<Piece> {
    let (mut out, mut is_in_formula) = (Vec::<Piece>::new(), false);
    for mut piece in pieces {
        let follows_formula = std::mem::replace(&mut is_in_formula, piece.kind == Kind::Script);
        match (piece.kind, out.last_mut()) {
            // The O of H₂O.
            (Kind::Text, Some(last)) if follows_formula && matches!(last.kind, Kind::Object | Kind::Figure) => {
                let rest = source[piece.range.clone()].trim_start_matches(|c: char| c.is_ascii_alphanumeric());
                piece.range = place(source, rest);
                if piece.range.start > last.range.end {
                    (last.kind, last.range.end) = (Kind::Object, piece.range.start);
                }
                out.extend(split_spaces(source, &[Token::new(Kind::Text, piece.range)], Syntax::Html));
            }
            (Kind::Script | Kind::Note, Some(last)) if last.kind == Kind::Text => {
                attach_to_word(source, piece, &mut out)
            }
            (Kind::Script | Kind::Note | Kind::Suffix, Some(last))
                if last.kind.is_object() || matches!(last.kind, Kind::Close(_) | Kind::Figure | Kind::Mark) =>
            {
                last.range.end = piece.range.end
            }
            (Kind::Script | Kind::Note | Kind::Suffix, _) => out.push(Piece::new(Kind::Figure, piece.range)),
            _ => out.push(piece),
        }
    }
    out
}

fn attach_to_word(source: &str, script: Piece, out: &mut Vec<Piece>) {
    let before = out.pop().expect("it follows text").range;
    let text = &source[before.clone()];
    let word = words(text).last().map_or(before.clone(), |word| shifted(&word, before.start));
    if text.trim_end_matches(['"', '\'', '”', '’', ')']).ends_with(['.', '!', '?', '。']) {
        return out.extend([Piece::new(Kind::Text, before), Piece::new(Kind::Mark, script.range)]);
    }
    out.extend(split_spaces(source, &[Token::new(Kind::Text, before.start..word.start)], Syntax::Html));
    if script.kind == Kind::Script && is_formula(&source[word.clone()], &source[script.range.clone()]) {
        return out.push(Piece::new(Kind::Object, word.start..script.range.end));
    }
    // As the end of a tag that has no start, it goes wherever the word does.
    out.push(Piece::new(Kind::Open(Pair::Other), word.start..word.start));
    out.extend([Piece::new(Kind::Text, word.start..before.end), Piece::new(Kind::Close(Pair::Other), script.range)]);
}

/// Whether a base is a number or a symbol, and not a word with a footnote.
fn is_formula(base: &str, script: &str) -> bool {
    const SHORT_WORDS: [&str; 12] = ["be", "by", "do", "go", "is", "it", "me", "on", "so", "to", "up", "us"];
    let is_symbol = base.chars().count() <= 2 && base.contains(char::is_lowercase) && !SHORT_WORDS.contains(&base);
    let is_subscript = script.starts_with('~') || script.get(..4).is_some_and(|tag| tag.eq_ignore_ascii_case("<sub"));
    base.contains(char::is_numeric)
        || base.chars().all(char::is_uppercase)
        || is_symbol
        || (is_subscript && base.is_ascii())
}

/// A pair with no words, such as an icon or a link around code, is one piece.
fn collapse_wordless_pairs(source: &str, pieces: Vec<Piece>) -> Vec<Piece> {
    let (mut out, mut open, mut last_words) = (Vec::<Piece>::new(), Vec::new(), None);
    for piece in pieces {
        match piece.kind {
            Kind::Open(_) => open.push(out.len()),
            Kind::Close(_) => {
                let first = open.pop().expect("the collector pairs tags");
                if last_words.is_none_or(|last| last < first) {
                    let inner = out.split_off(first);
                    let has = |is_wanted: fn(Kind) -> bool| inner.iter().any(|piece| is_wanted(piece.kind));
                    let kind = match () {
                        () if has(|kind| matches!(kind, Kind::Break | Kind::CueBreak)) => Kind::Break,
                        () if has(Kind::is_object) => Kind::Object,
                        () if has(|kind| kind == Kind::Figure || kind.is_text()) => Kind::Figure,
                        () => Kind::Mark,
                    };
                    out.push(Piece::new(kind, inner[0].range.start..piece.range.end));
                    let is_space = kind == Kind::Mark && has(|kind| kind == Kind::Space);
                    out.extend(is_space.then(|| Piece::new(Kind::Space, piece.range.end..piece.range.end)));
                    continue;
                }
            }
            _ if piece.has_words(source) => last_words = Some(out.len()),
            _ => {}
        }
        out.push(piece);
    }
    out
}

/// What lies between a tag and its words, such as an icon in a link, becomes a part of the tag.
fn absorb_into_tags(pieces: Vec<Piece>) -> Vec<Piece> {
    let mut out: Vec<Piece> = Vec::new();
    let is_filler = |piece: &Piece| matches!(piece.kind, Kind::Space | Kind::Mark | Kind::Figure | Kind::Wrap);
    for mut piece in pieces {
        if !is_filler(&piece) {
            let first = out.iter().rposition(|piece| !is_filler(piece)).map_or(0, |last| last + 1);
            if out[first..].iter().any(|piece| piece.kind != Kind::Space) {
                if matches!(piece.kind, Kind::Close(_)) {
                    piece.range.start = out[first].range.start;
                    out.truncate(first);
                } else if first > 0 && matches!(out[first - 1].kind, Kind::Open(_)) {
                    out[first - 1].range.end = piece.range.start;
                    out.truncate(first);
                }
            }
        }
        out.push(piece);
    }
    out
}

/// Markup and white space at either end of a sentence stay exactly where they are.
fn settle_edges(mut pieces: Vec<Piece>) -> Vec<Piece> {
    let settle = |at_edge: bool, piece: &mut Piece| {
        if at_edge && matches!(piece.kind, Kind::Space | Kind::Mark | Kind::Figure | Kind::Wrap | Kind::CueBreak) {
            piece.kind = Kind::Break;
        }
        piece.kind == Kind::Break
    };
    pieces.iter_mut().fold(true, settle);
    pieces.iter_mut().rev().fold(true, settle);
    pieces
}
