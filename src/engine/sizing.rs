//! How large a batch and a cache suit a device.

use super::scheduler::PAGE;
use crate::{
    Device, Error, Result,
    gpu::Class,
    graph::{
        Precision,
        search::{Layout, Rules},
    },
    model::{Capacity, Kernels, Model},
};

/// The most tokens of a source, whatever the model allows.
pub const MAX_SOURCE: usize = 1024;
/// The most tokens of a translation, whatever the model allows.
pub const MAX_TOKENS: usize = 4096;
/// The cache is sized for sources and translations of about this many tokens.
const USUAL_TOKENS: usize = 64;
const MAX_ROWS: usize = 16_384;

#[derive(Debug, Clone)]
pub struct Settings {
    pub kernels: Kernels,
    pub precision: Precision,
    pub rules: Rules,
    pub beams: usize,
    pub max_tokens: usize,
    pub max_source: usize,
    pub batch: Option<usize>,
    /// The most bytes for the cache.
    pub memory: Option<u64>,
}

#[derive(Debug, Clone, Copy)]
pub struct Sizes {
    pub capacity: Capacity,
    /// Steps in a submission.
    pub steps: usize,
    /// Submissions in flight.
    pub submissions: usize,
}

/// The cells that the longest sentence may need, which the cache must have if it is to finish.
fn least_cells(layout: Layout) -> usize {
    layout.max_source.next_multiple_of(PAGE) + layout.beams * layout.max_tokens.next_multiple_of(PAGE)
}

impl Sizes {
    pub fn choose(device: &Device, model: &Model, settings: &Settings) -> Result<Self> {
        // Rows in a step, source tokens in a run of the encoder, bytes of cache, steps, submissions.
        let (rows, encoder_rows, memory, steps, submissions) = match device.class() {
            Some(Class::Discrete) => (1024, 8192, 2 << 30, 4, 2),
            Some(Class::Integrated) => (256, 2048, 1 << 30, 4, 2),
            Some(Class::Software) | None => (128, 1024, 512 << 20, 1, 1),
        };
        let binding_words = match device {
            Device::Cpu => usize::MAX,
            Device::Gpu(gpu) => gpu.binding_limit() as usize / 4,
        };
        let Settings { beams, max_tokens, max_source, .. } = *settings;
        let mut layout = Layout { slots: 1, beams, max_tokens, max_source };

        let (encoder, decoder) = (&model.encoder, &model.decoder);
        let staged = settings.kernels == Kernels::Staged;
        let scores = if staged { decoder.heads * max_tokens } else { 0 };
        let widest = decoder.vocabulary.max(decoder.hidden).max(scores);
        let most_slots = (binding_words / (beams * widest).max(layout.sentences_shape()[1])).min(MAX_ROWS / beams);
        layout.slots = settings.batch.unwrap_or(rows / beams).min(most_slots).max(1);
        let encoder_rows =
            if staged { 0 } else { encoder_rows.min(binding_words / encoder.hidden.max(encoder.inner())) };

        let cell_bytes = (decoder.layers * 2 * decoder.inner() * 4) as u64;
        let least = least_cells(layout);
        if let Some(memory) = settings.memory.filter(|&memory| memory < least as u64 * cell_bytes) {
            return Err(Error::OutOfMemory(format!(
                "the cache may take {memory} bytes, but one sentence can need {} MiB; allow more, or fewer beams or tokens",
                (least as u64 * cell_bytes).div_ceil(1 << 20)
            )));
        }
        // Given a budget, the cache may grow to it; else to what sentences of the usual length need.
        let wanted = if settings.memory.is_some() { least } else { (1 + beams) * USUAL_TOKENS };
        let affordable = settings.memory.unwrap_or(memory) / cell_bytes;
        let cells = (affordable.min((layout.slots * wanted) as u64) as usize).min(binding_words / decoder.inner());
        Ok(Self { capacity: capacity(layout, encoder_rows, cells), steps, submissions })
    }

    /// Half as large, if anything can shrink.
    pub fn halved(self) -> Option<Self> {
        let Capacity { layout, encoder_rows, cells, .. } = self.capacity;
        let smaller = capacity(Layout { slots: layout.slots.div_ceil(2), ..layout }, encoder_rows / 2, cells / 2);
        (smaller.layout != layout || smaller.cells < cells).then_some(Self { capacity: smaller, ..self })
    }
}

fn capacity(layout: Layout, encoder_rows: usize, cells: usize) -> Capacity {
    let encoder_rows = encoder_rows.clamp(layout.max_source, layout.slots * layout.max_source);
    // A round gives each slot at most a header and a page for each beam, beside sources and prefixes.
    let changes = layout.slots * (layout.tokens_offset() + layout.beams * PAGE) + encoder_rows + layout.max_tokens;
    Capacity { layout, encoder_rows, cells: cells.max(least_cells(layout)) / PAGE * PAGE, changes }
}
