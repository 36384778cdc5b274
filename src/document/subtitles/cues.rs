//! Finds the cues of SubRip and WebVTT by their timings, since real files put blank lines anywhere.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use crate::document::{Parsed, lines, trimmed};

const NO_TIMING: &str = "a cue has no timing, such as 00:00:01,000 --> 00:00:02,500";

pub struct Cue {
    pub seconds: [f64; 2],
    /// Those that are not blank.
    pub lines: Vec<Range<usize>>,
}

fn timing(line: &str) -> Option<[f64; 2]> {
    static TIMING: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"(-?[0-9]+(?: ?: ?[0-9]+){1,2})(?:[.,:]([0-9]*))?";
        Regex::new(&format!(r"^{time}\s*-->\s*{time}")).expect("it is valid")
    });
    let times = line.contains("-->").then(|| TIMING.captures(line))??;
    Some([1, 3].map(|group| {
        let whole = times[group].split(':').fold(0.0, |sum, part| 60.0 * sum + part.trim().parse().unwrap_or(0.0));
        whole + times.get(group + 1).and_then(|part| format!("0.{}", part.as_str()).parse().ok()).unwrap_or(0.0)
    }))
}

fn is_number(line: &str) -> bool {
    let line = line.trim_start_matches('\u{feff}');
    !line.is_empty() && line.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether a line was meant for a timing.
fn has_two_times(line: &str) -> bool {
    static TIMES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[0-9:.,]*[0-9]\s*(?:-->|[-–—=]*[>→]\s*[0-9]+:[0-9])").expect("it is valid"));
    TIMES.is_match(line)
}

pub fn cues(source: &str, is_vtt: bool) -> Parsed<Vec<Cue>> {
    // Each line that is not blank, and whether a blank one comes before it.
    let (mut filled, mut follows_blank) = (Vec::new(), true);
    for line in lines(source).map(|line| trimmed(source, line)) {
        let follows_blank = std::mem::replace(&mut follows_blank, line.is_empty());
        filled.extend((!line.is_empty()).then_some((line, follows_blank)));
    }
    let text = |index: usize| filled.get(index).map_or("", |(line, _)| &source[line.clone()]);
    let starts_block = |index: usize| filled.get(index).is_none_or(|(_, follows_blank)| *follows_blank);

    let (mut cues, mut is_in_note, mut last_number) = (Vec::<Cue>::new(), false, None);
    for (index, (line, _)) in filled.iter().enumerate() {
        let is_note =
            || ["NOTE", "STYLE", "REGION"].contains(&text(index).split_whitespace().next().unwrap_or_default());
        is_in_note = if starts_block(index) { is_vtt && is_note() } else { is_in_note };
        if let Some(seconds) = timing(text(index)) {
            is_in_note = false;
            cues.push(Cue { seconds, lines: Vec::new() });
        } else if is_in_note {
        } else if has_two_times(text(index)) {
            let is_numbered = index > 0 && is_number(text(index - 1));
            return Err((filled[index - usize::from(is_numbered)].0.start, NO_TIMING.into()));
        } else if timing(text(index + 1)).is_some()
            && (is_number(text(index)) || (is_vtt && starts_block(index) && !starts_block(index + 1)))
        {
            last_number = text(index).parse::<u64>().ok();
        } else {
            // The next cue's number, with text right after it.
            let is_next = last_number.is_some_and(|last| text(index).parse() == Ok(last.saturating_add(1)));
            if is_next && starts_block(index) && !starts_block(index + 1) && !has_two_times(text(index + 1)) {
                return Err((line.start, NO_TIMING.into()));
            }
            cues.last_mut().into_iter().for_each(|cue| cue.lines.push(line.clone()));
        }
    }
    match filled.first() {
        Some((first, _)) if cues.is_empty() && !is_vtt => Err((first.start, NO_TIMING.into())),
        _ => Ok(cues),
    }
}
