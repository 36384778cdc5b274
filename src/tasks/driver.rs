//! Takes a pipeline's orders to the session of each leg, and brings back their results.

use std::{collections::HashMap, sync::Arc};

use crate::{
    Event, Generated, RequestId, Result, Session,
    document::Document,
    translate::{Leg, Order, Pipeline},
};

/// Text with nothing to translate gives no order, and must not keep a call from being cancelled.
const MOST_SEGMENTS_AT_ONCE: usize = 4096;

pub struct Driver<'a> {
    pipeline: Pipeline,
    sessions: &'a mut [Session],
    /// By leg and request.
    tickets: HashMap<(usize, RequestId), u64>,
    /// The results since the last document was finished, and the progress that was last reported.
    answered: usize,
    progress: f32,
}

impl<'a> Driver<'a> {
    pub fn new(route: Arc<[Leg]>, sessions: &'a mut [Session]) -> Self {
        // An earlier call may have failed with sentences in flight.
        sessions.iter_mut().for_each(|session| session.cancel_where(|_, _| true));
        Self { pipeline: Pipeline::new(route), sessions, tickets: HashMap::new(), answered: 0, progress: 0.0 }
    }

    pub fn is_empty(&self) -> bool {
        self.pipeline.is_empty()
    }

    /// Whether to read more input.
    pub fn has_room(&self) -> bool {
        self.pipeline.has_room() && self.sessions.iter().all(Session::wants_more)
    }

    pub fn push(&mut self, document: Result<Document>) {
        self.pipeline.push(document.as_ref().map_err(Clone::clone));
        self.feed();
    }

    /// Hands over the orders that there are, and starts segments for as long as the sessions want more.
    fn feed(&mut self) {
        for started in 0.. {
            for Order { leg, ticket, request } in self.pipeline.take_orders() {
                self.tickets.insert((leg, self.sessions[leg].push(request, 0)), ticket);
            }
            let may_start = started < MOST_SEGMENTS_AT_ONCE && self.sessions.iter().all(Session::wants_more);
            if !(may_start && self.pipeline.start_segment()) {
                return;
            }
        }
    }

    /// One step of each session.
    pub async fn step(&mut self) -> Result<()> {
        for (leg, session) in self.sessions.iter_mut().enumerate() {
            for event in session.step().await? {
                if let Event::Finished { id, result } = event {
                    self.pipeline.receive(self.tickets.remove(&(leg, id)).expect("it was ordered"), result);
                    self.answered += 1;
                }
            }
        }
        self.feed();
        Ok(())
    }

    /// About what share of the oldest document is done. It never falls, though a result may lead to more orders.
    pub fn progress(&mut self) -> f32 {
        let answered_share = self.answered as f32 / (self.answered + self.tickets.len() + 1) as f32;
        self.progress = self.progress.max(self.pipeline.started_share() * answered_share);
        self.progress
    }

    /// The oldest document, if it is finished.
    pub fn pop(&mut self) -> Option<Result<Generated>> {
        self.pipeline.pop().inspect(|_| (self.answered, self.progress) = (0, 0.0))
    }
}
