//! Where one speaker, sound or sentence ends and the next begins. No word may cross such a place.

use std::sync::LazyLock;

use regex::Regex;

use super::TAG;
use crate::document::among;

/// A dash, or a speaker's name in capitals, at the start of a line.
pub static SPEAKER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:(?:[-–—]|>>+|(?:&gt;){2,})\s*)?(?:\p{Lu}[\p{Lu}0-9 .'#-]{1,30}(?:\([^()]*\))?:(?:\s+|$))?")
        .expect("it is valid")
});

/// A speaker is named by a label, a voice tag or a colour. Sounds are in brackets or stars, and songs between notes.
pub fn starts_turn(before: &str, line: &str) -> bool {
    static LABEL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(?:\p{Lu}[\pL0-9.'-]* ?){1,3}:\s").expect("it is valid"));
    let colour = |line| {
        TAG.find_iter(line).map(|tag| tag.as_str()).find(|tag| tag.starts_with("<c.") || tag.starts_with("<font"))
    };
    let text = TAG.replace_all(line, "");
    line.starts_with("<v")
        || (line.starts_with('<') && colour(line).is_some_and(|own| Some(own) != colour(before)))
        || text.starts_with(['[', '(', '♪', '♫', '#', '*'])
        || SPEAKER.find(&text).is_some_and(|found| !found.is_empty())
        || LABEL.is_match(&text)
}

/// Without full stops, as in songs, a capital at a cue's start is the sign of a new sentence.
pub fn starts_sentence(before: &str, line: &str) -> bool {
    const OPEN_ENDS: &str = "a an and at by for from in is my of on or the to was with your Mr. Mrs. Ms. Dr. St.";
    let [before, line] = [before, line].map(|line| TAG.replace_all(line, ""));
    let last_word = before.split_whitespace().next_back().unwrap_or_default();
    let mut letters = line.chars();
    letters.next().is_some_and(char::is_uppercase)
        && letters.next().is_some_and(char::is_lowercase)
        && !among(OPEN_ENDS, last_word)
}

pub fn ends_turn(line: &str) -> bool {
    let text = TAG.replace_all(line, "");
    let ending = text.trim_end_matches(['"', '\'', '”', '’', ' ']);
    let is_title = ending.rsplit(' ').next().is_some_and(|word| ["Mr.", "Mrs.", "Ms.", "Dr.", "St."].contains(&word));
    !text.contains(char::is_alphanumeric)
        || (ending.ends_with(['.', '!', '?', ']', ')', '♪', '♫', '#', '*', '。', '！', '？']) && !is_title)
}
