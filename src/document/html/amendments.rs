//! The markup that has to change with a page's words.

use std::sync::LazyLock;

use regex::Regex;

use super::elements::{StartTag, is_right_to_left};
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
    let plain = |name| tag.plain_value(source, name);
    let states_language = tag.value("http-equiv").is_some_and(|name| name.eq_ignore_ascii_case("content-language"));
    let names = ["lang", "xml:lang"].into_iter().chain(states_language.then_some("content"));
    let mut amendments: Vec<_> = names.filter_map(plain).map(|it| Amendment::new(it, to)).collect();
    if tag.is_root() {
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
    if tag.name != "option" || tag.attributes.iter().any(|it| it.name.trim_end_matches(']').ends_with("value")) {
        return None;
    }
    let rest = &source[tag.range.end..];
    let end = rest
        .match_indices('<')
        .find(|(at, _)| !rest[at + 1..].starts_with(['?', '%']))
        .map_or(rest.len(), |(at, _)| at);
    let text = rest[..end].split_ascii_whitespace().collect::<Vec<_>>().join(" ");
    // A template's own quotes must stay as they are.
    let value = if text.contains(['{', '<']) { text } else { text.replace('"', "&quot;") };
    let has_words = value.contains(char::is_alphabetic);
    has_words.then(|| added_attribute(tag, "value", &value))
}

/// It comes last, so that one that a template writes wins.
fn added_attribute(tag: &StartTag, name: &str, value: &str) -> Amendment {
    let at = tag.range.end - 1;
    Amendment::new(at..at, &format!(" {name}=\"{value}\""))
}
