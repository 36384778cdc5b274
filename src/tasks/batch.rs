//! Documents in flight, which come out in the order that they went in. It needs no device: whoever
//! drives it takes its questions to an engine.

use std::collections::VecDeque;

use super::{Generated, document_job::DocumentJob, handling::Leg};
use crate::{Result, document::Document};

/// Bounds the memory for segments in flight, and so the work between two questions to an engine.
const MOST_OPEN_WEIGHT: usize = 12 << 20;
/// Bounds the memory for documents that wait behind a slow one.
const MOST_WAITING_BYTES: usize = 8 << 20;

pub struct Batch {
    /// The models that a segment goes through in turn.
    pub route: Vec<Leg>,
    /// A document, or an error to be reported in its turn.
    jobs: VecDeque<Result<DocumentJob>>,
    open_weight: usize,
    waiting_bytes: usize,
}

fn bytes(job: &Result<DocumentJob>) -> usize {
    2 * size_of::<DocumentJob>() + job.as_ref().map_or(0, DocumentJob::source_bytes)
}

impl Batch {
    pub fn new(route: Vec<Leg>) -> Self {
        Self { route, jobs: VecDeque::new(), open_weight: 0, waiting_bytes: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// Whether it can take another document.
    pub fn has_room(&self) -> bool {
        let is_all_started = self.jobs.back().is_none_or(|job| job.as_ref().map_or(true, DocumentJob::is_all_started));
        is_all_started && self.open_weight < MOST_OPEN_WEIGHT && self.waiting_bytes < MOST_WAITING_BYTES
    }

    pub fn push(&mut self, document: Result<&Document>) {
        let job = document.and_then(|document| DocumentJob::new(document, &self.route));
        self.waiting_bytes += bytes(&job);
        self.jobs.push_back(job);
    }

    /// Starts one more segment of the last document. Returns whether there was one, and room for it.
    pub fn start_segment(&mut self) -> bool {
        let can_start = |job: &DocumentJob| !job.is_all_started() && self.open_weight < MOST_OPEN_WEIGHT;
        let can_start = self.jobs.back().is_some_and(|job| job.as_ref().is_ok_and(can_start));
        if can_start {
            self.work_on(self.jobs.len() - 1, DocumentJob::start_segment);
        }
        can_start
    }

    /// Takes the answers that have come.
    pub fn advance(&mut self) {
        (0..self.jobs.len()).for_each(|index| self.work_on(index, DocumentJob::advance));
    }

    fn work_on(&mut self, index: usize, work: fn(&mut DocumentJob, &mut [Leg]) -> Result<()>) {
        let Ok(job) = &mut self.jobs[index] else { return };
        self.open_weight -= job.open_weight();
        match work(job, &mut self.route) {
            Ok(()) => self.open_weight += job.open_weight(),
            Err(error) => {
                self.waiting_bytes -= job.source_bytes();
                self.jobs[index] = Err(error);
            }
        }
    }

    /// The oldest document, if it is finished.
    pub fn pop(&mut self) -> Option<Result<Generated>> {
        let job = self.jobs.pop_front_if(|job| job.as_ref().map_or(true, DocumentJob::is_done))?;
        self.waiting_bytes -= bytes(&job);
        Some(job.map(DocumentJob::finish))
    }
}
