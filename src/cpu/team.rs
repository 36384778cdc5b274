//! The threads of a CPU executor.
//!
//! A decoder's loops last some microseconds, which is less than waking a thread takes. So helpers watch
//! for the next loop a little while before they park, and the caller never waits for one to wake.

use std::{
    any::Any,
    cell::UnsafeCell,
    marker::PhantomData,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicIsize, AtomicUsize, Ordering::*},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use web_time::Instant;

use super::microkernel::prefetch;
use crate::{Error, Result};

/// Longer than the host takes between two steps.
const PATIENCE: Duration = Duration::from_micros(500);
/// With so many tasks for each thread, all finish at nearly the same time.
const TASKS_A_THREAD: usize = 8;

type Task<'a> = &'a (dyn Fn(usize) + Sync);

/// The caller, and a helper for each further core.
pub struct Team {
    board: Arc<Board>,
    helpers: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Board {
    /// The current loop's body and length.
    job: UnsafeCell<Option<(Task<'static>, usize)>>,
    unclaimed: AtomicIsize,
    unfinished: AtomicUsize,
    parked: AtomicUsize,
    is_dismissed: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: `job` is written only while no task is unfinished, and read only by a thread that has claimed one.
unsafe impl Sync for Board {}

impl Board {
    /// Runs tasks until all are claimed.
    fn work(&self) {
        while self.unclaimed.load(Relaxed) > 0 {
            let Ok(left @ 1..) = usize::try_from(self.unclaimed.fetch_sub(1, Acquire)) else { return };
            // SAFETY: this thread has claimed a task.
            let (task, count) = unsafe { *self.job.get() }.expect("a task has a job");
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| task(count - left))) {
                *self.panic.lock().expect("nothing panics with it") = Some(panic);
            }
            self.unfinished.fetch_sub(1, Release);
        }
    }

    fn help(&self) {
        let is_needed = || self.unclaimed.load(SeqCst) > 0 || self.is_dismissed.load(SeqCst);
        while !self.is_dismissed.load(Relaxed) {
            self.work();
            let start = Instant::now();
            while !spin(is_needed) && start.elapsed() < PATIENCE {}
            if !is_needed() {
                self.parked.fetch_add(1, SeqCst);
                if !is_needed() {
                    thread::park();
                }
                self.parked.fetch_sub(1, SeqCst);
            }
        }
    }
}

/// Watches a condition for some microseconds. If it does not come true, other programs get a turn.
fn spin(condition: impl Fn() -> bool) -> bool {
    let holds = (0..200).any(|_| {
        std::hint::spin_loop();
        condition()
    });
    if !holds {
        thread::yield_now();
    }
    holds
}

impl Team {
    /// A browser gives it one thread.
    pub fn new(threads: usize) -> Result<Self> {
        let mut team = Self { board: Arc::default(), helpers: Vec::new() };
        for _ in 1..threads {
            let board = Arc::clone(&team.board);
            let helper = thread::Builder::new().name("shadelate-cpu".into()).spawn(move || board.help());
            team.helpers.push(helper.map_err(|error| Error::NoDevice(format!("cannot start a thread: {error}")))?);
        }
        Ok(team)
    }

    /// How many tasks keep every thread busy to the end.
    pub fn enough_tasks(&self) -> usize {
        if self.helpers.is_empty() { 1 } else { TASKS_A_THREAD * self.threads() }
    }

    pub fn threads(&self) -> usize {
        1 + self.helpers.len()
    }

    /// Calls `task` with each number below `count`, and returns when all calls have.
    pub fn for_each(&mut self, count: usize, task: impl Fn(usize) + Sync) {
        if count <= 1 || self.helpers.is_empty() {
            return (0..count).for_each(task);
        }
        let board = &*self.board;
        // SAFETY: no task is unfinished. This function outlasts every use of `task`, since panics are caught.
        unsafe { *board.job.get() = Some((std::mem::transmute::<Task<'_>, Task<'static>>(&task), count)) };
        board.unfinished.store(count, Relaxed);
        board.unclaimed.store(count as isize, SeqCst);
        if board.parked.load(SeqCst) > 0 {
            self.helpers.iter().take(count - 1).for_each(|helper| helper.thread().unpark());
        }
        board.work();
        while board.unfinished.load(Acquire) > 0 {
            spin(|| board.unfinished.load(Acquire) == 0);
        }
        let panic = board.panic.lock().expect("nothing panics with it").take();
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }

    /// Calls `task` with each row of `width` items, and its index. Neighbours go to one thread, at least `fewest` of them.
    pub fn for_rows<T: Send>(
        &mut self,
        items: &mut [T],
        width: usize,
        fewest: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let (rows, items) = (items.len() / width, Parts::new(items));
        let share = rows.div_ceil(self.enough_tasks()).max(fewest);
        self.for_each(rows.div_ceil(share), |index| {
            for row in index * share..rows.min((index + 1) * share) {
                // SAFETY: each row belongs to one task.
                task(row, unsafe { items.part(row * width..(row + 1) * width) });
            }
        });
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.board.is_dismissed.store(true, SeqCst);
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
    }
}

/// A slice whose parts different threads write.
pub struct Parts<'a, T> {
    start: *mut T,
    length: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: `part` gives an element to only one thread at a time.
unsafe impl<T: Send> Sync for Parts<'_, T> {}

impl<'a, T> Parts<'a, T> {
    pub fn new(all: &'a mut [T]) -> Self {
        Self { start: all.as_mut_ptr(), length: all.len(), borrow: PhantomData }
    }

    /// No other part that is in use may overlap it.
    #[inline(always)]
    #[allow(clippy::mut_from_ref, reason = "that is its purpose")]
    pub unsafe fn part(&self, range: Range<usize>) -> &mut [T] {
        assert!(range.start <= range.end && range.end <= self.length);
        // SAFETY: it lies within the slice, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.len()) }
    }

    /// Asks for the first and the last cache line of a part.
    #[inline(always)]
    pub fn prefetch(&self, range: Range<usize>) {
        prefetch(self.start.wrapping_add(range.start));
        prefetch(self.start.wrapping_add(range.end - 1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_is_visited_once_however_many_threads_there_are() {
        for threads in [1, 2, 16] {
            let mut team = Team::new(threads).unwrap();
            for rows in 0..300 {
                let mut visits = vec![0; 2 * rows];
                team.for_rows(&mut visits, 2, 1, |row, visits| visits[1] += row);
                assert!(visits.chunks(2).enumerate().all(|(row, visits)| visits == [0, row]));
            }
        }
    }

    #[test]
    fn idle_helpers_park_and_all_wake_for_work() {
        let mut team = Team::new(4).unwrap();
        while team.board.parked.load(SeqCst) < 3 {
            thread::sleep(PATIENCE);
        }
        let all_four = std::sync::Barrier::new(4);
        team.for_each(4, |_| _ = all_four.wait());
    }

    #[test]
    fn a_panic_reaches_the_caller_and_spoils_nothing() {
        let (mut team, done) = (Team::new(3).unwrap(), AtomicUsize::new(0));
        assert!(catch_unwind(AssertUnwindSafe(|| team.for_each(9, |task| assert_ne!(task, 7)))).is_err());
        team.for_each(9, |_| _ = done.fetch_add(1, Relaxed));
        assert_eq!(done.into_inner(), 9);
    }
}
