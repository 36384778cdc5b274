//! The kernels of `shaders/search/`.

use super::{Job, Kernel};
use crate::graph::{
    NO_TOKEN, Op,
    search::{CHUNK, DEAD_BEAM, Layout, Rules},
};

impl Job<'_> {
    pub(super) fn search(&self) -> Kernel {
        let file = &format!("search/{}", self.op.name());
        let chunks = self.width("logits").div_ceil(CHUNK);
        let over_logits = |kernel: Kernel, rules: &Rules| {
            kernel
                .with("VOCABULARY", self.width("logits"))
                .with("CHUNK", CHUNK)
                .with("CHUNKS", chunks)
                .with("BANNED", [&rules.banned[..], &[NO_TOKEN]].concat())
                .with("BANNED_COUNT", rules.banned.len())
                .with("RENORMALIZE", rules.renormalize)
        };
        let over_state = |kernel: Kernel, layout: &Layout, rules: &Rules| {
            kernel
                .with("BEAMS", layout.beams)
                .with("MAX_TOKENS", layout.max_tokens)
                .with("MAX_SOURCE", layout.max_source)
                .with("END_TOKEN", rules.end_token)
        };
        match self.op {
            Op::Patch { .. } => Kernel::per_item(file, 1),
            Op::Schedule { layout, rules, .. } => {
                let threads = self.team(layout.slots.next_power_of_two().clamp(32, 256));
                over_state(Kernel::per_tile(file, threads, usize::MAX, 1), layout, rules)
                    .with("SLOTS", layout.slots)
                    .with("SLOT_WORDS", layout.slot_words())
                    .with("CELLS_OFFSET", layout.cells_offset())
                    .with("START_TOKEN", rules.start_token)
                    .with("LAST_TOKEN", rules.last_token.unwrap_or(NO_TOKEN))
            }
            Op::Summarize { rules, .. } => over_logits(Kernel::per_item(file, chunks), rules),
            Op::TopK { rules, .. } => over_logits(Kernel::per_tile(file, self.team(256), 1, 1), rules)
                .with("CANDIDATES", self.width("candidates") / 2),
            Op::BeamStep { layout, rules, .. } => {
                over_state(Kernel::per_tile(file, 64, layout.beams, 1), layout, rules)
                    .with("CANDIDATES", layout.candidates())
                    .with("DEAD_BEAM", DEAD_BEAM)
                    .with("LENGTH_PENALTY", rules.length_penalty)
                    .with("EARLY_STOPPING", rules.early_stopping as u32)
            }
            other => unreachable!("{} is no search op", other.name()),
        }
    }
}
