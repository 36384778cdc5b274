//! Drives a batch of documents through one engine.

use super::{
    Generated,
    batch::Batch,
    decoding::Decoding,
    handling::{Handling, Leg},
    runner::Runner,
};
use crate::{Result, document::Document, engine::SOLE_OWNER};

pub struct Queue<'a> {
    decoding: &'a mut Decoding,
    batch: Batch,
    runner: Runner,
}

impl<'a> Queue<'a> {
    pub fn new(decoding: &'a mut Decoding, handling: &Handling) -> Self {
        // An earlier call may have failed with sentences in flight.
        decoding.engine.cancel(SOLE_OWNER);
        Self { decoding, batch: Batch::new(vec![Leg::new(handling.clone())]), runner: Runner::new(SOLE_OWNER) }
    }

    pub fn is_empty(&self) -> bool {
        self.batch.is_empty()
    }

    fn wants_sentences(&self) -> bool {
        self.runner.unfinished() < self.decoding.engine.lookahead()
    }

    /// Whether to read more input.
    pub fn has_room(&self) -> bool {
        self.batch.has_room() && self.wants_sentences()
    }

    pub fn push(&mut self, document: Result<Document>) {
        self.batch.push(document.as_ref().map_err(Clone::clone));
        self.feed();
    }

    /// Hands the engine the questions that there are, and starts segments for as long as it wants more.
    fn feed(&mut self) {
        loop {
            self.batch.route[0].fresh.drain(..).for_each(|question| self.runner.ask(question, self.decoding));
            if !(self.wants_sentences() && self.batch.start_segment()) {
                return;
            }
        }
    }

    /// Blocks for one submission, if there is any work.
    pub fn advance(&mut self) -> Result<()> {
        if self.runner.unfinished() > 0 {
            self.runner.answer(&mut self.decoding.engine.advance()?, self.decoding);
        }
        self.batch.advance();
        self.feed();
        Ok(())
    }

    /// The oldest document, if it is finished.
    pub fn pop(&mut self) -> Option<Result<Generated>> {
        self.batch.pop()
    }
}
