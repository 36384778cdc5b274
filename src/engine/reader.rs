//! Reads given tokens, many sequences a pass, with no search.

use std::{ops::Range, sync::Arc};

use super::{
    Counters,
    sizing::{DeviceDefaults, most_decoder_tokens, most_source_tokens},
};
use crate::{
    Device, Error, Executor, Result,
    future::yield_now,
    graph::{NO_TOKEN, Row, Span},
    model::{Kernels, ReadingCapacity, ReadingGraph, Readout, Recipe, Stack},
};

/// The most tokens that a decoder reads in one pass, and so the longest text that it scores.
const MAX_TARGET: usize = 8192;
/// The same with staged kernels, which keep the score of every pair of tokens.
const MAX_STAGED_TARGET: usize = 1024;

/// Some positions of the last stack, and the token to score there if that is the answer wanted.
#[derive(Debug, Clone)]
pub struct Question {
    pub positions: Range<usize>,
    pub token: Option<u32>,
}

/// What the encoder and the decoder read, and what is asked about it.
#[derive(Debug, Clone, Default)]
pub struct Reading {
    pub source: Vec<u32>,
    pub target: Vec<u32>,
    pub questions: Vec<Question>,
}

pub struct Reader {
    pub executor: Executor,
    pub capacity: ReadingCapacity,
    pub counters: Counters,
    /// The most sequences in a pass.
    pub batch: usize,
    parts: ReadingGraph,
}

impl Reader {
    pub async fn load(device: &Device, recipe: &Recipe, answer: Readout, batch: Option<usize>) -> Result<Self> {
        let DeviceDefaults { step_rows, sequence_rows, binding_words, .. } = DeviceDefaults::of(device);
        let (model, staged) = (&recipe.model, recipe.kernels == Kernels::Staged);
        let sizes = |stack: &Stack, longest: usize| {
            let fitting = binding_words / stack.widest();
            (longest.min(fitting), if staged { longest } else { sequence_rows.max(longest) }.min(fitting))
        };
        let longest_target =
            |decoder| most_decoder_tokens(decoder).min(if staged { MAX_STAGED_TARGET } else { MAX_TARGET });
        let (max_source, source_rows) = model.encoder.as_ref().map_or((0, 0), |s| sizes(s, most_source_tokens(s)));
        let (max_target, target_rows) = model.decoder.as_ref().map_or((0, 0), |s| sizes(s, longest_target(s)));
        let answers = match answer {
            Readout::Pooled(_) => source_rows,
            _ => step_rows.min(binding_words / model.last_stack().vocabulary).max(1),
        };
        let capacity = ReadingCapacity { max_source, max_target, source_rows, target_rows, answers };

        let (graph, parts) = ReadingGraph::build(recipe, capacity, answer)?;
        let executor = Executor::load(device, Arc::new(graph), &recipe.tensors).await?;
        let batch = batch.unwrap_or(source_rows.max(target_rows));
        Ok(Self { executor, capacity, counters: Counters::default(), batch, parts })
    }

    /// For each reading, the words of its answers, end to end. Each must be within the capacity.
    pub async fn read(&mut self, readings: &[Reading], is_cancelled: impl Fn() -> bool) -> Result<Vec<Vec<u32>>> {
        let (mut rest, mut pending, mut words) = (readings, 0, Vec::new());
        while !rest.is_empty() || pending > 0 {
            yield_now().await;
            // The device works on one batch while the host lays out the next.
            let earlier = std::mem::take(&mut pending);
            if is_cancelled() {
                // What is in flight must still be received.
                rest = &[];
            }
            if !rest.is_empty() {
                pending = self.submit(&mut rest)?;
            }
            for _ in 0..earlier {
                words.extend(self.executor.receive().await?);
                self.counters.readbacks += 1;
            }
        }
        if words.len()
            < readings.iter().map(|it| it.questions.len()).sum::<usize>()
                * self.executor.graph()[self.parts.answers].columns
        {
            return Err(Error::Cancelled);
        }
        let (mut words, width) = (words.into_iter(), self.executor.graph()[self.parts.answers].columns);
        Ok(readings.iter().map(|reading| words.by_ref().take(reading.questions.len() * width).collect()).collect())
    }

    /// Takes as many readings as fit a pass. Returns the number of submissions.
    fn submit(&mut self, readings: &mut &[Reading]) -> Result<usize> {
        let ReadingCapacity { source_rows, target_rows, answers, .. } = self.capacity;
        let (mut sources, mut targets, mut questions) = (Vec::new(), Vec::new(), Vec::new());
        for reading in readings.iter().take(self.batch) {
            if sources.len() + reading.source.len() > source_rows || targets.len() + reading.target.len() > target_rows
            {
                break;
            }
            *readings = &readings[1..];
            self.counters.encoder_keys += reading.source.len().pow(2) as u64;
            let first_row = if self.parts.decode.is_some() { targets.len() } else { sources.len() };
            let source = span(sources.len(), reading.source.len());
            let target = span(source_rows + targets.len(), reading.target.len());
            sources.extend(Row::sequence(&reading.source, source.first.., source, Span::default()));
            targets.extend(Row::sequence(&reading.target, target.first.., target, source));
            questions.extend(reading.questions.iter().map(|Question { positions, token }| Row {
                own: span(first_row + positions.start, positions.len()),
                forced_token: token.unwrap_or(NO_TOKEN),
                ..Row::default()
            }));
        }
        self.counters.input_tokens += (sources.len() + targets.len()) as u64;

        let ReadingGraph { encode, decode, answer, .. } = self.parts;
        let mut tables = vec![(encode, Row::table(&sources)), (decode, Row::table(&targets))];
        for chunk in questions.chunks(answers) {
            tables.push((Some(answer), Row::table(chunk)));
            let read = (self.parts.answers, chunk.len() * self.executor.graph()[self.parts.answers].columns);
            self.executor.submit_tables(&std::mem::take(&mut tables), &[], read)?;
        }
        Ok(questions.len().div_ceil(answers))
    }
}

fn span(first: usize, count: usize) -> Span {
    Span { first: first as u32, count: count as u32 }
}
