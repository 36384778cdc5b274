//! The fused matmul: a prologue that lays the rows out, tasks of some rows by some panels, and an epilogue
//! that takes each panel's sums to their place while they are in the cache.

use super::{
    activation::activate,
    destination::{Combine, Destination, parts_of, unique_kv_slots},
    layers::Normalizer,
    matrix::{Matrix, Panel},
    microkernel::{self, BLOCK, Block, Instructions, Line, PANEL, STREAMS, Weight},
    team::Team,
    vectors::{Aligned, widest},
};
use crate::graph::{Activation, Row, WeightType};

/// Rows of one task. Their inputs stay in the second cache, and they are enough to pay for reading the weights.
const MOST_ROWS: usize = 144;
/// A multiple of every tile's rows.
const ROW_STEP: usize = 24;
/// Up to so many rows, each tile converts its own 16-bit weights.
const FEW_ROWS: usize = 16;
/// Between rows of floats, so that they do not all fall into one set of the cache.
const PADDING: usize = 16;

/// `activation(scale * norm(x) Wᵀ + bias)`
pub struct Product<'a> {
    pub x: &'a [f32],
    pub norm: Option<Normalizer<'a>>,
    pub weights: &'a Matrix,
    pub bias: Option<&'a [f32]>,
    pub scale: f32,
    pub activation: Activation,
}

/// The rows as the microkernels read them. It is kept from one matmul to the next.
#[derive(Default)]
pub struct Inputs {
    floats: Vec<f32>,
    blocks: Vec<Block>,
    /// Floats or blocks from one row to the next.
    pitch: usize,
}

impl Inputs {
    fn prepare(&mut self, team: &mut Team, &Product { x, ref norm, weights, .. }: &Product<'_>) {
        let (width, rows) = (weights.inputs, x.len() / weights.inputs);
        let (row_of, blocks) = (|row: usize| &x[row * width..][..width], width.div_ceil(BLOCK));
        if weights.weight_type == WeightType::Int8 {
            self.pitch = blocks;
            self.blocks.resize(self.blocks.len().max(rows * blocks), Block::ZERO);
            team.for_rows(&mut self.blocks[..rows * blocks], blocks, 4, |row, out| {
                Aligned::with(blocks * BLOCK / PANEL, |floats| {
                    widest!({
                        let floats = floats.as_flattened_mut();
                        normalize(norm.as_ref(), row_of(row), &mut floats[..width]);
                        floats[width..].fill(0.0);
                        for (block, floats) in out.iter_mut().zip(floats.as_chunks_mut().0) {
                            *block = Block::new(floats);
                        }
                    })
                });
            });
        } else {
            self.pitch = blocks * BLOCK + PADDING;
            self.floats.resize(self.floats.len().max(rows * self.pitch), 0.0);
            team.for_rows(&mut self.floats[..rows * self.pitch], self.pitch, 4, |row, out| {
                widest!(normalize(norm.as_ref(), row_of(row), &mut out[..width]))
            });
        }
    }

    /// Adds a panel's products with the rows from `first` on.
    fn multiply(
        &self,
        first: usize,
        panel: Panel<'_>,
        sums: &mut [Line<f32>],
        widened: &mut [Line<f32>],
        epilogue: Epilogue<'_>,
    ) {
        match panel {
            // WebAssembly has no prefetch.
            Panel::F32(all)
                if cfg!(target_family = "wasm")
                    && sums.len() == 1
                    && let (groups, []) = all.as_chunks() =>
            {
                for (group, x) in groups.iter().zip(self.floats[first * self.pitch..].chunks(STREAMS * BLOCK)) {
                    microkernel::add_row_products(Instructions::fastest(), group, x, &mut sums[0]);
                }
                epilogue(first, sums);
            }
            Panel::F32(lines) => self.multiply_floats(first, lines, sums, None, epilogue),
            Panel::F16(lines) => self.multiply_floats(first, lines, sums, Some(widened), epilogue),
            Panel::Bf16(lines) => self.multiply_floats(first, lines, sums, Some(widened), epilogue),
            Panel::Int8(all) => {
                for (block, lines) in all.chunks(BLOCK / 4).enumerate() {
                    let is_last = (block + 1) * BLOCK / 4 >= all.len();
                    add_block(first, sums, is_last.then_some(epilogue), |row, sums| {
                        let x = &self.blocks[row * self.pitch + block..];
                        microkernel::add_integer_products(Instructions::fastest(), lines, x, self.pitch, sums);
                    });
                }
            }
        }
    }

    fn multiply_floats<W: Weight>(
        &self,
        first: usize,
        all: &[Line<W>],
        sums: &mut [Line<f32>],
        widened: Option<&mut [Line<f32>]>,
        epilogue: Epilogue<'_>,
    ) {
        let (with, mut widened) = (Instructions::fastest(), widened.filter(|_| sums.len() > FEW_ROWS));
        for (block, lines) in all.chunks(BLOCK).enumerate() {
            widened.iter_mut().for_each(|widened| microkernel::widen(with, lines, widened));
            let is_last = (block + 1) * BLOCK >= all.len();
            add_block(first, sums, is_last.then_some(epilogue), |row, sums| {
                let x = (&self.floats[row * self.pitch + block * BLOCK..], [self.pitch, 1]);
                match &widened {
                    Some(widened) => microkernel::add_products(with, &widened[..lines.len()], x, sums),
                    None => microkernel::add_products(with, lines, x, sums),
                }
            });
        }
    }
}

#[inline(always)]
fn normalize(norm: Option<&Normalizer<'_>>, x: &[f32], out: &mut [f32]) {
    match norm {
        Some(norm) => norm.apply(x, out),
        None => out.copy_from_slice(x),
    }
}

/// Takes the finished sums of some rows, with the index of the first.
type Epilogue<'a> = &'a dyn Fn(usize, &mut [Line<f32>]);

/// The last block goes a few rows at a time, so that their results travel to memory while the next are summed.
fn add_block(
    first: usize,
    sums: &mut [Line<f32>],
    epilogue: Option<Epilogue<'_>>,
    add: impl Fn(usize, &mut [Line<f32>]),
) {
    let Some(epilogue) = epilogue else { return add(first, sums) };
    for (row, sums) in (first..).step_by(ROW_STEP).zip(sums.chunks_mut(ROW_STEP)) {
        add(row, sums);
        epilogue(row, sums);
    }
}

/// The rows and the panels of each task.
fn split(rows: usize, panels: usize, team: &Team) -> [usize; 2] {
    // A narrow matrix has too few panels for many cores, so its rows are shared out too.
    let groups = rows.div_ceil(MOST_ROWS).max((2 * team.threads()).div_ceil(panels));
    let task_rows = rows.div_ceil(groups).next_multiple_of(ROW_STEP);
    let work = rows.div_ceil(task_rows) * panels;
    // Reading ahead stops at the end of a task, so long ones are faster, but they must not leave a thread idle.
    [task_rows, (work / team.enough_tasks()).clamp(1, (1024 / rows.min(task_rows)).min(panels))]
}

/// `finished` is given some rows' results for each panel, with the first row's index and the panel's.
pub fn matmul(
    team: &mut Team,
    inputs: &mut Inputs,
    rows: &[Row],
    product: &Product<'_>,
    destinations: &[Destination<'_>],
    finished: impl Fn(usize, usize, &mut [Line<f32>]) + Sync,
) {
    inputs.prepare(team, product);
    let panels = product.weights.outputs.div_ceil(PANEL);
    let [task_rows, task_panels] = split(rows.len(), panels, team);
    let across = panels.div_ceil(task_panels);
    let is_cached = destinations.iter().any(|to| matches!(to.combine, Combine::Cache { .. }));
    let kv_slots = &if is_cached { unique_kv_slots(rows) } else { Vec::new() };
    team.for_each(rows.len().div_ceil(task_rows) * across, |task| {
        let (first_row, first_panel) = (task / across * task_rows, task % across * task_panels);
        let own = first_row..rows.len().min(first_row + task_rows);
        Aligned::with(own.len() + BLOCK, |scratch| {
            let (sums, widened) = scratch.split_at_mut(own.len());
            for panel in first_panel..panels.min(first_panel + task_panels) {
                let features = product.weights.features_in(panel);
                let parts = || parts_of(destinations, features.clone());
                // The outputs lie a row apart, which the processor does not foresee.
                let prefetch_from = |first: usize| {
                    for (to, _, columns) in parts() {
                        let places = (first..own.end).take(ROW_STEP).map(|row| to.place(row, kv_slots, &columns));
                        places.flatten().for_each(|place| to.tensor.prefetch(place));
                    }
                };
                prefetch_from(first_row);
                sums.fill([0.0; PANEL]);
                inputs.multiply(first_row, product.weights.panel(panel), sums, widened, &|first, sums| {
                    widest!({
                        product.finish(panel, sums);
                        for (to, first_lane, columns) in parts() {
                            for (row, line) in (first..).zip(&*sums) {
                                let Some(place) = to.place(row, kv_slots, &columns) else { continue };
                                // SAFETY: no other task has these features of this row or KV slot.
                                to.combine
                                    .apply(&line[first_lane..][..columns.len()], unsafe { to.tensor.part(place) });
                            }
                        }
                    });
                    prefetch_from(first + sums.len());
                    finished(first, panel, sums);
                });
            }
        });
    });
}

impl Product<'_> {
    #[inline(always)]
    fn finish(&self, panel: usize, sums: &mut [Line<f32>]) {
        let (features, scales, mut bias) = (self.weights.features_in(panel), self.weights.scales[panel], [0.0; PANEL]);
        if let Some(all) = self.bias {
            bias[..features.len()].copy_from_slice(&all[features]);
        }
        for sums in &mut *sums {
            for (sum, (scale, bias)) in sums.iter_mut().zip(scales.iter().zip(bias)) {
                *sum = *sum * (scale * self.scale) + bias;
            }
        }
        activate(self.activation, sums.as_flattened_mut());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sixteen_cores_all_get_work() {
        let team = Team::new(16).unwrap();
        // The narrowest matrices of t5-small and SmolLM2, and a vocabulary.
        for (rows, outputs) in [1, 4, 128, 640].into_iter().flat_map(|rows| [512, 576, 32_128].map(|it| (rows, it))) {
            let panels = outputs / PANEL;
            let [task_rows, task_panels] = split(rows, panels, &team);
            let tasks = rows.div_ceil(task_rows) * panels.div_ceil(task_panels);
            assert!(tasks >= if rows > ROW_STEP { 32 } else { 16 }, "{tasks} tasks for {rows} x {outputs}");
        }
    }
}
