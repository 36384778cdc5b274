//! A program's strings in JSON. Values are translated, and keys are not.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    Parsed, Purpose,
    layout::Found,
    message::{Accelerators, Messages},
    strings::{Form, SEPARATOR},
    token::Dialect,
    without_bom,
};

/// Keys whose values are names for the program, unless they are written as words are.
const NAMING_KEYS: [&str; 16] = [
    "class", "code", "color", "format", "href", "icon", "id", "key", "lang", "locale", "path", "slug", "src", "type",
    "url", "version",
];

pub fn parse(source: &str, purpose: &Purpose) -> Parsed<Found> {
    /// In JSON that is valid: a string, with its colon if it is a key, or a bracket.
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"(?:\s*:)?|[\[\]{}]"#).expect("it is valid"));
    if !without_bom(source).trim().is_empty() {
        serde_json::from_str::<serde::de::IgnoredAny>(without_bom(source)).map_err(|error| fault(source, &error))?;
    }
    let (mut messages, mut key, mut depth) = (Messages::default(), "", 0);
    // The depth of the key whose value is metadata, such as `@title` or `$schema`.
    let mut metadata = None;
    for token in TOKEN.find_iter(source) {
        match token.as_str() {
            "[" | "{" => depth += 1,
            "]" | "}" => {
                depth -= 1;
                (key, metadata) = ("", metadata.filter(|&own| own <= depth));
            }
            name if name.ends_with(':') => {
                key = name.trim_end_matches(':').trim_end().trim_matches('"');
                let is_metadata = key.starts_with('@') || ["$schema", "$ref", "$id"].contains(&key);
                metadata = metadata.filter(|&own| own < depth).or(is_metadata.then_some(depth));
            }
            _ if metadata.is_some() => {}
            quoted => {
                // Half of a surrogate pair is valid JSON, but no text.
                let Ok(text) = serde_json::from_str::<String>(quoted) else { continue };
                let is_name =
                    NAMING_KEYS.contains(&key) && !text.contains(' ') && !text.starts_with(char::is_uppercase);
                if !is_name && text.contains(char::is_alphabetic) && !text.contains(SEPARATOR) {
                    messages.add(&text, token.range(), Dialect::default(), Accelerators::default(), Form::Json);
                }
            }
        }
    }
    Ok(messages.read(purpose))
}

fn fault(source: &str, error: &serde_json::Error) -> (usize, String) {
    let at = source.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let message = error.to_string();
    (at, format!("this is not JSON: {}", message.split(" at line").next().unwrap_or_default()))
}
