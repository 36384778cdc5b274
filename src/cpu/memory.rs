//! The CPU executor's tensors.

use std::{
    ops::{Deref, DerefMut, Range},
    sync::Arc,
};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{
    attention::Heads,
    cache::{self, Cache},
    layers::Normalizer,
    matrix::Matrix,
};
use crate::{
    Error, Result,
    graph::{Attention, Contents, FoldedNorm, Graph, Norm, Tensor, TensorId, WeightSource},
};

/// A tensor's words. They start at a cache line, so that threads which write neighbouring panels share none.
#[derive(Default)]
pub struct Words {
    all: Vec<u32>,
    own: Range<usize>,
}

impl Words {
    /// Zeroed pages cost nothing until they are written, so an idle cache takes no memory.
    fn zeroed(count: usize, tensor: &Tensor) -> Result<Self> {
        const CACHE_LINE: usize = 64;
        let all: Vec<u32> = bytemuck::try_zeroed_vec(count + CACHE_LINE / 4)
            .map_err(|()| Error::OutOfMemory(format!("no room for {}", tensor.name)))?;
        let start = all.as_ptr().align_offset(CACHE_LINE);
        Ok(Self { all, own: start..start + count })
    }

    fn copied(words: &[u32], tensor: &Tensor) -> Result<Self> {
        let mut copy = Self::zeroed(words.len(), tensor)?;
        copy.copy_from_slice(words);
        Ok(copy)
    }
}

impl Deref for Words {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.all[self.own.clone()]
    }
}

impl DerefMut for Words {
    fn deref_mut(&mut self) -> &mut [u32] {
        &mut self.all[self.own.clone()]
    }
}

pub struct Memory {
    graph: Arc<Graph>,
    /// By tensor. Empty for a weight matrix.
    pub words: Vec<Words>,
    matrices: Vec<Option<Matrix>>,
}

impl Memory {
    pub async fn load(graph: Arc<Graph>, source: &dyn WeightSource, beside: Option<&Self>) -> Result<Self> {
        let (mut words, mut matrices, mut unread) = (Vec::new(), Vec::new(), Vec::new());
        let twins = beside.map(|other| graph.twins_in(&other.graph)).unwrap_or_default();
        for (id, tensor) in graph.tensors() {
            if let Some((other, twin)) = beside.zip(twins.get(id.0).copied().flatten()) {
                words.push(Words::copied(&other.words[twin.0], tensor)?);
                matrices.push(other.matrices[twin.0].clone());
                continue;
            }
            matrices.push(None);
            words.push(match &tensor.contents {
                Contents::Activations | Contents::Words => Words::zeroed(tensor.elements(), tensor)?,
                Contents::Halves => Words::zeroed(tensor.elements() / 2, tensor)?,
                Contents::Constant(values) => {
                    Words::copied(cast_slice(&values.read(tensor, 0..tensor.rows, source).await?.into_f32()), tensor)?
                }
                Contents::Weights(values, weight_type) => {
                    unread.push((id, (tensor, values, *weight_type)));
                    Words::default()
                }
            });
        }
        let (ids, unread): (Vec<_>, Vec<_>) = unread.into_iter().unzip();
        for (id, matrix) in ids.into_iter().zip(Matrix::load_all(&unread, source).await?) {
            matrices[id.0] = Some(matrix);
        }
        Ok(Self { graph, words, matrices })
    }

    pub fn width(&self, id: TensorId) -> usize {
        self.graph[id].columns
    }

    pub fn read<T: Pod>(&self, id: TensorId) -> &[T] {
        cast_slice(&self.words[id.0])
    }

    pub fn is_half(&self, id: TensorId) -> bool {
        self.graph[id].contents == Contents::Halves
    }

    pub fn cache(&self, id: TensorId) -> Cache<'_> {
        cache::of(&self.words[id.0], self.is_half(id))
    }

    pub fn rows(&self, id: TensorId, count: usize) -> &[f32] {
        &self.read(id)[..count * self.width(id)]
    }

    pub fn row(&self, id: TensorId, index: usize) -> &[f32] {
        &self.read(id)[index * self.width(id)..][..self.width(id)]
    }

    pub fn matrix(&self, id: TensorId) -> &Matrix {
        self.matrices[id.0].as_ref().expect("the graph was checked")
    }

    pub fn normalizer(&self, Norm { kind, gain, bias, epsilon }: Norm) -> Normalizer<'_> {
        Normalizer { kind, gain: self.read(gain), bias: bias.map(|bias| self.read(bias)), epsilon }
    }

    /// For rows of this width.
    pub fn folded_normalizer(&self, FoldedNorm { kind, gain, epsilon }: FoldedNorm, width: usize) -> Normalizer<'_> {
        let (gain, bias) = self.row(gain, 0).split_at(width);
        Normalizer { kind, gain, bias: bias.get(..width), epsilon }
    }

    pub fn heads(&self, settings: Attention) -> Heads<'_> {
        let relative_bias = settings.relative_bias.map(|bias| (self.read(bias), self.width(bias)));
        Heads { settings, page_table: self.read(settings.page_table), relative_bias }
    }

    /// Lends some tensors for writing, beside all the others for reading.
    pub fn lend(&mut self, ids: &[TensorId], f: impl FnOnce(&Self, &mut [Words])) {
        let mut lent: Vec<_> = ids.iter().map(|id| std::mem::take(&mut self.words[id.0])).collect();
        f(self, &mut lent);
        ids.iter().zip(lent).for_each(|(id, words)| self.words[id.0] = words);
    }

    pub fn write<T: Pod>(&mut self, id: TensorId, f: impl FnOnce(&Self, &mut [T])) {
        self.lend(&[id], |memory, lent| f(memory, cast_slice_mut(&mut lent[0])));
    }

    pub fn write_rows(&mut self, id: TensorId, count: usize, f: impl FnOnce(&Self, &mut [f32])) {
        self.write(id, |memory, all| f(memory, &mut all[..count * memory.width(id)]));
    }
}
