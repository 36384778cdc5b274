//! Writes text into a format so that it stays text. A character is spelled as the source spells it,
//! so only what a model brought in is escaped.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

use crate::document::{
    html::decode_references,
    token::{Kind, Place, Printf, Syntax, Token},
};

/// The character that a [`Kind::Escaped`] token spells.
pub fn unescape(raw: &str) -> Cow<'_, str> {
    match raw.as_bytes() {
        [b'&', b'&'] | [b'$', b'$'] | [b'\\' | b'\'', _, ..] => raw[1..].into(),
        [b'&', ..] => decode_references(raw).replace(['\0', '\n', '\r', '\t'], " ").into(),
        _ => raw.into(),
    }
}

/// How a segment's source spells its characters.
#[derive(Default)]
pub struct Spelling {
    /// A bit for each ASCII character that stands as itself.
    bare: u128,
    escaped: Vec<(char, String)>,
    /// Whether it has an argument in braces, and whether one after a percent sign.
    has_braces: bool,
    has_directive: bool,
}

impl Spelling {
    pub fn of(source: &str, tokens: &[Token]) -> Self {
        let mut spelling = Self::default();
        for (kind, raw) in tokens.iter().map(|token| (token.kind, &source[token.range()])) {
            match kind {
                Kind::Text | Kind::Counted => raw.bytes().filter(u8::is_ascii).for_each(|it| spelling.bare |= 1 << it),
                Kind::Escaped => {
                    let new = unescape(raw).parse().ok().filter(|&c| c != ' ' && spelling.of_char(c).is_none());
                    spelling.escaped.extend(new.map(|c| (c, raw.to_owned())));
                }
                _ => {
                    spelling.has_braces |= raw.contains('{') && !raw.contains("{{");
                    spelling.has_directive |=
                        raw.ends_with("%%") || (raw.starts_with('%') && raw.ends_with(char::is_alphabetic));
                }
            }
        }
        spelling
    }

    fn is_bare(&self, c: char) -> bool {
        c.is_ascii() && self.bare >> c as u32 & 1 == 1
    }

    fn of_char(&self, c: char) -> Option<&str> {
        self.escaped.iter().find(|(known, _)| *known == c).map(|(_, raw)| raw.as_str())
    }
}

pub struct Escaper<'a> {
    pub syntax: Syntax,
    pub spelling: &'a Spelling,
    /// Whether to escape even what the source has bare, since it may be markup in its new place.
    pub is_careful: bool,
    /// The segment's source.
    pub raw: &'a str,
}

impl Escaper<'_> {
    pub fn write(&self, text: &str, out: &mut String) {
        match self.syntax {
            Syntax::Verbatim | Syntax::Text => *out += text,
            Syntax::Markdown { place, in_html } => self.markdown(text, place, in_html, out),
            Syntax::Cue { is_vtt: false } => self.by_table(&text.replace("-->", "→"), out),
            _ => self.by_table(text, out),
        }
    }

    fn is_new(&self, c: char) -> bool {
        self.is_careful || !self.spelling.is_bare(c)
    }

    /// The source's own escape. Letters and quotes need none, but in a program's strings.
    fn as_in_source(&self, c: char) -> Option<&str> {
        let needs_none = c.is_alphabetic() || "'\"‘’“”".contains(c);
        self.spelling
            .of_char(c)
            .filter(|_| self.is_new(c) && (!needs_none || matches!(self.syntax, Syntax::Message(_))))
    }

    fn by_table(&self, text: &str, out: &mut String) {
        for c in text.chars() {
            let is_markup = matches!(self.syntax, Syntax::Html | Syntax::Attribute(_) | Syntax::Cue { is_vtt: true });
            let escaped = self.as_in_source(c).or(match (self.syntax, c) {
                (_, '&') if is_markup => Some("&amp;"),
                (Syntax::Attribute(Some(_)), '<' | '>') if self.spelling.is_bare(c) => None,
                (_, '<') if is_markup => Some("&lt;"),
                (_, '>') if is_markup => Some("&gt;"),
                (Syntax::Html | Syntax::Attribute(_), '{') if self.is_new(c) => Some("&#123;"),
                (Syntax::Attribute(_), '"') => Some("&quot;"),
                (Syntax::Attribute(Some(b'\'')), '\'') => Some("&#39;"),
                (Syntax::Message(dialect), '%') if !self.spelling.is_bare(c) => {
                    (dialect.printf != Printf::Unknown || self.spelling.has_directive).then_some("%%")
                }
                // To ICU and to Java, the apostrophe of `l'{name}` starts a quotation.
                (Syntax::Message(dialect), '\'') if self.spelling.has_braces || dialect.in_plural => Some("’"),
                // Models learn accelerators from catalogues, and make some up.
                (Syntax::Message(_), '&' | '_') if !self.spelling.is_bare(c) => Some(""),
                _ => None,
            });
            match escaped {
                Some(escaped) => *out += escaped,
                None => out.push(c),
            }
        }
    }

    fn markdown(&self, mut text: &str, place: Place, in_html: bool, out: &mut String) {
        let starts_line = match out.rfind('\n') {
            Some(at) => out[at..].trim_start_matches(['\n', ' ', '\t', '>']).is_empty(),
            None => out.is_empty() && place == Place::LineStart,
        };
        text = if starts_line { text.trim_start_matches([' ', '\t']) } else { text };
        let block_marker = starts_line.then(|| block_marker(text)).flatten();
        let mut start = 0;
        for word in text.split_inclusive(' ') {
            // A bare address is a link on GitHub only as it stands.
            let address = word.trim_end_matches([' ', '.', ',', ')']);
            let is_address =
                address.contains("://") && !address.contains(['<', '\\', '[', '`', '*']) && self.raw.contains(address);
            for (at, c) in word.char_indices() {
                let (before, after) = (&word[..at], &word[at + c.len_utf8()..]);
                let is_special = match c {
                    _ if block_marker == Some(start + at) => true,
                    _ if is_address => false,
                    '\n' | '\r' => true,
                    '_' if before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric) => false,
                    '<' => self.is_new(c) || (in_html && after != " "),
                    '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '{' | '}' => self.is_new(c),
                    '&' => after.contains(';'),
                    '#' => self.is_new(c) && at == 0 && after.trim_start_matches('#').trim().is_empty(),
                    '"' => self.is_new(c) && place == Place::Title,
                    _ => false,
                };
                // A template sees a brace even after a backslash.
                match self.as_in_source(c).filter(|_| !is_address) {
                    Some(escaped) => *out += escaped,
                    None if is_special && (in_html || "\n\r\"{".contains(c)) => *out += &format!("&#{};", c as u32),
                    None => out.extend(is_special.then_some('\\').into_iter().chain([c])),
                }
            }
            start += word.len();
        }
    }
}

/// Where the character is that would start a block, if `text` started a line of Markdown.
pub fn block_marker(text: &str) -> Option<usize> {
    static MARKER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:(?:#{1,6}|[-+*:]|[0-9]{1,9}[.)])(?:\s|$)|>|[-=|: ]*[-=][-=|: ]*$|:::|!!!|\?\?\?|===|///)")
            .expect("it is valid")
    });
    MARKER.is_match(text).then(|| text.bytes().take_while(u8::is_ascii_digit).count())
}
