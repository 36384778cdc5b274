//! `shadelate check`, `sanitize` and `bench`.

mod args;

use std::{
    io::{self, Write},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
pub use args::{BenchArgs, CheckArgs, SanitizeArgs};
use indicatif::{ProgressBar, ProgressFinish};
use shadelate::{
    Device, DeviceChoice, Error, Options,
    gpu::{Profile, Target},
    graph::WeightType,
    inspect::{self, Bench, Check, CheckOptions, ExpectedFailures, ExportedCase, Report, SpeedReport, Status, Verdict},
};

use self::args::SuiteArgs;
use crate::{
    inspect::{SAMPLE, load, write},
    report::{self, say},
};

/// Steps after these run the same nodes again.
const CHECKED_STEPS: usize = 4;

fn open(choice: &DeviceChoice, is_portable: bool) -> Result<Device, Error> {
    let choice = if matches!(choice, DeviceChoice::Auto) { &DeviceChoice::Gpu } else { choice };
    pollster::block_on(choice.open_as(if is_portable { Profile::Portable } else { Profile::Native }))
}

fn with_shaders(target: Target, folder: Option<&Path>) -> Result<Target> {
    Ok(folder.map_or(Ok(target.clone()), |folder| target.with_shaders(folder))?)
}

/// Those whose name contains `part`. An exercise is left out unless it is asked for, or `has_changed` is.
fn select(mut checks: Vec<Check>, part: &str, changed_in: Option<&[Target]>) -> Result<Vec<Check>> {
    let part = part.trim().replace(' ', "_");
    let takes_exercises = part.starts_with("exercise") || changed_in.is_some();
    checks.retain(|check| check.id().contains(&part) && (takes_exercises || !check.is_exercise()));
    ensure!(!checks.is_empty(), "no kernel's name contains {part:?}; `shadelate check` lists them");
    checks.retain(|check| changed_in.is_none_or(|targets| targets.iter().any(|target| check.has_changed(target))));
    ensure!(!checks.is_empty(), "no kernel that runs here uses a changed file");
    Ok(checks)
}

/// The one of this name, if there is one, and otherwise as [`select`].
fn select_by_name(checks: Vec<Check>, name: &str, changed_in: Option<&[Target]>) -> Result<Vec<Check>> {
    let name = Path::new(name).file_name().and_then(|name| name.to_str()).unwrap_or(name).trim_end_matches(".wgsl");
    let exact: Vec<Check> = checks.iter().filter(|check| check.id() == name.replace(' ', "_")).cloned().collect();
    select(if exact.is_empty() { checks } else { exact }, name, changed_in)
}

impl SuiteArgs {
    fn options(&self, all: &[Check]) -> Result<CheckOptions> {
        let expected = self.expected_failures.as_ref().map(|path| ExpectedFailures::read(path, all)).transpose()?;
        let Self { seed, case, subgroup_size, .. } = *self;
        Ok(CheckOptions {
            seed,
            case,
            subgroup_size,
            expected_failures: expected.unwrap_or_default(),
            ..Default::default()
        })
    }

    /// Shows progress, and says whether to go on.
    fn watcher(&self, jobs: usize) -> impl Fn(&Verdict) -> bool + Sync {
        let (bar, fail_fast) = (ProgressBar::new(jobs as u64).with_finish(ProgressFinish::AndClear), self.fail_fast);
        move |verdict| {
            bar.inc(1);
            verdict.status != Status::Failed || !fail_fast
        }
    }

    fn finish(&self, report: &Report) -> Result<()> {
        self.junit.iter().try_for_each(|path| write(path, report.junit() + "\n"))?;
        // The exit status must tell of a failure even if nobody is reading.
        let printed =
            io::stdout().write_all(if self.json { report::json(report)? } else { report.to_string() }.as_bytes());
        ensure!(report.failures() == 0, "{} of {} kernels failed", report.failures(), report.verdicts.len());
        Ok(printed?)
    }
}

pub fn check(args: &CheckArgs) -> Result<()> {
    let (options, suite) = (args.languages.added_to(args.model.options()), &args.suite);
    if let Some(folder) = &args.export {
        return export(args, &options, folder);
    }
    let device = match open(&options.device, suite.portable) {
        Err(error @ Error::NoDevice(_)) => bail!("{error}. `shadelate sanitize` needs no adapter"),
        Ok(Device::Gpu(gpu)) if args.runtime_checks => gpu.with_runtime_checks().into(),
        opened => opened?,
    };
    if options.model.is_some() || options.from.is_some() || options.to.is_some() {
        let picks_cases = suite.changed || suite.case.is_some() || suite.expected_failures.is_some();
        ensure!(!picks_cases, "--changed, --case and --expected-failures are for kernels, and not for a model");
        let (name, device) = (device.identity(), DeviceChoice::Given(device));
        let subject = load(&Options { device, batch: Some(1), max_tokens: Some(CHECKED_STEPS), ..options })?;
        return suite
            .finish(&Report::new(name, inspect::check_model(subject, args.text.as_deref().unwrap_or(SAMPLE))?));
    }

    let device = &match (device, options.shaders) {
        (Device::Cpu, Some(_)) => bail!("the CPU runs no shaders; name an adapter"),
        (Device::Gpu(gpu), Some(folder)) => gpu.with_shaders(&folder)?.into(),
        (device, None) => device,
    };
    let (all, targets) = match device {
        Device::Gpu(gpu) => (Check::of(gpu.target()), vec![gpu.target().clone()]),
        Device::Cpu => (Check::all(device), Vec::new()),
    };
    let options = CheckOptions { skip_sanitizer: args.no_sanitize, ..suite.options(&all)? };
    let changed_in = suite.changed.then_some(&targets[..]);
    // A case's number belongs to one kernel.
    let checks = if suite.case.is_some() { select_by_name } else { select }(all, &args.filter, changed_in)?;
    suite.finish(&Report::run(device, &checks, &options, suite.watcher(checks.len())))
}

/// The cases are those of the adapter. With none, they are those of one that has every feature.
fn export(args: &CheckArgs, options: &Options, folder: &Path) -> Result<()> {
    let (suite, is_named) = (&args.suite, !matches!(options.device, DeviceChoice::Auto));
    let target = match (is_named || !suite.portable).then(|| open(&options.device, suite.portable)) {
        None => Target::portable(),
        Some(Err(Error::NoDevice(_))) if !is_named => Target::full(),
        Some(opened) => match opened? {
            Device::Gpu(gpu) => gpu.target().clone(),
            Device::Cpu => bail!("the CPU has no shaders to export; name an adapter"),
        },
    };
    let targets = [with_shaders(target, options.shaders.as_deref())?];
    let checks = select(Check::of(&targets[0]), &args.filter, suite.changed.then_some(&targets))?;
    let count = inspect::export(&checks, &targets[0], &suite.options(&checks)?, &args.emit, folder)?;
    say!("wrote {count} cases to {}", folder.display());
    Ok(())
}

pub fn sanitize(args: &SanitizeArgs) -> Result<()> {
    let (suite, path) = (&args.suite, Path::new(&args.subject));
    let own = with_shaders(Target::portable(), args.shaders.as_deref())?;
    let all = Check::of(&own);
    let is_kernel = |check: &Check| path.file_stem().is_some_and(|stem| *stem == *check.id()) && !path.is_dir();
    if !all.iter().any(is_kernel) && (path.exists() || args.subject.contains(std::path::is_separator)) {
        let is_for_kernels = args.shaders.is_some() || suite.case.is_some() || suite.expected_failures.is_some();
        ensure!(
            !is_for_kernels,
            "--shaders, --case and --expected-failures are for kernels, and not for a folder of cases"
        );
        let cases = ExportedCase::find(path)?;
        let options = CheckOptions { counts: args.counts || cases.len() == 1, ..suite.options(&all)? };
        return suite.finish(&Report::sanitize(&cases, |case| case.sanitize(&options), suite.watcher(cases.len())));
    }
    let targets = if suite.portable { vec![own] } else { Check::sanitized_targets(&own).into() };
    let (options, changed_in) = (suite.options(&all)?, suite.changed.then_some(&targets[..]));
    let checks = select_by_name(all, &args.subject, changed_in)?;
    let options = CheckOptions { counts: args.counts || checks.len() == 1, ..options };
    suite.finish(&Report::sanitize(&checks, |check| check.sanitize(&targets, &options), suite.watcher(checks.len())))
}

fn speed_report(args: &BenchArgs, path: &Path) -> Result<()> {
    let device = match open(&args.device, args.portable) {
        Err(error @ Error::NoDevice(_)) => bail!("{error}. `--device cpu` measures the CPU"),
        opened => opened?,
    };
    let is_printed = path == Path::new("-");
    if !is_printed {
        // A place that cannot be written must not cost three minutes.
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        ensure!(!path.is_dir(), "{} is a folder", path.display());
        tempfile::tempfile_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    }

    say!("{}", device.identity());
    let report = SpeedReport::run(&device, Duration::from_secs(args.seconds.into()), |part| say!("{part}"))?;
    if is_printed {
        io::stdout().write_all(report.to_string().as_bytes())?;
    } else {
        write(path, report.to_string())?;
        say!("wrote {}", path.display());
    }
    ensure!(report.has_passed(), "something failed on this device; the report says what");
    Ok(())
}

pub fn bench(args: &BenchArgs) -> Result<()> {
    if let Some(path) = &args.report {
        return speed_report(args, path);
    }
    let Device::Gpu(gpu) = open(&args.device, args.portable)? else {
        bail!("the CPU runs no shaders; name an adapter")
    };
    let gpu = &args.shaders.as_ref().map_or(Ok((*gpu).clone()), |folder| gpu.with_shaders(folder))?;
    let mut groups: Vec<Vec<Check>> = Vec::new();
    for name in &args.kernels {
        for check in select_by_name(Check::of(gpu.target()), name, None)? {
            match groups.iter_mut().find(|group| group[0].is_rival_of(&check)) {
                Some(group) => group.extend(group.iter().all(|other| other.name != check.name).then_some(check)),
                None => groups.push(vec![check]),
            }
        }
    }
    say!("{}", gpu.identity());
    let (mut failures, mut timed) = (0, 0);
    for checks in groups {
        let sizes = checks.iter().rev().map(|check| check.usual_size(gpu.class()));
        let mut size = sizes.max_by_key(|size| size.rows).expect("no group is empty");
        for (field, given) in [
            (&mut size.rows, args.rows),
            (&mut size.width, args.width),
            (&mut size.features, args.features),
            (&mut size.keys, args.keys),
        ] {
            *field = given.unwrap_or(*field);
        }
        size.weight_type = args.precision.map_or(size.weight_type, |it| it.weight_type(WeightType::F32));
        let bench = Bench::run(gpu, &checks, size)?;
        timed += bench.laps.iter().filter(|lap| lap.seconds.is_some()).count();
        failures += bench.laps.iter().filter(|lap| lap.failure.is_some()).count();
        io::stdout().write_all(if args.json { report::json(&bench)? } else { bench.to_string() }.as_bytes())?;
    }
    ensure!(failures == 0, "a kernel that is wrong is not timed");
    ensure!(timed > 0, "no kernel could be timed");
    Ok(())
}
