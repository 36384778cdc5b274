//! One sentence's way through the model: a first try, a second under constraints if that looks wrong,
//! translation in pieces if both lost a span or ran away, and word alignment where it is needed.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use super::{
    Generated,
    alignment::Alignment,
    attempt::{Attempt, Faults},
    decoding::{Decoding, Order, Receipt},
    loading::Task,
};
use crate::{
    Result,
    engine::Decoded,
    prose::{Assembly, Input, Linked, Sentence, longest_translation, shifted, width},
    text::{cut_to_fit, place},
};

/// On a second try after a loop, no run of so many tokens may come twice.
const BANNED_NGRAM: u32 = 4;
/// A model that lost more spans than this is not given a second try with other stand-ins.
const MOST_SPANS_REGAINED: usize = 3;

/// All that a sentence's translation depends on.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Wanted {
    pub sentence: Sentence,
    /// T5's task or Marian's tag.
    pub prefix: String,
    /// Whether the forced prefix applies to it.
    pub is_first: bool,
    pub alignment: bool,
    /// The most translations to keep.
    pub results: usize,
}

#[derive(Debug)]
pub struct Done {
    /// `ranks` replaces its texts.
    pub generated: Generated,
    /// The best translation, and then the alternatives.
    pub ranks: Vec<Linked>,
    pub doubts: Vec<String>,
}

impl Done {
    fn as_it_came(generated: Generated) -> Self {
        let ranks = [&generated].into_iter().chain(&generated.alternatives);
        let ranks = ranks.map(|result| Linked { text: result.text.clone(), links: Vec::new() }).collect();
        Self { generated, ranks, doubts: Vec::new() }
    }
}

pub enum Next {
    Ask(Order),
    Done(Done),
}

enum Stage {
    First,
    Second(Box<Attempt>),
    Aligning,
}

pub struct SentenceJob {
    task: Arc<Task>,
    wanted: Wanted,
    /// The part in hand, and those after it. At first there is one, the whole.
    parts: VecDeque<Range<usize>>,
    finished: Vec<(Range<usize>, Generated, Vec<Linked>)>,
    present: Option<Attempt>,
    stage: Stage,
    /// A translation of the whole that looked too short, while its halves are tried.
    short: Option<Attempt>,
    has_run_away: bool,
    doubts: Vec<String>,
}

impl SentenceJob {
    pub fn new(task: Arc<Task>, wanted: Wanted) -> Self {
        let parts = std::iter::once(0..wanted.sentence.text.len()).collect();
        Self {
            task,
            wanted,
            parts,
            finished: Vec::new(),
            present: None,
            stage: Stage::First,
            short: None,
            has_run_away: false,
            doubts: Vec::new(),
        }
    }

    /// Begins the next part, or puts the sentence together if there is none.
    pub fn start(&mut self, decoding: &Decoding) -> Result<Next> {
        if self.task.raw {
            let ids = self.task.encode(&self.wanted.prefix, &self.wanted.sentence.text)?;
            return decoding.order_for(&self.task, "the line", ids, true).map(Next::Ask);
        }
        self.stage = Stage::First;
        match self.parts.front() {
            Some(range) => self.ask(decoding, self.wanted.sentence.part(range), None),
            None => match self.short.take().filter(|whole| !self.says_much_more_than(whole)) {
                Some(whole) => {
                    *self = Self::new(Arc::clone(&self.task), self.wanted.clone());
                    self.settle(decoding, whole)
                }
                None => Ok(Next::Done(self.finish())),
            },
        }
    }

    /// Some languages are just shorter than others, and then the halves are short too.
    fn says_much_more_than(&self, whole: &Attempt) -> bool {
        let tokens: usize = self.finished.iter().map(|(_, result, _)| result.output_ids.len()).sum();
        10 * tokens > 13 * whole.result.output_ids.len()
    }

    fn ask(&mut self, decoding: &Decoding, part: Sentence, after: Option<&Faults>) -> Result<Next> {
        let input = Input::new(
            &part,
            usize::from(
                after.is_some_and(|faults| faults.lost_spans + faults.doubled_spans + faults.changed_times > 0),
            ),
            &self.task.tokenizer,
        );
        let ids = self.task.encode(&self.wanted.prefix, &input.text)?;
        let (mut request, has_prefix) =
            decoding.order_for(&self.task, "the sentence", ids, self.wanted.is_first && self.finished.is_empty())?;
        self.has_run_away |= after.is_some_and(|faults| faults.runs_away);
        let longest =
            (!has_prefix && request.min_tokens <= 1).then(|| longest_translation(&input.text, self.has_run_away));
        // No token is shorter than a character, so a result that runs away can be stopped early.
        request.max_tokens = longest.map_or(request.max_tokens, |longest| request.max_tokens.min(longest + 1));
        if after.is_some_and(|faults| faults.loops || faults.runs_away) {
            request.ngram = BANNED_NGRAM;
        }
        if after.is_some_and(|faults| faults.is_empty) {
            request.min_tokens = request.min_tokens.max(1 + input.words.len() / 2).min(request.max_tokens);
        }
        let is_english = self.task.languages.source() == "en";
        let (result, faults) = Default::default();
        self.present = Some(Attempt { part, input, request: request.clone(), longest, is_english, result, faults });
        Ok(Next::Ask((request, has_prefix)))
    }

    /// Takes the results of the last order.
    pub fn advance(
        &mut self,
        decoding: &Decoding,
        receipt: Receipt,
        mut results: Option<Vec<Decoded>>,
    ) -> Result<Next> {
        results.iter_mut().for_each(|results| results.truncate(self.wanted.results));
        if self.task.raw {
            return decoding.read(receipt, results).map(|generated| Next::Done(Done::as_it_came(generated)));
        }
        let mut present = self.present.take().expect("an order was given");
        let first = match std::mem::replace(&mut self.stage, Stage::Aligning) {
            Stage::Aligning => {
                return self.accept(decoding, present, results.and_then(|results| results.into_iter().next()));
            }
            Stage::First => None,
            Stage::Second(first) => Some(*first),
        };
        present.judge(decoding, receipt, results)?;
        if first.is_none() && present.faults != Faults::default() && present.faults.lost_spans <= MOST_SPANS_REGAINED {
            let next = self.ask(decoding, present.with_numbers_protected(), Some(&present.faults));
            // Stand-ins may make a sentence too long for a second try.
            if next.is_ok() {
                self.stage = Stage::Second(Box::new(present));
                return next;
            }
        }
        let best =
            first.into_iter().chain([present]).min_by_key(|attempt| attempt.faults.clone()).expect("there is one");
        if best.faults.lost_spans > 0 {
            let doubt = "the model lost a protected span, so the text around it was translated in pieces";
            return self.try_pieces(decoding, pieces(&best.part, |_| false), doubt);
        }
        let clauses = best.faults.runs_away.then(|| pieces(&best.part, ends_clause));
        if let Some(clauses) = clauses.filter(|clauses| clauses.len() > 1) {
            let doubt = "the translation was far longer than its source, so the text was translated in pieces";
            return self.try_pieces(decoding, clauses, doubt);
        }
        let text = &self.wanted.sentence.text;
        if best.part.text == *text && best.is_short() {
            let halves = cut_to_fit(text, &|part| Ok(part.len() < text.len()))?;
            let halves: VecDeque<_> = halves.into_iter().map(|half| place(text, half)).collect();
            let splits_a_span = best.part.spans.iter().any(|span| span.range.contains(&halves[0].end));
            if !splits_a_span && halves.iter().all(|half| best.part.part(half).has_words()) {
                (self.parts, self.short) = (halves, Some(best));
                return self.start(decoding);
            }
        }
        self.settle(decoding, best)
    }

    fn settle(&mut self, decoding: &Decoding, best: Attempt) -> Result<Next> {
        self.stage = Stage::Aligning;
        self.doubts.extend(best.doubts());
        if !best.is_useless() && (self.wanted.alignment || best.input.needs_alignment()) {
            let order = decoding.order_alignment(&best.request, &best.result.output_ids);
            self.present = Some(best);
            return Ok(Next::Ask(order));
        }
        self.accept(decoding, best, None)
    }

    /// Replaces the part in hand by some pieces of it.
    fn try_pieces(&mut self, decoding: &Decoding, pieces: Vec<Range<usize>>, doubt: &str) -> Result<Next> {
        self.doubts.push(doubt.into());
        let start = self.parts.pop_front().expect("a part is in hand").start;
        self.parts = pieces.iter().map(|piece| shifted(piece, start)).chain(self.parts.drain(..)).collect();
        self.start(decoding)
    }

    fn accept(&mut self, decoding: &Decoding, attempt: Attempt, aligned: Option<Decoded>) -> Result<Next> {
        let is_useless = attempt.is_useless();
        let Attempt { part, input, request, mut result, longest, .. } = attempt;
        let ids = [&request.prompt[1..], &result.output_ids].concat();
        let attention = aligned.map(|aligned| aligned.alignment).unwrap_or_default();
        let alignment = (!attention.is_empty())
            .then(|| Alignment::new(&self.task, &self.wanted.prefix, &input, &result.text, &ids, &attention))
            .transpose()?;
        let restore = |text: &str, alignment: Option<&Alignment<'_>>| {
            // Without an alignment, a word comes of the whole sentence.
            input.restore(&part, text, |word| {
                alignment.and_then(|alignment| alignment.source_of(word)).unwrap_or(0..part.text.len())
            })
        };
        // An untranslated sentence is better than a lost or an invented one.
        let best = if is_useless {
            result.hit_limit = false;
            Assembly::new(&part, &[], false).finish()
        } else {
            restore(&result.text, alignment.as_ref())
        };
        result.alternatives.retain(|Generated { text, .. }| {
            let is_invented = longest.is_some_and(|longest| width(text) > longest);
            input.lost_and_doubled(text)[0] == 0 && !text.trim().is_empty() && !is_invented
        });
        let ranks =
            [best].into_iter().chain(result.alternatives.iter().map(|other| restore(&other.text, None))).collect();
        self.finished.push((self.parts.pop_front().expect("a part is in hand"), result, ranks));
        self.start(decoding)
    }

    fn finish(&mut self) -> Done {
        let generated = Generated::combine(&self.finished.iter().map(|(_, result, _)| result).collect::<Vec<_>>());
        let rank = |rank: usize| {
            let mut assembly = Assembly::new(&self.wanted.sentence, &[], self.task.languages.target_has_spaces());
            self.finished
                .iter()
                .for_each(|(range, _, ranks)| assembly.push(range.clone(), ranks.get(rank).unwrap_or(&ranks[0])));
            assembly.finish()
        };
        Done {
            ranks: (0..=generated.alternatives.len()).map(rank).collect(),
            generated,
            doubts: std::mem::take(&mut self.doubts),
        }
    }
}

fn ends_clause(c: char) -> bool {
    matches!(c, ',' | ';' | ':' | '/' | '(' | ')' | '·' | '•' | '–' | '—' | '，' | '、')
}

/// The words between a sentence's spans, and between the characters that it is `cut_at`. Punctuation
/// at a piece's ends is copied.
fn pieces(sentence: &Sentence, cut_at: fn(char) -> bool) -> Vec<Range<usize>> {
    let all = sentence.gaps().flat_map(|gap| sentence.text[gap].split(cut_at));
    let words = all.map(|piece| place(&sentence.text, piece.trim_matches(|c: char| !c.is_alphanumeric())));
    words.filter(|piece| sentence.part(piece).has_words()).collect()
}
