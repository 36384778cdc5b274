//! Runs many checks side by side, and writes their verdicts out.

use std::{
    fmt,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use serde::Serialize;

use super::{Check, CheckOptions, Status, Verdict};
use crate::Device;

/// The verdicts of some checks on one device. It displays as a table.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The device.
    pub device: String,
    /// One for each kernel.
    pub verdicts: Vec<Verdict>,
}

impl Report {
    /// A report of verdicts from elsewhere.
    pub fn new(device: String, verdicts: Vec<Verdict>) -> Self {
        Self { device, verdicts }
    }

    /// Runs checks on a few threads, since compiling takes most of the time. `go_on` hears of each
    /// verdict, and may end the run.
    pub fn run(
        device: &Device,
        checks: &[Check],
        options: &CheckOptions,
        go_on: impl Fn(&Verdict) -> bool + Sync,
    ) -> Self {
        let threads = if matches!(device, Device::Gpu(gpu) if gpu.takes_threads()) { 4 } else { 1 };
        Self::new(device.identity(), side_by_side(threads, checks, |check| check.run(device, options), go_on))
    }

    /// The same for any work in the sanitizer, such as [`Check::sanitize`].
    pub fn sanitize<T: Sync>(
        jobs: &[T],
        run: impl Fn(&T) -> Verdict + Sync,
        go_on: impl Fn(&Verdict) -> bool + Sync,
    ) -> Self {
        Self::new("the sanitizer".into(), side_by_side(16, jobs, run, go_on))
    }

    pub(crate) fn count(&self, statuses: &[Status]) -> usize {
        self.verdicts.iter().filter(|verdict| statuses.contains(&verdict.status)).count()
    }

    /// How many kernels failed, and were not expected to.
    pub fn failures(&self) -> usize {
        self.count(&[Status::Failed])
    }

    /// As JUnit XML, with a test case for each kernel.
    pub fn junit(&self) -> String {
        let context = minijinja::context! {
            report => minijinja::value::Serde(self),
            failures => self.failures(),
            skipped => self.count(&[Status::Skipped, Status::ExpectedFailure]),
            seconds => self.verdicts.iter().map(|verdict| verdict.seconds).sum::<f64>(),
        };
        let xml = minijinja::Environment::new().render_named_str("junit.xml", include_str!("junit.xml"), context);
        // A line of a user's shader may hold characters that XML has no way to write.
        xml.expect("a valid template").replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n{:<32} {:>5} {:>11} {:>9}", self.device, "kernel", "cases", "worst error", "tolerance")?;
        for Verdict { kernel, status, cases, error, tolerance, failure, reason, counts, .. } in &self.verdicts {
            let detail =
                failure.as_ref().or(reason.as_ref()).map_or(String::new(), |text| text.replace('\n', "\n    "));
            let passed = format!("{cases:>5} {error:>11.1e} {tolerance:>9.1e}");
            match status {
                Status::Passed if reason.is_some() => writeln!(f, "{kernel:<32} no hazard; {detail}"),
                Status::Passed => writeln!(f, "{kernel:<32} {passed}"),
                Status::UnexpectedPass => writeln!(f, "{kernel:<32} {passed}  passed, though it is listed as failing"),
                Status::Skipped => writeln!(f, "{kernel:<32} skipped: {detail}"),
                Status::ExpectedFailure => writeln!(f, "{kernel:<32} failed as expected: {detail}"),
                Status::Failed => writeln!(f, "{kernel:<32} FAILED: {detail}"),
            }?;
            counts.iter().try_for_each(|counts| writeln!(f, "{counts}\n"))?;
        }
        Ok(())
    }
}

fn side_by_side<T: Sync>(
    most_threads: usize,
    jobs: &[T],
    run: impl Fn(&T) -> Verdict + wgpu::WasmNotSync,
    go_on: impl Fn(&Verdict) -> bool + Sync,
) -> Vec<Verdict> {
    let (next, stopped) = (AtomicUsize::new(0), AtomicBool::new(false));
    let work = || {
        let take = || Some(next.fetch_add(1, Relaxed)).filter(|&index| index < jobs.len() && !stopped.load(Relaxed));
        let verdicts = std::iter::from_fn(take).map(|index| (index, run(&jobs[index])));
        verdicts.inspect(|(_, verdict)| _ = stopped.fetch_or(!go_on(verdict), Relaxed)).collect::<Vec<_>>()
    };
    let mut verdicts = on_threads(rayon::current_num_threads().min(most_threads), work);
    verdicts.sort_by_key(|(index, _)| *index);
    verdicts.into_iter().map(|(_, verdict)| verdict).collect()
}

/// All that `work` gives on each thread.
#[cfg(not(target_family = "wasm"))]
fn on_threads<T: Send>(threads: usize, work: impl Fn() -> Vec<T> + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(&work)).collect();
        let helped = helpers.into_iter().flat_map(|helper| helper.join().expect("a check panicked"));
        work().into_iter().chain(helped).collect()
    })
}

/// A browser's device stays on its thread.
#[cfg(target_family = "wasm")]
fn on_threads<T>(_: usize, work: impl Fn() -> Vec<T>) -> Vec<T> {
    work()
}
