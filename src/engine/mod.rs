//! Continuous batching: token ids in, token ids out.
//!
//! The search runs on the device. The host only admits sentences, hands them cache pages ahead of
//! need, and collects what is finished. On a hardware GPU it queues several steps a submission,
//! and records the next submission while one runs.

mod reader;
mod scheduler;
mod sizing;
mod waiting;

use std::{collections::VecDeque, sync::Arc};

pub(crate) use reader::{Question, Reader, Reading};
use scheduler::Scheduler;
use sizing::Sizes;
pub(crate) use sizing::{Settings, most_decoder_tokens, most_source_tokens};

use crate::{
    Device, Error, Executor, Result,
    graph::{Row, TensorId, search::Layout},
    model::{Recipe, SearchGraph},
};

/// The owner of every request, where an engine is not shared.
pub(crate) const SOLE_OWNER: u64 = 0;

/// One sequence to decode.
#[derive(Debug, Clone, Default)]
pub(crate) struct Request {
    pub id: u64,
    /// Owners share the slots evenly. Later ones have higher numbers.
    pub owner: u64,
    /// What the encoder reads, if there is one.
    pub source: Vec<u32>,
    /// What the decoder goes on from: at least a start token.
    pub prompt: Vec<u32>,
    /// The first new token, if it is forced.
    pub first_token: Option<u32>,
    pub min_tokens: usize,
    pub max_tokens: usize,
    pub seed: u32,
    /// If not zero, no run of so many tokens may come twice.
    pub ngram: u32,
    /// Whether the prompt's alignment is what is wanted.
    pub aligns: bool,
}

/// One result: its new tokens, the end token included.
#[derive(Debug, Clone)]
pub(crate) struct Decoded {
    pub tokens: Vec<u32>,
    pub score: f32,
    /// For each token of the prompt after the first, the attention on the source that predicts it.
    pub alignment: Vec<Vec<f32>>,
}

/// A request's id, with its results, best first, or else nothing if its logits were not finite.
pub(crate) type Finished = (u64, Option<Vec<Decoded>>);

/// Counts of the work done so far.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Counters {
    /// Tokens of sources and prompts that were not in the cache.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub steps: u64,
    pub readbacks: u64,
    pub rows_computed: u64,
    pub rows_needed: u64,
    /// Pairs of a row and a key that it saw, in one layer of the encoder.
    pub encoder_keys: u64,
    /// The same for the decoder's own keys.
    pub own_keys: u64,
    /// The same for prompts.
    pub prompt_keys: u64,
    /// The same for cross-attention.
    pub source_keys: u64,
}

impl Counters {
    fn count(&mut self, request: &Request, steps: usize, beams: usize) {
        let [source, prompt, steps] = [request.source.len(), request.prompt.len(), steps].map(|count| count as u64);
        let rows = steps * beams as u64;
        self.rows_needed += rows;
        self.encoder_keys += source * source;
        self.own_keys += rows * (2 * prompt + steps - 1) / 2;
        self.source_keys += rows * source;
    }
}

pub(crate) struct Engine {
    pub executor: Executor,
    pub parts: SearchGraph,
    pub counters: Counters,
    sizes: Sizes,
    scheduler: Scheduler,
    /// For each submission, the request and position of each row whose alignment it reads.
    in_flight: VecDeque<Vec<Option<(u64, u32)>>>,
    /// The device's count of rows, which wraps, as last read.
    rows_seen: u32,
}

impl Engine {
    /// Loads a model. wgpu does not tell how much memory there is, so this backs off until it fits.
    pub async fn load(device: &Device, recipe: &Recipe, settings: &Settings) -> Result<Self> {
        let mut sizes = Sizes::choose(device, recipe, settings)?;
        loop {
            let (graph, parts) = SearchGraph::build(recipe, sizes.capacity, &settings.search)?;
            match (Executor::load(device, Arc::new(graph), &recipe.tensors).await, sizes.halved()) {
                (Err(Error::OutOfMemory(cause)), Some(smaller)) => {
                    log::info!("{cause}; trying again with a smaller batch and cache");
                    sizes = smaller;
                }
                (executor, _) => {
                    let (counters, scheduler) = (Counters::default(), Scheduler::new(sizes.capacity));
                    return Ok(Self {
                        executor: executor?,
                        parts,
                        counters,
                        sizes,
                        scheduler,
                        in_flight: VecDeque::new(),
                        rows_seen: 0,
                    });
                }
            }
        }
    }

    pub fn layout(&self) -> Layout {
        self.sizes.capacity.layout
    }

    /// How many unfinished sentences it wants to have: some batches, so that it can order them.
    pub fn lookahead(&self) -> usize {
        8 * self.layout().slots
    }

    /// The new tokens of the oldest running sequence, as far as they are certain.
    pub fn seen(&self) -> &[u32] {
        self.scheduler.seen()
    }

    pub fn push(&mut self, request: Request) {
        self.scheduler.push(request);
    }

    /// Sentences waiting or running.
    pub fn unfinished(&self) -> usize {
        self.scheduler.unfinished()
    }

    /// Forgets an owner's unfinished sentences, whose rows stop with the next submission.
    pub fn cancel(&mut self, owner: u64) {
        self.scheduler.cancel(owner);
    }

    /// Submits one step at a time from now on, so that the host knows each step's rows exactly.
    pub fn step_singly(&mut self) {
        (self.sizes.steps, self.sizes.submissions) = (1, 1);
    }

    /// Queues as much work as should be in flight.
    pub fn submit(&mut self) -> Result<()> {
        while self.in_flight.len() < self.sizes.submissions && self.submit_round(self.sizes.steps, None)? {}
        Ok(())
    }

    /// Reads the outcomes, unless `read` names something else. Returns whether there was any work.
    fn submit_round(&mut self, steps: usize, read: Option<(TensorId, usize)>) -> Result<bool> {
        let mut round = self.scheduler.next_round(steps);
        if round.step_rows == 0 {
            return Ok(false);
        }
        let SearchGraph { patch, encode, prefill, alignment, step, outcomes, .. } = self.parts;
        let read = read.unwrap_or((outcomes, self.layout().outcome_words(round.slots_in_use)));
        self.counters.input_tokens += (round.sources.len() + round.prompts.len()) as u64;
        self.counters.prompt_keys += round.prompts.iter().map(|row| u64::from(row.position) + 1).sum::<u64>();
        self.counters.steps += steps as u64;

        let changes = [&[round.changes.len() as u32], round.changes.as_flattened()].concat();
        let mut tables = vec![(Some(patch), changes), (encode, Row::table(&round.sources))];
        // A pass has one row table and a submission one readback, so prompts may need their own.
        let size = self.sizes.capacity.prompt_rows.max(1);
        let mut chunks = round.prompts.chunks_mut(size).zip(round.aligned.chunks(size)).peekable();
        while let Some((chunk, ids)) = chunks.next() {
            tables.push((prefill, Row::table(ending_here(chunk))));
            let (read, rows) = match alignment.filter(|_| ids.iter().any(Option::is_some)) {
                Some(alignment) => {
                    let rows = ids.iter().zip(&*chunk).map(|(id, row)| id.zip(Some(row.position)));
                    ((alignment, chunk.len() * self.layout().max_source), rows.collect())
                }
                None if chunks.peek().is_some() => ((outcomes, 1), Vec::new()),
                None => break,
            };
            self.executor.submit_tables(&std::mem::take(&mut tables), &[], read)?;
            self.in_flight.push_back(rows);
        }
        self.executor.submit_tables(&tables, &vec![(step, round.step_rows); steps], read)?;
        self.in_flight.push_back(Vec::new());
        Ok(true)
    }

    /// The sentences that the oldest submission finished.
    pub async fn collect(&mut self) -> Result<Vec<Finished>> {
        let Some(aligned) = self.in_flight.pop_front() else {
            return Err(Error::Device("sentences ran to their limit, but none was reported finished".into()));
        };
        let mut outcomes = self.executor.receive().await?;
        self.counters.readbacks += 1;
        if !aligned.is_empty() {
            let rows = aligned.into_iter().zip(bytemuck::cast_slice(&outcomes).chunks(self.layout().max_source));
            for ((id, position), weights) in rows.filter_map(|(row, weights)| Some((row?, weights))) {
                self.scheduler.align(id, position as usize, weights);
            }
            return Ok(Vec::new());
        }
        self.counters.rows_computed += u64::from(outcomes[0].wrapping_sub(self.rows_seen));
        self.rows_seen = outcomes[0];
        Ok(self.scheduler.finish(&mut outcomes, &mut self.counters))
    }

    /// Blocks for one submission. There must be an unfinished sentence.
    pub fn advance(&mut self) -> Result<Vec<Finished>> {
        self.submit()?;
        self.executor.wait();
        pollster::block_on(self.collect())
    }

    /// The logits of a request's first new token. The engine must have nothing unfinished.
    pub fn logits(&mut self, request: Request) -> Result<Vec<f32>> {
        self.push(request);
        self.submit_round(1, Some((self.parts.logits, self.executor.graph()[self.parts.logits].columns)))?;
        self.cancel(SOLE_OWNER);
        let mut last = Vec::new();
        for _ in std::mem::take(&mut self.in_flight) {
            last = self.executor.await_oldest()?;
        }
        Ok(bytemuck::cast_vec(last))
    }
}

/// Shortens the span of a chunk's last prompt to the keys that will exist by then.
fn ending_here(chunk: &mut [Row]) -> &[Row] {
    if let Some(&last) = chunk.last() {
        chunk.iter_mut().filter(|row| row.own == last.own).for_each(|row| row.own.count = last.position + 1);
    }
    chunk
}
