//! Lines in flight: taken apart into requests, and put together again in order.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::{
    Generated,
    decoding::{Decoding, Order, Receipt},
};
use crate::{
    Result,
    engine::{Engine, Finished},
    text::{Measure, Splitter},
};

/// A repeated sentence is translated once, if at most about this many others came between.
const REMEMBERED_SENTENCES: usize = 8192;
/// Bounds the memory for lines that wait behind a slow one.
const MOST_WAITING_BYTES: usize = 4 << 20;

/// Filled in when the engine has finished a sentence, for every line that has it.
type Answer = Arc<OnceLock<Result<Generated>>>;

/// A sentence's place in its line, and what there is of its translation.
type Part<T> = (Range<usize>, T);

struct WaitingLine {
    text: String,
    /// Where the text starts, after its language tag.
    start: usize,
    sentences: Vec<Part<Answer>>,
}

impl WaitingLine {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.text.len()
    }
}

#[derive(Default)]
pub struct Queue {
    lines: VecDeque<Result<WaitingLine>>,
    bytes: usize,
    remembered: HashMap<(Vec<u32>, bool), Answer>,
    running: HashMap<u64, (Receipt, Answer)>,
}

/// Where the text of a line starts, and its sentences.
fn take_apart(decoding: &Decoding, line: &str) -> Result<(usize, Vec<Part<Order>>)> {
    let task = &decoding.task;
    if task.raw {
        return Ok((0, vec![(0..line.len(), decoding.order("the line", task.encode(&task.prefix, line)?, true)?)]));
    }
    // A line's own language tag holds for each of its sentences.
    let (prefix, text) = task.split_tag(line);
    let (start, encode) = (line.len() - text.len(), |text: &str| task.encode(prefix.clone()?, text));
    // The translation needs room to be longer than its source.
    let half_the_output = task.generation.longest.map_or(128, |longest| longest.new_tokens(1) / 2);
    let comfortable = half_the_output.clamp(64, 256).min(decoding.engine.layout().max_source);
    let measure = |text: &str| {
        let ids = encode(text)?;
        let has_unknown = task.tokenizer.unknown.is_some_and(|unknown| ids.contains(&unknown));
        Ok(Measure { too_long: ids.len() > comfortable, has_unknown })
    };
    let ranges = Splitter { language: task.languages.source(), measure }.split(text)?;
    let sentence = |(index, range): (usize, Range<usize>)| {
        Ok((start + range.start..start + range.end, decoding.order("the sentence", encode(&text[range])?, index == 0)?))
    };
    Ok((start, ranges.into_iter().enumerate().map(sentence).collect::<Result<_>>()?))
}

fn put_together(decoding: &Decoding, line: &WaitingLine) -> Result<Generated> {
    let answers = line.sentences.iter().filter_map(|(_, answer)| answer.get());
    let answers: Vec<&Generated> =
        answers.map(|answer| answer.as_ref().map_err(Clone::clone)).collect::<Result<_>>()?;
    Ok(Generated::combine(&answers, &|translations| {
        let (mut out, mut done) = (String::new(), line.start);
        for ((range, _), translated) in line.sentences.iter().zip(translations) {
            out += &line.text[done..range.start];
            if done == range.start && !out.is_empty() && decoding.task.languages.target_has_spaces() {
                out.push(' ');
            }
            // An untranslated sentence is better than a lost one.
            out +=
                if translated.trim().is_empty() && !decoding.task.raw { &line.text[range.clone()] } else { translated };
            done = range.end;
        }
        out + &line.text[done..]
    }))
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Whether to read more input. The engine wants to see some batches ahead.
    pub fn has_room(&self, engine: &Engine) -> bool {
        self.bytes < MOST_WAITING_BYTES && engine.unfinished() < 8 * engine.layout().slots
    }

    /// Adds a line, or an error to be reported in its turn.
    pub fn push(&mut self, text: Result<String>, decoding: &mut Decoding) {
        let line = text.and_then(|text| {
            let (start, requests) = take_apart(decoding, &text)?;
            let sentences = requests.into_iter().map(|(range, request)| (range, self.ask(request, decoding))).collect();
            Ok(WaitingLine { text, start, sentences })
        });
        self.bytes += line.as_ref().map_or(0, WaitingLine::bytes);
        self.lines.push_back(line);
    }

    /// Whether the latest line is an error, after which nothing more need be read.
    pub fn has_failed(&self) -> bool {
        matches!(self.lines.back(), Some(Err(_)))
    }

    fn ask(&mut self, order: Order, decoding: &mut Decoding) -> Answer {
        // Each sample is drawn afresh.
        if self.remembered.len() >= REMEMBERED_SENTENCES || decoding.search.sampling.is_some() {
            self.remembered.clear();
        }
        let answer = self.remembered.entry((order.0.source.clone(), order.1)).or_insert_with(|| {
            let (receipt, answer) = (decoding.push(order), Answer::default());
            self.running.insert(receipt.id, (receipt, Arc::clone(&answer)));
            answer
        });
        Arc::clone(answer)
    }

    pub fn answer(&mut self, finished: Vec<Finished>, decoding: &Decoding) {
        for (id, results) in finished {
            if let Some((receipt, answer)) = self.running.remove(&id) {
                answer.get_or_init(|| decoding.read(receipt, results));
            }
        }
    }

    /// The oldest line, if it is finished.
    pub fn pop(&mut self, decoding: &Decoding) -> Option<Result<Generated>> {
        // From the back, since sentences tend to finish in order.
        let answered = |line: &WaitingLine| line.sentences.iter().rev().all(|(_, answer)| answer.get().is_some());
        let line = self.lines.pop_front_if(|line| line.as_ref().map_or(true, answered))?;
        self.bytes -= line.as_ref().map_or(0, WaitingLine::bytes);
        Some(line.and_then(|line| put_together(decoding, &line)))
    }
}
