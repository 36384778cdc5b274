//! Moves tags from a source's words to the words of its translation.

use std::ops::Range;

use super::{Link, Linked, OBJECT, Tag, TagKind};

/// `parts` links each translated part, in order. The text between them was copied.
pub fn place(tags: &[Tag], translation: &Linked, parts: &[Link]) -> Vec<Tag> {
    let mut placed = tags.to_vec();
    let mut by_source: Vec<usize> = (0..translation.links.len()).collect();
    by_source.sort_by_key(|&word| translation.links[word].source.start);
    let mut words = Words {
        text: &translation.text,
        links: &translation.links,
        by_source,
        owners: vec![None; translation.links.len()],
    };

    // The tags around the present one, each with its words.
    let mut around: Vec<(usize, Range<usize>)> = Vec::new();
    let mut inside_parts = Vec::new();
    // After a first model, on the way through English, the tags are in another order.
    let mut in_order: Vec<(usize, &Tag)> = tags.iter().enumerate().collect();
    in_order.sort_by_key(|(_, tag)| tag.range.start);
    for (index, tag) in in_order {
        let part = parts.partition_point(|part| part.source.end <= tag.range.start);
        let estimate = estimate(tag.range.start, part, parts);
        placed[index].range = match tag.kind {
            TagKind::Around => {
                while around.pop_if(|(outer, _)| tags[*outer].range.end < tag.range.end).is_some() {}
                let (parent, room) =
                    around.last().map_or((None, 0..words.links.len()), |(outer, room)| (Some(*outer), room.clone()));
                let is_all = parent.is_some_and(|parent| tags[parent].range == tag.range);
                let own = if is_all { room } else { words.best_run(&tag.range, estimate, parent, room) };
                words.owners[own.clone()].fill(Some(index));
                around.push((index, own.clone()));
                words.bytes(own)
            }
            TagKind::Object | TagKind::Number(_) => {
                let own = words
                    .near(&tag.range)
                    .map(|word| &words.links[word])
                    .find(|link| link.source == tag.range && &translation.text[link.target.clone()] == OBJECT);
                placed[index].kind = if own.is_some() { tag.kind } else { TagKind::Dropped };
                own.map_or(0..0, |link| link.target.clone())
            }
            TagKind::Dropped => 0..0,
            _ if parts.get(part).is_some_and(|part| part.source.start < tag.range.end) => {
                inside_parts.push((part, index, estimate));
                continue;
            }
            _ => estimate..estimate + tag.range.len(),
        };
    }
    for breaks in inside_parts.chunk_by(|a, b| a.0 == b.0) {
        share_out(breaks, &parts[breaks[0].0].target, &words, &mut placed);
    }
    placed
}

/// Where an offset goes: exactly if it was copied, and else to the same share of its part.
fn estimate(offset: usize, part: usize, parts: &[Link]) -> usize {
    match (parts.get(part).filter(|part| part.source.start <= offset), part.checked_sub(1)) {
        (Some(Link { source, target }), _) => target.start + (offset - source.start) * target.len() / source.len(),
        (None, Some(before)) => parts[before].target.end + offset - parts[before].source.end,
        (None, None) => offset,
    }
}

struct Words<'a> {
    text: &'a str,
    links: &'a [Link],
    by_source: Vec<usize>,
    /// The innermost tag around each.
    owners: Vec<Option<usize>>,
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Words<'_> {
    fn word(&self, index: usize) -> &str {
        &self.text[self.links[index].target.clone()]
    }

    /// The words that came of some of the source.
    fn near(&self, source: &Range<usize>) -> impl Iterator<Item = usize> {
        let first = self.by_source.partition_point(|&word| self.links[word].source.start < source.start);
        // A tag may start inside a word.
        let earlier =
            self.by_source[..first].iter().rev().take_while(|&&word| self.links[word].source.end > source.start);
        earlier
            .chain(self.by_source[first..].iter().take_while(|&&word| self.links[word].source.start < source.end))
            .copied()
    }

    /// The run of free words that has the most of a tag's own, less the others in it.
    fn best_run(
        &self,
        source: &Range<usize>,
        estimate: usize,
        parent: Option<usize>,
        room: Range<usize>,
    ) -> Range<usize> {
        // An object from outside of the tag may be a link of its own.
        let is_stranger = |word: usize| self.word(word) == OBJECT && !overlap(&self.links[word].source, source);
        let is_free = |word: &usize| room.contains(word) && self.owners[*word] == parent && !is_stranger(*word);
        let is_word = |word: &usize| self.word(*word).contains(char::is_alphanumeric) || self.word(*word) == OBJECT;
        let own: Vec<usize> = self.near(source).filter(is_free).collect();
        let Some((&first, &last)) = own.iter().min().zip(own.iter().max()).filter(|_| own.iter().any(is_word)) else {
            // No word came of it, so it takes the free one nearest to where it should be.
            let middle = self.links.partition_point(|link| link.target.end <= estimate).clamp(room.start, room.end);
            let nearest =
                (0..8).flat_map(|step| [middle + step, middle.wrapping_sub(step + 1)]).filter(is_free).find(is_word);
            return nearest.map_or(room.start..room.start, |word| word..word + 1);
        };
        let (mut best, mut present) = ((0, first..first), (0, first));
        for word in first..=last {
            present.0 += if overlap(&self.links[word].source, source) { 3 } else { -2 };
            if present.0 <= 0 || !is_free(&word) {
                present = (0, word + 1);
            } else if present.0 > best.0 {
                best = (present.0, present.1..word + 1);
            }
        }
        best.1
    }

    fn bytes(&self, words: Range<usize>) -> Range<usize> {
        let start = self
            .links
            .get(words.start)
            .map_or(self.links.last().map_or(0, |last| last.target.end), |first| first.target.start);
        start..if words.is_empty() { start } else { self.links[words.end - 1].target.end }
    }
}

/// Gives the breaks and marks of one part, each a tag's index and its estimate, gaps in order.
fn share_out(tags: &[(usize, usize, usize)], part: &Range<usize>, words: &Words<'_>, placed: &mut [Tag]) {
    let first = words.links.partition_point(|link| link.target.start < part.start);
    let count = words.links[first..].partition_point(|link| link.target.end <= part.end);
    let has_breaks = tags.iter().any(|tag| placed[tag.1].kind == TagKind::Break);
    // French sets some punctuation off by a space, and a tag cannot reach from one cue into the next.
    let may_part = |&next: &usize| {
        let is_in_tag = words.owners[next - 1].is_some() && words.owners[next].is_some();
        !(words.word(next).starts_with(['?', '!', ':', ';', '»', '%'])
            || words.word(next - 1) == "«"
            || (has_breaks && is_in_tag))
    };
    let gap = |next: usize| words.links[next - 1].target.end..words.links[next].target.start;
    let mut gaps: Vec<Range<usize>> = (first + 1..first + count).filter(may_part).map(gap).collect();
    // Only a script without spaces is broken where it has none.
    if gaps.iter().any(|gap| !gap.is_empty()) || gaps.len() < 4 {
        gaps.retain(|gap| !gap.is_empty());
    }
    let (mut next, mut breaks_left) = (0, tags.iter().filter(|tag| placed[tag.1].kind == TagKind::Break).count());
    for &(_, index, estimate) in tags {
        let tag = &mut placed[index];
        breaks_left -= usize::from(tag.kind == TagKind::Break);
        let allowed = next..gaps
            .len()
            .saturating_sub(breaks_left)
            .max((next + 1).min(gaps.len()) * usize::from(tag.kind == TagKind::Break));
        match (allowed.min_by_key(|&gap| gaps[gap].start.abs_diff(estimate)), tag.kind) {
            (Some(gap), TagKind::Break | TagKind::Wrap) => (tag.range, next) = (gaps[gap].clone(), gap + 1),
            (Some(gap), _) => (tag.range, next) = (gaps[gap].start..gaps[gap].start, gap),
            (None, TagKind::Wrap) => *tag = Tag { kind: TagKind::Dropped, range: part.end..part.end },
            (None, _) => {
                let at = if breaks_left > 0 && next < gaps.len() { gaps[next].start } else { part.end };
                tag.range = at..at;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prose::words;

    /// The text of each tag, when the source's words come out in the given order.
    fn moved(source: &str, tags: &[(TagKind, &str)], order: &[usize]) -> Vec<String> {
        let (all, mut out) = (words(source).collect::<Vec<_>>(), Linked::default());
        for &word in order {
            out.text += if out.text.is_empty() { "" } else { " " };
            out.push_word(&source[all[word].clone()], all[word].clone());
        }
        let tag = |&(kind, text): &(TagKind, &str)| {
            let start = source.find(text).unwrap();
            Tag { kind, range: start..start + if kind == TagKind::Around { text.len() } else { 1 } }
        };
        let part = Link { source: 0..source.len(), target: 0..out.text.len() };
        let text = |tag: Tag| match tag.kind {
            TagKind::Around => out.text[tag.range].to_owned(),
            kind => format!("{kind:?} {}", &out.text[..tag.range.start]),
        };
        place(&tags.iter().map(tag).collect::<Vec<_>>(), &out, &[part]).into_iter().map(text).collect()
    }

    #[test]
    fn tags_follow_their_words_and_stay_nested() {
        let tags = [(TagKind::Around, "big red"), (TagKind::Around, "red"), (TagKind::Around, "car")];
        assert_eq!(moved("a big red car came", &tags, &[0, 3, 2, 1, 4]), ["red big", "red", "car"]);
        assert_eq!(moved("a big red car came", &tags, &[0, 1, 3, 2, 4]), ["big car red", "red", "came"]);
    }

    #[test]
    fn breaks_keep_their_order_and_go_before_wraps() {
        let tags = [(TagKind::Wrap, " b"), (TagKind::Break, " c"), (TagKind::Break, " d")];
        assert_eq!(moved("a b c d", &tags, &[3, 2, 1, 0]), ["Wrap d", "Break d c", "Break d c b"]);
        assert_eq!(moved("a b c d", &tags, &[3, 2, 1]), ["Dropped d c b", "Break d", "Break d c"]);
    }
}
