//! One owner's sentences on their way through an engine.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use super::{
    decoding::{Decoding, Receipt},
    loading::Task,
    sentence_job::{Done, Next, SentenceJob, Wanted},
};
use crate::{Result, engine::Finished};

/// Filled in when a sentence is finished, for every document that has it.
pub type Answer = Arc<OnceLock<Result<Done>>>;

/// A sentence to translate, which any engine of its model can take.
#[derive(Clone)]
pub struct Question {
    pub task: Arc<Task>,
    pub wanted: Wanted,
    pub answer: Answer,
}

pub struct Runner {
    owner: u64,
    /// By the id of their present request.
    running: HashMap<u64, (Receipt, SentenceJob, Answer)>,
}

impl Runner {
    pub fn new(owner: u64) -> Self {
        Self { owner, running: HashMap::new() }
    }

    pub fn unfinished(&self) -> usize {
        self.running.len()
    }

    pub fn ask(&mut self, Question { task, wanted, answer }: Question, decoding: &mut Decoding) {
        let mut job = SentenceJob::new(task, wanted);
        self.follow(job.start(decoding), job, answer, decoding);
    }

    /// Takes its own results out of `finished`.
    pub fn answer(&mut self, finished: &mut Vec<Finished>, decoding: &mut Decoding) {
        finished.retain_mut(|(id, results)| {
            let Some((receipt, mut job, answer)) = self.running.remove(id) else { return true };
            self.follow(job.advance(decoding, receipt, results.take()), job, answer, decoding);
            false
        });
    }

    fn follow(&mut self, next: Result<Next>, job: SentenceJob, answer: Answer, decoding: &mut Decoding) {
        match next {
            Ok(Next::Ask(order)) => {
                let receipt = decoding.push(order, self.owner);
                self.running.insert(receipt.id, (receipt, job, answer));
            }
            Ok(Next::Done(done)) => _ = answer.set(Ok(done)),
            Err(error) => _ = answer.set(Err(error)),
        }
    }
}
