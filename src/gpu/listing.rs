//! What a pass would run, as modules and bytes: for the sanitizer, for people to read, and for other runtimes.

use std::{collections::HashMap, sync::Arc};

use wgpu::Features;

use super::{
    Target,
    buffers::{pack, to_halves},
    compile::Compiled,
    source::Shader,
    target::{Bound, DUMMY_BYTES},
};
use crate::{
    Result,
    future::block_on,
    graph::{Contents, Graph, NoWeights, Op, PassId, TensorId},
};

pub struct Listing {
    /// Each buffer's first words, and the tensor that it is the first shard of.
    pub buffers: Vec<(Vec<u32>, Option<TensorId>)>,
    pub dispatches: Vec<ListedDispatch>,
}

pub struct ListedDispatch {
    /// The name of its op, if it has one.
    pub op: &'static str,
    pub shader: Arc<Compiled>,
    pub workgroups: [u32; 3],
    /// By a binding's group and number, its index in the buffers.
    pub buffers: HashMap<[u32; 2], usize>,
}

impl ListedDispatch {
    /// Whether what it does can depend on the size of a subgroup.
    pub fn uses_subgroups(&self) -> bool {
        let of_subgroups = Features::SUBGROUP | Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
        self.shader.features().iter().any(|(feature, _)| of_subgroups.contains(*feature))
    }
}

impl Listing {
    pub fn uses_subgroups(&self) -> bool {
        self.dispatches.iter().any(ListedDispatch::uses_subgroups)
    }
}

/// Modules that are compiled already, by their text.
pub type Modules = HashMap<String, Arc<Compiled>>;

impl Target {
    fn shader(&self, graph: &Graph, op: &Op, rows: usize) -> Result<Shader> {
        Ok(self.kernels(graph, op, rows)?.swap_remove(0).shader)
    }

    /// The module that runs a node's first dispatch over so many rows.
    pub(crate) fn wgsl(&self, graph: &Graph, op: &Op, rows: usize, unrolled: bool) -> Result<String> {
        Ok(self.shader(graph, op, rows)?.join(&self.files, unrolled)?.wgsl)
    }

    /// The constants that a node's files say the host sets, and that it does not.
    #[cfg(test)]
    pub(crate) fn unset_constants(&self, graph: &Graph, op: &Op, rows: usize) -> Vec<String> {
        let (shader, wgsl) = (self.shader(graph, op, rows).unwrap(), self.wgsl(graph, op, rows, false).unwrap());
        let blocks = wgsl.split("// Set by the host").skip(1).map(|rest| rest.split("\n\n").next().unwrap());
        let names = blocks.flat_map(str::lines).filter_map(super::source::declaration).map(|[name, ..]| name);
        names.filter(|name| shader.constants.iter().all(|(own, _)| own != name)).map(str::to_owned).collect()
    }

    /// The names of the files that a node's modules are joined from.
    pub(crate) fn files_of(&self, graph: &Graph, op: &Op, rows: usize) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for kernel in self.kernels(graph, op, rows)? {
            names.extend(kernel.shader.join(&self.files, false)?.files.into_iter().map(|file| file.name));
        }
        Ok(names)
    }

    /// Whether a user's file changes a node's modules.
    pub(crate) fn has_changed(&self, graph: &Graph, op: &Op, rows: usize) -> bool {
        self.files_of(graph, op, rows).map_or(true, |names| names.iter().any(|name| self.files.is_changed(name)))
    }

    /// Lists a pass of a graph that holds its own weights. `inputs` are the first words of other tensors.
    pub(crate) fn listing(
        &self,
        graph: &Graph,
        (pass, rows): (PassId, usize),
        inputs: &[(TensorId, Vec<u32>)],
        modules: &mut Modules,
    ) -> Result<Listing> {
        let (pass, mut bound, mut dispatches) = (&graph[pass], Vec::new(), Vec::new());
        for op in pass.nodes.iter().map(|node| &node.op) {
            for kernel in self.kernels(graph, op, rows)? {
                let text = kernel.shader.join(&self.files, true)?.wgsl;
                if !modules.contains_key(&text) {
                    modules.insert(text.clone(), Arc::new(Compiled::of(&kernel.shader, &self.files)?));
                }
                let (shader, mut buffers) = (Arc::clone(&modules[&text]), HashMap::new());
                for binding in shader.bindings() {
                    let buffer = self.bound(&kernel, &binding.name, pass, op)?;
                    let index = bound.iter().position(|known| *known == buffer).unwrap_or(bound.len());
                    bound.extend((index == bound.len()).then_some(buffer));
                    buffers.insert([binding.group, binding.number], index);
                }
                let workgroups = kernel.grid.workgroups(self, rows, &shader.grid_factors);
                dispatches.push(ListedDispatch { op: op.name(), shader, workgroups, buffers });
            }
        }
        let buffer = |bound| match bound {
            Bound::Shard(id, shard) => Ok((self.contents(graph, id, shard, inputs)?, (shard == 0).then_some(id))),
            Bound::Scratch(bytes) => Ok((vec![0; bytes / 4], None)),
            Bound::Dummy(_) => Ok((vec![0; DUMMY_BYTES / 4], None)),
        };
        Ok(Listing { buffers: bound.into_iter().map(buffer).collect::<Result<_>>()?, dispatches })
    }

    fn contents(&self, graph: &Graph, id: TensorId, shard: usize, inputs: &[(TensorId, Vec<u32>)]) -> Result<Vec<u32>> {
        let (tensor, rows) = (&graph[id], self.shards(&graph[id]).swap_remove(shard));
        let read = |values: &crate::graph::Values| block_on(values.read(tensor, rows.clone(), &NoWeights));
        let (mut words, length) = match &tensor.contents {
            Contents::Weights(values, weight_type) => {
                let (mut words, scales) = pack(read(values)?, tensor.columns, *weight_type);
                words.extend(scales.into_iter().map(f32::to_bits));
                let length = words.len().next_multiple_of(2);
                (words, length)
            }
            Contents::Constant(values) => (bytemuck::cast_vec(read(values)?.into_f32()), tensor.elements()),
            Contents::Activations | Contents::Halves | Contents::Words => (Vec::new(), tensor.elements()),
        };
        words.resize(length, 0);
        for (_, input) in inputs.iter().filter(|(own, _)| *own == id) {
            words[..input.len()].copy_from_slice(input);
        }
        Ok(if self.halves(tensor) { to_halves(&words) } else { words })
    }
}
