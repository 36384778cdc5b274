//! Gathers a reader's tokens into runs, each of which becomes a segment.

use std::ops::Range;

use super::token::{Kind, Pair, Syntax, Token};
use crate::text::place;

/// A run with more text than this ends with its next sentence. That bounds the time and the memory
/// that any step takes over one segment.
const USUAL_BYTES: usize = 2 << 10;
const MOST_BYTES: usize = 8 << 10;
const MOST_TOKENS: usize = 1024;
/// Longer ASCII text without a space is data.
const LONGEST_WORD: usize = 512;
/// Tags that lie deeper are not paired.
const DEEPEST_PAIR: usize = 32;

#[derive(Debug, Clone)]
pub struct Run {
    tokens: Range<u32>,
    pub syntax: Syntax,
    /// Whether it is the rest of a run that was too long.
    pub continues: bool,
    /// Whether it may lie within another's markup.
    pub is_nested: bool,
}

#[derive(Debug, Default)]
pub struct Runs {
    tokens: Vec<Token>,
    /// In the order that they end. So one that lies within another's markup, as an image's `alt`
    /// does, comes before that one.
    list: Vec<Run>,
    /// How many of them have been handed out.
    taken: usize,
}

impl Runs {
    pub fn is_empty(&self) -> bool {
        self.taken == self.list.len()
    }

    pub fn take_next(&mut self) -> Option<(&Run, &[Token])> {
        if self.taken > 1024.max(self.list.len() / 8) {
            self.free_taken();
        }
        let run = self.list.get(self.taken)?;
        self.taken += 1;
        Some((run, &self.tokens[run.tokens.start as usize..run.tokens.end as usize]))
    }

    /// So the tokens shrink as the translation grows.
    fn free_taken(&mut self) {
        self.list.drain(..std::mem::take(&mut self.taken));
        let first = self.list.iter().map(|run| run.tokens.start).min().unwrap_or(0);
        self.tokens.drain(..first as usize);
        self.list.iter_mut().for_each(|run| run.tokens = run.tokens.start - first..run.tokens.end - first);
        self.list.shrink_to_fit();
        self.tokens.shrink_to_fit();
    }
}

/// A run that is not yet ended.
pub struct OpenRun {
    syntax: Syntax,
    tokens: Vec<Token>,
    /// The name and the index of each tag that is not yet closed.
    open: Vec<(String, usize)>,
    text_bytes: usize,
    continues: bool,
    is_nested: bool,
}

impl OpenRun {
    fn new(syntax: Syntax) -> Self {
        Self { syntax, tokens: Vec::new(), open: Vec::new(), text_bytes: 0, continues: false, is_nested: false }
    }
}

pub struct Collector<'a> {
    pub source: &'a str,
    /// A fragment is one segment that is read back. All of it makes one run.
    pub is_fragment: bool,
    runs: Runs,
    run: OpenRun,
}

impl<'a> Collector<'a> {
    pub fn new(source: &'a str, syntax: Syntax) -> Self {
        Self { source, is_fragment: false, runs: Runs::default(), run: OpenRun::new(syntax) }
    }

    pub fn for_fragment(source: &'a str, syntax: Syntax) -> Self {
        Self { is_fragment: true, ..Self::new(source, syntax) }
    }

    pub fn syntax(&self) -> Syntax {
        self.run.syntax
    }

    /// Ends the run, and says how the next is written.
    pub fn start(&mut self, syntax: Syntax) {
        self.end_run();
        self.run.syntax = syntax;
    }

    /// Bytes that the reader passed over are kept as markup, so none can be lost.
    pub fn push(&mut self, kind: Kind, range: Range<usize>) {
        if self.run.tokens.len() >= MOST_TOKENS {
            self.cut();
        }
        let done = self.run.tokens.last().map_or(range.start, |last| last.range().end);
        if done < range.start {
            let is_space = self.source[done..range.start].trim_start_matches(' ').is_empty();
            self.run.tokens.push(Token::new(if is_space { Kind::Space } else { Kind::Break }, done..range.start));
        }
        self.run.text_bytes += if kind.is_text() { range.len() } else { 0 };
        self.run.tokens.push(Token::new(kind, range.start.max(done)..range.end.max(done)));
    }

    pub fn text(&mut self, range: Range<usize>) {
        let mut start = range.start;
        if self.may_cut() && (range.len() > LONGEST_WORD || self.run.text_bytes + range.len() > USUAL_BYTES) {
            let source = self.source;
            for word in words(&source[range.clone()]) {
                let own = place(source, word);
                if word.len() > LONGEST_WORD && word.is_ascii() {
                    self.text(start..own.start.max(start));
                    start = own.start + word.trim_end().len();
                    self.push(Kind::Object, own.start..start);
                }
                let bytes = self.run.text_bytes + own.end - start;
                let is_good_place = self.run.open.is_empty() && ends_sentence(word, &source[own.end..]);
                if bytes > if is_good_place { USUAL_BYTES } else { MOST_BYTES } {
                    self.push(Kind::Text, std::mem::replace(&mut start, own.end)..own.end);
                    self.cut();
                }
            }
        }
        if start < range.end {
            self.push(Kind::Text, start..range.end);
        }
    }

    /// A start tag, which is of the kind `alone` until its end tag comes.
    pub fn open(&mut self, name: &str, range: Range<usize>, alone: Kind) {
        self.push(alone, range);
        if self.run.open.len() < DEEPEST_PAIR {
            self.run.open.push((name.to_owned(), self.run.tokens.len() - 1));
        }
    }

    pub fn close(&mut self, name: &str, range: Range<usize>, pair: Pair, alone: Kind) {
        self.push(alone, range);
        let OpenRun { open, tokens, .. } = &mut self.run;
        if let Some(depth) = open.iter().rposition(|(open, _)| open == name) {
            let last = tokens.len() - 1;
            (tokens[open[depth].1].kind, tokens[last].kind) = (Kind::Open(pair), Kind::Close(pair));
            open.truncate(depth);
        }
    }

    /// Sets the run aside, for one that lies within its markup.
    pub fn suspend(&mut self, syntax: Syntax) -> OpenRun {
        std::mem::replace(&mut self.run, OpenRun { is_nested: true, ..OpenRun::new(syntax) })
    }

    pub fn resume(&mut self, outer: OpenRun) {
        self.end_run();
        self.run = outer;
    }

    /// Ends the run at the edge of a block of some type.
    pub fn block(&mut self, of_type: u8) {
        if self.is_fragment {
            let end = self.run.tokens.last().map_or(0, |last| last.range().end);
            self.run.open.clear();
            return self.run.tokens.push(Token::new(Kind::Block(of_type), end..end));
        }
        let OpenRun { syntax, tokens, continues, is_nested, .. } = &self.run;
        let is_verbatim = *syntax == Syntax::Verbatim;
        let has_prose = |token: &Token| {
            token.kind.is_text() && self.source[token.range()].contains(|c: char| c.is_alphanumeric() || !c.is_ascii())
        };
        if tokens.iter().any(|token| is_verbatim || has_prose(token)) {
            let first = self.runs.tokens.len();
            self.runs.tokens.extend(if is_verbatim { tokens.clone() } else { trim(self.source, tokens) });
            let tokens = first as u32..self.runs.tokens.len() as u32;
            self.runs.list.extend((!tokens.is_empty()).then_some(Run {
                tokens,
                syntax: *syntax,
                continues: *continues,
                is_nested: *is_nested,
            }));
        }
        self.run.tokens.clear();
        self.run.open.clear();
        (self.run.text_bytes, self.run.continues) = (0, false);
    }

    pub fn end_run(&mut self) {
        self.block(0);
    }

    fn may_cut(&self) -> bool {
        !self.is_fragment && !matches!(self.run.syntax, Syntax::Verbatim | Syntax::Attribute(None))
    }

    fn cut(&mut self) {
        if self.may_cut() {
            self.end_run();
            self.run.continues = true;
        }
    }

    /// Where the last run that was kept ends.
    pub fn last_end(&self) -> usize {
        self.runs.tokens.last().map_or(0, |last| last.range().end)
    }

    pub fn finish(mut self) -> Runs {
        self.end_run();
        let Runs { tokens, list, .. } = &mut self.runs;
        // A cut may come between a run and the markup that holds it.
        let end = |run: &Run| tokens[run.tokens.end as usize - 1].range().end;
        if !list.is_sorted_by_key(end) {
            list.sort_by_key(end);
        }
        self.runs
    }

    pub fn into_fragment(mut self) -> Vec<Token> {
        self.push(Kind::Space, self.source.len()..self.source.len());
        self.run.tokens
    }
}

/// Text in pieces that end with a space. A script without spaces is cut at its full stops, or anywhere.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive([' ', '\n', '\t', '|', '。']).flat_map(|mut word| {
        let most = if word.is_ascii() { usize::MAX } else { 2 * LONGEST_WORD };
        std::iter::from_fn(move || {
            let (first, rest) = word.split_at(word.floor_char_boundary(most));
            word = rest;
            (!first.is_empty()).then_some(first)
        })
    })
}

/// Only where there is no doubt, so not after what may be an abbreviation.
fn ends_sentence(word: &str, rest: &str) -> bool {
    let is_plain = |word: &str| word.len() > 4 && word.chars().all(char::is_lowercase);
    word.ends_with('。')
        || (word.trim_end().strip_suffix(['.', '!', '?']).is_some_and(is_plain) && rest.starts_with(char::is_uppercase))
}

/// The tokens without the white space at either end.
fn trim(source: &str, tokens: &[Token]) -> Vec<Token> {
    let shows = |token: &Token| match token.kind {
        Kind::Text => !source[token.range()].trim().is_empty(),
        kind => !matches!(kind, Kind::Space | Kind::Wrap),
    };
    let Some((first, last)) = tokens.iter().position(shows).zip(tokens.iter().rposition(shows)) else {
        return Vec::new();
    };
    let mut kept = tokens[first..=last].to_vec();
    for (index, trim) in [(0, str::trim_start as fn(&str) -> &str), (last - first, str::trim_end)] {
        if kept[index].kind == Kind::Text {
            kept[index] = Token::new(Kind::Text, place(source, trim(&source[kept[index].range()])));
        }
    }
    kept
}
