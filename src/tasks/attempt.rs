//! One try at a sentence, and what looks wrong with it.

use std::ops::Range;

use super::{
    Generated,
    decoding::{Decoding, Receipt},
};
use crate::{
    Result,
    engine::{Decoded, Request},
    prose::{Input, Sentence, Span, SpanKind, changed_numbers, has_loop, width},
};

/// One run of the model over a part of the sentence.
pub struct Attempt {
    pub part: Sentence,
    pub input: Input,
    pub request: Request,
    /// The greatest width of a result that is no invention. There is none if the user asks for a length.
    pub longest: Option<usize>,
    pub result: Generated,
    pub faults: Faults,
}

/// The worst comes first.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Faults {
    pub is_empty: bool,
    pub runs_away: bool,
    pub lost_spans: usize,
    pub loops: bool,
    pub changed_numbers: usize,
    pub doubled_spans: usize,
}

impl Attempt {
    pub fn judge(&mut self, decoding: &Decoding, receipt: Receipt, results: Option<Vec<Decoded>>) -> Result<()> {
        self.result = decoding.read(receipt, results)?;
        // A control character could end a line or a string of the format.
        let text = &mut self.result.text;
        *text = text.replace(|c: char| c.is_ascii_control(), " ");
        let runs_away = self.longest.is_some_and(|most| width(text).max(self.result.output_ids.len()) > most);
        let loops = has_loop(&self.result.output_ids) && !has_loop(&self.request.source);
        let [lost_spans, doubled_spans] = self.input.lost_and_doubled(&self.result.text);
        let (is_empty, changed_numbers) =
            (!self.result.text.contains(char::is_alphanumeric), self.changed_numbers().len());
        self.faults = Faults {
            is_empty,
            runs_away,
            lost_spans: if is_empty { 0 } else { lost_spans },
            loops,
            changed_numbers,
            doubled_spans,
        };
        Ok(())
    }

    /// Whether the source is better than the result.
    pub fn is_useless(&self) -> bool {
        self.faults.is_empty || self.faults.runs_away
    }

    /// Whether it may have dropped a clause.
    pub fn is_short(&self) -> bool {
        self.input.words.len() >= 12
            && 10 * self.result.output_ids.len() < 7 * self.request.source.len()
            && !self.result.hit_limit
    }

    /// Their places in the part.
    fn changed_numbers(&self) -> Vec<Range<usize>> {
        let mut changed =
            changed_numbers(&self.part.text, &self.input.restore(&self.part, &self.result.text, |_| 0..0).text);
        changed.retain(|number| self.part.gaps().any(|gap| gap.start <= number.start && number.end <= gap.end));
        changed.retain(|number| !self.input.times.iter().any(|time| time.contains(&number.start)));
        changed
    }

    pub fn with_numbers_protected(&self) -> Sentence {
        let mut part = self.part.clone();
        part.spans.extend(self.changed_numbers().into_iter().map(|range| Span { range, kind: SpanKind::Count(0) }));
        part.spans.sort_by_key(|span| span.range.start);
        part
    }

    pub fn doubts(&self) -> Vec<String> {
        let Faults { is_empty, runs_away, loops, .. } = self.faults;
        if is_empty {
            return vec!["the model gave nothing, so a sentence is left as it was".into()];
        }
        if runs_away {
            return vec!["the translation was far longer than its source, so the text is left as it was".into()];
        }
        let numbers = self
            .changed_numbers()
            .into_iter()
            .map(|number| format!("the number {} is not in the translation", &self.part.text[number]));
        numbers.chain(loops.then(|| "the translation repeats itself".into())).collect()
    }
}
