//! Times on English's twelve-hour clock. A model drops the "am" of "12:15 am", which makes it noon, so
//! it is given "00:15".

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

/// The place of each time that the 24-hour clock writes with another hour, and how it does.
pub fn on_the_24_hour_clock(text: &str) -> Vec<(Range<usize>, String)> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        let clock = r"(?-u:\b)(1[0-2]|0?[1-9])((?:[:.][0-5][0-9]){0,2})";
        let until = r"(?:\s?[-–]\s?|\s(?:to|and|until|or)\s)";
        Regex::new(&format!(r"(?:{clock}{until})?{clock}\s?(?i:([ap])(?:\.m\.?|m(?-u:\b)))")).expect("it is valid")
    });
    let mut times = Vec::new();
    for found in TIME.captures_iter(text) {
        let (all, is_pm) = (found.get_match(), found[5].eq_ignore_ascii_case("p"));
        // The minutes of "13:05 pm" are no hour.
        if text[..all.start()].ends_with([':', '.', ',']) {
            continue;
        }
        let hour = |group: usize| found[group].parse::<u8>().unwrap_or(0) % 12;
        let time = |group: usize| {
            let minutes = Some(found[group + 1].replace('.', ":")).filter(|minutes| !minutes.is_empty());
            format!("{:02}{}", hour(group) + 12 * u8::from(is_pm), minutes.as_deref().unwrap_or(":00"))
        };
        if !is_pm && hour(3) > 0 {
            continue;
        }
        // Both ends of "7-9 pm" are in the evening, but not those of "11-1 pm".
        if let Some(first) = found.get(1).filter(|_| hour(1) <= hour(3)) {
            times.push((first.start()..first.end() + found[2].len(), time(1)));
        }
        let ends_sentence = all.as_str().ends_with('.') && all.end() == text.len();
        times.push((found.get(3).map_or(0, |hour| hour.start())..all.end() - usize::from(ends_sentence), time(3)));
    }
    times
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_hours_that_differ_are_rewritten() {
        let text = "At 12:15 am, 12 A.M., 12:30pm, 7.05 p.m. or 9 am; 7–9 PM; 11-1 pm; 2 amps; 13:05 pm; by 6 p.m.";
        let times: Vec<_> =
            on_the_24_hour_clock(text).into_iter().map(|(at, it)| format!("{}={it}", &text[at])).collect();
        let expected =
            "12:15 am=00:15|12 A.M.=00:00|12:30pm=12:30|7.05 p.m.=19:05|7=19:00|9 PM=21:00|1 pm=13:00|6 p.m=18:00";
        assert_eq!(times.join("|"), expected);
    }
}
