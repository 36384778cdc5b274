//! The key that picks a menu item or a button, marked as in `&Open` or `C_ompute`.

use std::borrow::Cow;

use super::read;
use crate::{
    document::{
        collector::Collector,
        token::{Dialect, Kind, Syntax},
    },
    text::place,
};

/// Labels are short.
const MOST_WORDS: usize = 12;

#[derive(Debug, Clone, Copy)]
pub struct Accelerator {
    /// Some programs double it.
    marker: &'static str,
    key: char,
}

/// What is known of how a catalogue marks its accelerators.
#[derive(Debug, Clone, Copy, Default)]
pub struct Accelerators {
    /// Whether an underscore within a word is a marker, and not a part of a name such as `user_id`.
    has_underscores: bool,
}

impl Accelerators {
    pub fn of<'a>(mut strings: impl Iterator<Item = &'a str>) -> Self {
        let starts_marked = |word: &str| word.strip_prefix('_').is_some_and(is_capitalised);
        Self { has_underscores: strings.any(|string| string.split(' ').any(starts_marked)) }
    }

    /// The string without its marker, which would split a word for the model.
    pub fn take_out(self, text: &str) -> (Cow<'_, str>, Option<Accelerator>) {
        let find = |marker: &'static str| {
            let word = text.split_whitespace().find(|word| word.contains(marker) && !["&&", "&amp;"].contains(word))?;
            let word = word.trim_matches(|c: char| !c.is_alphanumeric() && !marker.contains(c) && c != ';');
            let (before, after) = word.split_once(marker)?;
            let key = after.chars().next().filter(|key| key.is_alphanumeric())?;
            let is_word = [before, after].concat().chars().all(|c| c.is_alphanumeric() || "'’-/".contains(c));
            let is_label = text.split_whitespace().count() <= MOST_WORDS
                && text.replace(" && ", " ").replace("&amp;", "").matches(marker).count() == 1;
            let is_meant = match marker {
                _ if text[..place(text, word).start].ends_with(['%', '$']) => false,
                // Not in Q&A or Drag&Drop.
                _ if !before.is_empty() && key.is_uppercase() => false,
                "_" if is_capitalised(before) || (before.is_empty() && key.is_uppercase()) => true,
                "_" => {
                    self.has_underscores
                        && !text.contains(['%', '\'', '“', '"'])
                        && !text.starts_with(char::is_lowercase)
                }
                _ => true,
            };
            (is_word && is_label && is_meant).then(|| (place(text, after).start, Accelerator { marker, key }))
        };
        match ["&&", "&", "_"].into_iter().find_map(find) {
            Some((at, found)) => ([&text[..at - found.marker.len()], &text[at..]].concat().into(), Some(found)),
            None => (text.into(), None),
        }
    }
}

fn is_capitalised(word: &str) -> bool {
    word.starts_with(char::is_uppercase) && !word.chars().skip(1).any(char::is_uppercase)
}

impl Accelerator {
    /// Marks the same key if the translation has it, and else its first letter. Scripts that are typed
    /// through an input method name the key in brackets.
    pub fn put_back(this: Option<Self>, text: &str) -> Cow<'_, str> {
        let Some(Self { marker, key }) = this else { return text.into() };
        let mut out = Collector::for_fragment(text, Syntax::Message(Dialect::default()));
        read(&mut out, 0..text.len(), Dialect::default());
        let prose = out.into_fragment().into_iter().filter(|token| token.kind == Kind::Text);
        let letters = prose
            .flat_map(|token| text[token.range()].char_indices().map(move |(at, c)| (token.range().start + at, c)));
        let rank = |&(at, c): &(usize, char)| {
            let is_key = c.to_lowercase().eq(key.to_lowercase());
            (!is_key, text[..at].ends_with(char::is_alphanumeric), !c.is_ascii())
        };
        match letters.filter(|&(_, c)| c.is_uppercase() || c.is_lowercase() || c == key).min_by_key(rank) {
            Some((at, _)) => [&text[..at], marker, &text[at..]].concat().into(),
            None => {
                let end =
                    text.split('\t').next().unwrap_or(text).trim_end_matches(['.', '…', ':', '：', ' ', '\n']).len();
                format!("{}({marker}{}){}", &text[..end], key.to_uppercase(), &text[end..]).into()
            }
        }
    }
}
