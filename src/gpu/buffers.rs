//! A graph's tensors on the device.

use std::{ops::Range, sync::Arc};

use bytemuck::{Pod, cast_slice};

use super::{
    Gpu,
    target::{DUMMY_BYTES, OPTIONAL, pieces},
};
use crate::{
    BoxFuture, Error, Result,
    future::join_all,
    graph::{Contents, Elements, Graph, Tensor, TensorId, Values, WeightSource, WeightType},
};

/// Weights go up in pieces of this many elements, and the staging memory is freed after each round
/// of pieces, so that a model is never in memory twice.
const PIECE: usize = 256 << 10;
const PIECES_A_ROUND: usize = 16;

/// Some rows of a tensor. Only a weight matrix has more than one.
#[derive(Clone)]
pub struct Shard {
    pub buffer: wgpu::Buffer,
    pub rows: Range<usize>,
    _owner: Arc<Owner>,
}

impl Shard {
    fn new(buffer: wgpu::Buffer, rows: Range<usize>) -> Self {
        Self { _owner: Arc::new(Owner(buffer.clone())), buffer, rows }
    }
}

/// Frees a buffer once no graph has it. A browser would wait for its garbage collector.
struct Owner(wgpu::Buffer);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.destroy();
    }
}

pub struct Buffers {
    tensors: Vec<Vec<Shard>>,
    /// Bound where an op lacks a tensor, such as a bias. Writable bindings may not share one.
    dummies: Vec<wgpu::Buffer>,
}

impl Buffers {
    /// `twins` are other buffers, and for each tensor the one there that it can share.
    pub async fn load(
        gpu: &Gpu,
        graph: &Graph,
        source: &dyn WeightSource,
        twins: Option<(&Self, Vec<Option<TensorId>>)>,
    ) -> Result<Self> {
        let shared = |id: TensorId| twins.as_ref().and_then(|(other, twins)| Some(other.shards(twins[id.0]?).to_vec()));
        // All is allocated first, so that a device that is too small is found before any weight is read.
        let (buffers, errors) = gpu.catching(|| {
            let tensors = graph.tensors().map(|(id, tensor)| shared(id).map_or_else(|| allocate(gpu, tensor), Ok));
            Ok(Self {
                tensors: tensors.collect::<Result<_>>()?,
                dummies: OPTIONAL.iter().map(|name| storage(gpu, name, DUMMY_BYTES as u64)).collect(),
            })
        });
        let buffers = gpu.report(errors).await.and(buffers)?;

        let mut uploader = Uploader { gpu, source, staged: 0 };
        for (id, tensor) in graph.tensors().filter(|&(id, _)| shared(id).is_none()) {
            match &tensor.contents {
                Contents::Weights(values, weight_type) => {
                    for shard in buffers.shards(id) {
                        uploader.shard(tensor, values, *weight_type, shard).await?;
                    }
                }
                Contents::Constant(values) => {
                    let floats = values.read(tensor, 0..tensor.rows, source).await?.into_f32();
                    uploader.write(buffers.whole(id), 0, cast_slice(&floats)).await?;
                }
                Contents::Activations | Contents::Halves | Contents::Words => {}
            }
        }
        uploader.flush().await.map(|()| buffers)
    }

    pub fn shards(&self, id: TensorId) -> &[Shard] {
        &self.tensors[id.0]
    }

    pub fn whole(&self, id: TensorId) -> &wgpu::Buffer {
        &self.shards(id)[0].buffer
    }

    pub fn dummy(&self, index: usize) -> &wgpu::Buffer {
        &self.dummies[index]
    }
}

pub fn buffer(gpu: &Gpu, label: &str, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
    gpu.device.create_buffer(&wgpu::BufferDescriptor { label: Some(label), size, usage, mapped_at_creation: false })
}

pub fn storage(gpu: &Gpu, label: &str, size: u64) -> wgpu::Buffer {
    buffer(gpu, label, size, wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_DST | wgpu::BufferUsages::COPY_SRC)
}

fn allocate(gpu: &Gpu, tensor: &Tensor) -> Result<Vec<Shard>> {
    let limit = gpu.binding_limit();
    if let Contents::Weights(_, weight_type) = tensor.contents {
        let row_bytes = weight_type.row_bytes(tensor.columns);
        // Some kernels load words in pairs.
        let size = |rows: &Range<usize>| (rows.len() * row_bytes).next_multiple_of(8) as u64;
        let shards = gpu.target.shards(tensor).into_iter();
        return Ok(shards.map(|rows| Shard::new(storage(gpu, &tensor.name, size(&rows)), rows)).collect());
    }
    let (name, bytes) = (&tensor.name, gpu.target.bytes(tensor));
    if bytes > limit {
        return Err(Error::OutOfMemory(format!("{name} takes {bytes} bytes, but {gpu} binds at most {limit}")));
    }
    Ok(vec![Shard::new(storage(gpu, name, bytes), 0..tensor.rows)])
}

struct Uploader<'a> {
    gpu: &'a Gpu,
    source: &'a dyn WeightSource,
    /// Bytes since the last flush.
    staged: usize,
}

impl Uploader<'_> {
    async fn shard(&mut self, tensor: &Tensor, values: &Values, weight_type: WeightType, shard: &Shard) -> Result<()> {
        let (source, pieces): (_, Vec<_>) =
            (self.source, pieces(shard.rows.clone(), PIECE.div_ceil(tensor.columns)).collect());
        let read = |rows: Range<usize>| -> BoxFuture<'_, Result<_>> {
            Box::pin(async move { Ok(pack(values.read(tensor, rows, source).await?, tensor.columns, weight_type)) })
        };
        let (mut offset, mut all_scales) = (0, Vec::new());
        for round in pieces.chunks(PIECES_A_ROUND) {
            let round = round.iter().cloned().map(read).collect();
            for piece in join_all(round).await {
                let (words, scales) = piece?;
                self.write(&shard.buffer, offset, &words).await?;
                offset += 4 * words.len() as u64;
                all_scales.extend(scales);
            }
        }
        if all_scales.is_empty() { Ok(()) } else { self.write(&shard.buffer, offset, cast_slice(&all_scales)).await }
    }

    async fn write(&mut self, buffer: &wgpu::Buffer, offset: u64, words: &[u32]) -> Result<()> {
        let ((), errors) = self.gpu.catching(|| self.gpu.queue.write_buffer(buffer, offset, cast_slice(words)));
        self.gpu.report(errors).await?;
        self.staged += size_of_val(words);
        if self.staged >= 4 * PIECE * PIECES_A_ROUND { self.flush().await } else { Ok(()) }
    }

    async fn flush(&mut self) -> Result<()> {
        let (idle, errors) = self.gpu.catching(|| self.gpu.idle());
        idle.await;
        self.staged = 0;
        self.gpu.report(errors).await
    }
}

/// Rows as `shaders/lib/weights_*.wgsl` read them, and the scales of int8.
pub fn pack(rows: Elements, inputs: usize, weight_type: WeightType) -> (Vec<u32>, Vec<f32>) {
    fn in_quads<T: Pod>(mut rows: Vec<T>, inputs: usize) -> Vec<u32> {
        let padded = inputs.next_multiple_of(4);
        if padded != inputs {
            rows =
                rows.chunks(inputs).flat_map(|row| row.iter().copied().chain([T::zeroed(); 3]).take(padded)).collect();
        }
        bytemuck::try_cast_vec(rows).unwrap_or_else(|(_, rows)| bytemuck::pod_collect_to_vec(&rows))
    }
    match weight_type {
        WeightType::F32 => (in_quads(rows.into_f32(), inputs), Vec::new()),
        WeightType::F16 => (in_quads(rows.into_f16(), inputs), Vec::new()),
        WeightType::Bf16 => (in_quads(rows.into_bf16(), inputs), Vec::new()),
        WeightType::Int8 => {
            let (steps, scales) = rows.into_int8(inputs);
            (in_quads(steps, inputs), scales)
        }
    }
}

/// The words of a tensor that is kept as f16, from those of its f32s.
pub fn to_halves(words: &[u32]) -> Vec<u32> {
    bytemuck::pod_collect_to_vec(&Elements::F32(cast_slice(words).to_vec()).into_f16())
}

pub fn from_halves(words: &[u32]) -> Vec<u32> {
    bytemuck::cast_vec(Elements::F16(cast_slice(words).to_vec()).into_f32())
}
