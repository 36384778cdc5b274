//! What a pass would run, as text and bytes: for people to read, and for other runtimes.

use super::{Gpu, GpuExecutor, kernels::Job, readback::Readback, source::Joined};
use crate::{
    Result,
    graph::{Graph, Op, PassId, TensorId},
};

pub struct Listing {
    /// Each buffer's present words, and the tensor that it is the first shard of.
    pub buffers: Vec<(Vec<u32>, Option<TensorId>)>,
    pub dispatches: Vec<ListedDispatch>,
}

pub struct ListedDispatch {
    pub wgsl: String,
    pub workgroups: [u32; 2],
    /// Each binding's number, name, whether it is writable, and its index in the buffers.
    pub bindings: Vec<(u32, String, bool, usize)>,
}

impl Gpu {
    fn joined(&self, graph: &Graph, op: &Op, rows: usize, unrolled: bool) -> Result<Joined> {
        let features = 0..op.tensor("weights").map_or(1, |weights| graph[weights].rows);
        let technique = self.technique(graph, op, rows.next_power_of_two());
        Job { gpu: self, graph, op, features }.kernel(technique).shader.join(&self.files, unrolled)
    }

    /// The module that runs a node over so many rows, if its weights are one shard.
    pub(crate) fn wgsl(&self, graph: &Graph, op: &Op, rows: usize, unrolled: bool) -> Result<String> {
        Ok(self.joined(graph, op, rows, unrolled)?.wgsl)
    }

    /// Whether a user's file changes that module.
    pub(crate) fn has_changed(&self, graph: &Graph, op: &Op, rows: usize) -> bool {
        let joined = self.joined(graph, op, rows, false);
        joined.map_or(true, |joined| joined.files.iter().any(|(name, _)| self.files.is_changed(name)))
    }
}

impl GpuExecutor {
    pub fn listing(&mut self, pass: PassId, rows: usize) -> Result<Listing> {
        let (plan, mut bound, mut dispatches) = (self.plan(pass, rows)?, Vec::new(), Vec::new());
        let gpu = &self.gpu;
        for dispatch in plan.iter() {
            let mut bindings = Vec::new();
            for (binding, buffer) in dispatch.pipeline.bindings.iter().zip(&dispatch.buffers) {
                let index = bound.iter().position(|known| *known == buffer).unwrap_or(bound.len());
                bound.extend((index == bound.len()).then_some(buffer));
                bindings.push((binding.number, binding.name.clone(), binding.writable, index));
            }
            let wgsl = dispatch.pipeline.shader.join(&gpu.files, true)?.wgsl;
            dispatches.push(ListedDispatch { wgsl, workgroups: dispatch.workgroups(gpu, rows), bindings });
        }
        let read = |buffer: &wgpu::Buffer| {
            let (encoder, size) = (gpu.device.create_command_encoder(&Default::default()), buffer.size());
            let readback = Readback::start(gpu, encoder, buffer, Readback::buffer(gpu, size), size);
            readback.wait(gpu);
            let tensor = self.graph.tensors().map(|(id, _)| id).find(|&id| self.buffers.whole(id) == buffer);
            Ok((pollster::block_on(readback.words(gpu))?, tensor))
        };
        Ok(Listing { buffers: bound.into_iter().map(read).collect::<Result<_>>()?, dispatches })
    }
}
