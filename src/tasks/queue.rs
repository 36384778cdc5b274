//! Documents in flight, which come out in the order that they went in.

use std::collections::VecDeque;

use super::{
    Generated,
    decoding::Decoding,
    handling::{Handling, Questions},
    parted::Parted,
    runner::Runner,
};
use crate::{Result, document::Document, engine::SOLE_OWNER};

/// Bounds the memory for documents that wait behind a slow one.
const MOST_WAITING_BYTES: usize = 4 << 20;

/// A document, or an error to be reported in its turn.
type Waiting = Result<(Document, Parted)>;

fn bytes(waiting: &Waiting) -> usize {
    size_of::<Waiting>() + waiting.as_ref().map_or(0, |(document, _)| document.source().len())
}

pub struct Queue<'a> {
    decoding: &'a mut Decoding,
    handling: &'a Handling,
    documents: VecDeque<Waiting>,
    bytes: usize,
    questions: Questions,
    runner: Runner,
}

impl<'a> Queue<'a> {
    pub fn new(decoding: &'a mut Decoding, handling: &'a Handling) -> Self {
        // An earlier call may have failed with sentences in flight.
        decoding.engine.cancel(SOLE_OWNER);
        let (documents, questions) = Default::default();
        Self { decoding, handling, documents, bytes: 0, questions, runner: Runner::new(SOLE_OWNER) }
    }

    pub fn is_empty(&self) -> bool {
        self.documents.is_empty()
    }

    /// Whether to read more input.
    pub fn has_room(&self) -> bool {
        self.bytes < MOST_WAITING_BYTES && self.runner.unfinished() < self.decoding.engine.lookahead()
    }

    pub fn push(&mut self, document: Result<Document>) {
        let waiting = document.and_then(|document| {
            let parted = self.handling.take_apart(document.prose(), &mut self.questions)?;
            Ok((document, parted))
        });
        self.questions.fresh.drain(..).for_each(|question| self.runner.ask(question, self.decoding));
        self.bytes += bytes(&waiting);
        self.documents.push_back(waiting);
    }

    /// Blocks for one submission, if there is any work.
    pub fn advance(&mut self) -> Result<()> {
        if self.runner.unfinished() > 0 {
            self.runner.answer(&mut self.decoding.engine.advance()?, self.decoding);
        }
        Ok(())
    }

    /// The oldest document, if it is finished.
    pub fn pop(&mut self) -> Option<Result<Generated>> {
        let is_finished = |waiting: &mut Waiting| waiting.as_ref().map_or(true, |(_, parted)| parted.is_answered());
        let waiting = self.documents.pop_front_if(is_finished)?;
        self.bytes -= bytes(&waiting);
        Some(waiting.and_then(|(document, parted)| parted.put_together(&document)))
    }
}
