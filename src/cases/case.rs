//! A small graph with seeded inputs: one type for both checking and timing.

use std::sync::Arc;

use web_time::Instant;

use super::mismatch::{Mismatch, Output};
use crate::{
    Device, Executor, Result,
    future::block_on,
    gpu::{Gpu, Listing, Modules, Target, Technique},
    graph::{Contents, Graph, NoWeights, Op, PassId, TensorId, WeightType, Work},
};

/// Rows past the live ones, in every activation. Inputs hold NaN there, and outputs [`POISON`].
pub(crate) const GUARD_ROWS: usize = 3;
/// What outputs hold before a run. It is finite so that adding to it shows, as it would not on NaN.
pub(crate) const POISON: f32 = 7777.0;

/// The words that a case leaves in each tensor that it writes.
pub(crate) type Results = Vec<(TensorId, Vec<u32>)>;

/// A pass of a few nodes, with all of its inputs.
#[derive(Debug, Clone)]
pub struct Case {
    /// Its shape and settings.
    pub name: String,
    /// The error allowed, as a share of the largest magnitude in the row, or of one if that is more.
    pub tolerance: f32,
    pub(crate) graph: Arc<Graph>,
    pub(crate) pass: PassId,
    pub(crate) inputs: Vec<(TensorId, Vec<u32>)>,
    /// What the host dispatches for, which may be more than are live.
    pub(crate) rows: usize,
    /// How often the pass runs.
    pub(crate) steps: usize,
    /// Cuts weight matrices into shards of this size.
    pub(crate) binding_limit: u64,
}

impl Case {
    pub(crate) fn op(&self) -> &Op {
        &self.graph[self.pass].nodes[0].op
    }

    pub(crate) fn ops(&self) -> impl Iterator<Item = &Op> {
        self.graph[self.pass].nodes.iter().map(|node| &node.op)
    }

    /// The technique that a device picks for it, if it is a fused op.
    pub fn technique(&self, gpu: &Gpu) -> Option<Technique> {
        gpu.target.technique(&self.graph, self.op(), self.rows.next_power_of_two())
    }

    /// The tensors that it may change.
    pub(crate) fn written(&self) -> impl Iterator<Item = TensorId> {
        self.ops().flat_map(Op::outputs).chain([self.graph[self.pass].rows])
    }

    pub(crate) fn listing(&self, target: &Target, modules: &mut Modules) -> Result<Listing> {
        let target = target.clone().with_binding_limit(self.binding_limit);
        target.listing(&self.graph, (self.pass, self.rows), &self.inputs, modules)
    }

    /// Cuts the guard rows off the inputs that it only reads, so that the sanitizer sees any read of one.
    pub(crate) fn cut_guard_rows(&self, listing: &mut Listing) {
        // `schedule` finds rows of its own.
        if self.ops().any(|op| matches!(op, Op::Schedule { .. })) {
            return;
        }
        let table = self.graph[self.pass].rows;
        for (words, tensor) in &mut listing.buffers {
            let Some(id) = tensor.filter(|id| self.ops().all(|op| !op.outputs().contains(id))) else { continue };
            let row_words = match self.graph[id].contents {
                _ if id == table => (words.len() - 1) / (words[0] as usize + GUARD_ROWS),
                Contents::Activations => self.graph[id].columns,
                _ => continue,
            };
            words.truncate(words.len() - GUARD_ROWS * row_words);
            *tensor = None;
        }
    }

    pub(crate) fn with_weights(mut self, weight_type: WeightType) -> Self {
        Arc::make_mut(&mut self.graph).retype_weights(weight_type);
        let retyped =
            |name: String, old: WeightType| name.replace(&format!("{old} weights"), &format!("{weight_type} weights"));
        Self { name: WeightType::ALL.into_iter().fold(self.name, retyped), ..self }
    }

    /// Its first node of one op alone, with the inputs that the nodes before it give.
    pub(crate) fn only(mut self, op: &str) -> Result<Self> {
        let node = self.ops().position(|own| own.name() == op).unwrap_or(0);
        if node > 0 {
            let mut executor = block_on(self.load_on(Some(&Device::Cpu)))?;
            (0..node).try_for_each(|earlier| executor.run_node(self.pass, earlier, self.rows))?;
            let states = self.written().map(|id| Ok((id, executor.read(id, self.graph[id].elements())?)));
            let states = states.collect::<Result<Vec<_>>>()?;
            self.inputs.retain(|(id, _)| states.iter().all(|(written, _)| written != id));
            self.inputs.extend(states);
        }
        Arc::make_mut(&mut self.graph).keep_only(self.pass, node);
        Ok(Self { steps: 1, ..self })
    }

    /// An executor with the inputs in place: the reference, if there is no device.
    pub(crate) async fn load_on(&self, device: Option<&Device>) -> Result<Executor> {
        let graph = Arc::clone(&self.graph);
        let mut executor = match device {
            Some(Device::Gpu(gpu)) => {
                Executor::load(&gpu.clone().with_binding_limit(self.binding_limit).into(), graph, &NoWeights).await?
            }
            Some(cpu) => Executor::load(cpu, graph, &NoWeights).await?,
            None => Executor::reference(graph, &NoWeights).await?,
        };
        let writes: Vec<_> = self.inputs.iter().map(|(id, words)| (*id, &words[..])).collect();
        executor.submit(&Work { writes: &writes, runs: &[], read: (self.graph[self.pass].rows, 1) })?;
        executor.receive().await?;
        Ok(executor)
    }

    /// On the reference, if there is no device.
    pub(crate) async fn run_on(&self, device: Option<&Device>) -> Result<Results> {
        let (mut executor, mut results) = (self.load_on(device).await?, Vec::new());
        let mut runs = vec![(self.pass, self.rows); self.steps];
        for id in self.written().collect::<Vec<_>>() {
            executor.submit(&Work {
                writes: &[],
                runs: &std::mem::take(&mut runs),
                read: (id, self.graph[id].elements()),
            })?;
            results.push((id, executor.receive().await?));
        }
        Ok(results)
    }

    pub(crate) fn results(&self, device: Option<&Device>) -> Result<Results> {
        block_on(self.run_on(device))
    }

    /// Runs it on a device and on the reference. Gives the largest error, or describes those that are too large.
    pub fn compare(&self, device: &Device) -> Result<Result<f32, Box<Mismatch>>> {
        Ok(self.judge(&self.results(None)?, &self.results(Some(device))?))
    }

    pub(crate) fn judge(&self, expected: &Results, found: &Results) -> Result<f32, Box<Mismatch>> {
        expected.iter().try_fold(0.0, |largest: f32, (id, expected)| {
            let op = self.ops().find(|op| op.outputs().contains(id)).unwrap_or(self.op());
            // A tensor that no shader binds is as it was.
            let before = self.inputs.iter().find(|(own, _)| own == id);
            let found = found.iter().find(|(own, _)| own == id).or(before).map_or(&[][..], |(_, words)| words);
            Ok(largest.max(Output::of(&self.graph, op, *id).compare(expected, found, self.tolerance)?))
        })
    }

    /// Loads it and runs it once, which compiles its shaders.
    pub fn stopwatch(&self, device: &Device) -> Result<Stopwatch> {
        block_on(self.stopwatch_async(device))
    }

    pub(crate) async fn stopwatch_async(&self, device: &Device) -> Result<Stopwatch> {
        let mut stopwatch = Stopwatch { executor: self.load_on(Some(device)).await?, run: (self.pass, self.rows) };
        stopwatch.time_async(1).await?;
        Ok(stopwatch)
    }
}

/// A [`Case`] ready to be timed.
#[derive(Debug)]
pub struct Stopwatch {
    executor: Executor,
    run: (PassId, usize),
}

impl Stopwatch {
    /// The seconds that so many runs take, back to back.
    pub fn time(&mut self, runs: usize) -> Result<f64> {
        block_on(self.time_async(runs))
    }

    pub(crate) async fn time_async(&mut self, runs: usize) -> Result<f64> {
        let (read, runs) = ((self.executor.graph()[self.run.0].rows, 1), vec![self.run; runs]);
        let start = Instant::now();
        self.executor.submit(&Work { writes: &[], runs: &runs, read })?;
        self.executor.receive().await?;
        Ok(start.elapsed().as_secs_f64())
    }

    /// How many runs take at least so long, and their seconds.
    pub(crate) async fn runs_in(&mut self, least_seconds: f64) -> Result<(usize, f64)> {
        let (mut runs, mut seconds) = (1, self.time_async(1).await?);
        while seconds < least_seconds && runs < 1024 {
            runs *= if 2.0 * seconds < least_seconds { 4 } else { 2 };
            seconds = self.time_async(runs).await?;
        }
        Ok((runs, seconds))
    }

    /// The seconds for one run: the best of three samples, each long enough to hide the round trip.
    pub fn best(&mut self) -> Result<f64> {
        let (runs, seconds) = block_on(self.runs_in(0.01))?;
        Ok(seconds.min(self.time(runs)?).min(self.time(runs)?) / runs as f64)
    }
}
