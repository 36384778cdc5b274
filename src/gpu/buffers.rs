//! A graph's tensors on the device.

use std::ops::Range;

use bytemuck::cast_slice;
use half::{f16, vec::HalfFloatVecExt};
use rayon::prelude::*;

use super::Gpu;
use crate::{
    Error, Result,
    graph::{Contents, Graph, Precision, Tensor, TensorId, Values, WeightSource, int8_scale, to_int8},
};

/// Weights go up in pieces of this many elements, and the staging memory is freed after each round
/// of pieces, so that a model is never in memory twice.
const PIECE: usize = 256 << 10;
const PIECES_A_ROUND: usize = 16;

/// Some rows of a tensor. Only a weight matrix has more than one.
pub struct Shard {
    pub buffer: wgpu::Buffer,
    pub rows: Range<usize>,
}

pub struct Buffers {
    tensors: Vec<Vec<Shard>>,
    /// Bound where an op lacks a tensor, such as a bias. Writable bindings may not share one.
    placeholders: Vec<wgpu::Buffer>,
}

impl Buffers {
    pub fn load(gpu: &Gpu, graph: &Graph, source: &dyn WeightSource) -> Result<Self> {
        let mut uploader = Uploader { gpu, source, staged: 0 };
        let tensors = graph.tensors().map(|(_, tensor)| uploader.tensor(tensor)).collect::<Result<_>>()?;
        uploader.flush();
        Ok(Self { tensors, placeholders: (0..8).map(|_| storage(gpu, "placeholder", 64)).collect() })
    }

    pub fn shards(&self, id: TensorId) -> &[Shard] {
        &self.tensors[id.0]
    }

    pub fn whole(&self, id: TensorId) -> &wgpu::Buffer {
        &self.shards(id)[0].buffer
    }

    pub fn placeholder(&self, index: usize) -> &wgpu::Buffer {
        &self.placeholders[index]
    }
}

pub fn buffer(gpu: &Gpu, label: &str, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
    gpu.device.create_buffer(&wgpu::BufferDescriptor { label: Some(label), size, usage, mapped_at_creation: false })
}

fn storage(gpu: &Gpu, label: &str, size: u64) -> wgpu::Buffer {
    buffer(gpu, label, size, wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_DST | wgpu::BufferUsages::COPY_SRC)
}

struct Uploader<'a> {
    gpu: &'a Gpu,
    source: &'a dyn WeightSource,
    staged: usize,
}

impl Uploader<'_> {
    fn tensor(&mut self, tensor: &Tensor) -> Result<Vec<Shard>> {
        let limit = self.gpu.binding_limit();
        if let Contents::Weights(values, precision) = &tensor.contents {
            let most_rows = (limit as usize / 8 * 8 / precision.row_bytes(tensor.columns)).max(1);
            return pieces(0..tensor.rows, most_rows)
                .map(|rows| self.shard(tensor, values, *precision, rows))
                .collect();
        }
        if tensor.bytes() > limit {
            let (name, bytes, gpu) = (&tensor.name, tensor.bytes(), self.gpu);
            return Err(Error::OutOfMemory(format!("{name} takes {bytes} bytes, but {gpu} binds at most {limit}")));
        }
        let buffer = storage(self.gpu, &tensor.name, tensor.bytes());
        if let Contents::Constant(values) = &tensor.contents {
            self.gpu.queue.write_buffer(&buffer, 0, cast_slice(&values.read(tensor, 0..tensor.rows, self.source)?));
        }
        Ok(vec![Shard { buffer, rows: 0..tensor.rows }])
    }

    fn shard(&mut self, tensor: &Tensor, values: &Values, precision: Precision, rows: Range<usize>) -> Result<Shard> {
        // Some kernels load words in pairs.
        let size = (rows.len() * precision.row_bytes(tensor.columns)).next_multiple_of(8) as u64;
        let buffer = storage(self.gpu, &tensor.name, size);
        let pieces: Vec<_> = pieces(rows.clone(), PIECE.div_ceil(tensor.columns)).collect();
        let (mut offset, mut all_scales) = (0, Vec::new());
        for round in pieces.chunks(PIECES_A_ROUND) {
            let read = |rows: &Range<usize>| {
                Ok(pack(values.read(tensor, rows.clone(), self.source)?, tensor.columns, precision))
            };
            for (words, scales) in round.par_iter().map(read).collect::<Result<Vec<_>>>()? {
                self.gpu.queue.write_buffer(&buffer, offset, cast_slice(&words));
                offset += 4 * words.len() as u64;
                self.staged += words.len();
                all_scales.extend(scales);
            }
            if self.staged >= PIECE * PIECES_A_ROUND {
                self.flush();
            }
        }
        if !all_scales.is_empty() {
            self.gpu.queue.write_buffer(&buffer, offset, cast_slice(&all_scales));
        }
        Ok(Shard { buffer, rows })
    }

    fn flush(&mut self) {
        self.gpu.queue.submit([]);
        self.gpu.wait(None);
        self.staged = 0;
    }
}

fn pieces(rows: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(most).map(move |start| start..rows.end.min(start + most))
}

/// Rows as `shaders/lib/weights_*.wgsl` read them, and the scales of int8.
fn pack(mut rows: Vec<f32>, inputs: usize, precision: Precision) -> (Vec<u32>, Vec<f32>) {
    let padded = inputs.next_multiple_of(4);
    if padded != inputs {
        rows = rows.chunks(inputs).flat_map(|row| row.iter().copied().chain([0.0; 3]).take(padded)).collect();
    }
    match precision {
        Precision::F32 => (bytemuck::cast_vec(rows), Vec::new()),
        Precision::F16 => (bytemuck::pod_collect_to_vec(&Vec::<f16>::from_f32_slice(&rows)), Vec::new()),
        Precision::Int8 => {
            let scales: Vec<f32> = rows.chunks(padded).map(int8_scale).collect();
            let mut steps = Vec::with_capacity(rows.len());
            for (row, &scale) in rows.chunks(padded).zip(&scales) {
                steps.extend(row.iter().map(|&weight| to_int8(weight, scale)));
            }
            (bytemuck::pod_collect_to_vec(&steps), scales)
        }
    }
}
