//! Documents in flight, which come out in the order that they went in. Whoever drives it takes its
//! orders to a session, and brings back their results.

use std::{collections::VecDeque, sync::Arc};

use super::{
    Leg, Order,
    document::OpenDocument,
    sentence::Translated,
    sentences::{Address, Sentences},
};
use crate::{Generated, Result, document::Document};

/// Bounds the memory for segments in flight.
const MOST_OPEN_WEIGHT: usize = 12 << 20;
/// Bounds the memory for documents that wait behind a slow one.
const MOST_WAITING_BYTES: usize = 8 << 20;

pub struct Pipeline {
    pub(super) sentences: Sentences,
    /// A document, or an error to be reported in its turn.
    documents: VecDeque<Result<OpenDocument>>,
    /// The number of the first of them.
    popped: usize,
    open_weight: usize,
    waiting_bytes: usize,
}

fn bytes(document: &Result<OpenDocument>) -> usize {
    2 * size_of::<OpenDocument>() + document.as_ref().map_or(0, OpenDocument::source_bytes)
}

impl Pipeline {
    pub fn new(route: Arc<[Leg]>) -> Self {
        Self {
            sentences: Sentences::new(route),
            documents: VecDeque::new(),
            popped: 0,
            open_weight: 0,
            waiting_bytes: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.documents.is_empty()
    }

    fn is_all_started(&self) -> bool {
        self.documents.back().is_none_or(|last| last.as_ref().map_or(true, OpenDocument::is_all_started))
    }

    /// Whether it can take another document.
    pub fn has_room(&self) -> bool {
        self.is_all_started() && self.open_weight < MOST_OPEN_WEIGHT && self.waiting_bytes < MOST_WAITING_BYTES
    }

    pub fn push(&mut self, document: Result<&Document>) {
        let number = self.popped + self.documents.len();
        let document = document.and_then(|document| OpenDocument::new(document, &self.sentences.route, number));
        self.waiting_bytes += bytes(&document);
        self.documents.push_back(document);
    }

    /// Starts one more segment of the last document. Returns whether there was one, and room for it.
    pub fn start_segment(&mut self) -> bool {
        let can_start = !self.is_all_started() && self.open_weight < MOST_OPEN_WEIGHT;
        if can_start {
            self.work_on(self.popped + self.documents.len() - 1, OpenDocument::start_segment);
        }
        can_start
    }

    /// The requests that have come up since the last call.
    pub fn take_orders(&mut self) -> Vec<Order> {
        std::mem::take(&mut self.sentences.orders)
    }

    /// Takes the result of an order, which may lead to more orders.
    pub fn receive(&mut self, ticket: u64, result: Result<Generated>) {
        if let Some((translated, addresses)) = self.sentences.receive(ticket, result) {
            self.deliver(&translated, addresses);
        }
    }

    pub(super) fn deliver(&mut self, translated: &Result<Arc<Translated>>, addresses: Vec<Address>) {
        for address in addresses {
            self.work_on(address.document, |document, sentences| {
                document.receive(address, translated.clone()?, sentences)
            });
        }
    }

    /// A document that has failed is left alone.
    fn work_on(&mut self, number: usize, work: impl FnOnce(&mut OpenDocument, &mut Sentences) -> Result<()>) {
        let Some(entry) = number.checked_sub(self.popped).map(|index| &mut self.documents[index]) else { return };
        let Ok(document) = entry else { return };
        self.open_weight -= document.open_weight();
        match work(document, &mut self.sentences) {
            Ok(()) => self.open_weight += document.open_weight(),
            Err(error) => {
                self.waiting_bytes -= document.source_bytes();
                *entry = Err(error);
            }
        }
    }

    /// The share of the oldest document that is started.
    pub fn started_share(&self) -> f32 {
        self.documents.front().and_then(|first| first.as_ref().ok()).map_or(0.0, OpenDocument::started_share)
    }

    /// The oldest document, if it is finished.
    pub fn pop(&mut self) -> Option<Result<Generated>> {
        let document = self.documents.pop_front_if(|first| first.as_ref().map_or(true, OpenDocument::is_done))?;
        self.waiting_bytes -= bytes(&document);
        self.popped += 1;
        Some(document.map(OpenDocument::finish))
    }
}
