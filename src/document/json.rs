//! A program's strings in JSON. Values are translated, and keys are not.

use std::{collections::HashMap, sync::LazyLock};

use regex::{Captures, Regex};
use serde::{Deserialize, de::IgnoredAny};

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

/// A string, with its colon if it is a key; a bracket; or a comment, as editors allow.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(?:[^"\\]|\\.)*"(?:\s*:)?|[\[\]{}]|//.*|/\*(?s:.*?)(?:\*/|\z)"#).expect("it is valid")
});

pub fn parse(source: &str, purpose: &Purpose) -> Parsed<Found> {
    validate(source)?;
    // Chrome's and FormatJS's files have notes for translators beside each message.
    let has_notes = source.contains("\"defaultMessage\"")
        || serde_json::from_str::<HashMap<String, ChromeMessage>>(without_bom(source)).is_ok_and(|all| all.len() > 3);
    let (mut messages, mut key, mut depth) = (Messages::default(), String::new(), 0);
    // The depth of the key whose value is metadata, such as `@title` or `$schema`.
    let mut metadata = None;
    for token in TOKEN.find_iter(source).filter(|token| !token.as_str().starts_with('/')) {
        match token.as_str() {
            "[" | "{" => depth += 1,
            "]" | "}" => {
                depth -= 1;
                (key, metadata) = (String::new(), metadata.filter(|&own| own <= depth));
            }
            name if name.ends_with(':') => {
                key = serde_json::from_str(name.trim_end_matches(':')).unwrap_or_default();
                let is_metadata = key.starts_with('@')
                    || ["$schema", "$ref", "$id"].contains(&key.as_str())
                    || (has_notes && depth == 2 && ["description", "placeholders"].contains(&key.as_str()));
                metadata = metadata.filter(|&own| own < depth).or(is_metadata.then_some(depth));
            }
            _ if metadata.is_some() => {}
            quoted => {
                // Half of a surrogate pair is valid JSON, but no text.
                let Ok(text) = serde_json::from_str::<String>(quoted) else { continue };
                // Where the keys are sentences, an empty value is yet to be translated.
                let text = if text.is_empty() && key.trim().contains(' ') { std::mem::take(&mut key) } else { text };
                let is_name =
                    NAMING_KEYS.contains(&key.as_str()) && !text.contains(' ') && !text.starts_with(char::is_uppercase);
                if !is_name && text.contains(char::is_alphabetic) && !text.contains(SEPARATOR) {
                    messages.add(&text, token.range(), Dialect::default(), Accelerators::default(), Form::Json);
                }
            }
        }
    }
    Ok(messages.read(purpose))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "only its shape matters")]
struct ChromeMessage {
    message: IgnoredAny,
    description: Option<IgnoredAny>,
    placeholders: Option<IgnoredAny>,
}

fn validate(source: &str) -> Parsed<()> {
    let without_comments = TOKEN.replace_all(without_bom(source), |token: &Captures<'_>| match &token[0] {
        comment if comment.starts_with('/') => comment.replace(|c| c != '\n', " "),
        other => other.to_owned(),
    });
    let Some(error) =
        serde_json::from_str::<IgnoredAny>(&without_comments).err().filter(|_| !without_comments.trim().is_empty())
    else {
        return Ok(());
    };
    let at = source.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let before = without_comments.lines().take(error.line()).collect::<Vec<_>>().concat();
    if before.trim_end_matches([' ', '\t', '}', ']']).ends_with(',') && before.trim_end().ends_with(['}', ']']) {
        return Err((at, "this is not JSON: a comma comes before a closing bracket".into()));
    }
    Err((at, format!("this is not JSON: {}", error.to_string().split(" at line").next().unwrap_or_default())))
}
