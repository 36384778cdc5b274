//! The grammar of a gettext catalogue, as msgfmt reads it.

use std::{ops::Range, sync::LazyLock};

use encoding_rs::{Encoding, UTF_8};
use regex::Regex;

use crate::document::{Parsed, without_bom};

const ESCAPES: [(char, char); 9] = [
    ('\\', '\\'),
    ('"', '"'),
    ('\n', 'n'),
    ('\t', 't'),
    ('\r', 'r'),
    ('\u{7}', 'a'),
    ('\u{8}', 'b'),
    ('\u{b}', 'v'),
    ('\u{c}', 'f'),
];

pub fn quote(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match ESCAPES.iter().find(|(special, _)| *special == c) {
            Some((_, letter)) => out.extend(['\\', *letter]),
            None => out.push(c),
        }
    }
    out + "\""
}

/// An escape by number stands for a byte of the catalogue's charset.
fn unquote(quoted: &str, charset: &'static Encoding) -> Option<String> {
    let (mut text, mut bytes, mut rest) = (String::new(), Vec::new(), &quoted[1..quoted.len() - 1]);
    loop {
        let (plain, escape) = rest.split_once('\\').unwrap_or((rest, ""));
        let (radix, digits, most) = escape.strip_prefix('x').map_or((8, escape, 3), |digits| (16, digits, 2));
        let count = digits.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        if !plain.is_empty() || count == 0 {
            text.extend([&charset.decode_without_bom_handling(&std::mem::take(&mut bytes)).0, plain]);
        }
        let Some(letter) = escape.chars().next() else { return Some(text) };
        rest = if count > 0 {
            bytes.push(u32::from_str_radix(&digits[..count], radix).ok()? as u8);
            &digits[count..]
        } else if let Some(next_line) = escape.strip_prefix("\r\n").or(escape.strip_prefix('\n')) {
            next_line
        } else {
            text.push(ESCAPES.iter().find(|(_, known)| *known == letter)?.0);
            &escape[1..]
        };
    }
}

pub struct Field<'a> {
    /// Without its index.
    pub keyword: &'a str,
    pub start: usize,
    pub text: String,
    /// From the first opening quote to the last closing one.
    pub range: Range<usize>,
}

#[derive(Default)]
pub struct Entry<'a> {
    pub comments: Vec<Range<usize>>,
    pub fields: Vec<Field<'a>>,
}

impl<'a> Entry<'a> {
    pub fn text(&self, keyword: &str) -> Option<&str> {
        self.fields.iter().find(|field| field.keyword == keyword).map(|field| field.text.as_str())
    }

    /// The translation, or each of its plural forms.
    pub fn forms(&self) -> &[Field<'a>] {
        &self.fields[self.fields.iter().position(|field| field.keyword == "msgstr").unwrap_or(self.fields.len())..]
    }

    pub fn is_header(&self) -> bool {
        self.text("msgid") == Some("") && self.text("msgctxt").is_none()
    }
}

/// The entries, one at a time.
pub struct Entries<'a> {
    source: &'a str,
    charset: &'static Encoding,
    done: usize,
}

impl<'a> Entries<'a> {
    pub fn new(source: &'a str, charset: Option<&'static Encoding>) -> Self {
        Self { source, charset: charset.unwrap_or(UTF_8), done: source.len() - without_bom(source).len() }
    }

    fn entry(&mut self) -> Parsed<Option<Entry<'a>>> {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
            let keyword = r"msgctxt|msgid_plural|msgid|msgstr(?:\s*\[\s*[0-9]+\s*\])?|domain";
            Regex::new(&format!(r#"#[^\r\n]*|"(?:[^"\\\r\n]|\\(?:\r?\n|.))*"|{keyword}|\\\r?\n|\S"#))
                .expect("it is valid")
        });
        let mut entry = Entry::default();
        while let Some(token) = TOKEN.find_at(self.source, self.done) {
            let (text, fault) = (token.as_str(), |cause: &str| (token.start(), cause.to_owned()));
            let keyword = text.split(|c: char| !c.is_ascii_lowercase() && c != '_').next().unwrap_or_default();
            let last = entry.fields.last().map(|last| (last.keyword, last.range.is_empty()));
            let is_whole = matches!(last, Some(("msgstr" | "domain", false)));
            if is_whole && (text.starts_with('#') || ["msgctxt", "msgid", "domain"].contains(&keyword)) {
                break;
            }
            self.done = token.end();
            match (keyword, last) {
                // An obsolete entry's comments are its own.
                _ if text.starts_with("#~") && last.is_none() => entry.comments.clear(),
                _ if text.starts_with('#') => entry.comments.extend(last.is_none().then_some(token.range())),
                _ if text.starts_with('\\') && text.ends_with('\n') => {}
                ("", Some(_)) if text.len() > 1 && text.starts_with('"') => {
                    let field = entry.fields.last_mut().expect("there is a last one");
                    field.text += &unquote(text, self.charset).ok_or_else(|| fault(EXPECTED_STRING))?;
                    field.range = if field.range.is_empty() { token.start() } else { field.range.start }..token.end();
                }
                ("", Some(_)) | (_, Some((_, true))) => return Err(fault(EXPECTED_STRING)),
                ("msgctxt" | "msgid" | "domain", None)
                | ("msgid", Some(("msgctxt", _)))
                | ("msgid_plural" | "msgstr", Some(("msgid", _)))
                | ("msgstr", Some(("msgid_plural" | "msgstr", _))) => {
                    entry.fields.push(Field { keyword, start: token.start(), text: String::new(), range: 0..0 })
                }
                _ => return Err(fault("this is out of place: an entry is a msgid and then its msgstr")),
            }
        }
        match entry.fields.last() {
            Some(last) if last.range.is_empty() => Err((last.start, EXPECTED_STRING.into())),
            Some(last) if !["msgstr", "domain"].contains(&last.keyword) => {
                Err((last.start, "the last entry has no msgstr".into()))
            }
            last => Ok(last.is_some().then_some(entry)),
        }
    }
}

const EXPECTED_STRING: &str = "a string in quotes is expected, with only C's escapes";

impl<'a> Iterator for Entries<'a> {
    type Item = Parsed<Entry<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.entry().transpose()
    }
}
