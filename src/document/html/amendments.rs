//! The markup that has to change with a page's words.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    decode_references,
    elements::{StartTag, is_right_to_left},
};
use crate::document::layout::{Amendment, primary_language};

/// The output is UTF-8, whatever the input was.
pub fn charset(source: &str, tag: &StartTag) -> Option<Amendment> {
    let content = || {
        let range = tag.attribute("content")?.range.clone();
        let value = source[range.clone()].to_ascii_lowercase();
        Some(range.start + value.find("charset=").filter(|_| value.starts_with("text/html"))? + 8..range.end)
    };
    let name = tag.attribute("charset").map(|charset| charset.range.clone()).or_else(content)?;
    let is_other = !source[name.clone()].eq_ignore_ascii_case("utf-8") && !source[name.clone()].contains(['{', '<']);
    (tag.name == "meta" && !name.is_empty() && is_other).then(|| Amendment::new(name, "utf-8"))
}

/// The same for XHTML.
pub fn xml_encoding(source: &str) -> Option<Amendment> {
    static DECLARATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\A\x{feff}?<\?xml[^>]*encoding=["']([A-Za-z0-9_-]+)"#).expect("it is valid"));
    let name = DECLARATION.captures(source)?.get(1)?;
    (!name.as_str().eq_ignore_ascii_case("utf-8")).then(|| Amendment::new(name.range(), "utf-8"))
}

/// For an element whose text is translated. A value that a template fills in stays.
pub fn language(source: &str, tag: &StartTag, to: &str) -> Vec<Amendment> {
    let is_plain =
        |value: &str| !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let plain = |name| tag.attribute(name).map(|it| it.range.clone()).filter(|range| is_plain(&source[range.clone()]));
    let mut amendments: Vec<_> =
        ["lang", "xml:lang"].into_iter().filter_map(plain).map(|it| Amendment::new(it, to)).collect();
    if matches!(tag.name.as_str(), "html" | "body") {
        let direction = if is_right_to_left(&primary_language(to)) { "rtl" } else { "ltr" };
        match plain("dir") {
            Some(range) if &source[range.clone()] != "auto" => amendments.push(Amendment::new(range, direction)),
            None if direction == "rtl" && tag.name == "html" && tag.attribute("dir").is_none() => {
                amendments.push(added_attribute(tag, "dir", direction))
            }
            _ => {}
        }
    }
    amendments
}

/// An option with no value submits its text, so the old text becomes its value.
pub fn option_value(source: &str, tag: &StartTag) -> Option<Amendment> {
    if tag.name != "option" || tag.attribute("value").is_some() {
        return None;
    }
    let text = source[tag.range.end..].split('<').next()?.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
    // A template's own quotes must stay as they are.
    let value = if text.contains("{{") { text } else { text.replace('"', "&quot;") };
    let has_words = decode_references(&value).contains(char::is_alphabetic);
    has_words.then(|| added_attribute(tag, "value", &value))
}

fn added_attribute(tag: &StartTag, name: &str, value: &str) -> Amendment {
    let at = tag.range.start + 1 + tag.name.len();
    Amendment::new(at..at, &format!(" {name}=\"{value}\""))
}
