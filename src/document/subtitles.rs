//! SubRip and WebVTT. The cues of a sentence make one slot, with their timings as breaks in it.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{Escape, Parsed, inline::Inline, lines, trimmed};
use crate::prose::TagKind;

/// Captions with no full stops would otherwise be one sentence.
const MOST_CUES: usize = 6;
/// A longer silence ends a sentence.
const LONGEST_PAUSE_SECONDS: f64 = 4.0;

static TIMING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^((?:\d+:)?\d+:\d+[.,]\d+)\s*-->\s*((?:\d+:)?\d+:\d+[.,]\d+)").expect("it is valid"));
/// A tag with its name, a position such as `{\an8}`, or an entity.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"<(/?)([A-Za-z0-9]+)[^<>]*>|\{\\[^{}]*\}|&(amp|lt|gt|nbsp|lrm|rlm);").expect("it is valid")
});

struct Cue<'a> {
    seconds: [f64; 2],
    lines: &'a [Range<usize>],
}

fn cues<'a>(source: &str, lines: &'a [Range<usize>], is_vtt: bool) -> Parsed<Vec<Cue<'a>>> {
    let text = |line: &Range<usize>| &source[line.clone()];
    let seconds =
        |time: &str| time.replace(',', ".").split(':').fold(0.0, |sum, part| 60.0 * sum + part.parse().unwrap_or(0.0));
    let mut cues = Vec::new();
    for block in lines.split(Range::is_empty).filter(|block| !block.is_empty()) {
        let timings: Vec<usize> = (0..block.len()).filter(|&line| text(&block[line]).contains("-->")).collect();
        let is_note =
            is_vtt && ["WEBVTT", "NOTE", "STYLE", "REGION"].iter().any(|word| text(&block[0]).starts_with(word));
        if !is_note && timings.first().is_none_or(|&first| first > 1) {
            return Err((block[0].start, "a cue has no timing, such as 00:00:01,000 --> 00:00:02,500".into()));
        }
        for (index, &line) in timings.iter().enumerate() {
            let times = TIMING.captures(text(&block[line]));
            let times = times.ok_or_else(|| {
                (block[line].start, "this is no timing, such as 00:00:01,000 --> 00:00:02,500".into())
            })?;
            // Some files have no blank line between cues.
            let is_numbered = |next: usize| next > line + 1 && text(&block[next - 1]).parse::<u64>().is_ok();
            let end = timings.get(index + 1).map_or(block.len(), |&next| next - usize::from(is_numbered(next)));
            cues.push(Cue { seconds: [seconds(&times[1]), seconds(&times[2])], lines: &block[line + 1..end] });
        }
    }
    Ok(cues)
}

pub fn parse(source: &str) -> Parsed {
    let lines: Vec<_> = lines(source).map(|line| trimmed(source, line)).collect();
    let is_vtt = lines.first().is_some_and(|first| source[first.clone()].starts_with("WEBVTT"));
    let escape = if is_vtt { Escape::Html } else { Escape::SubRip };
    let (mut slots, mut inline, mut count, mut last_end) = (Vec::new(), Inline::default(), 0, 0.0);
    for cue in cues(source, &lines, is_vtt)? {
        count += 1;
        for (index, line) in cue.lines.iter().enumerate() {
            let words = without_edge_markup(source, line.clone());
            let (text, has_markup) = (&source[words.clone()], MARKUP.is_match(&source[words.clone()]));
            let is_late = index == 0 && (count > MOST_CUES || cue.seconds[0] - last_end > LONGEST_PAUSE_SECONDS);
            // A dash or a voice starts another speaker, and brackets a sound.
            if is_late || text.starts_with(['-', '–', '—', '[', '♪']) || source[line.clone()].starts_with("<v") {
                slots.extend(inline.finish(escape.clone()));
                count = 1;
            }
            // Tags within a line must stay whole, so then none is left in the break.
            let words = if has_markup { line.clone() } else { words };
            if let Some(end) = inline.end() {
                let is_plain_wrap = index > 0 && source[end..words.start].trim().is_empty();
                inline.tag(if is_plain_wrap { TagKind::Wrap } else { TagKind::Break }, " ", end..words.start);
            }
            add_line(source, words, is_vtt, &mut inline);
            let ending = MARKUP.replace_all(text, "");
            let ending = ending.trim_end_matches(['"', '\'', '”', '’', ')', ' ']);
            if ending.ends_with(['.', '!', '?', ']', '♪', '。', '！', '？']) && !is_title(ending) {
                slots.extend(inline.finish(escape.clone()));
                count = 0;
            }
        }
        last_end = cue.seconds[1];
    }
    slots.extend(inline.finish(escape));
    Ok(slots)
}

fn is_title(text: &str) -> bool {
    text.rsplit(' ').next().is_some_and(|word| ["Mr.", "Mrs.", "Ms.", "Dr.", "St."].contains(&word))
}

fn without_edge_markup(source: &str, line: Range<usize>) -> Range<usize> {
    let tags = MARKUP.find_iter(&source[line.clone()]).filter(|found| !found.as_str().starts_with('&'));
    let tags: Vec<_> = tags.map(|found| found.start() + line.start..found.end() + line.start).collect();
    let start = tags.iter().fold(line.start, |start, tag| if tag.start == start { tag.end } else { start });
    let end = tags.iter().rev().fold(line.end, |end, tag| if tag.end == end { tag.start } else { end });
    trimmed(source, start..end.max(start))
}

fn add_line(source: &str, line: Range<usize>, is_vtt: bool, inline: &mut Inline) {
    let mut done = line.start;
    for found in MARKUP.captures_iter(&source[line.clone()]) {
        let range = found.get_match().start() + line.start..found.get_match().end() + line.start;
        inline.text(&source[done..range.start], done..range.start);
        done = range.end;
        match (found.get(2).map(|name| name.as_str()), found.get(3).map(|entity| entity.as_str())) {
            (Some(name), _) if &found[1] == "/" => inline.close(name, range, None),
            (Some(name), _) if inline.depth() < super::MAX_NESTING => inline.open(name, range),
            (_, Some(_)) if !is_vtt => inline.text(&found[0], range),
            (_, Some("amp")) => inline.text("&", range),
            (_, Some("lt")) => inline.text("<", range),
            (_, Some("gt")) => inline.text(">", range),
            (_, Some("nbsp")) => inline.text("\u{a0}", range),
            _ => inline.tag(TagKind::Mark, "", range),
        }
    }
    inline.text(&source[done..line.end], done..line.end);
}
