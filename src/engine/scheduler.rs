//! Who runs when, in which slot, and in which pages of the cache.

use std::{cmp::Reverse, collections::VecDeque};

use super::{Counters, Decoded, Finished, Request};
use crate::{
    graph::{
        Row, Span,
        search::{DEAD_BEAM, Progress},
    },
    model::Capacity,
};

/// Cache cells in a page.
pub const PAGE: usize = 16;

struct Running {
    request: Request,
    slot: usize,
    ticket: u32,
    /// Steps submitted since it was admitted: its length, unless it has ended unseen.
    steps: usize,
    /// Positions that have their cells.
    positions: usize,
    pages: Vec<u32>,
}

/// What one submission is to do.
#[derive(Default)]
pub struct Round {
    /// Addresses in the search state, with their new values.
    pub changes: Vec<[u32; 2]>,
    /// The encoder's rows, for the sentences just admitted.
    pub sources: Vec<Row>,
    /// No step has more rows.
    pub step_rows: usize,
    pub slots_in_use: usize,
}

impl Round {
    fn write(&mut self, address: usize, words: impl IntoIterator<Item = u32>) {
        self.changes.extend((address as u32..).zip(words).map(|(address, word)| [address, word]));
    }
}

pub struct Scheduler {
    capacity: Capacity,
    waiting: VecDeque<Request>,
    /// Oldest first.
    running: Vec<Running>,
    /// Stacks with the lowest on top, so that little memory is touched while little is needed.
    free_slots: Vec<usize>,
    free_pages: Vec<u32>,
    /// Slots taken from a sentence that the device still runs.
    to_stop: Vec<usize>,
    last_ticket: u32,
}

fn cells(pages: &[u32]) -> impl Iterator<Item = u32> {
    pages.iter().flat_map(|page| page * PAGE as u32..(page + 1) * PAGE as u32)
}

impl Scheduler {
    pub fn new(capacity: Capacity) -> Self {
        Self {
            capacity,
            waiting: VecDeque::new(),
            running: Vec::new(),
            free_slots: (0..capacity.layout.slots).rev().collect(),
            free_pages: (0..(capacity.cells / PAGE) as u32).rev().collect(),
            to_stop: Vec::new(),
            last_ticket: 0,
        }
    }

    pub fn push(&mut self, request: Request) {
        self.waiting.push_back(request);
    }

    pub fn unfinished(&self) -> usize {
        self.waiting.len() + self.running.len()
    }

    pub fn clear(&mut self) {
        while !self.running.is_empty() {
            self.evict_youngest();
        }
        self.waiting.clear();
    }

    /// Prepares `steps` more steps, which are at most a page's worth.
    pub fn next_round(&mut self, steps: usize) -> Round {
        let mut round = Round::default();
        let mut index = 0;
        while index < self.running.len() {
            if self.grow(index, steps, &mut round) {
                index += 1;
            } else {
                self.evict_youngest();
            }
        }
        self.admit(steps, &mut round);

        for running in &mut self.running {
            if running.steps < running.request.max_tokens {
                round.step_rows += self.capacity.layout.beams;
            }
            running.steps += steps;
            round.slots_in_use = round.slots_in_use.max(running.slot + 1);
        }
        // A round without rows is not submitted.
        if round.step_rows > 0 {
            for slot in self.to_stop.drain(..) {
                round.write(slot * self.capacity.layout.slot_words(), [0]);
            }
        }
        round
    }

    /// Gives each beam of a sentence another page if it may need one. Fails if there are too few.
    fn grow(&mut self, index: usize, steps: usize, round: &mut Round) -> bool {
        let (layout, running) = (self.capacity.layout, &mut self.running[index]);
        if running.positions >= (running.steps + steps).min(running.request.max_tokens) {
            return true;
        }
        let Some(left) = self.free_pages.len().checked_sub(layout.beams) else { return false };
        let count = PAGE.min(layout.max_tokens - running.positions);
        for (beam, page) in self.free_pages.drain(left..).enumerate() {
            round.write(layout.cells_address(running.slot, beam) + running.positions, cells(&[page]).take(count));
            running.pages.push(page);
        }
        running.positions += count;
        true
    }

    /// Makes room in the cache. The sentence starts again later, to the same result.
    fn evict_youngest(&mut self) {
        if let Some(running) = self.running.pop() {
            self.to_stop.push(running.slot);
            let request = self.release(running);
            self.waiting.push_front(request);
        }
    }

    fn release(&mut self, running: Running) -> Request {
        self.free_slots.push(running.slot);
        self.free_pages.extend(running.pages);
        running.request
    }

    /// The pages that a sentence will probably come to hold.
    fn expected_pages(&self, request: &Request) -> usize {
        let tokens = (request.source.len() * 5 / 4).max(request.min_tokens).min(request.max_tokens).max(1);
        request.source.len().div_ceil(PAGE) + self.capacity.layout.beams * tokens.div_ceil(PAGE)
    }

    fn admit(&mut self, steps: usize, round: &mut Round) {
        let Capacity { layout, encoder_rows, cells, .. } = self.capacity;
        // The encoder is more efficient on several sentences, so wait until some slots are free.
        if self.free_slots.len() < (layout.slots / 8).min(self.waiting.len()) {
            return;
        }
        // Near the end of the input, the longest go first, so that none is left to run alone.
        if layout.slots > 1 && self.waiting.len() <= 4 * layout.slots {
            self.waiting.make_contiguous().sort_by_key(|request| Reverse(request.source.len()));
        }

        let mut promised: usize = self.running.iter().map(|r| self.expected_pages(&r.request).max(r.pages.len())).sum();
        let mut prefix_room = layout.max_tokens + self.free_slots.len();
        while let (Some(request), Some(&slot)) = (self.waiting.front(), self.free_slots.last()) {
            promised += self.expected_pages(request);
            let fits =
                round.sources.len() + request.source.len() <= encoder_rows && request.forced.len() <= prefix_room;
            if !fits || promised > cells / PAGE {
                break;
            }
            prefix_room -= request.forced.len();
            self.free_slots.pop();
            // One list of changes must not both stop and start a slot: its writes have no order.
            self.to_stop.retain(|&stopped| stopped != slot);
            let request = self.waiting.pop_front().expect("it was just seen");
            self.start(request, slot, round);
            let grown = self.grow(self.running.len() - 1, steps, round);
            assert!(grown, "its first pages were among those promised");
        }
    }

    fn start(&mut self, request: Request, slot: usize, round: &mut Round) {
        let layout = self.capacity.layout;
        self.last_ticket = self.last_ticket.wrapping_add(1).max(1);
        let progress = Progress {
            ticket: self.last_ticket,
            source_length: request.source.len() as u32,
            min_tokens: request.min_tokens as u32,
            max_tokens: request.max_tokens as u32,
            forced_count: request.forced.len() as u32,
            ..Progress::default()
        };
        let base = slot * layout.slot_words();
        round.write(base, bytemuck::cast_slice(&[progress]).iter().copied());
        let scores = (0..layout.beams).map(|beam| if beam == 0 { 0.0 } else { DEAD_BEAM });
        round.write(base + layout.scores_offset(), scores.map(f32::to_bits));
        round.write(base + layout.tokens_offset(), request.forced.iter().copied());

        let pages = self.free_pages.split_off(self.free_pages.len() - request.source.len().div_ceil(PAGE));
        let own = Span { first: layout.source_address(slot) as u32, count: progress.source_length };
        round.write(own.first as usize, cells(&pages).take(request.source.len()));
        let rows = (0..).zip(&request.source).zip(cells(&pages));
        round.sources.extend(rows.map(|((position, &token), cell)| Row {
            token,
            position,
            cell,
            own,
            ..Row::default()
        }));
        self.running.push(Running { request, slot, ticket: progress.ticket, steps: 0, positions: 0, pages });
    }

    /// Frees the sentences that `outcomes` shows to be finished, and returns them.
    pub fn finish(&mut self, outcomes: &mut [u32], counters: &mut Counters) -> Vec<Finished> {
        let layout = self.capacity.layout;
        let is_done = |running: &mut Running| {
            layout.outcome_words(running.slot + 1) <= outcomes.len()
                && layout.outcome(outcomes, running.slot).0.ticket == running.ticket
        };
        let done: Vec<Running> = self.running.extract_if(.., is_done).collect();
        let finish = |running: Running| {
            let (outcome, tokens) = layout.outcome(outcomes, running.slot);
            let request = self.release(running);
            let (steps, source) = (u64::from(outcome.steps), request.source.len() as u64);
            let rows = steps * layout.beams as u64;
            counters.rows_needed += rows;
            counters.encoder_keys += source * source;
            counters.own_keys += rows * (steps + 1) / 2;
            counters.source_keys += rows * source;
            if outcome.not_finite != 0 {
                return (request.id, None);
            }
            counters.output_tokens += u64::from(outcome.length);
            let tokens = tokens[..outcome.length as usize].to_vec();
            (request.id, Some(Decoded { tokens, score: outcome.score }))
        };
        done.into_iter().map(finish).collect()
    }
}
