//! Times on English's twelve-hour clock. A model drops the "am" of "12:15 am", which makes it noon.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

/// The times of `source` that `output` has on neither clock, each as the 24-hour clock writes it.
pub fn changed_times(source: &str, output: &str) -> Vec<(Range<usize>, String)> {
    /// A number, with any minutes, so that those are not taken for an hour.
    static CLOCK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([0-9]+)(?:(?:[:.]|\s?h(?:eures)?\s?)[0-9]{2})?").expect("it is valid"));
    let mut times = on_the_24_hour_clock(source);
    if !times.is_empty() {
        let kept: Vec<String> = on_the_24_hour_clock(output).into_iter().map(|(_, time)| time).collect();
        let hours: Vec<u8> = CLOCK.captures_iter(output).filter_map(|found| found[1].parse().ok()).collect();
        times.retain(|(_, time)| {
            !kept.contains(time) && !hours.iter().any(|hour| time.starts_with(&format!("{hour:02}")))
        });
    }
    times
}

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
        let differs = |group: usize| is_pm == (hour(group) > 0);
        // Both ends of "7-9 pm" are in the evening, but not those of "11-1 pm".
        if let Some(first) = found.get(1).filter(|_| hour(1) <= hour(3) && differs(1)) {
            times.push((first.start()..first.end() + found[2].len(), time(1)));
        }
        let ends_sentence = all.as_str().ends_with('.') && all.end() == text.len();
        let last = found.get(3).map_or(0, |hour| hour.start())..all.end() - usize::from(ends_sentence);
        times.extend(differs(3).then(|| (last, time(3))));
    }
    times
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_may_come_out_on_either_clock() {
        let changed = |output| changed_times("From 12:15 am to 7 pm", output).len();
        assert_eq!(
            ["de 0 h 15 à 19h00", "12:15 a.m. - 7 PM", "de 12 h 15 à 19 h", "de 12 h 00 à 7 h"].map(changed),
            [0, 0, 1, 2]
        );
    }

    #[test]
    fn only_hours_that_differ_are_rewritten() {
        let text = "At 12:15 am, 12 A.M., 12:30pm, 7.05 p.m. or 9 am; 7–9 PM; 11-1 pm; 2 amps; 13:05 pm; by 6 p.m.";
        let times: Vec<_> =
            on_the_24_hour_clock(text).into_iter().map(|(at, it)| format!("{}={it}", &text[at])).collect();
        let expected = "12:15 am=00:15|12 A.M.=00:00|7.05 p.m.=19:05|7=19:00|9 PM=21:00|1 pm=13:00|6 p.m=18:00";
        assert_eq!(times.join("|"), expected);
    }
}
