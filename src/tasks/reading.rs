//! What the tasks that read their input in one pass share.

use std::time::Instant;

use rayon::prelude::*;

use super::{
    Options, Stats,
    loading::{Task, check_length},
    stats::Meter,
};
use crate::{
    Error, Result,
    engine::{Reader, Reading},
    graph::search::{Candidate, NOT_FINITE},
    model::{Answer, Recipe},
};

pub struct OnePass {
    pub task: Task,
    pub reader: Reader,
    pub meter: Meter,
}

impl OnePass {
    pub fn new(meter: Meter, task: Task, recipe: &Recipe, answer: Answer, options: &Options) -> Result<Self> {
        let reader = Reader::load(&meter.device, recipe, answer, options.batch)?;
        Ok(Self { task, reader, meter: meter.loaded() })
    }

    /// Each input's reading, and the words of its answers.
    pub fn run<T: Sync>(
        &mut self,
        inputs: &[T],
        prepare: impl Fn(&Task, &T) -> Result<Reading> + Sync,
    ) -> Result<Vec<(Reading, Vec<u32>)>> {
        let (start, task, capacity) = (Instant::now(), &self.task, self.reader.capacity);
        let checked = |input| {
            let reading = prepare(task, input)?;
            check_length("the text", reading.source.len(), capacity.max_source)?;
            check_length("the text", reading.target.len(), capacity.max_target)?;
            Ok(reading)
        };
        let readings: Vec<Reading> = inputs.par_iter().map(checked).collect::<Result<_>>()?;
        let answers = self.reader.read(&readings)?;
        self.meter.worked_since(start);
        Ok(readings.into_iter().zip(answers).collect())
    }

    /// Answers that are tokens with their log-probabilities.
    pub fn candidates<'a>(&self, words: &'a [u32]) -> Result<&'a [Candidate]> {
        let candidates: &[Candidate] = bytemuck::cast_slice(words);
        self.expect_finite(candidates.iter().all(|candidate| candidate.token != NOT_FINITE)).map(|()| candidates)
    }

    pub fn expect_finite(&self, finite: bool) -> Result<()> {
        if finite { Ok(()) } else { Err(Error::NotFinite(self.task.model_name.clone())) }
    }

    pub fn stats(&self) -> Stats {
        let Reader { executor, counters, batch, .. } = &self.reader;
        self.meter.stats(&self.task.model_name, executor, *counters, *batch, None)
    }
}

impl std::fmt::Debug for OnePass {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} on {}", self.task.model_name, self.meter.device)
    }
}
