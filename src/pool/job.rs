//! A call's share of sentences on one device.

use std::collections::VecDeque;

use tokio::sync::oneshot;

use super::contained;
use crate::{
    Result,
    engine::Finished,
    tasks::{
        Decoding,
        runner::{Question, Runner},
    },
};

pub struct Job {
    pub owner: u64,
    /// Its index among the models.
    pub model: usize,
    waiting: VecDeque<Question>,
    runner: Runner,
    outcome: Result<()>,
    caller: oneshot::Sender<Result<()>>,
}

impl Job {
    pub fn new(owner: u64, model: usize, questions: Vec<Question>) -> (Self, oneshot::Receiver<Result<()>>) {
        let (caller, receipt) = oneshot::channel();
        (Self { owner, model, waiting: questions.into(), runner: Runner::new(owner), outcome: Ok(()), caller }, receipt)
    }

    pub fn unfinished(&self) -> usize {
        self.waiting.len() + self.runner.unfinished()
    }

    pub fn is_over(&self) -> bool {
        self.unfinished() == 0 || self.outcome.is_err() || self.caller.is_closed()
    }

    /// Keeps up to `ahead` sentences in the engine. It adds a batch at most, since the device waits.
    pub fn feed(&mut self, ahead: usize, decoding: &mut Decoding) {
        let room = ahead.saturating_sub(self.runner.unfinished()).min(decoding.engine.layout().slots);
        let next = self.waiting.drain(..room.min(self.waiting.len()));
        self.outcome = self.outcome.clone().and(contained(|| {
            next.for_each(|question| self.runner.ask(question, decoding));
            Ok(())
        }));
    }

    pub fn answer(&mut self, finished: &mut Vec<Finished>, decoding: &mut Decoding) {
        self.outcome = self.outcome.clone().and(contained(|| {
            self.runner.answer(finished, decoding);
            Ok(())
        }));
    }

    /// `device` is the failure of the device, if it failed.
    pub fn end(self, device: Result<()>) {
        _ = self.caller.send(self.outcome.and(device));
    }
}
