//! What HTML's text may hold: character references, such as `&amp;` and `&#39;`, and formulas.

use std::{ops::Range, sync::LazyLock};

use html5gum::{Token, Tokenizer};
use regex::Regex;

use crate::{
    document::{collector::Collector, token::Kind},
    prose::shifted,
};

/// Takes text that has no tags.
pub fn decode_references(text: &str) -> String {
    let decoded = |token| if let Token::String(text) = token { text.to_vec() } else { Vec::new() };
    String::from_utf8_lossy(&Tokenizer::new(text).flatten().flat_map(decoded).collect::<Vec<_>>()).into_owned()
}

/// Adds text in which MathJax or KaTeX would find formulas.
pub fn text_with_maths(out: &mut Collector<'_>, range: Range<usize>) {
    static FORMULA: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\\\((?:[^\\]|\\[^()])*\\\)|\\\[(?:[^\\]|\\[^\[\]])*\\\]|\$\$[^$]+\$\$").expect("it is valid")
    });
    let mut done = range.start;
    for own in FORMULA.find_iter(&out.source[range.clone()]).map(|found| shifted(&found.range(), range.start)) {
        text_with_references(out, std::mem::replace(&mut done, own.end)..own.start);
        out.push(Kind::Object, own);
    }
    text_with_references(out, done..range.end);
}

/// Adds text in which references stand for characters. An unknown one is kept as an object.
pub fn text_with_references(out: &mut Collector<'_>, range: Range<usize>) {
    // Browsers read a few without their semicolon.
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"&(?:#[0-9]{1,7};?|#[xX][0-9A-Fa-f]{1,6};?|[A-Za-z][A-Za-z0-9]{1,31};|(?:amp|lt|gt|quot|nbsp|copy|reg)(?-u:\b))")
            .expect("it is valid")
    });
    let mut done = range.start;
    for found in REFERENCE.find_iter(&out.source[range.clone()]) {
        let own = shifted(&found.range(), range.start);
        out.text(std::mem::replace(&mut done, own.end)..own.start);
        let kind = match decode_references(found.as_str()).parse() {
            Ok('\u{200e}' | '\u{200f}') => Kind::Mark,
            Ok('\n' | '\r' | '\t') => Kind::Break,
            Ok(_) => Kind::Escaped,
            Err(_) => Kind::Object,
        };
        out.push(kind, own);
    }
    out.text(done..range.end);
}
