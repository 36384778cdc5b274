//! SubRip and WebVTT. The cues of a sentence make one run, and its translation is shared out again.

mod cues;
mod turns;

use std::{ops::Range, sync::LazyLock};

use cues::Cue;
use regex::Regex;
use turns::{SPEAKER, ends_turn, starts_sentence, starts_turn};

use super::{
    Parsed, Purpose,
    collector::Collector,
    html::text_with_references,
    layout::Found,
    lines, plain,
    strings::{Form, SEPARATOR, Strings},
    token::{Kind, Syntax},
    trimmed, without_bom,
};
use crate::prose::shifted;

/// Captions with no full stops would otherwise be one sentence.
const MOST_CUES: usize = 6;
/// A longer silence ends a sentence.
const LONGEST_PAUSE_SECONDS: f64 = 4.0;
/// Rolling captions follow each other with no more of a gap than this, and show at most so many lines.
const ROLLING_GAP_SECONDS: f64 = 1.0;
const MOST_ROLLING_LINES: usize = 4;

/// A tag, a time within a cue, or a style such as `{\an8}`.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"</?[A-Za-z][^<>\n\x00]*>|<[0-9]+:[0-9:.]+>|\{(?:\\|[A-Za-z]:)[^{}\n\x00]*\}").expect("it is valid")
});

pub fn parse(source: &str, purpose: &Purpose) -> Parsed<Found> {
    if let Some(at) = source.find(SEPARATOR) {
        return Err((at, "this is not text".into()));
    }
    let is_vtt = without_bom(source).trim_start().starts_with("WEBVTT");
    let mut strings = Strings::default();
    if let Some((to, stated)) = purpose.to.as_ref().zip(stated_language(source)).filter(|_| is_vtt) {
        strings.fix(stated, to);
    }
    let shown = extract(source, &cues::cues(source, is_vtt)?, &mut strings);

    let mut out = Collector::new(&strings.text, Syntax::Cue { is_vtt });
    let (mut count, mut last_end, mut last_line) = (0, None, "");
    for (string, follows_pause) in shown {
        count += 1;
        for (index, line) in lines(&strings.text[string.clone()]).enumerate() {
            let line = trimmed(&strings.text, shifted(&line, string.start));
            let text = &strings.text[line.clone()];
            let before = std::mem::replace(&mut last_line, text);
            if (index == 0 && (follows_pause || count > MOST_CUES || starts_sentence(before, text)))
                || starts_turn(before, text)
            {
                out.end_run();
                (count, last_end) = (1, None);
            }
            last_end = read_line(&mut out, line, last_end);
            count *= usize::from(last_end.is_some());
        }
    }
    Ok(Found { runs: out.finish(), strings: Some(strings), ..Found::default() })
}

/// The place of the value in a header's `Language: en`.
fn stated_language(source: &str) -> Option<Range<usize>> {
    let mut header = lines(source).take_while(|line| !line.is_empty() && !source[line.clone()].contains("-->"));
    header
        .find(|line| source[line.clone()].starts_with("Language:"))
        .map(|line| trimmed(source, line.start + 9..line.end))
}

/// Takes out the text of each cue. Returns each string's place, and whether a pause comes before it.
///
/// Rolling captions show a line again, above the next one. Such a line is translated once.
fn extract(source: &str, cues: &[Cue], strings: &mut Strings) -> Vec<(Range<usize>, bool)> {
    // YouTube says when each word is spoken, as in `we<00:00:01.300><c> bake</c>`. No word of a translation is.
    static WORD_TIMES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"<[0-9:.]+><c>", r"<[0-9:.]+>|</?c(?:\.[^<>]*)?>"].map(|pattern| Regex::new(pattern).expect("it is valid"))
    });
    let has_word_times = WORD_TIMES[0].is_match(source);
    let without_times = |text| if has_word_times { WORD_TIMES[1].replace_all(text, "") } else { text.into() };
    let words = |line: &Range<usize>| without_times(&source[line.clone()]).trim().to_owned();
    let repeated = |index: usize| {
        let Some([last, cue]) = index.checked_sub(1).and_then(|last| cues.get(last..=index)) else { return 0 };
        let most = last.lines.len().min(cue.lines.len()).min(MOST_ROLLING_LINES);
        let rolls = |count: &usize| {
            last.lines[last.lines.len() - count..].iter().map(words).eq(cue.lines[..*count].iter().map(words))
        };
        let is_at_once = (cue.seconds[0] - last.seconds[1]).abs() <= ROLLING_GAP_SECONDS;
        (1..=most).rev().filter(|_| is_at_once).find(rolls).unwrap_or(0)
    };
    // Where few lines come again, they are said again.
    let repeated: Vec<usize> = (0..cues.len()).map(repeated).collect();
    let is_rolling = has_word_times || 3 * repeated.iter().filter(|&&lines| lines > 0).count() >= cues.len();
    let repeated = |index: usize| repeated.get(index).copied().filter(|_| is_rolling).unwrap_or(0);
    // The index of the string of each line of the last cue.
    let (mut shown, mut on_screen, mut last_end) = (Vec::new(), Vec::new(), 0.0);
    for (index, cue) in cues.iter().enumerate() {
        let (old, new) = cue.lines.split_at(repeated(index));
        on_screen.drain(..on_screen.len() - old.len());
        old.iter().zip(&on_screen).for_each(|(line, &string)| strings.replace(line.clone(), Form::Echo(string)));

        let is_by_line = repeated(index + 1) > 0;
        let is_next_line = |a: &Range<usize>, b: &Range<usize>| source[a.end..b.start].matches('\n').count() <= 1;
        for lines in new.chunk_by(|a, b| !is_by_line && is_next_line(a, b)) {
            let field = lines[0].start..lines[lines.len() - 1].end;
            on_screen.extend(lines.iter().map(|_| strings.count()));
            let string = strings.push(&without_times(&source[field.clone()]), field, Form::Cue);
            shown.push((string, cue.seconds[0] - last_end > LONGEST_PAUSE_SECONDS));
            last_end = cue.seconds[1];
        }
    }
    shown
}

/// Adds a line to a run that has reached `last_end`. Returns where the run ends now, if it goes on.
fn read_line(out: &mut Collector<'_>, line: Range<usize>, last_end: Option<usize>) -> Option<usize> {
    /// Sounds are in brackets, and songs between notes.
    static MARKUP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r"{}|[\[\]()♪♫]|^[#*]|[#*]$", TAG.as_str())).expect("it is valid"));
    let source = out.source;
    let inner = without_edge_tags(source, line.clone());
    // Tags within a line must stay whole, so then none is left in the break.
    let words = if TAG.is_match(&source[inner.clone()]) { line } else { inner.clone() };
    if let Some(end) = last_end {
        let is_wrap = source[end..words.start].trim().is_empty();
        out.push(if is_wrap { Kind::Wrap } else { Kind::CueBreak }, end..words.start);
    }
    let speaker = shifted(&(0..SPEAKER.find(&source[inner.clone()]).map_or(0, |found| found.end())), inner.start);
    read_markup(out, words.start..speaker.start, &MARKUP);
    if !speaker.is_empty() {
        out.push(Kind::Break, speaker.clone());
    }
    read_markup(out, speaker.end..words.end, &MARKUP);

    if ends_turn(&source[inner]) {
        out.end_run();
        return None;
    }
    Some(words.end)
}

fn without_edge_tags(source: &str, line: Range<usize>) -> Range<usize> {
    let tags: Vec<_> = TAG.find_iter(&source[line.clone()]).map(|found| shifted(&found.range(), line.start)).collect();
    let start = tags.iter().fold(line.start, |start, tag| if tag.start == start { tag.end } else { start });
    let end = tags.iter().rev().fold(line.end, |end, tag| if tag.end == end { tag.start } else { end });
    trimmed(source, start..end.max(start))
}

fn read_markup(out: &mut Collector<'_>, range: Range<usize>, markup: &Regex) {
    let mut done = range.start;
    for found in markup.find_iter(&out.source[range.clone()]) {
        let (raw, own) = (found.as_str(), shifted(&found.range(), range.start));
        text_with_references(out, std::mem::replace(&mut done, own.end)..own.start);
        match raw.as_bytes() {
            [b'<', b'0'..=b'9', ..] | [b'{', ..] => out.push(Kind::Mark, own),
            // A class follows its tag's name after a full stop.
            [b'<', b'c' | b'v' | b'i' | b'b' | b'u', b'.', ..] => out.open(&raw[1..2], own, Kind::Break),
            [b'<', ..] => plain::tag(out, own, Kind::Break),
            [0] => out.push(Kind::CueBreak, own),
            _ => out.push(Kind::Break, own),
        }
    }
    text_with_references(out, done..range.end);
}

pub fn read_fragment(out: &mut Collector<'_>) {
    /// A blank line would end its cue.
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"{}|(?:^|[\n\x00])\s*[\n\x00]|\n\s*$|\x00|-->", TAG.as_str())).expect("it is valid")
    });
    read_markup(out, 0..out.source.len(), &MARKUP);
}
