//! The branches of ICU's `plural`, `selectordinal` and `select`.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use crate::document::{template::closing_brace, token::Dialect};

const HEAD: &str = r"\{\s*[^\s,{}]+\s*,\s*(plural|selectordinal|select)\s*,";

pub fn has_branches(text: &str) -> bool {
    static ANYWHERE: LazyLock<Regex> = LazyLock::new(|| Regex::new(HEAD).expect("it is valid"));
    ANYWHERE.is_match(text)
}

/// The text of each branch of an argument in braces, with the dialect that it is in.
pub fn branches(source: &str, argument: Range<usize>, outer: Dialect) -> Vec<(Range<usize>, Dialect)> {
    static AT_START: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!("^{HEAD}")).expect("it is valid"));
    let Some(head) = AT_START.captures(&source[argument.clone()]) else { return Vec::new() };
    let (mut branches, mut done) = (Vec::new(), argument.start + head[0].len());
    while let Some(start) = source[done..argument.end].find('{').map(|at| done + at)
        && let Some(end) = closing_brace(source, start, argument.end)
    {
        let count = match source[done..start].split_whitespace().next_back().unwrap_or_default() {
            "one" => 1,
            "two" => 2,
            "few" => 3,
            selector => selector.strip_prefix('=').and_then(|count| count.parse().ok()).unwrap_or(0),
        };
        let dialect = if &head[1] == "select" { outer } else { Dialect { in_plural: true, count, ..outer } };
        branches.push((start + 1..end - 1, dialect));
        done = end;
    }
    branches
}
