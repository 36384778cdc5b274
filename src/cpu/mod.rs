//! The reference executor: one plain function an op.
//!
//! The functions are the textbook formulas, and know nothing of workgroups or bindings, so they
//! can judge the shaders. Only the matrix product comes from a library. With it, and a thread for
//! each core, they also serve machines that have no GPU.

mod attention;
mod fused;
mod layers;
mod matrix;
mod memory;
mod ranking;
mod search;
mod team;

use std::{sync::Arc, time::Instant};

use bytemuck::{cast_slice, cast_slice_mut};

use crate::{
    Result,
    graph::{Graph, Op, Pass, Row, WeightSource, Work},
};
use memory::Memory;
use team::Team;

pub(crate) struct CpuExecutor {
    graph: Arc<Graph>,
    memory: Memory,
    team: Team,
}

impl CpuExecutor {
    pub fn load(graph: Arc<Graph>, weights: &dyn WeightSource) -> Result<Self> {
        Ok(Self { memory: Memory::load(Arc::clone(&graph), weights)?, graph, team: Team::new()? })
    }

    /// With `times`, it appends each node's seconds.
    pub fn run(&mut self, work: &Work<'_>, mut times: Option<&mut Vec<f64>>) -> Vec<u32> {
        for &(id, words) in work.writes {
            self.memory.write(id, |_, tensor: &mut [u32]| tensor[..words.len()].copy_from_slice(words));
        }
        self.team.run(|| {
            for &(pass, _) in work.runs {
                let pass = &self.graph[pass];
                for node in &pass.nodes {
                    let start = Instant::now();
                    run_op(&mut self.memory, pass, &node.op);
                    if let Some(times) = &mut times {
                        times.push(start.elapsed().as_secs_f64());
                    }
                }
            }
        });
        self.memory.read(work.read.0)[..work.read.1].to_vec()
    }
}

/// Finds an op's tensors and calls its function.
fn run_op(memory: &mut Memory, pass: &Pass, op: &Op) {
    let table = pass.rows;
    let count = memory.read::<u32>(table)[0] as usize;
    match *op {
        Op::Patch { state } => {
            return memory
                .write(state, |m, state| search::patch(cast_slice(&m.read::<u32>(table)[1..][..2 * count]), state));
        }
        Op::Schedule { sentences, outcomes, layout, ref rules } => {
            let rows = memory.write(sentences, |_, state| search::schedule(state, layout, rules));
            memory.write(outcomes, |_, words: &mut [u32]| words[0] = words[0].wrapping_add(rows.len() as u32));
            let words = Row::table(&rows);
            return memory.write(table, |_, table: &mut [u32]| table[..words.len()].copy_from_slice(&words));
        }
        _ if count == 0 => return,
        _ => {}
    }

    let rows = &Row::live(memory.read(table)).to_vec();
    match *op {
        Op::Embed { table, scale, out } => {
            memory.write_rows(out, count, |m, out| layers::embed(rows, m.matrix(table), scale, out));
        }
        Op::PositionalAdd { x, positions, out } => {
            memory.write_rows(out, count, |m, out| {
                layers::positional_add(rows, m.rows(x, count), m.read(positions), out)
            });
        }
        Op::Norm { x, norm, out } => memory.write_rows(out, count, |m, out| {
            let bias = norm.bias.map(|bias| m.read(bias));
            layers::norm(m.rows(x, count), norm.kind, m.read(norm.gain), bias, norm.epsilon, out);
        }),
        Op::Linear { x, dense, out } => {
            memory.write_rows(out, count, |m, out| layers::linear(m.rows(x, count), m.dense(dense), 1.0, out));
        }
        Op::VocabProjection { x, dense, scale, out } => {
            memory.write_rows(out, count, |m, out| layers::linear(m.rows(x, count), m.dense(dense), scale, out));
        }
        Op::Ffn { x, dense, activation, gate, out } => memory.write_rows(out, count, |m, out| {
            layers::ffn(m.rows(x, count), m.dense(dense), activation, gate.map(|gate| m.rows(gate, count)), out);
        }),
        Op::Residual { branch, stream } => {
            memory.write_rows(stream, count, |m, stream| layers::residual(m.rows(branch, count), stream));
        }
        Op::Concat { left, right, out } => {
            memory
                .write_rows(out, count, |m, out| layers::concat(count, m.rows(left, count), m.rows(right, count), out));
        }
        Op::CacheWrite { x, cache } => memory.write(cache, |m, cache| {
            attention::cache_write(rows, m.rows(x, count).chunks(m.width(x)), cache);
        }),
        Op::QkScores { q, keys, attention, scores } => memory.write_rows(scores, count, |m, scores| {
            let (heads, keys) = (m.heads(attention), m.read(keys));
            each_row(rows, m.rows(q, count), scores, |row, q, scores| {
                attention::qk_scores(&heads, row, q, keys, scores)
            });
        }),
        Op::Softmax { x, groups, out } => memory.write_rows(out, count, |m, out: &mut [f32]| {
            out.copy_from_slice(m.rows(x, count));
            out.chunks_mut(m.width(x) / groups).for_each(attention::softmax);
        }),
        Op::WeightedSum { weights, values, attention, out } => memory.write_rows(out, count, |m, out| {
            let (heads, values) = (m.heads(attention), m.read(values));
            each_row(rows, m.rows(weights, count), out, |row, weights, out| {
                attention::weighted_sum(&heads, row, weights, values, out);
            });
        }),
        Op::CrossAttention { q, keys, values, attention, out } | Op::Attend { q, keys, values, attention, out } => {
            memory.write_rows(out, count, |m, out| {
                let (heads, keys, values) = (m.heads(attention), m.read(keys), m.read(values));
                each_row(rows, m.rows(q, count), out, |row, q, out| {
                    attention::attend(&heads, row, q, keys, values, out)
                });
            });
        }
        Op::MultiplyAdd { x, out } => {
            memory.write_rows(out, count, |m, out| layers::multiply_add(m.rows(x, count), out))
        }
        Op::Product(ref product) => fused::product(memory, rows, product),
        Op::Summarize { logits, ref rules, summaries } => memory.write_rows(summaries, count, |m, summaries| {
            each_row(rows, m.rows(logits, count), summaries, |row, logits, summaries| {
                ranking::summarize(row, rules, logits, cast_slice_mut(summaries));
            });
        }),
        Op::TopK { logits, summaries, ref rules, candidates } => {
            memory.write_rows(candidates, count, |m, candidates| {
                let summaries: Vec<_> = m.rows(summaries, count).chunks(m.width(summaries)).zip(rows).collect();
                each_row(&summaries, m.rows(logits, count), candidates, |(summaries, row), logits, candidates| {
                    ranking::top_k(row, rules, logits, cast_slice(summaries), cast_slice_mut(candidates));
                });
            })
        }
        Op::BeamStep { candidates, sentences, outcomes, layout, ref rules } => {
            let candidates = cast_slice(memory.rows(candidates, count)).to_vec();
            let mut results = memory.take(outcomes);
            memory
                .write(sentences, |_, state| search::beam_step(rows, &candidates, state, &mut results, layout, rules));
            memory.put_back(outcomes, results);
        }
        Op::Patch { .. } | Op::Schedule { .. } => {}
    }
}

/// Calls `f` with each row's entry, input and output, on all cores.
fn each_row<R: Sync>(rows: &[R], input: &[f32], out: &mut [f32], f: impl Fn(&R, &[f32], &mut [f32]) + Sync) {
    use rayon::prelude::*;
    let inputs = input.par_chunks(input.len() / rows.len());
    let outputs = out.par_chunks_mut(out.len() / rows.len());
    (rows, inputs, outputs).into_par_iter().for_each(|(row, input, out)| f(row, input, out));
}
