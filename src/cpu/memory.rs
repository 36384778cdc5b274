//! The CPU executor's tensors.

use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{attention::Heads, layers::Layer, matrix::Matrix};
use crate::{
    Error, Result,
    graph::{Attention, Contents, Dense, Graph, TensorId, WeightSource},
};

pub struct Memory {
    graph: Arc<Graph>,
    /// By tensor. Empty for a weight matrix.
    words: Vec<Vec<u32>>,
    matrices: Vec<Option<Matrix>>,
}

impl Memory {
    pub fn load(graph: Arc<Graph>, source: &dyn WeightSource) -> Result<Self> {
        let (mut words, mut matrices) = (Vec::new(), Vec::new());
        for (_, tensor) in graph.tensors() {
            let (plain, matrix) = match &tensor.contents {
                // Zeroed pages cost nothing until they are written, so an idle cache takes no memory.
                Contents::Activations | Contents::Words => {
                    let zeros = bytemuck::try_zeroed_vec(tensor.elements());
                    (zeros.map_err(|()| Error::OutOfMemory(format!("no room for {}", tensor.name)))?, None)
                }
                Contents::Constant(values) => (bytemuck::cast_vec(values.read(tensor, 0..tensor.rows, source)?), None),
                Contents::Weights(values, precision) => {
                    let read = |rows| values.read(tensor, rows, source);
                    (Vec::new(), Some(Matrix::load(tensor.rows, tensor.columns, *precision, read)?))
                }
            };
            words.push(plain);
            matrices.push(matrix);
        }
        Ok(Self { graph, words, matrices })
    }

    pub fn width(&self, id: TensorId) -> usize {
        self.graph[id].columns
    }

    pub fn read<T: Pod>(&self, id: TensorId) -> &[T] {
        cast_slice(&self.words[id.0])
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

    pub fn dense(&self, dense: Dense) -> Layer<'_> {
        Layer { weights: self.matrix(dense.weights), bias: dense.bias.map(|bias| self.read(bias)) }
    }

    pub fn heads(&self, settings: Attention) -> Heads<'_> {
        let relative_bias = settings.relative_bias.map(|bias| self.rows(bias, settings.heads));
        Heads { settings, cells: self.read(settings.cells), relative_bias }
    }

    pub fn take(&mut self, id: TensorId) -> Vec<u32> {
        std::mem::take(&mut self.words[id.0])
    }

    pub fn put_back(&mut self, id: TensorId, words: Vec<u32>) {
        self.words[id.0] = words;
    }

    /// Lends one tensor for writing, beside all the others for reading.
    pub fn write<T: Pod, R>(&mut self, id: TensorId, f: impl FnOnce(&Self, &mut [T]) -> R) -> R {
        let mut words = self.take(id);
        let result = f(self, cast_slice_mut(&mut words));
        self.put_back(id, words);
        result
    }

    pub fn write_rows(&mut self, id: TensorId, count: usize, f: impl FnOnce(&Self, &mut [f32])) {
        self.write(id, |memory, all| f(memory, &mut all[..count * memory.width(id)]));
    }
}
