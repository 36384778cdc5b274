//! What the tasks that write text share: from input ids to requests, and from results to text.

use std::time::Instant;

use super::{
    Generated, Options, Stats,
    job::Job,
    loading::{self, Task, check_length},
    search_options::{self, within},
    stats::Meter,
};
use crate::{
    Error, Result,
    checkpoint::Checkpoint,
    engine::{Decoded, Engine, Request, Settings, most_decoder_tokens},
    model::Search,
    text::TextStream,
};

/// For a checkpoint that states no limit. That of transformers, 20, would cut most sentences.
const DEFAULT_MAX_TOKENS: usize = 256;
const DEFAULT_MAX_CHAT_TOKENS: usize = 1024;
/// The default batch of tasks that are mostly given one text at a time.
const SMALL_BATCH: usize = 8;

/// What is needed to read a request's results.
#[derive(Debug, Clone, Copy)]
pub struct Receipt {
    pub id: u64,
    max_tokens: usize,
    has_prefix: bool,
}

/// A request, and whether the forced prefix is part of it.
pub type Order = (Request, bool);

pub struct Decoding {
    pub task: Task,
    pub engine: Engine,
    pub meter: Meter,
    pub search: Search,
    /// The tokens of [`Options::prefix`].
    forced: Vec<u32>,
    /// The fewest and the most new tokens. The user's are kept or refused, where a checkpoint's
    /// yield to the model's positions.
    asked: [Option<usize>; 2],
    seeds: fastrand::Rng,
    last_id: u64,
}

impl Decoding {
    pub fn load<T>(options: &Options, job: Job, more: impl Fn(&Checkpoint) -> Result<T>) -> Result<(Self, T)> {
        let meter = Meter::open(options)?;
        let (task, recipe, more) = loading::load(options, job, more)?;
        let (stated, decoder) = (&task.generation, recipe.model.last_stack());
        let for_documents = job == Job::Translate && !options.raw;
        let mut search = Search { for_documents, ..search_options::search(stated, options, decoder.vocabulary)? };
        // The unknown token has no text, so writing it would drop a letter.
        search.rules.banned =
            search.rules.banned.iter().copied().chain(task.tokenizer.unknown.filter(|_| for_documents)).collect();
        let forced = task.encode_target(options.prefix.as_deref().unwrap_or_default())?;

        let lead = if forced.is_empty() { 1 } else { 1 + usize::from(stated.first_token.is_some()) + forced.len() };
        check_length("the prefix", lead, most_decoder_tokens(decoder))?;
        let most_tokens = most_decoder_tokens(decoder) + 1 - lead;
        let default = if job == Job::Chat { DEFAULT_MAX_CHAT_TOKENS } else { DEFAULT_MAX_TOKENS };
        let default =
            stated.longest.map_or(default, |length| length.new_tokens(1)).max(options.min_tokens.unwrap_or(0));
        let max_tokens =
            within("the most tokens", options.max_tokens.unwrap_or(default.min(most_tokens)), 1..=most_tokens)?;
        within("the fewest tokens", options.min_tokens.unwrap_or(0), 0..=max_tokens)?;

        let small_batch = if job == Job::Chat { 1 } else { SMALL_BATCH };
        let settings = Settings {
            search: search.clone(),
            max_tokens,
            max_prompt: task.has_encoder.then_some(lead),
            batch: options.batch.or((job != Job::Translate).then_some(small_batch)),
            memory: options.memory,
        };
        let engine = pollster::block_on(Engine::load(&meter.device, &recipe, &settings))?;
        let decoding = Self {
            asked: [options.min_tokens, options.max_tokens],
            seeds: options.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed),
            meter: meter.loaded(),
            last_id: 0,
            task,
            engine,
            search,
            forced,
        };
        Ok((decoding, more))
    }

    /// `input` is the source, or the prompt of a model that has no encoder.
    pub fn order(&self, what: &str, input: Vec<u32>, may_have_prefix: bool) -> Result<Order> {
        let (layout, stated) = (self.engine.layout(), &self.task.generation);
        let (source, mut prompt) = if self.task.has_encoder { (input, Vec::new()) } else { (Vec::new(), input) };
        check_length(what, source.len(), layout.max_source)?;
        if prompt.is_empty() {
            prompt.push(self.task.start_token()?);
        }
        let mut first_token = stated.first_token.filter(|_| prompt.len() == 1);
        let has_prefix = may_have_prefix && !self.forced.is_empty();
        if has_prefix {
            prompt.extend(first_token.take().iter().chain(&self.forced));
        }
        check_length(what, prompt.len(), layout.max_length)?;

        let (length, room) = (prompt.len(), layout.max_length + 1 - prompt.len());
        let needed = self.asked.iter().flatten().copied().max().unwrap_or(0);
        if needed > room {
            return Err(Error::Input(format!(
                "{what} has {length} tokens and {needed} more are asked for, but the model takes at most {}",
                layout.max_length
            )));
        }
        let stated_limit = stated.longest.map(|longest| longest.new_tokens(length)).filter(|&limit| limit > 0);
        let max_tokens =
            self.asked[1].or(stated_limit).unwrap_or(usize::MAX).max(needed).min(layout.max_tokens).min(room);
        let min_tokens = self.asked[0].or(stated.shortest.map(|shortest| shortest.new_tokens(length))).unwrap_or(0);
        let request = Request {
            source,
            prompt,
            first_token,
            min_tokens: min_tokens.min(max_tokens),
            max_tokens,
            ..Request::default()
        };
        Ok((request, has_prefix))
    }

    /// Asks for the attention with which the model writes `output` in answer to `request`.
    pub fn order_alignment(&self, request: &Request, output: &[u32]) -> Order {
        let mut prompt = [&request.prompt, output].concat();
        prompt.truncate(self.engine.layout().max_length);
        (Request { source: request.source.clone(), prompt, max_tokens: 1, aligns: true, ..Request::default() }, false)
    }

    pub fn has_prefix(&self) -> bool {
        !self.forced.is_empty()
    }

    pub fn push(&mut self, (request, has_prefix): Order) -> Receipt {
        self.last_id += 1;
        let receipt = Receipt { id: self.last_id, max_tokens: request.max_tokens, has_prefix };
        self.engine.push(Request { id: receipt.id, seed: self.seeds.u32(..), ..request });
        receipt
    }

    pub fn text(&self, receipt: Receipt, tokens: &[u32]) -> String {
        let forced = if receipt.has_prefix { &self.forced[..] } else { &[] };
        self.task.tokenizer.decode(&[forced, tokens].concat())
    }

    pub fn read(&self, receipt: Receipt, results: Option<Vec<Decoded>>) -> Result<Generated> {
        let rules = &self.search.rules;
        let generated = |Decoded { tokens, score, .. }| {
            let chose_to_end =
                rules.last_token.is_none() && tokens.last().is_some_and(|last| rules.end_tokens.contains(last));
            Generated {
                text: self.text(receipt, &tokens),
                hit_limit: tokens.len() == receipt.max_tokens && !chose_to_end,
                output_ids: tokens,
                score: Some(score),
                ..Generated::default()
            }
        };
        let mut results = results.into_iter().flatten().map(generated);
        let best = results.next().ok_or_else(|| Error::NotFinite(self.task.model_name.clone()))?;
        Ok(Generated { alternatives: results.collect(), ..best })
    }

    /// Runs the orders that `make` gives, and calls `watch` between steps.
    fn run<E: From<Error>>(
        &mut self,
        make: impl FnOnce(&Self) -> Result<Vec<Order>>,
        mut watch: impl FnMut(&Self, &[Receipt]) -> Result<(), E>,
    ) -> Result<Vec<Generated>, E> {
        let start = Instant::now();
        // An earlier call may have failed with sequences in flight.
        self.engine.clear();
        let receipts: Vec<Receipt> = make(self)?.into_iter().map(|order| self.push(order)).collect();
        let mut finished = Vec::new();
        while self.engine.unfinished() > 0 {
            finished.extend(self.engine.advance()?);
            watch(self, &receipts)?;
        }
        finished.sort_by_key(|(id, _)| *id);
        let results = receipts.iter().zip(finished).map(|(&receipt, (_, results))| self.read(receipt, results));
        let results = results.collect::<Result<_>>()?;
        self.meter.worked_since(start);
        Ok(results)
    }

    pub fn run_all(&mut self, make: impl FnOnce(&Self) -> Result<Vec<Order>>) -> Result<Vec<Generated>> {
        self.run(make, |_, _| Ok(()))
    }

    /// Runs one order, and hands over its text as it becomes certain.
    pub fn stream<E: From<Error>>(
        &mut self,
        make: impl FnOnce(&Self) -> Result<Order>,
        mut on_text: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<Generated, E> {
        let mut stream = TextStream::default();
        let mut show = |text: &str, is_whole| match stream.advance(text, is_whole) {
            "" => Ok(()),
            piece => on_text(piece),
        };
        let watch = |this: &Self, receipts: &[Receipt]| show(&this.text(receipts[0], this.engine.seen()), false);
        let generated = self.run(|this| Ok(vec![make(this)?]), watch)?.remove(0);
        show(&generated.text, true)?;
        Ok(generated)
    }

    pub fn stats(&self) -> Stats {
        let Engine { executor, counters, parts, .. } = &self.engine;
        self.meter.stats(&self.task.model_name, executor, *counters, self.engine.layout().slots, Some(parts.step))
    }
}

impl std::fmt::Debug for Decoding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} on {}", self.task.model_name, self.meter.device)
    }
}
