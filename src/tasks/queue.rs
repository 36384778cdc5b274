//! Lines in flight: taken apart into requests, and put together again in order.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::loading::Task;
use crate::{
    Error, Result,
    engine::{Decoded, Engine, Finished, Request},
    text::{Measure, Splitter},
};

/// A repeated sentence is translated once, if at most about this many others came between.
const REMEMBERED_SENTENCES: usize = 8192;
/// Bounds the memory for lines that wait behind a slow one.
const MOST_WAITING_BYTES: usize = 4 << 20;

/// The translation of one line.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Translation {
    /// Without a line ending.
    pub text: String,
    /// The new tokens of each of its sentences, end tokens included.
    pub output_ids: Vec<u32>,
    /// The `sequences_scores` of transformers, averaged over its sentences, if it has any.
    pub score: Option<f32>,
    /// Whether a sentence reached the most tokens allowed, and so may be incomplete.
    pub hit_limit: bool,
}

/// Filled in when the engine has finished a sentence, for every line that has it.
type Answer = Arc<OnceLock<Option<Decoded>>>;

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
    remembered: HashMap<Vec<u32>, Answer>,
    running: HashMap<u64, Answer>,
    next_id: u64,
}

impl Task {
    fn encode(&self, prefix: &str, text: &str) -> Result<Vec<u32>> {
        let ids = self.tokenizer.encode(&format!("{prefix}{text}"))?;
        match ids.iter().find(|&&id| id as usize >= self.source_vocabulary) {
            Some(id) => Err(Error::Checkpoint(format!("the tokenizer gave token {id}, which the model does not have"))),
            None => Ok(ids),
        }
    }

    /// One model input, as it stands.
    pub fn request(&self, prefix: &str, text: &str) -> Result<Request> {
        let source = self.encode(prefix, text)?;
        if source.len() > self.max_source {
            return Err(Error::Input(format!(
                "the line has {} tokens, but the model takes at most {}",
                source.len(),
                self.max_source
            )));
        }
        let search = &self.generation;
        let forced = search.first_token.into_iter().collect();
        Ok(Request { id: 0, source, forced, min_tokens: search.min_tokens, max_tokens: search.max_tokens })
    }

    /// Where the text of a line starts, and its sentences.
    fn take_apart(&self, line: &str) -> Result<(usize, Vec<Part<Request>>)> {
        if self.raw {
            return Ok((0, vec![(0..line.len(), self.request(&self.prefix, line)?)]));
        }
        // A line's own language tag holds for each of its sentences.
        let tag = self.tokenizer.leading_tag(line).filter(|tag| self.tokenizer.is_piece(tag));
        let text = tag.map_or(line, |tag| line[tag.len()..].trim_start());
        let (start, prefix) = (line.len() - text.len(), tag.unwrap_or(&self.prefix));
        let measure = |text: &str| {
            let ids = self.encode(prefix, text)?;
            Ok(Measure {
                too_long: ids.len() > self.comfortable_source,
                has_unknown: ids.contains(&self.tokenizer.unknown),
            })
        };
        let ranges = Splitter { language: self.languages.from.as_deref().unwrap_or("en"), measure }.split(text)?;
        if let Some(tags) = self.missing_tag.as_ref().filter(|_| tag.is_none() && !ranges.is_empty()) {
            return Err(Error::Options(format!(
                "{} has several target languages; name one with --to: {tags}",
                self.model_name
            )));
        }
        let sentence =
            |range: Range<usize>| Ok((start + range.start..start + range.end, self.request(prefix, &text[range])?));
        Ok((start, ranges.into_iter().map(sentence).collect::<Result<_>>()?))
    }

    fn put_together(&self, line: &WaitingLine) -> Result<Translation> {
        let (rules, mut done) = (&self.generation.rules, line.start);
        let spaced_target = !matches!(self.languages.to.as_deref(), Some("zh" | "ja" | "jap"));
        let mut out = Translation::default();
        for (range, answer) in &line.sentences {
            let decoded =
                answer.get().and_then(Option::as_ref).ok_or_else(|| Error::NotFinite(self.model_name.clone()))?;
            out.text += &line.text[done..range.start];
            if done == range.start && !out.text.is_empty() && spaced_target {
                out.text.push(' ');
            }
            let translated = self.tokenizer.decode(&decoded.tokens);
            // An untranslated sentence is better than a lost one.
            out.text += if translated.trim().is_empty() && !self.raw { &line.text[range.clone()] } else { &translated };
            done = range.end;

            let chose_to_end = rules.last_token.is_none() && decoded.tokens.last() == Some(&rules.end_token);
            out.hit_limit |= decoded.tokens.len() == self.generation.max_tokens && !chose_to_end;
            out.output_ids.extend(&decoded.tokens);
            *out.score.get_or_insert(0.0) += decoded.score / line.sentences.len() as f32;
        }
        out.text += &line.text[done..];
        Ok(out)
    }
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Whether to read more input. The engine wants to see some batches ahead.
    pub fn has_room(&self, engine: &Engine) -> bool {
        self.bytes < MOST_WAITING_BYTES && engine.unfinished() < 8 * engine.batch()
    }

    /// Adds a line, or an error to be reported in its turn.
    pub fn push(&mut self, text: Result<String>, task: &Task, engine: &mut Engine) {
        let line = text.and_then(|text| {
            let (start, requests) = task.take_apart(&text)?;
            let sentences = requests.into_iter().map(|(range, request)| (range, self.ask(request, engine))).collect();
            Ok(WaitingLine { text, start, sentences })
        });
        self.bytes += line.as_ref().map_or(0, WaitingLine::bytes);
        self.lines.push_back(line);
    }

    /// Whether the latest line is an error, after which nothing more need be read.
    pub fn has_failed(&self) -> bool {
        matches!(self.lines.back(), Some(Err(_)))
    }

    fn ask(&mut self, request: Request, engine: &mut Engine) -> Answer {
        if self.remembered.len() >= REMEMBERED_SENTENCES {
            self.remembered.clear();
        }
        let answer = self.remembered.entry(request.source.clone()).or_insert_with(|| {
            self.next_id += 1;
            engine.push(Request { id: self.next_id, ..request });
            Arc::clone(self.running.entry(self.next_id).or_default())
        });
        Arc::clone(answer)
    }

    pub fn answer(&mut self, finished: Vec<Finished>) {
        for (id, decoded) in finished {
            if let Some(answer) = self.running.remove(&id) {
                answer.get_or_init(|| decoded);
            }
        }
    }

    /// The oldest line, if it is finished.
    pub fn pop(&mut self, task: &Task) -> Option<Result<Translation>> {
        // From the back, since sentences tend to finish in order.
        let answered = |line: &WaitingLine| line.sentences.iter().rev().all(|(_, answer)| answer.get().is_some());
        let line = self.lines.pop_front_if(|line| line.as_ref().map_or(true, answered))?;
        self.bytes -= line.as_ref().map_or(0, WaitingLine::bytes);
        Some(line.and_then(|line| task.put_together(&line)))
    }
}
