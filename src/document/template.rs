//! The tags of Liquid, Jinja, Hugo, Handlebars, ERB and PHP. A template is expanded before its page is
//! parsed, so its tags are masked before ours is.

use std::{collections::HashMap, ops::Range, sync::LazyLock};

use regex::Regex;

use super::{among, token::Kind, without_bom};

/// Bytes that a parser is not shown, and what they stand for.
#[derive(Debug, Clone)]
pub struct Mask {
    pub range: Range<usize>,
    pub hides: Hidden,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hidden {
    Token(Kind),
    /// The marker before the title of an admonition or a tab.
    TitleStart,
    /// Ends the run.
    Edge,
}

/// Those of some masks, in order and apart, that share a byte with `range`.
pub fn masks_in<'a>(masks: &'a [Mask], range: &Range<usize>) -> &'a [Mask] {
    let after = &masks[masks.partition_point(|mask| mask.range.end <= range.start)..];
    &after[..after.partition_point(|mask| mask.range.start < range.end)]
}

/// Where the page starts, after any front matter in YAML, TOML or JSON.
pub fn after_front_matter(source: &str) -> usize {
    static FRONT_MATTER: LazyLock<Regex> = LazyLock::new(|| {
        let block = |first: &str, start: &str, last: &str| {
            format!(r"{first}[ \t]*\r?\n(?:\s*{start}(?s:.*?)\n)??{last}[ \t]*(?:\r?\n|\z)")
        };
        let forms = [
            block("---", r#"(?:#|[^\n:]+:)"#, r"(?:---|\.\.\.)"),
            block(r"\+\+\+", "", r"\+\+\+"),
            block(r"\{", "\"", r"\}"),
            // Pelican's and Python-Markdown's, with no delimiters.
            r"(?i:title|authors?|date|summary|slug|tags|category|template): .*\n(?:[A-Za-z_-]+: .*\n(?: {4}.*\n)*)+\r?\n".into(),
        ];
        Regex::new(&format!(r"\A\s*(?:{})", forms.join("|"))).expect("it is valid")
    });
    let page = without_bom(source);
    source.len() - page.len() + FRONT_MATTER.find(page).map_or(0, |found| found.end())
}

/// Finds closing delimiters. It remembers its answers, so that many openers in a row take linear time.
pub struct Closers<'a> {
    source: &'a str,
    found: HashMap<String, (usize, Option<usize>)>,
}

impl<'a> Closers<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { source, found: HashMap::new() }
    }

    /// Where the first `closer` from there on ends.
    pub fn end_of(&mut self, closer: &str, from: usize) -> Option<usize> {
        let start = match self.found.get(closer) {
            Some(&(asked, start)) if asked <= from && start.is_none_or(|start| from <= start) => start,
            _ => {
                let start = self.source[from..].find(closer).map(|at| from + at);
                self.found.insert(closer.to_owned(), (from, start));
                start
            }
        };
        start.map(|start| start + closer.len())
    }

    /// The first place by which any of these has ended.
    pub fn limit(&mut self, closers: &[&str], from: usize) -> usize {
        closers.iter().filter_map(|closer| self.end_of(closer, from)).min().unwrap_or(self.source.len())
    }
}

const DELIMITERS: [(&str, &str); 11] = [
    ("{{<", ">}}"),
    ("{{%", "%}}"),
    ("{{!--", "--}}"),
    ("{{{", "}}}"),
    ("{{", "}}"),
    ("{!!", "!!}"),
    ("{%", "%}"),
    ("{# ", "#}"),
    ("{#\n", "#}"),
    ("<%", "%>"),
    ("<?", "?>"),
];

/// What any of those starts with.
const OPENER: &str = r"\{[{%#!]|<[%?]";

pub struct Templates<'a> {
    source: &'a str,
    pub closers: Closers<'a>,
    /// No ordinary tag reaches past one of these.
    limits: &'static [&'static str],
    /// Where each end tag starts, by its name.
    end_tags: Option<HashMap<&'a str, Vec<usize>>>,
    /// Docsy's tabs hold code, unless their pane says otherwise.
    has_tabs_of_code: bool,
}

impl<'a> Templates<'a> {
    pub fn new(source: &'a str, limits: &'static [&'static str]) -> Self {
        Self { source, closers: Closers::new(source), limits, end_tags: None, has_tabs_of_code: false }
    }

    /// All of a page's tags from `start` on.
    pub fn masks(mut self, mut start: usize) -> Vec<Mask> {
        static OPENERS: LazyLock<Regex> = LazyLock::new(|| Regex::new(OPENER).expect("it is valid"));
        let mut masks = Vec::new();
        while let Some(opener) = OPENERS.find_at(self.source, start) {
            let mask = self.at(opener.start());
            start = mask.as_ref().map_or(opener.start() + 1, |mask| mask.range.end);
            masks.extend(mask);
        }
        masks
    }

    /// The tag that starts here. One that writes a value is an object. One that decides what is
    /// written is a break, so that no word crosses it.
    pub fn at(&mut self, start: usize) -> Option<Mask> {
        let source = self.source;
        let (opener, closer) = *DELIMITERS.iter().find(|(opener, _)| source[start..].starts_with(opener))?;
        let inside = start + opener.len();
        let is_php = source[start..].starts_with("<?php");
        let mut end = self.closers.end_of(closer, inside).or(is_php.then_some(source.len()))?;
        if !is_php && !["{{<", "{{%"].contains(&opener) && end > self.closers.limit(self.limits, inside) {
            return None;
        }
        let content = source[inside..end].trim_start_matches(|c: char| c.is_whitespace() || "-~+".contains(c));
        let name = content.split(|c: char| !(c.is_ascii_alphanumeric() || "_-".contains(c))).next().unwrap_or_default();
        let decides = match opener {
            "<%" => !source[inside..].starts_with(['=', '-']),
            "<?" => !(content.starts_with('=') || content.trim_start_matches("php").trim_start().starts_with("echo")),
            "{{{" | "{!!" => false,
            "{{" => content.starts_with(['#', '/', '^', '!']) || is_control(name) || content.contains(":="),
            "{%" | "{{<" | "{{%" => content.starts_with('/') || is_control(name) || !self.end_tags(name).is_empty(),
            _ => true,
        };
        let arguments = &content[name.len()..];
        self.has_tabs_of_code = if name == "tabpane" { !is_set(arguments, "text") } else { self.has_tabs_of_code };
        let holds_code = match name {
            "tab" => {
                arguments.contains("codelang=")
                    || (self.has_tabs_of_code && opener == "{{<" && !is_set(arguments, "text"))
            }
            "block" => {
                names_code(arguments)
                    && self.end_tag_after(name, end).is_some_and(|at| at - end < 4096 && !source[end..at].contains('<'))
            }
            _ => holds_no_prose(name),
        };
        if decides && holds_code && opener != "{{" && !source[..end].ends_with("/>}}") {
            end = self.end_tag_after(name, end).and_then(|at| self.closers.end_of(closer, at)).unwrap_or(end);
        }
        Some(Mask { range: start..end, hides: Hidden::Token(if decides { Kind::Break } else { Kind::Object }) })
    }

    fn end_tag_after(&mut self, name: &str, from: usize) -> Option<usize> {
        let starts = self.end_tags(name);
        starts.get(starts.partition_point(|&at| at < from)).copied()
    }

    fn end_tags(&mut self, name: &str) -> &[usize] {
        static END_TAG: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?:\{%[-+]?\s*end_?|\{\{[<%]\s*/\s*)([A-Za-z0-9_-]+)").expect("it is valid"));
        let find = || {
            let mut all = HashMap::<_, Vec<_>>::new();
            for found in END_TAG.captures_iter(self.source) {
                all.entry(found.extract::<1>().1[0]).or_default().push(found.get_match().start());
            }
            all
        };
        self.end_tags.get_or_insert_with(find).get(name).map_or(&[], Vec::as_slice)
    }
}

fn is_control(name: &str) -> bool {
    const CONTROL: &str = "if else elif elsif elseif unless for range with case when empty plural block define end \
        assign set load extends import from include partial";
    CONTROL.split_whitespace().any(|word| word == name || name.strip_prefix("end") == Some(word))
        || name.strip_prefix("end").is_some_and(|rest| !rest.is_empty() && !rest.starts_with(['_', 'p']))
}

fn is_set(arguments: &str, name: &str) -> bool {
    arguments.split_whitespace().any(|argument| argument.replace('"', "") == format!("{name}=true"))
}

/// Whether a block's name shows that it fills in an attribute, a style sheet or a script.
fn names_code(arguments: &str) -> bool {
    const ENDINGS: &str = "class classes style styles css script scripts js type attrs url _id lang";
    let name = arguments.split_whitespace().next().unwrap_or_default();
    ENDINGS.split(' ').any(|ending| name.ends_with(ending))
}

fn holds_no_prose(name: &str) -> bool {
    const CODE: &str = "highlight code codeblock code-toggle comment mermaid katex math chart plantuml javascript \
        stylesheet style schema";
    among(CODE, name)
}

/// Where the brace at `start` is closed, if that is before `limit`.
pub fn closing_brace(source: &str, start: usize, limit: usize) -> Option<usize> {
    let mut depth = 0;
    let closes = |byte: &u8| {
        depth += i32::from(*byte == b'{') - i32::from(*byte == b'}');
        depth == 0
    };
    source.as_bytes()[start..limit].iter().position(closes).map(|last| start + last + 1)
}
