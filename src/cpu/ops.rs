//! From an op to its function: finds the tensors, and lends them.

use bytemuck::{cast_slice, cast_slice_mut};

use super::{
    attention, attention_decode, attention_shared, cache,
    destination::{Combine, Destination},
    layers,
    matmul::{Inputs, Product, matmul},
    memory::Memory,
    ranking, sampling,
    team::{Parts, Team},
    vectors::widest,
};
use crate::{
    Result,
    graph::{
        Attention, Epilogue, Matmul, Op, Pass, Row, TensorId,
        search::{CHUNK, Candidate, IMPOSSIBLE, Summary},
    },
    reference::move_search,
};

/// Rows of a light op that are worth handing to another thread.
const LIGHT: usize = 8;

/// The threads, and the scratch that ops keep between runs.
pub struct Workers {
    team: Team,
    inputs: Inputs,
    attention_chunks: attention_decode::Chunks,
}

impl Workers {
    pub fn new() -> Result<Self> {
        Ok(Self {
            team: Team::new(rayon::current_num_threads())?,
            inputs: Inputs::default(),
            attention_chunks: Default::default(),
        })
    }

    pub fn run(&mut self, memory: &mut Memory, pass: &Pass, op: &Op) {
        let table = pass.rows;
        let count = memory.read::<u32>(table)[0] as usize;
        if move_search(op, table, &mut memory.words) || count == 0 {
            return;
        }

        let rows = &Row::live(memory.read(table)).to_vec();
        let mut each_row = |memory: &mut Memory, out, fewest, f: &(dyn Fn(&Memory, usize, &mut [f32]) + Sync)| {
            memory
                .write_rows(out, count, |m, all| self.team.for_rows(all, m.width(out), fewest, |i, out| f(m, i, out)));
        };
        let plain = Matmul::plain;
        match *op {
            Op::Embed { table, scale, out } | Op::EmbedPositions { table, scale, out, .. } => {
                each_row(memory, out, 1, &|m, i, out| {
                    m.matrix(table).read_row(rows[i].token as usize, out);
                    out.iter_mut().for_each(|value| *value *= scale);
                    if let Op::EmbedPositions { positions, .. } = *op {
                        layers::residual(m.row(positions, rows[i].position as usize), out);
                    }
                })
            }
            Op::PositionalAdd { x, positions, out } => memory.write_rows(out, count, |m, out| {
                layers::positional_add(rows, m.rows(x, count), m.read(positions), out)
            }),
            Op::Rotary { q, keys, angles } => {
                each_row(memory, q, LIGHT, &|m, i, q| {
                    widest!(attention::rotary(m.row(angles, rows[i].position as usize), q))
                });
                memory.write(keys, |m, words| {
                    let mut key = vec![0.0; m.width(keys)];
                    for row in rows {
                        let first = row.kv_slot as usize * key.len();
                        cache::of(words, m.is_half(keys)).read(first, &mut key);
                        widest!(attention::rotary(m.row(angles, row.position as usize), &mut key));
                        cache::write(words, m.is_half(keys), first, &key);
                    }
                });
            }
            Op::Pool { x, pooling, out } => {
                each_row(memory, out, LIGHT, &|m, i, out| layers::pool(&rows[i], m.read(x), pooling, out))
            }
            Op::Norm { x, norm, out } => {
                each_row(memory, out, LIGHT, &|m, i, out| widest!(m.normalizer(norm).apply(m.row(x, i), out)))
            }
            Op::Linear { x, dense, out } => self.matmul(memory, rows, &plain(x, dense, Epilogue::Write(out))),
            Op::VocabProjection { x, dense, scale, out } => {
                self.matmul(memory, rows, &Matmul { scale, ..plain(x, dense, Epilogue::Write(out)) });
            }
            Op::Ffn { x, dense, activation, up, out } => {
                up.into_iter()
                    .for_each(|up| memory.write_rows(out, count, |m, out| out.copy_from_slice(m.rows(up, count))));
                let epilogue = if up.is_some() { Epilogue::Multiply(out) } else { Epilogue::Write(out) };
                self.matmul(memory, rows, &Matmul { activation, ..plain(x, dense, epilogue) });
            }
            Op::Matmul(ref matmul) => self.matmul(memory, rows, matmul),
            Op::Residual { branch, stream } => {
                each_row(memory, stream, LIGHT, &|m, i, stream| layers::residual(m.row(branch, i), stream))
            }
            Op::Concat { left, right, out } => memory.write_rows(out, count, |m, out| {
                layers::concat(count, m.rows(left, count), m.rows(right, count), out);
            }),
            Op::CacheWrite { x, cache } => memory.write(cache, |m, cache| {
                attention::cache_write(rows, m.rows(x, count).chunks(m.width(x)), cache);
            }),
            Op::QkScores { q, keys, attention, scores } => each_row(memory, scores, 1, &|m, i, scores| {
                attention::qk_scores(&m.heads(attention), &rows[i], m.row(q, i), m.cache(keys), scores);
            }),
            Op::Align { q, keys, attention, out } => each_row(memory, out, 1, &|m, i, out| {
                attention::align(&m.heads(attention), &rows[i], m.row(q, i), m.cache(keys), out);
            }),
            Op::Softmax { x, groups, out } => each_row(memory, out, LIGHT, &|m, i, out| {
                out.copy_from_slice(m.row(x, i));
                out.chunks_mut(m.width(x) / groups).for_each(attention::softmax);
            }),
            Op::WeightedSum { weights, values, attention, out } => each_row(memory, out, 1, &|m, i, out| {
                attention::weighted_sum(&m.heads(attention), &rows[i], m.row(weights, i), m.cache(values), out);
            }),
            Op::CrossAttention { q, keys, values, attention, out } => each_row(memory, out, 1, &|m, i, out| {
                attention::attend(&m.heads(attention), &rows[i], m.row(q, i), m.cache(keys), m.cache(values), out);
            }),
            Op::Attend { q, keys, values, attention, out } => memory.write_rows(out, count, |m, out| {
                let (heads, q, caches) = (&m.heads(attention), m.rows(q, count), [m.cache(keys), m.cache(values)]);
                // The graph chooses, and not the batch, so that a row's result does not depend on its neighbours.
                if attention.sharing >= Attention::SEQUENCE_SHARING {
                    attention_shared::attend(&mut self.team, heads, rows, q, caches, out);
                } else {
                    attention_decode::attend(&mut self.team, heads, rows, q, caches, &mut self.attention_chunks, out);
                }
            }),
            Op::MultiplyAdd { x, out } => each_row(memory, out, 1, &|m, i, out| layers::multiply_add(m.row(x, i), out)),
            Op::Penalize { state, summaries, ref renewal, layout, logits } => {
                memory.write_rows(logits, count, |m, all| {
                    for (i, logits) in all.chunks_mut(m.width(logits)).enumerate() {
                        let summaries = summaries.filter(|_| renewal.is_none()).map(|id| cast_slice(m.row(id, i)));
                        ranking::penalize(layout.history(m.read(state), &rows[i]), rows[i].choice, summaries, logits);
                    }
                });
                if let Some((summaries, rules)) = summaries.zip(renewal.as_ref()) {
                    each_row(memory, summaries, LIGHT, &|m, i, summaries| {
                        let history = layout.history(m.read(state), &rows[i]);
                        ranking::renew(&rows[i], history, rules, m.row(logits, i), cast_slice_mut(summaries));
                    });
                }
            }
            Op::ReduceLogits { logits, ref rules, only_best, summaries } => {
                each_row(memory, summaries, 1, &|m, i, summaries| {
                    ranking::reduce_logits(&rows[i], rules, only_best, m.row(logits, i), cast_slice_mut(summaries));
                })
            }
            Op::TopK { logits, summaries, candidates, .. }
            | Op::Sample { logits, summaries, candidates, .. }
            | Op::TokenScore { logits, summaries, candidates } => each_row(memory, candidates, 1, &|m, i, out| {
                choose(op, &rows[i], m.row(logits, i), cast_slice(m.row(summaries, i)), cast_slice_mut(out));
            }),
            Op::Patch { .. } | Op::Schedule { .. } | Op::BeamStep { .. } => {}
        }
    }

    fn matmul(&mut self, memory: &mut Memory, rows: &[Row], op: &Matmul) {
        let (mut ids, combines): (Vec<TensorId>, Vec<_>) = match op.epilogue {
            Epilogue::Write(out) | Epilogue::Logits { out, .. } => (vec![out], vec![Combine::Write]),
            Epilogue::Add(out) | Epilogue::AddToNormed { out, .. } => (vec![out], vec![Combine::Add]),
            Epilogue::Multiply(out) => (vec![out], vec![Combine::Multiply]),
            Epilogue::Cache { queries, keys, values } => {
                let caches = [keys, values].map(|id| (id, Combine::Cache { is_half: memory.is_half(id) }));
                queries.map(|queries| (queries, Combine::Write)).into_iter().chain(caches).unzip()
            }
        };
        match op.epilogue {
            Epilogue::AddToNormed { stream, norm, out } => memory.write_rows(out, rows.len(), |m, all| {
                let norm = m.folded_normalizer(norm, m.width(out));
                self.team.for_rows(all, m.width(out), LIGHT, |i, out| widest!(norm.apply(m.row(stream, i), out)));
            }),
            Epilogue::Logits { summaries, .. } => ids.push(summaries),
            _ => {}
        }
        memory.lend(&ids, |m, tensors| {
            let (floats, summaries) = tensors.split_at_mut(combines.len());
            let destinations: Vec<_> = (floats.iter_mut().zip(&ids).zip(combines))
                .map(|((tensor, &id), combine)| Destination {
                    tensor: Parts::new(cast_slice_mut(tensor)),
                    width: m.width(id),
                    combine,
                })
                .collect();
            let summaries: Parts<'_, Summary> =
                Parts::new(summaries.first_mut().map_or(&mut [], |it| cast_slice_mut(it)));
            let product = Product {
                x: m.rows(op.x, rows.len()),
                norm: op.norm.map(|norm| m.folded_normalizer(norm, m.width(op.x))),
                weights: m.matrix(op.dense.weights),
                bias: op.dense.bias.map(|bias| m.read(bias)),
                scale: op.scale,
                activation: op.activation,
            };
            matmul(&mut self.team, &mut self.inputs, rows, &product, &destinations, |first_row, chunk, lines| {
                let Epilogue::Logits { rules, .. } = &op.epilogue else { return };
                let (chunks, tokens) =
                    (product.weights.outputs.div_ceil(CHUNK), product.weights.features_in(chunk).len());
                lines.iter_mut().filter(|_| tokens < CHUNK).for_each(|line| line[tokens..].fill(IMPOSSIBLE));
                ranking::summarize(
                    lines,
                    rules,
                    |line| (&rows[first_row + line], chunk),
                    |line, summary| {
                        let place = (first_row + line) * chunks + chunk;
                        // SAFETY: no other task has this chunk of this row.
                        unsafe { summaries.part(place..place + 1)[0] = summary };
                    },
                );
            });
        });
    }
}

fn choose(op: &Op, row: &Row, logits: &[f32], summaries: &[Summary], out: &mut [Candidate]) {
    match op {
        Op::TopK { rules, .. } => {
            ranking::unless_forced(row, summaries, out, |out| ranking::top_k(row, rules, logits, summaries, out));
        }
        Op::Sample { rules, .. } => {
            ranking::unless_forced(row, summaries, out, |out| {
                out.fill(sampling::sample(row, rules, logits, summaries))
            });
        }
        _ => ranking::token_score(row, logits, summaries, out),
    }
}
