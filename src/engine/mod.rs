//! Continuous batching: token ids in, token ids out.
//!
//! The search runs on the device. The host only admits sentences, hands them cache pages ahead of
//! need, and collects what is finished. On a hardware GPU it queues several steps a submission,
//! and records the next submission while one runs.

mod scheduler;
mod sizing;

use std::sync::Arc;

use scheduler::Scheduler;
use sizing::Sizes;
pub(crate) use sizing::{MAX_SOURCE, MAX_TOKENS, Settings};

use crate::{
    Device, Error, Executor, Result,
    checkpoint::Tensors,
    graph::{Row, TensorId, Work},
    model::{Model, Seq2SeqGraph},
};

/// One sentence to translate.
#[derive(Debug, Clone)]
pub(crate) struct Request {
    pub id: u64,
    pub source: Vec<u32>,
    /// The first tokens of the translation, if they are given.
    pub forced: Vec<u32>,
    pub min_tokens: usize,
    pub max_tokens: usize,
}

/// The best translation found: its new tokens, the end token included.
#[derive(Debug, Clone)]
pub(crate) struct Decoded {
    pub tokens: Vec<u32>,
    pub score: f32,
}

/// A request's id, with its translation or else nothing if its logits were not finite.
pub(crate) type Finished = (u64, Option<Decoded>);

/// Counts of the work done so far.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Counters {
    pub output_tokens: u64,
    pub steps: u64,
    pub readbacks: u64,
    pub rows_computed: u64,
    pub rows_needed: u64,
    /// Pairs of a row and a key that it saw, in one layer of the encoder.
    pub encoder_keys: u64,
    /// The same for the decoder's own keys.
    pub own_keys: u64,
    /// The same for cross-attention.
    pub source_keys: u64,
}

pub(crate) struct Engine {
    pub executor: Executor,
    pub parts: Seq2SeqGraph,
    pub counters: Counters,
    sizes: Sizes,
    scheduler: Scheduler,
    in_flight: usize,
    /// The device's count of rows, which wraps, as last read.
    rows_seen: u32,
}

impl Engine {
    /// Loads a model. wgpu does not tell how much memory there is, so this backs off until it fits.
    pub async fn load(device: &Device, model: &Model, tensors: &Tensors, settings: &Settings) -> Result<Self> {
        let mut sizes = Sizes::choose(device, model, settings)?;
        loop {
            let Settings { kernels, precision, ref rules, .. } = *settings;
            let (graph, parts) = Seq2SeqGraph::build(model, tensors, kernels, precision, sizes.capacity, rules)?;
            match (Executor::load(device, Arc::new(graph), tensors).await, sizes.halved()) {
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
                        in_flight: 0,
                        rows_seen: 0,
                    });
                }
            }
        }
    }

    /// The most sentences in flight.
    pub fn batch(&self) -> usize {
        self.sizes.capacity.layout.slots
    }

    pub fn push(&mut self, request: Request) {
        self.scheduler.push(request);
    }

    /// Sentences waiting or running.
    pub fn unfinished(&self) -> usize {
        self.scheduler.unfinished()
    }

    /// Forgets every unfinished sentence.
    pub fn clear(&mut self) {
        self.scheduler.clear();
    }

    /// Submits one step at a time from now on, so that the host knows each step's rows exactly.
    pub fn step_singly(&mut self) {
        (self.sizes.steps, self.sizes.submissions) = (1, 1);
    }

    /// Queues as much work as should be in flight.
    pub fn submit(&mut self) -> Result<()> {
        while self.in_flight < self.sizes.submissions && self.submit_steps(self.sizes.steps, None)? {
            self.in_flight += 1;
        }
        Ok(())
    }

    /// Reads the outcomes, unless `read` names something else. Returns whether there was any work.
    fn submit_steps(&mut self, steps: usize, read: Option<(TensorId, usize)>) -> Result<bool> {
        let round = self.scheduler.next_round(steps);
        if round.step_rows == 0 {
            return Ok(false);
        }
        let Seq2SeqGraph { patch, encode, step, outcomes, .. } = self.parts;
        let graph = self.executor.graph();
        let changes = [&[round.changes.len() as u32], round.changes.as_flattened()].concat();
        let sources = Row::table(&round.sources);
        let (mut writes, mut runs) = (Vec::new(), Vec::new());
        for (pass, table, rows) in [(patch, &changes, round.changes.len()), (encode, &sources, round.sources.len())] {
            if rows > 0 {
                writes.push((graph[pass].rows, &table[..]));
                runs.push((pass, rows));
            }
        }
        runs.extend(std::iter::repeat_n((step, round.step_rows), steps));

        let read = read.unwrap_or((outcomes, self.sizes.capacity.layout.outcome_words(round.slots_in_use)));
        self.executor.submit(&Work { writes: &writes, runs: &runs, read })?;
        self.counters.steps += steps as u64;
        Ok(true)
    }

    /// The sentences that the oldest submission finished.
    pub async fn collect(&mut self) -> Result<Vec<Finished>> {
        if self.in_flight == 0 {
            return Err(Error::Device("sentences ran to their limit, but none was reported finished".into()));
        }
        self.in_flight -= 1;
        let mut outcomes = self.executor.receive().await?;
        self.counters.readbacks += 1;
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

    /// The logits before each of a request's forced tokens. The engine must be idle.
    pub fn logits(&mut self, request: Request) -> Result<Vec<Vec<f32>>> {
        while self.in_flight > 0 {
            self.advance()?;
        }
        let read = (self.parts.logits, self.executor.graph()[self.parts.logits].columns);
        let steps = request.forced.len();
        self.push(request);
        let logits = (0..steps).map(|_| {
            self.submit_steps(1, Some(read))?;
            self.executor.wait();
            Ok(bytemuck::cast_vec(pollster::block_on(self.executor.receive())?))
        });
        let logits = logits.collect();
        self.clear();
        logits
    }
}
