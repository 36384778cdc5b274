//! Signs that a translation has gone wrong.

use std::{collections::HashSet, ops::Range, sync::LazyLock};

use regex::Regex;

/// Whether some run comes again and again, for longer than prose has it.
pub fn has_loop<T: PartialEq>(items: &[T]) -> bool {
    (1..=32.min(items.len() / 3)).any(|period| {
        let repeats: Vec<bool> = items.iter().zip(&items[period..]).map(|(a, b)| a == b).collect();
        let runs = repeats.split(|repeats| !repeats);
        runs.map(|run| 1 + run.len() / period).any(|times| times >= 3 && times * period >= 8)
    })
}

/// A text's length, in which a character that stands for a syllable or a word counts for more.
pub fn width(text: &str) -> usize {
    let of_char = |c| match c {
        '\u{1200}'..='\u{137f}' | '\u{3040}'..='\u{30ff}' => 2,
        '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' => 3,
        _ => 1,
    };
    text.chars().map(of_char).sum()
}

/// The greatest [`width`] of a translation. More is invention. A model that has run away on a text
/// `is_suspect`, and gets less room.
pub fn longest_translation(source: &str, is_suspect: bool) -> usize {
    if is_suspect { 3 * width(source) / 2 + 8 } else { 2 * width(source) + 32 }
}

/// The length of the bullets or a section number that `output` starts with and `source` does not have.
pub fn invented_marker(source: &str, output: &str) -> usize {
    let Some((first, _)) = output.split_once(' ') else { return 0 };
    let is_section = first.contains('.')
        && first.chars().all(|c| c.is_ascii_digit() || c == '.')
        && first.starts_with(char::is_numeric);
    let is_invented = if is_section {
        first.len() > 3 && !source.contains(char::is_numeric)
    } else {
        ["•", "-", "–"].contains(&first) && !source.starts_with(['•', '-', '–', '—'])
    };
    if is_invented { output.len() - output.trim_start_matches(&output[..=first.len()]).len() } else { 0 }
}

/// The numbers of `source` that `output` lacks. Languages group and point their digits differently,
/// spell small numbers out, and count hours to 24, so none of that is a change.
pub fn changed_numbers(source: &str, output: &str) -> Vec<Range<usize>> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?<digits>[0-9]+(?:[.,:][0-9]+)*)(?<hour>(?i: ?[ap]\.?m\b))?").expect("it is valid")
    });
    let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
    let groups: Vec<&str> = output.split(|c: char| !c.is_ascii_digit()).filter(|group| !group.is_empty()).collect();
    let runs: HashSet<String> = (1..=6).flat_map(|count| groups.windows(count).map(<[_]>::concat)).collect();
    let source_digits = digits(source);
    let has_a_stranger = groups.iter().any(|group| !source_digits.contains(group));

    let numbers = NUMBER
        .captures_iter(source)
        .filter(|found| found.name("hour").is_none())
        .filter_map(|found| found.name("digits"));
    let is_changed =
        |number: &str| !runs.contains(&digits(number)) && !number.contains(':') && (number.len() > 2 || has_a_stranger);
    numbers.filter(|number| is_changed(number.as_str())).map(|number| number.range()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loops_are_found_and_short_echoes_are_not() {
        assert!(has_loop(&[&[9, 8][..], &[1, 2].repeat(4), &[7]].concat()));
        assert!(!has_loop(&[4, 4, 4, 1, 2, 3, 4, 1, 2, 3, 4]));
    }

    #[test]
    fn a_marker_is_invented_only_if_the_source_has_none() {
        let pairs = [("Size", "3.2.2 Taille"), ("Size", "• Taille"), ("3.2 kg", "3.20 kg"), ("First", "1. Mai")];
        assert_eq!(pairs.map(|(source, output)| invented_marker(source, output)), [6, 4, 0, 0]);
    }

    #[test]
    fn only_real_changes_of_a_number_count() {
        let changed = |source: &'static str, output| {
            changed_numbers(source, output).into_iter().map(|range| &source[range]).collect::<Vec<_>>()
        };
        assert_eq!(changed("1,200.5 kg by 3 men at 7 p.m.", "1 200,5 kg par trois hommes à 7 h"), [""; 0]);
        assert_eq!(changed("Order 7300224918 of 2018", "Commande 730024918 de 2018"), ["7300224918"]);
        assert_eq!(changed("He is 41.", "Il a 42 ans."), ["41"]);
    }
}
