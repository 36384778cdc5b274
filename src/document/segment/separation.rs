//! Finds the inline elements that are no part of one sentence, such as the links of a menu.

use super::grouping::Piece;
use crate::document::token::Kind;

/// Puts breaks between such elements. Tags around all that lies between two breaks, or around a
/// break, become breaks themselves: they need not follow any word.
pub fn separate(source: &str, pieces: Vec<Piece>) -> Vec<Piece> {
    let mut cuts = junctions(source, &pieces).into_iter().peekable();
    let mut out = Vec::with_capacity(pieces.len());
    for (index, piece) in pieces.into_iter().enumerate() {
        out.extend(cuts.next_if_eq(&index).map(|_| Piece::new(Kind::Break, piece.range.start..piece.range.start)));
        out.push(piece);
    }

    for (first, last) in pairs(&out) {
        if out[first..last].iter().any(|piece| matches!(piece.kind, Kind::Break | Kind::CueBreak)) {
            (out[first].kind, out[last].kind) = (Kind::Break, Kind::Break);
        }
    }
    let is_content = |piece: &Piece| piece.kind.is_object() || piece.has_words(source);
    for section in out.split_mut(|piece| piece.kind == Kind::Break) {
        let content = section.iter().position(is_content).zip(section.iter().rposition(is_content));
        for (first, last) in pairs(section) {
            if content.is_some_and(|(start, end)| first < start && end < last) {
                (section[first].kind, section[last].kind) = (Kind::Break, Kind::Break);
            }
        }
    }
    out
}

/// The indexes of each pair's tags, inner pairs first.
fn pairs(pieces: &[Piece]) -> Vec<(usize, usize)> {
    let mut open = Vec::new();
    let pair = |(index, piece): (usize, &Piece)| {
        open.extend(matches!(piece.kind, Kind::Open(_)).then_some(index));
        open.pop_if(|_| matches!(piece.kind, Kind::Close(_))).map(|first| (first, index))
    };
    pieces.iter().enumerate().filter_map(pair).collect()
}

/// For each piece, whether the element that holds it has words of its own, outside of its children.
fn is_among_words(source: &str, pieces: &[Piece]) -> Vec<bool> {
    let (mut parents, mut has_words, mut open) = (Vec::new(), vec![false], vec![0]);
    for piece in pieces {
        open.pop_if(|_| matches!(piece.kind, Kind::Close(_) | Kind::Break)).inspect(|_| {
            // A break starts its element afresh.
            open.extend((piece.kind == Kind::Break).then_some(has_words.len()));
            has_words.push(false);
        });
        let parent = open[open.len() - 1];
        // A label, such as "Tags:", makes no sentence of the list after it.
        let text = if piece.kind == Kind::Text { &source[piece.range.clone()] } else { "" };
        has_words[parent] |= text.contains(char::is_alphabetic) && !text.ends_with(':');
        parents.push(parent);
        if matches!(piece.kind, Kind::Open(_)) {
            open.push(has_words.len());
            has_words.push(false);
        }
    }
    parents.into_iter().map(|parent| has_words[parent]).collect()
}

/// The indexes of the pieces that a break should come before.
fn junctions(source: &str, pieces: &[Piece]) -> Vec<usize> {
    let is_among_words = is_among_words(source, pieces);
    let worded: Vec<usize> = (0..pieces.len()).filter(|&index| pieces[index].has_words(source)).collect();
    // As a footer does, and a sentence does not.
    let ends_with_tag = pieces.last().is_some_and(|last| matches!(last.kind, Kind::Close(_)));
    let junction = |two: &[usize]| {
        let (start, between) = (two[0] + 1, &pieces[two[0] + 1..two[1]]);
        let close = between.iter().rposition(|piece| matches!(piece.kind, Kind::Close(_)));
        let open = between.iter().position(|piece| matches!(piece.kind, Kind::Open(_)));
        let at = start + open.or(close.map(|close| close + 1))?;
        let (before, after) = (&source[pieces[two[0]].range.clone()], &source[pieces[two[1]].range.clone()]);
        let starts_afresh = after.starts_with(|c: char| c.is_uppercase() || c.is_numeric());

        // Only a style sheet keeps `<span>Name</span><span>Price</span>` from being one word.
        let is_closed_up =
            between.iter().all(|piece| matches!(piece.kind, Kind::Open(_) | Kind::Close(_) | Kind::Mark));
        let would_run_together = is_closed_up && starts_afresh && ends_a_word(before, after);
        let are_neighbours = close.zip(open).is_some_and(|(close, open)| {
            let are_links = matches!((between[close].kind, between[open].kind),
                (Kind::Close(a), Kind::Open(b)) if a.is_link() && b.is_link());
            let gap = &source[between[close].range.end..between[open].range.start.max(between[close].range.end)];
            match is_among_words[at] {
                false => are_links || starts_afresh || gap.contains(['·', '•', '/', '›', '»']),
                true => {
                    are_links
                        && (is_closed_up
                            || (starts_afresh && (gap.contains('\n') || ends_with_tag) && gap.trim().is_empty()))
                }
            }
        });
        let follows_label = before.ends_with(':') && open.is_some() && !is_among_words[two[0]];
        (would_run_together || are_neighbours || follows_label).then_some(at)
    };
    worded.windows(2).filter_map(junction).collect()
}

/// Not so an initial letter in a tag of its own, or one number in two tags.
fn ends_a_word(before: &str, after: &str) -> bool {
    let last = before.rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    match last.chars().last() {
        Some(c) if c.is_numeric() => !after.starts_with(char::is_numeric),
        Some(c) => (c.is_lowercase() || c.is_uppercase()) && last.chars().count() > 1,
        None => false,
    }
}
