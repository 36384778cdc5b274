//! The thread that drives one device, and loads it again when it fails.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{self, Receiver, Sender, TryRecvError},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use tokio::sync::oneshot;

use super::{contained, job::Job};
use crate::{
    Device, Error, Options, Result,
    tasks::{Decoding, blueprint::Blueprint, runner::Question, stats::Meter},
};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// What one device of a [`Pool`](super::Pool) is doing.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct DeviceStatus {
    /// The device, but none from a failure until the models are loaded again.
    pub device: Option<Device>,
    /// The name of the device that last worked.
    pub name: String,
    /// Sentences waiting or running.
    pub sentences: usize,
    /// Tokens decoded so far.
    pub output_tokens: u64,
    /// Runs of a decoder so far.
    pub steps: u64,
    /// How often it has failed.
    pub failures: u64,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<DeviceStatus>>);

impl Shared {
    fn get(&self) -> MutexGuard<'_, DeviceStatus> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Worker {
    status: Shared,
    /// Taken when it is dropped.
    thread: Option<(Sender<Job>, JoinHandle<()>)>,
}

impl Worker {
    /// `options` are those that `meter` was opened with.
    pub fn start(models: Arc<[Blueprint]>, meter: Meter, options: Options) -> Result<Self> {
        let (status, (sender, inbox)) = (Shared::default(), mpsc::channel());
        let mut driver =
            Driver { models, options, inbox, status: status.clone(), engines: Vec::new(), jobs: Vec::new() };
        driver.load(&meter)?;
        Ok(Self { status, thread: Some((sender, thread::spawn(move || driver.run()))) })
    }

    pub fn status(&self) -> DeviceStatus {
        self.status.get().clone()
    }

    pub fn send(&self, owner: u64, model: usize, questions: Vec<Question>) -> oneshot::Receiver<Result<()>> {
        let (job, receipt) = Job::new(owner, model, questions);
        self.status.get().sentences += job.unfinished();
        if let Some((sender, _)) = &self.thread {
            _ = sender.send(job);
        }
        receipt
    }
}

/// Some drivers crash if the process ends while a thread still uses them.
impl Drop for Worker {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.thread.take() {
            drop(sender);
            _ = thread.join();
        }
    }
}

struct Driver {
    models: Arc<[Blueprint]>,
    options: Options,
    inbox: Receiver<Job>,
    status: Shared,
    /// One for each model. They take turns.
    engines: Vec<Decoding>,
    jobs: Vec<Job>,
}

impl Driver {
    fn load(&mut self, meter: &Meter) -> Result<()> {
        self.engines = self.models.iter().map(|model| Decoding::build(model, meter.clone())).collect::<Result<_>>()?;
        let mut status = self.status.get();
        (status.device, status.name) = (Some(meter.device.clone()), meter.device.to_string());
        Ok(())
    }

    fn run(mut self) {
        while self.receive(self.jobs.is_empty()) {
            let Err(failure) = (0..self.engines.len()).try_for_each(|model| self.take_turn(model)) else { continue };
            if !self.recover(failure) {
                return;
            }
        }
    }

    /// Takes all the jobs that have come. Returns whether the pool is still there.
    fn receive(&mut self, may_wait: bool) -> bool {
        self.jobs.extend(may_wait.then(|| self.inbox.recv().ok()).flatten());
        loop {
            match self.inbox.try_recv() {
                Ok(job) => self.jobs.push(job),
                Err(error) => return error == TryRecvError::Empty,
            }
        }
    }

    /// Runs one submission of a model, if it has work.
    fn take_turn(&mut self, model: usize) -> Result<()> {
        self.end_jobs(Job::is_over, &Ok(()));
        let decoding = &mut self.engines[model];
        let mut jobs: Vec<&mut Job> = self.jobs.iter_mut().filter(|job| job.model == model).collect();
        let unfinished = |jobs: &[&mut Job]| jobs.iter().map(|job| job.unfinished()).sum::<usize>();
        let (sentences, counters) = (unfinished(&jobs), decoding.engine.counters);

        let ahead = decoding.engine.lookahead().div_ceil(jobs.len().max(1));
        jobs.iter_mut().for_each(|job| job.feed(ahead, decoding));
        let finished =
            if decoding.engine.unfinished() > 0 { contained(|| decoding.engine.advance()) } else { Ok(Vec::new()) };
        let outcome = finished.map(|mut finished| jobs.iter_mut().for_each(|job| job.answer(&mut finished, decoding)));

        let mut status = self.status.get();
        status.sentences -= sentences - unfinished(&jobs);
        status.output_tokens += decoding.engine.counters.output_tokens - counters.output_tokens;
        status.steps += decoding.engine.counters.steps - counters.steps;
        outcome
    }

    fn end_jobs(&mut self, is_due: impl Fn(&Job) -> bool, outcome: &Result<()>) {
        for job in self.jobs.extract_if(.., |job| is_due(job)) {
            self.engines.get_mut(job.model).into_iter().for_each(|decoding| decoding.engine.cancel(job.owner));
            self.status.get().sentences -= job.unfinished();
            job.end(outcome.clone());
        }
    }

    /// Hands the jobs back to be dealt again, and opens the device until that works. Returns
    /// whether the pool is still there.
    fn recover(&mut self, mut failure: Error) -> bool {
        let name = {
            let mut status = self.status.get();
            (status.device, status.failures) = (None, status.failures + 1);
            status.name.clone()
        };
        self.engines.clear();
        let mut pause = Duration::ZERO;
        while self.receive(false) {
            log::warn!("{failure}; loading {name} again");
            self.end_jobs(|_| true, &Err(Error::DeviceLost(failure.to_string())));
            thread::sleep(pause);
            match contained(|| self.load(&Meter::open(&self.options)?)) {
                Ok(()) => return true,
                Err(error) => (failure, pause) = (error, (2 * pause).clamp(FIRST_PAUSE, LONGEST_PAUSE)),
            }
        }
        false
    }
}
