//! The reference executor: one plain function an op.
//!
//! The functions are the textbook formulas, and know nothing of workgroups or bindings, so they
//! can judge the shaders. Only the matrix product comes from a library. With it, and a thread for
//! each core, they also serve machines that have no GPU.

mod activation;
pub(crate) mod attention;
mod attention_shared;
mod few_rows;
mod fused;
mod layers;
mod matrix;
mod memory;
mod ops;
mod panel;
mod ranking;
mod sampling;
mod search;
mod team;
mod vectors;

use std::{sync::Arc, time::Instant};

use crate::{
    Result,
    graph::{Graph, PassId, WeightSource, Work},
};
use memory::Memory;
use team::Team;

pub(crate) struct CpuExecutor {
    graph: Arc<Graph>,
    memory: Memory,
    team: Team,
}

impl CpuExecutor {
    pub fn load(graph: Arc<Graph>, weights: &dyn WeightSource) -> Result<Self> {
        Ok(Self { memory: Memory::load(Arc::clone(&graph), weights)?, graph, team: Team::new()? })
    }

    pub fn run_node(&mut self, pass: PassId, node: usize) {
        ops::run(&mut self.memory, &self.graph[pass], &self.graph[pass].nodes[node].op);
    }

    /// With `times`, it appends each node's seconds.
    pub fn run(&mut self, work: &Work<'_>, mut times: Option<&mut Vec<f64>>) -> Vec<u32> {
        for &(id, words) in work.writes {
            self.memory.write(id, |_, tensor: &mut [u32]| tensor[..words.len()].copy_from_slice(words));
        }
        self.team.run(|| {
            for &(pass, _) in work.runs {
                let pass = &self.graph[pass];
                for node in &pass.nodes {
                    let start = Instant::now();
                    ops::run(&mut self.memory, pass, &node.op);
                    if let Some(times) = &mut times {
                        times.push(start.elapsed().as_secs_f64());
                    }
                }
            }
        });
        self.memory.read(work.read.0)[..work.read.1].to_vec()
    }
}
