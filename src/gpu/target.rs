//! All that the choice of kernels depends on. It needs no adapter, so kernels can be listed, exported
//! and sanitized on any machine.

use std::{ops::Range, path::Path, sync::Arc};

use wgpu::{Features, Limits};

use super::{
    Class, Technique, Tuning,
    added::AddedKernel,
    files::Files,
    kernels::{Kernel, NodeShard},
};
use crate::{
    Error, Result,
    graph::{Contents, Graph, Op, Pass, Tensor, TensorId, search::CHUNK},
};

/// The tensors that an op may lack, for which its shader is given a dummy.
pub(super) const OPTIONAL: [&str; 9] =
    ["bias", "gain", "keys", "out", "relative_bias", "scratch", "summaries", "up", "values"];
pub(super) const DUMMY_BYTES: usize = 64;

/// A real or an imagined adapter's features and limits, and the shaders to run on it.
#[derive(Debug, Clone)]
pub struct Target {
    pub(crate) class: Class,
    pub(crate) features: Features,
    pub(crate) limits: Limits,
    /// The least and the most invocations in a subgroup.
    pub(crate) subgroup_sizes: [usize; 2],
    /// The sizes of the cooperative matrices that multiply f16 and sum in f32.
    pub(crate) fragments: Vec<usize>,
    /// The size of those that may be used. On an adapter their kernels have passed the self-test.
    pub(crate) matrix_units: Option<usize>,
    /// Whether `dot4I8Packed` is an instruction. wgpu does not tell, so the self-test times it.
    pub(crate) has_fast_dot: bool,
    /// What the self-test has ruled out.
    pub(crate) barred: Vec<Technique>,
    /// Whether some row is known to have hundreds of keys.
    pub(crate) has_long_keys: bool,
    pub(crate) forced: Option<Technique>,
    pub(crate) tuning: Arc<Tuning>,
    pub(crate) files: Arc<Files>,
    /// These take the place of built-in kernels wherever they can.
    pub(crate) added: Vec<Arc<AddedKernel>>,
}

/// What a binding of a shader is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Bound {
    /// A tensor, and which of its shards.
    Shard(TensorId, usize),
    /// An index in [`OPTIONAL`]. Writable bindings may not share a buffer.
    Dummy(usize),
    /// So many bytes, which one dispatch of a node leaves for the next.
    Scratch(usize),
}

impl Target {
    pub(super) fn new(class: Class, features: Features, limits: Limits, subgroup_sizes: [usize; 2]) -> Self {
        let (fragments, matrix_units, has_fast_dot, barred, has_long_keys, forced, tuning, files, added) =
            Default::default();
        Self {
            class,
            features,
            limits,
            subgroup_sizes,
            fragments,
            matrix_units,
            has_fast_dot,
            barred,
            has_long_keys,
            forced,
            tuning,
            files,
            added,
        }
    }

    /// A GPU with WebGPU's default limits, and no optional feature.
    pub fn portable() -> Self {
        Self::new(Class::Discrete, Features::empty(), Limits::default(), [32, 32])
    }

    /// A GPU with every feature that a kernel can use, and subgroups of 32 or 64.
    pub fn full() -> Self {
        let features = Features::SUBGROUP
            | Features::SHADER_F16
            | Features::SHADER_INT64
            | Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
        let limits = Limits { max_compute_workgroup_storage_size: 48 << 10, ..Limits::default() };
        Self { fragments: vec![16, 8], ..Self::new(Class::Discrete, features, limits, [32, 64]) }
    }

    /// Replaces built-in shaders with the files in a folder that mirrors `shaders/`, and adds its new kernels.
    pub fn with_shaders(self, folder: &Path) -> Result<Self> {
        Ok(Self { files: Arc::new(Files::read(folder)?), ..self })
    }

    /// The same for texts, each with its file's name under `shaders/`.
    pub fn with_shader_texts(self, texts: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        Ok(Self { files: Arc::new(Files::of(texts)?), ..self })
    }

    /// The same, with the shaders of another.
    #[must_use]
    pub fn with_shaders_of(self, other: &Self) -> Self {
        Self { files: Arc::clone(&other.files), ..self }
    }

    /// Runs the kernels of these names wherever they can. With no names, it runs the folder's new kernels.
    pub(crate) fn using(self, names: &[String]) -> Result<Self> {
        let added = self.files.choose(names)?;
        Ok(Self { added, ..self })
    }

    /// The same, set to run a technique wherever it can.
    pub(crate) fn aimed_at(&self, technique: Technique) -> Self {
        let matrix_units = if let Technique::Cooperative { fragment, .. } = technique { Some(fragment) } else { None };
        Self { forced: Some(technique), matrix_units, has_fast_dot: technique == Technique::Integer, ..self.clone() }
    }

    pub(super) fn has_subgroups(&self) -> bool {
        self.features.contains(Features::SUBGROUP)
    }

    /// Whether it keeps a tensor as f16. It does not beside added kernels, which need not know of that.
    pub(crate) fn halves(&self, tensor: &Tensor) -> bool {
        tensor.contents == Contents::Halves && self.keeps_halves()
    }

    pub(crate) fn keeps_halves(&self) -> bool {
        self.features.contains(Features::SHADER_F16) && self.added.is_empty()
    }

    pub(crate) fn bytes(&self, tensor: &Tensor) -> u64 {
        tensor.kept_bytes(self.keeps_halves())
    }

    pub(crate) fn with_binding_limit(mut self, bytes: u64) -> Self {
        self.limits.max_storage_buffer_binding_size = self.binding_limit().min(bytes);
        self
    }

    pub(super) fn binding_limit(&self) -> u64 {
        // Shaders compute addresses in 32 bits, and some drivers take them as signed.
        self.limits.max_storage_buffer_binding_size.min(self.limits.max_buffer_size).min(i32::MAX as u64)
    }

    /// The rows of each buffer of a tensor. Only a weight matrix has more than one.
    pub(super) fn shards(&self, tensor: &Tensor) -> Vec<Range<usize>> {
        let most = match tensor.contents {
            Contents::Weights(_, kind) => self.binding_limit() as usize / 8 * 8 / kind.row_bytes(tensor.columns),
            _ => tensor.rows,
        };
        // No chunk of logits is cut in two.
        let is_cut = most < tensor.rows && most >= CHUNK;
        pieces(0..tensor.rows, if is_cut { most / CHUNK * CHUNK } else { most.max(1) }).collect()
    }

    /// The rows of the weights in each of a node's dispatches.
    fn dispatches(&self, graph: &Graph, op: &Op) -> Vec<Range<usize>> {
        op.tensor("weights").map_or_else(|| vec![Range::default()], |weights| self.shards(&graph[weights]))
    }

    /// The added kernel that runs a node, if one does.
    pub(crate) fn added_for(&self, graph: &Graph, op: &Op) -> Result<Option<&Arc<AddedKernel>>> {
        let Some(added) = self.added.iter().find(|added| added.op == op.name()) else { return Ok(None) };
        let node =
            NodeShard { target: self, graph, op, features: self.dispatches(graph, op).pop().unwrap_or_default() };
        Ok(added.can_run(&node)?.then_some(added))
    }

    /// A kernel for each of a node's dispatches, at up to so many rows.
    pub(super) fn kernels(&self, graph: &Graph, op: &Op, rows: usize) -> Result<Vec<Kernel>> {
        let (added, technique) = (self.added_for(graph, op)?, self.technique(graph, op, rows.next_power_of_two()));
        let kernels = |(shard, features)| {
            let node = NodeShard { target: self, graph, op, features };
            let own = added.map_or_else(|| node.kernels(technique, rows), |added| vec![added.kernel(&node)]);
            own.into_iter().map(move |kernel| Kernel { shard, ..kernel })
        };
        Ok(self.dispatches(graph, op).into_iter().enumerate().flat_map(kernels).collect())
    }

    /// The name of the kernel that runs a node over so many rows.
    pub(crate) fn kernel_name(&self, graph: &Graph, op: &Op, rows: usize) -> String {
        match (self.added_for(graph, op), self.technique(graph, op, rows.next_power_of_two())) {
            (Ok(Some(added)), _) => added.name.clone(),
            (_, Some(technique)) => technique.to_string(),
            (_, None) => op.name().into(),
        }
    }

    /// What a kernel's binding of this name gets.
    pub(super) fn bound(&self, kernel: &Kernel, name: &str, pass: &Pass, op: &Op) -> Result<Bound> {
        match (name, op.tensor(name), OPTIONAL.iter().position(|known| *known == name)) {
            ("rows", ..) => Ok(Bound::Shard(pass.rows, 0)),
            ("weights", Some(id), _) => Ok(Bound::Shard(id, kernel.shard)),
            ("scratch", ..) if kernel.scratch_bytes > 0 => Ok(Bound::Scratch(kernel.scratch_bytes)),
            (_, Some(id), _) => Ok(Bound::Shard(id, 0)),
            (_, None, Some(index)) => Ok(Bound::Dummy(index)),
            (_, None, None) => {
                let known = op.tensors().iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
                let file = self.files.path(&kernel.shader.file);
                Err(Error::Shader(format!("{file} binds `{name}`, but its tensors are rows, {known}")))
            }
        }
    }
}

pub(super) fn pieces(rows: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(most).map(move |start| start..rows.end.min(start + most))
}
