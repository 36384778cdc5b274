use std::{collections::VecDeque, fmt, sync::Arc, time::Duration};

use crate::{
    Device, Error, Result,
    cpu::CpuExecutor,
    gpu::{GpuExecutor, Listing},
    graph::{Graph, PassId, TensorId, WeightSource, Work},
};

/// The time that one run of one node took.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    /// The node's pass.
    pub pass: PassId,
    /// Its index in the pass.
    pub node: usize,
    /// The rows that it was run for.
    pub rows: usize,
    /// On a GPU, by the device's own clock where it has one.
    pub seconds: f64,
}

/// The writes and runs of one submission.
pub(crate) type Submitted = (Vec<(TensorId, Vec<u32>)>, Vec<(PassId, usize)>);

enum Backend {
    Cpu(CpuExecutor, VecDeque<Vec<u32>>),
    Gpu(Box<GpuExecutor>),
}

/// A [`Graph`] loaded on a [`Device`].
///
/// [`run`](Self::run) does some work and waits for it. To keep a GPU busy, [`submit`](Self::submit)
/// more before you [`receive`](Self::receive) what came of the last.
pub struct Executor {
    graph: Arc<Graph>,
    backend: Backend,
    timings: Option<Vec<Timing>>,
    /// If set, it keeps every submission, so that another executor can repeat them.
    pub(crate) journal: Option<Vec<Submitted>>,
}

impl Executor {
    /// Checks the graph, allocates its tensors and loads its weights.
    pub async fn load(device: &Device, graph: Arc<Graph>, weights: &dyn WeightSource) -> Result<Self> {
        graph.check()?;
        let backend = match device {
            Device::Cpu => Backend::Cpu(CpuExecutor::load(Arc::clone(&graph), weights)?, VecDeque::new()),
            Device::Gpu(gpu) => {
                Backend::Gpu(Box::new(GpuExecutor::load((**gpu).clone(), Arc::clone(&graph), weights).await?))
            }
        };
        Ok(Self { graph, backend, timings: None, journal: None })
    }

    /// The graph that it runs.
    pub fn graph(&self) -> &Arc<Graph> {
        &self.graph
    }

    /// Queues work on a GPU, or does it at once on the CPU.
    ///
    /// # Panics
    ///
    /// On the CPU, if a row names a token, position or cell that its tensor does not have.
    pub fn submit(&mut self, work: &Work<'_>) -> Result<()> {
        self.graph.check_work(work)?;
        if let Some(journal) = &mut self.journal {
            journal.push((work.writes.iter().map(|(id, words)| (*id, words.to_vec())).collect(), work.runs.to_vec()));
        }
        let mut seconds = self.timings.as_ref().map(|_| Vec::new());
        match &mut self.backend {
            Backend::Cpu(cpu, results) => results.push_back(cpu.run(work, seconds.as_mut())),
            Backend::Gpu(gpu) => gpu.submit(work, seconds.as_mut())?,
        }
        if let Some((timings, seconds)) = self.timings.as_mut().zip(seconds) {
            let nodes =
                |&(pass, rows): &(PassId, usize)| (0..self.graph[pass].nodes.len()).map(move |node| (pass, node, rows));
            let timed = work.runs.iter().flat_map(nodes).zip(seconds);
            timings.extend(timed.map(|((pass, node, rows), seconds)| Timing { pass, node, rows, seconds }));
        }
        Ok(())
    }

    /// Runs each pass that has rows over its table, and then `more`.
    pub(crate) fn submit_tables(
        &mut self,
        tables: &[(Option<PassId>, Vec<u32>)],
        more: &[(PassId, usize)],
        read: (TensorId, usize),
    ) -> Result<()> {
        let used = tables.iter().filter_map(|(pass, table)| Some((pass.filter(|_| table[0] > 0)?, table)));
        let (writes, mut runs): (Vec<_>, Vec<_>) =
            used.map(|(pass, table)| ((self.graph[pass].rows, &table[..]), (pass, table[0] as usize))).unzip();
        runs.extend(more);
        self.submit(&Work { writes: &writes, runs: &runs, read })
    }

    /// What the oldest submission read. Outside a browser, something must poll the device for this
    /// to resolve: [`wait`](Self::wait) does.
    pub async fn receive(&mut self) -> Result<Vec<u32>> {
        let oldest = match &mut self.backend {
            Backend::Cpu(_, results) => results.pop_front().map(Ok),
            Backend::Gpu(gpu) => gpu.receive().await,
        };
        oldest.unwrap_or_else(|| Err(Error::Graph("nothing was submitted".into())))
    }

    /// Blocks until the oldest submission is done.
    pub fn wait(&self) {
        if let Backend::Gpu(gpu) = &self.backend {
            gpu.wait();
        }
    }

    /// Does the work, waits for it, and returns what it read.
    pub fn run(&mut self, work: &Work<'_>) -> Result<Vec<u32>> {
        self.submit(work)?;
        self.await_oldest()
    }

    pub(crate) fn await_oldest(&mut self) -> Result<Vec<u32>> {
        self.wait();
        pollster::block_on(self.receive())
    }

    /// Runs one node of a pass, for up to so many rows.
    pub(crate) fn run_node(&mut self, pass: PassId, node: usize, rows: usize) -> Result<()> {
        match &mut self.backend {
            Backend::Cpu(cpu, _) => cpu.run_node(pass, node),
            Backend::Gpu(gpu) => gpu.run_node(pass, node, rows)?,
        }
        Ok(())
    }

    /// The first words of a tensor. Nothing may be in flight.
    pub(crate) fn read(&mut self, tensor: TensorId, words: usize) -> Result<Vec<u32>> {
        self.run(&Work { writes: &[], runs: &[], read: (tensor, words) })
    }

    pub(crate) fn write(&mut self, tensor: TensorId, words: &[u32]) -> Result<()> {
        self.run(&Work { writes: &[(tensor, words)], runs: &[], read: (tensor, 1) }).map(drop)
    }

    pub(crate) fn listing(&mut self, pass: PassId, rows: usize) -> Result<Listing> {
        match &mut self.backend {
            Backend::Cpu(..) => Err(Error::Options("the CPU has no shaders to list".into())),
            Backend::Gpu(gpu) => gpu.listing(pass, rows),
        }
    }

    /// Times every node from now on, which makes [`submit`](Self::submit) block. Returns the
    /// timings since the last call.
    pub fn take_timings(&mut self) -> Vec<Timing> {
        self.timings.replace(Vec::new()).unwrap_or_default()
    }

    /// The time spent compiling shaders, which happens when a pass first meets a number of rows.
    pub fn compile_time(&self) -> Duration {
        match &self.backend {
            Backend::Cpu(..) => Duration::ZERO,
            Backend::Gpu(gpu) => gpu.compiling,
        }
    }

    /// How many dispatches a pass takes, on a GPU.
    pub fn dispatches(&self, pass: PassId) -> Option<usize> {
        match &self.backend {
            Backend::Cpu(..) => None,
            Backend::Gpu(gpu) => Some(gpu.dispatches(pass)),
        }
    }
}

impl fmt::Debug for Executor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executor").finish_non_exhaustive()
    }
}
