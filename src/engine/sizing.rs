//! How large a batch and a cache suit a device.

use super::{Shape, scheduler::PAGE};
use crate::{
    Device, Error, Result,
    gpu::Class,
    graph::search::Layout,
    model::{Capacity, Kernels, Recipe, Stack},
};

/// The most tokens of a source, whatever the model allows.
pub const MAX_SOURCE: usize = 1024;
/// The most tokens of a decoder whose positions have no limit of their own.
const MAX_RELATIVE: usize = 4096;
/// The most tokens of any decoder.
const MAX_CONTEXT: usize = 32_768;
/// The KV cache is sized for sources and outputs of about this many tokens.
pub const USUAL_TOKENS: usize = 64;
const MAX_ROWS: usize = 16_384;

pub fn most_source_tokens(encoder: &Stack) -> usize {
    encoder.max_positions.unwrap_or(MAX_SOURCE).min(MAX_SOURCE)
}

pub fn most_decoder_tokens(decoder: &Stack) -> usize {
    decoder.max_positions.unwrap_or(MAX_RELATIVE).min(MAX_CONTEXT)
}

/// What suits a class of device.
pub struct DeviceDefaults {
    pub step_rows: usize,
    /// Tokens in one pass over whole sequences.
    pub sequence_rows: usize,
    pub cache_bytes: u64,
    /// The most elements of a tensor.
    pub binding_words: usize,
    steps: usize,
    submissions: usize,
}

impl DeviceDefaults {
    pub fn of(device: &Device) -> Self {
        let (step_rows, sequence_rows, cache_bytes, steps, submissions) = match device.class() {
            Some(Class::Discrete) => (1024, 8192, 2 << 30, 4, 2),
            // A browser may be on a phone. Its CPU has one thread, and all of its memory is real from the start.
            Some(Class::Integrated) if cfg!(target_family = "wasm") => (128, 1024, 256 << 20, 4, 2),
            None if cfg!(target_family = "wasm") => (48, 256, 192 << 20, 1, 1),
            Some(Class::Integrated) => (256, 2048, 1 << 30, 4, 2),
            Some(Class::Software) | None => (128, 1024, 512 << 20, 1, 1),
        };
        let binding_words = match device {
            Device::Cpu => usize::MAX,
            Device::Gpu(gpu) => gpu.binding_limit() as usize / 4,
        };
        Self { step_rows, sequence_rows, cache_bytes, binding_words, steps, submissions }
    }
}

/// How much of a device an engine may take. What is not set suits the device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Budget {
    pub batch: Option<usize>,
    /// The most bytes for the KV cache.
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

/// The KV slots that the longest sequence may need, which the KV cache must have if it is to finish.
fn least_kv_slots(layout: Layout) -> usize {
    // After a prompt, the other beams' first page is partly used up.
    let other_beam = layout.max_tokens.div_ceil(PAGE) + usize::from(layout.max_length != layout.max_tokens);
    PAGE * (layout.max_source.div_ceil(PAGE) + layout.max_length.div_ceil(PAGE) + (layout.beams - 1) * other_beam)
}

impl Sizes {
    pub fn choose(device: &Device, recipe: &Recipe, shape: Shape, Budget { batch, memory }: Budget) -> Result<Self> {
        let DeviceDefaults { step_rows, sequence_rows, cache_bytes, binding_words, steps, submissions } =
            DeviceDefaults::of(device);
        let (encoder, decoder) = (recipe.model.encoder.as_ref(), recipe.model.last_stack());
        let Shape { beams, kept, max_tokens, max_prompt, ops } = shape;
        let is_halved = recipe.may_halve_kv_cache() && device.keeps_halves();
        let kv_slot_bytes = (decoder.layers * 2 * decoder.key_width() * if is_halved { 2 } else { 4 }) as u64;
        let affordable =
            (memory.unwrap_or(cache_bytes) / kv_slot_bytes).min((binding_words / decoder.key_width()) as u64);

        let max_source = encoder.map_or(0, most_source_tokens);
        let mut layout = Layout { slots: 1, beams, kept, max_length: 0, max_tokens, max_source };
        let room = (affordable as usize).saturating_sub(least_kv_slots(layout)) / PAGE * PAGE;
        layout.max_length = match max_prompt {
            Some(prompt) => prompt - 1 + max_tokens,
            // Without a budget, the KV cache holds at least a prompt of some pages of text.
            None => room.max(max_tokens + if memory.is_some() { 0 } else { 2048 }).min(most_decoder_tokens(decoder)),
        };

        let staged = recipe.kernels == Kernels::Staged;
        let widest = decoder.widest().max(if staged { decoder.heads * layout.max_length } else { 0 }).max(max_source);
        let slot_words = (beams * widest.max(decoder.vocabulary)).max(layout.sequences_shape()[1]);
        let most_slots = (binding_words / slot_words).min(MAX_ROWS / beams);
        layout.slots = batch.unwrap_or(step_rows / beams).min(most_slots).max(1);
        let encoder_rows =
            encoder.filter(|_| !staged).map_or(0, |encoder| sequence_rows.min(binding_words / encoder.widest()));
        let prompt_rows = if staged { USUAL_TOKENS } else { sequence_rows }.min(binding_words / widest).max(1);
        let prompt_rows = prompt_rows
            .min(layout.slots * max_prompt.filter(|_| !ops.alignment).map_or(layout.max_length, |prompt| prompt - 1));

        let least = least_kv_slots(layout);
        if let Some(memory) = memory.filter(|&memory| memory < least as u64 * kv_slot_bytes) {
            return Err(Error::OutOfMemory(format!(
                "the KV cache may take {memory} bytes, but one sequence can need {} MiB; allow more, or fewer beams or tokens",
                (least as u64 * kv_slot_bytes).div_ceil(1 << 20)
            )));
        }
        // Given a budget, the KV cache may grow to it; else to what sequences of the usual length need.
        let wanted = if memory.is_some() { least } else { (1 + beams) * USUAL_TOKENS };
        let kv_slots = (affordable as usize).min(layout.slots * wanted);
        Ok(Self { capacity: capacity(layout, encoder_rows, prompt_rows, kv_slots), steps, submissions })
    }

    /// Half as large, if anything can shrink.
    pub fn halved(self) -> Option<Self> {
        let Capacity { layout, encoder_rows, prompt_rows, kv_slots, .. } = self.capacity;
        let fewer = Layout { slots: layout.slots.div_ceil(2), ..layout };
        let smaller = capacity(fewer, encoder_rows / 2, prompt_rows.div_ceil(2), kv_slots / 2);
        (fewer != layout || smaller.kv_slots < kv_slots).then_some(Self { capacity: smaller, ..self })
    }
}

/// The most prompt tokens that one round admits, not counting each prompt's last.
pub fn prompt_room(layout: Layout, prompt_rows: usize) -> usize {
    if prompt_rows == 0 { 0 } else { prompt_rows.max(layout.max_length) }
}

fn capacity(layout: Layout, encoder_rows: usize, prompt_rows: usize, kv_slots: usize) -> Capacity {
    let encoder_rows = encoder_rows.clamp(layout.max_source, layout.slots * layout.max_source);
    // A round gives each slot at most a header, a token and two pages for each beam. Beside that it
    // writes the KV slots of sources, and the tokens and KV slots of prompts.
    let each_slot = layout.tokens_offset() + 1 + 2 * layout.beams * PAGE;
    let changes = layout.slots * each_slot + encoder_rows + 2 * prompt_room(layout, prompt_rows);
    let kv_slots = kv_slots.max(least_kv_slots(layout)) / PAGE * PAGE;
    Capacity { layout, encoder_rows, prompt_rows, kv_slots, changes }
}
