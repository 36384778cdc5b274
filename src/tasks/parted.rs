//! A document in sentences, put together again once they are answered.

use std::ops::Range;

use super::{Doubt, Generated, TranslatedSentence, WordLink, runner::Answer, sentence_job::Done};
use crate::{
    Result,
    document::Document,
    prose::{Assembly, Link, Linked, Passage, Prose},
};

const REACHED_LIMIT: &str = "reached the output limit (--max-tokens), and may be incomplete";

pub struct Parted {
    /// One for each of the document's slots.
    pub passages: Vec<PartedPassage>,
    /// Whether the target puts a space between sentences.
    pub has_spaces: bool,
    /// Whether the result lists its sentences.
    pub describes: bool,
}

pub struct PartedPassage {
    pub passage: Passage,
    pub sentences: Vec<(Range<usize>, Answer)>,
    /// The original, if nothing in it is translated.
    pub untouched: Option<Prose>,
}

impl PartedPassage {
    fn done(&self) -> impl Iterator<Item = (&Range<usize>, &Done)> {
        self.sentences.iter().filter_map(|(range, answer)| Some((range, answer.get()?.as_ref().ok()?)))
    }

    fn translation(&self, rank: usize, has_spaces: bool) -> Prose {
        self.untouched.clone().unwrap_or_else(|| {
            let edges = self.passage.tag_edges();
            let mut assembly = Assembly::new(&self.passage.whole, &edges, has_spaces);
            for (range, done) in self.done() {
                assembly.push(range.clone(), done.ranks.get(rank).unwrap_or(&done.ranks[0]));
            }
            assembly.finish_with(&self.passage.tags)
        })
    }
}

impl Parted {
    fn answers(&self) -> impl DoubleEndedIterator<Item = &Answer> {
        self.passages.iter().flat_map(|passage| &passage.sentences).map(|(_, answer)| answer)
    }

    pub fn is_answered(&self) -> bool {
        // From the back, since sentences tend to finish in order.
        self.answers().rev().all(|answer| answer.get().is_some())
    }

    /// The best translation of each passage, or with a higher rank an alternative.
    pub fn prose(&self, rank: usize) -> Result<Vec<Prose>> {
        self.results()?;
        Ok(self.passages.iter().map(|passage| passage.translation(rank, self.has_spaces)).collect())
    }

    fn results(&self) -> Result<Vec<&Generated>> {
        let answers = self.answers().map(|answer| answer.get().expect("every sentence is answered"));
        answers.map(|answer| answer.as_ref().map(|done| &done.generated).map_err(Clone::clone)).collect()
    }

    pub fn put_together(&self, document: &Document) -> Result<Generated> {
        let mut out = Generated::combine(&self.results()?);
        out.text = document.write(&self.prose(0)?);
        for (rank, other) in (1..).zip(&mut out.alternatives) {
            other.text = document.write(&self.prose(rank)?);
        }

        for (passage, slot) in self.passages.iter().zip(&document.slots) {
            for (range, done) in passage.done() {
                let limit = done.generated.hit_limit.then(|| REACHED_LIMIT.into());
                let doubts = done.doubts.iter().cloned().chain(limit);
                out.doubts.extend(doubts.map(|message| Doubt { line: slot.line, message }));
                if self.describes {
                    out.sentences.push(describe(&passage.passage.whole.text[range.clone()], done));
                }
            }
        }
        Ok(out)
    }
}

fn describe(source: &str, done: &Done) -> TranslatedSentence {
    let Linked { text, links } = &done.ranks[0];
    let characters =
        |text: &str, bytes: &Range<usize>| text[..bytes.start].chars().count()..text[..bytes.end].chars().count();
    let link =
        |link: &Link| WordLink { source: characters(source, &link.source), target: characters(text, &link.target) };
    TranslatedSentence {
        source: source.into(),
        text: text.clone(),
        score: done.generated.score,
        alignment: links.iter().map(link).collect(),
    }
}
