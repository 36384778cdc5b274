//! Text with no markup, but for pairs of tags.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    Purpose,
    collector::Collector,
    layout::Found,
    lines,
    token::{Kind, Pair, Syntax},
    trimmed,
};
use crate::prose::{marker_length, shifted};

/// HTML's tags, the numbered ones of React's libraries, and the usual BBCode. A match has all of an element
/// for code, and all of a short superscript or subscript.
pub const TAG: &str = r"(?x:
    <su[bp]> [^<>\s]{1,12} </su[bp]>
  | < (?: code | kbd | tt | var | samp | command | envar | filename | literal | icode ) > [^<>\n\x00]* </[a-z]+>
  | </? [A-Za-z0-9][A-Za-z0-9_:.-]* (?: \s [^<>\n\x00]* )? /?>
  | \[/? (?: [bius] | url | color | size | quote ) (?: = [^\[\]\n\x00]* )? \]
)";

/// Adds a match of [`TAG`]. One that has no partner is of the kind `alone`.
pub fn tag(out: &mut Collector<'_>, range: Range<usize>, alone: Kind) {
    let tag = &out.source[range.clone()];
    let name = tag[1..].trim_start_matches('/').split(|c: char| c.is_whitespace() || "/>=]".contains(c)).next();
    let name = name.unwrap_or_default().to_ascii_lowercase();
    match name.as_str() {
        "sub" | "sup" if tag.matches('<').count() > 1 => out.push(Kind::Script, range),
        _ if tag.matches('<').count() > 1 => out.push(Kind::Object, range),
        "br" | "p" | "li" | "div" => out.push(Kind::Break, range),
        "a" | "url" if tag[1..].starts_with('/') => out.close(&name, range, Pair::Link, alone),
        _ if tag[1..].starts_with('/') => out.close(&name, range, Pair::Other, alone),
        _ if tag.ends_with("/>") => out.push(alone, range),
        _ => out.open(&name, range, alone),
    }
}

pub fn read(out: &mut Collector<'_>, range: Range<usize>) {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| Regex::new(TAG).expect("it is valid"));
    if out.syntax() == Syntax::Verbatim {
        return out.push(Kind::Text, range);
    }
    let mut done = range.start;
    for found in MARKUP.find_iter(&out.source[range.clone()]).map(|found| shifted(&found.range(), range.start)) {
        out.text(std::mem::replace(&mut done, found.end)..found.start);
        tag(out, found, Kind::Counted);
    }
    out.text(done..range.end);
}

fn collect(source: &str, purpose: &Purpose, read: impl FnOnce(&mut Collector<'_>)) -> Found {
    let mut out = Collector::new(source, purpose.or_verbatim(Syntax::Text));
    read(&mut out);
    Found { runs: out.finish(), ..Found::default() }
}

pub fn line(source: &str, purpose: &Purpose) -> Found {
    collect(source, purpose, |out| read(out, 0..source.len()))
}

pub fn text(source: &str, purpose: &Purpose) -> Found {
    collect(source, purpose, |out| {
        for line in lines(source).filter(|line| !source[line.clone()].trim().is_empty()) {
            read(out, line);
            out.end_run();
        }
    })
}

/// A line goes on from the one before, unless either has no words or it starts an item of a list.
pub fn paragraphs(source: &str, purpose: &Purpose) -> Found {
    collect(source, purpose, |out| {
        let mut last_end = None;
        for line in lines(source).map(|line| trimmed(source, line)) {
            let has_words = source[line.clone()].contains(char::is_alphanumeric);
            match last_end.filter(|_| has_words && marker_length(&source[line.clone()]) == 0) {
                Some(end) => out.push(Kind::Space, end..line.start),
                None => out.end_run(),
            }
            last_end = has_words.then_some(line.end);
            if !line.is_empty() {
                read(out, line);
            }
        }
    })
}
