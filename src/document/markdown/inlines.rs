//! Inline syntax that CommonMark lacks: templates, attribute lists, JSX expressions, maths, wiki links,
//! citations, keys and icons.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::view::{View, holding};
use crate::document::{
    template::{Hidden, Mask, Templates, closing_brace, masks_in},
    token::Kind,
};

const BLANK_LINES: [&str; 2] = ["\n\n", "\n\r\n"];

/// The start of an `import` or an `export` of MDX.
const SCRIPT: &str =
    r#"(?m:^(?:import (?:[\w$*, ]*\{|[\w$*, ]+ from ['"]|['"])|export (?:const|default|function|let|\{)))"#;

pub static SCRIPT_LINE: LazyLock<Regex> = LazyLock::new(|| Regex::new(SCRIPT).expect("it is valid"));

static CANDIDATE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = format!(
        r#"{SCRIPT}|(?x:
        \\begin\{{[a-z]+\*?\}} | \\\\[(\[] | \\[\\(\[{{$] | \$\$ | \{{ | <[%?] | </?>
      | !?\[\[ [^\[\]\n]+ \]\]
      | \[\^ [^\[\]\s]+ \]
      | \[ (?: [^\[\]\n@]{{0,40}} [\s;] )? -?@[A-Za-z0-9_] [^\[\]\n]* \]
      | \+\+ [A-Za-z0-9"] [^\s+]* (?: \+ [^\s+]+ )* \+\+
      | :[a-z0-9+][a-z0-9_+-]*: | :[a-z][a-z-]* \[ [^\[\]\n]* \]
      | == [^\s=] | \^\^ [^\s^]
      | ~[A-Za-z0-9+-]{{1,12}}~ | \^[A-Za-z0-9+-]{{1,12}}\^ | (?mR: \ \^[A-Za-z0-9-]+$ )
    )"#
    );
    Regex::new(&pattern).expect("it is valid")
});

pub fn may_have_any(text: &str) -> bool {
    CANDIDATE.is_match(text)
}

/// Nothing is masked in `code`, and only templates in `html`.
pub fn mask(view: &mut View<'_>, mut next: usize, code: &[Range<usize>], html: &[Range<usize>]) {
    let source = view.source;
    view.masks.sort_by_key(|mask| mask.range.start);
    let markers = view.masks.clone();
    let mut scanner = Scanner { source, templates: Templates::new(source, &BLANK_LINES), no_braces_before: 0 };
    let mut found: Vec<Mask> = Vec::new();
    while let Some(candidate) = CANDIDATE.find_at(source, next) {
        let start = candidate.start();
        let marker = masks_in(&markers, &(start..start + 1)).first().map(|marker| &marker.range);
        if let Some(skipped) = holding(code, start).or(marker) {
            next = skipped.end;
            continue;
        }
        let in_html = holding(html, start).is_some();
        let mask = scanner.templates.at(start).or_else(|| (!in_html).then(|| scanner.at(candidate.range(), view))?);
        let mask = mask.filter(|mask| holding(code, mask.range.end - 1).is_none());
        let step = if candidate.as_str().starts_with(['\\', '$']) { 2 } else { 1 };
        next = mask.as_ref().map_or(start + step, |mask| mask.range.end);
        found.extend(mask);
    }

    for row in found.chunk_by(|a, b| source[a.range.end..b.range.start].trim_matches(' ').is_empty()) {
        let range = row[0].range.start..row[row.len() - 1].range.end;
        if holding(html, range.start).is_none() && view.fills_its_line(&range) && stands_apart(source, row, &range) {
            view.hide(range, "# ", Hidden::Edge);
        } else {
            row.iter().for_each(|mask| view.hide(mask.range.clone(), "", mask.hides));
        }
    }
}

/// Whether a line of these is a block. A value may also have a line to itself by the wrapping of a sentence.
fn stands_apart(source: &str, row: &[Mask], range: &Range<usize>) -> bool {
    let is_value = |mask: &Mask| matches!(mask.hides, Hidden::Token(Kind::Object | Kind::Figure | Kind::Note));
    let before = source[..range.start].trim_end_matches([' ', '\t', '>']);
    let last_line = before.strip_suffix('\n').unwrap_or(before).trim_end_matches([' ', '\t', '\r']);
    let goes_on = source[range.end..].trim_start().starts_with(|c: char| c.is_lowercase() || ",.".contains(c));
    let is_in_sentence = last_line.ends_with(|c: char| c.is_alphanumeric() || ",(".contains(c)) || goes_on;
    let is_display = ["$$", "\\[", "\\begin"].iter().any(|start| source[range.clone()].starts_with(start));
    is_display || !(row.iter().all(is_value) && is_in_sentence)
}

struct Scanner<'a> {
    source: &'a str,
    templates: Templates<'a>,
    /// A brace was left open up to here. Looking on from each later one would take quadratic time.
    no_braces_before: usize,
}

impl Scanner<'_> {
    /// What starts with a candidate, if anything does.
    fn at(&mut self, candidate: Range<usize>, view: &mut View<'_>) -> Option<Mask> {
        let source = self.source;
        let (before, raw, after) = (&source[..candidate.start], &source[candidate.clone()], &source[candidate.end..]);
        let paragraph_end = self.templates.closers.limit(&BLANK_LINES, candidate.start);
        let mut closed_by =
            |closer: &str| self.templates.closers.end_of(closer, candidate.end).filter(|&end| end <= paragraph_end);
        let touches_words = before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
        let line_start = || before.trim_end_matches([' ', '\t', '>']).chars().next_back().is_none_or(|c| c == '\n');

        let (end, kind) = match raw.as_bytes() {
            [b'i' | b'e', ..] => return view.is_mdx.then(|| self.script(candidate.start)),
            b"{" => return self.braces(candidate.start, if view.is_mdx { source.len() } else { paragraph_end }),
            b"$$" => (closed_by("$$")?, Kind::Object),
            [b'\\', b'b', ..] => (self.environment_end(raw, candidate.end)?, Kind::Object),
            b"<>" | b"</>" if view.is_mixed(candidate.start) => (candidate.end, Kind::Break),
            // mdBook doubles the backslashes.
            [b'\\', b'\\', bracket] => (closed_by(if *bracket == b'(' { "\\\\)" } else { "\\\\]" })?, Kind::Object),
            b"\\(" | b"\\[" => {
                let end = closed_by(if raw == "\\(" { "\\)" } else { "\\]" })?;
                let formula = &source[candidate.end..end - 2];
                (
                    is_maths(formula, raw == "\\(", view.fills_its_line(&(candidate.start..end))).then_some(end)?,
                    Kind::Object,
                )
            }
            // An escape, a link's text, or a definition's label.
            [b'\\' | b'<', ..] => return None,
            [b'[' | b'!', ..] if after.starts_with(':') && line_start() => return None,
            [b'[', b'^', ..] => (candidate.end, Kind::Note),
            [b'[' | b'!', ..] if after.starts_with(['(', '[']) || before.ends_with(']') => return None,
            [b'[' | b'!', ..] => (candidate.end, Kind::Object),
            // Obsidian's id of a block.
            [b' ', ..] => (candidate.end, Kind::Break),
            [b'+', ..] if !touches_words => (candidate.end, Kind::Object),
            [b':', .., b']'] if !touches_words && !after.starts_with(['(', '[']) => (candidate.end, Kind::Object),
            [b':', .., b':'] if !touches_words => (candidate.end, Kind::Figure),
            // Highlights and insertions nest as strikethrough does.
            [b'=', b'=', ..] | [b'^', b'^', ..]
                if !before.ends_with(|c: char| c.is_alphanumeric() || "=^".contains(c)) =>
            {
                let end = closed_by(&raw[..2]).filter(|&end| !source[..end - 2].ends_with(char::is_whitespace))?;
                [candidate.start, end - 2].into_iter().for_each(|at| view.bytes[at..at + 2].fill(b'~'));
                return None;
            }
            [b'~' | b'^', ..] if before.ends_with(char::is_alphanumeric) && raw.ends_with(['~', '^']) => {
                (candidate.end, Kind::Script)
            }
            _ => return None,
        };
        Some(Mask { range: candidate.start..end, hides: Hidden::Token(kind) })
    }

    fn environment_end(&mut self, begin: &str, from: usize) -> Option<usize> {
        const MATHS: [&str; 9] =
            ["equation", "align", "alignat", "gather", "multline", "cases", "matrix", "pmatrix", "bmatrix"];
        let is_maths = MATHS.contains(&begin["\\begin{".len()..].trim_end_matches(['}', '*']));
        is_maths.then(|| self.templates.closers.end_of(&begin.replace("begin", "end"), from))?
    }

    /// An `import` or an `export` ends at the first blank line outside of its brackets.
    fn script(&self, start: usize) -> Mask {
        let (mut depth, mut end) = (0, start);
        for line in self.source[start..].split_inclusive('\n') {
            if depth <= 0 && line.trim().is_empty() {
                break;
            }
            depth += line.matches(['(', '[', '{']).count() as isize - line.matches([')', ']', '}']).count() as isize;
            end += line.len();
        }
        Mask { range: start..start + self.source[start..end].trim_end().len(), hides: Hidden::Edge }
    }

    fn braces(&mut self, start: usize, limit: usize) -> Option<Mask> {
        static ATTRIBUTES: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^\{(?::|\s*[.#][\w-]|\s*[\w-]+=|/\*)").expect("it is valid"));
        if start < self.no_braces_before {
            return None;
        }
        let Some(end) = closing_brace(self.source, start, limit) else {
            self.no_braces_before = limit;
            return None;
        };
        let follows_element = self.source[..start].ends_with([')', ']', '*', '_', '`', ':', '>']);
        let ends_line =
            self.source[end..].trim_start_matches([' ', '\t', '#']).chars().next().is_none_or(|c| "\r\n".contains(c));
        let hides = match &self.source[start..end] {
            "{' '}" | "{\" \"}" => Hidden::Token(Kind::Break),
            braces if !ATTRIBUTES.is_match(braces) => Hidden::Token(Kind::Object),
            _ if ends_line && !follows_element => Hidden::Edge,
            _ => Hidden::Token(Kind::Suffix),
        };
        Some(Mask { range: start..end, hides })
    }
}

/// In CommonMark, the delimiters of a formula are just escaped brackets, which may hold words.
fn is_maths(formula: &str, is_in_parentheses: bool, fills_its_line: bool) -> bool {
    const LONGEST_FORMULA: usize = 4096;
    let has_words = || formula.split(|c: char| !c.is_alphabetic()).any(|word| word.chars().count() > 2);
    formula.len() <= LONGEST_FORMULA
        && (formula.contains(['\\', '^', '_', '=', '{']) || ((is_in_parentheses || fills_its_line) && !has_words()))
}
