//! The fast executor, for machines that have no GPU: SIMD, blocked loops and a thread for each core.
//!
//! `reference` has the same ops as plain formulas, and judges these.

mod activation;
mod attention;
mod attention_decode;
mod attention_shared;
mod cache;
mod destination;
mod layers;
mod matmul;
mod matrix;
mod memory;
mod microkernel;
mod ops;
mod ranking;
mod sampling;
mod team;
mod vectors;

use std::sync::Arc;

use web_time::Instant;

use crate::{
    Result,
    graph::{Graph, PassId, WeightSource, Work},
};
use memory::Memory;
use ops::Workers;

/// The vector instructions that it uses, such as `X86(Avx2)`.
pub(crate) fn instructions() -> String {
    microkernel::Instructions::fastest().name()
}

pub(crate) struct CpuExecutor {
    graph: Arc<Graph>,
    memory: Memory,
    workers: Workers,
}

impl CpuExecutor {
    /// It shares the weights that `beside` has too.
    pub async fn load(graph: Arc<Graph>, weights: &dyn WeightSource, beside: Option<&Self>) -> Result<Self> {
        let memory = Memory::load(Arc::clone(&graph), weights, beside.map(|other| &other.memory)).await?;
        Ok(Self { memory, graph, workers: Workers::new()? })
    }

    pub fn run_node(&mut self, pass: PassId, node: usize) {
        self.workers.run(&mut self.memory, &self.graph[pass], &self.graph[pass].nodes[node].op);
    }

    /// With `times`, it appends each node's seconds.
    pub fn run(&mut self, work: &Work<'_>, mut times: Option<&mut Vec<f64>>) -> Vec<u32> {
        for &(id, words) in work.writes {
            self.memory.write(id, |m, tensor| cache::write(tensor, m.is_half(id), 0, bytemuck::cast_slice(words)));
        }
        for &(pass, _) in work.runs {
            for node in 0..self.graph[pass].nodes.len() {
                let start = times.is_some().then(Instant::now);
                self.run_node(pass, node);
                times.iter_mut().zip(start).for_each(|(times, start)| times.push(start.elapsed().as_secs_f64()));
            }
        }
        let mut words = vec![0; work.read.1];
        self.memory.cache(work.read.0).read(0, bytemuck::cast_slice_mut(&mut words));
        words
    }
}
