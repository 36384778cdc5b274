//! One report of all that there is to know of a device: whether it is right, how fast, and where the time goes.

use std::{fmt, time::Duration};

use web_time::Instant;

use super::{
    Ceilings, Profile,
    generated::Architecture,
    workload::{Workload, run},
};
use crate::{
    Device, DeviceChoice, Options, Precision, Result,
    engine::Engine,
    future::block_on,
    gpu::{Class, Technique},
    inspect::{Check, CheckOptions, Report, Status, check::Variant},
    model::Recipe,
    session::open_for_model,
};

/// Of all the time, the share after which no more kernels are checked.
const CHECKING: f64 = 0.3;
/// The same for any work at all. What is under way then still has to end.
const WORKING: f64 = 0.85;
/// The larger batches, of which the fastest is reported.
const LARGE_BATCHES: [usize; 3] = [128, 256, 1024];
const LONG_PROMPT: usize = 2048;

/// What `shadelate bench --report` writes. It displays as Markdown.
#[derive(Debug)]
pub struct SpeedReport {
    checks: Report,
    unchecked: usize,
    lines: Vec<Line>,
    /// Each with its title.
    profiles: Vec<(String, String)>,
    /// What went wrong in a model.
    faults: Vec<String>,
    seconds: f64,
}

/// One model at one precision.
#[derive(Debug)]
struct Line {
    name: String,
    dispatches: Option<usize>,
    /// Output tokens a second.
    speeds: Vec<(Workload, f64)>,
}

impl SpeedReport {
    /// Checks the kernels that the device may be given, and times and profiles generated models on it. What
    /// would not fit within `time` is left out. `tell` hears of each part as it begins.
    pub fn run(device: &Device, time: Duration, tell: impl Fn(&str)) -> Result<Self> {
        let start = Instant::now();
        tell("checking the kernels");
        let checks: Vec<Check> = Check::all(device).into_iter().filter(|check| may_be_chosen(check, device)).collect();
        let options = CheckOptions { skip_sanitizer: true, ..CheckOptions::default() };
        let verdicts = Report::run(device, &checks, &options, |_| start.elapsed() < time.mul_f64(CHECKING));
        let (unchecked, (lines, profiles, faults)) = (checks.len() - verdicts.verdicts.len(), Default::default());
        let mut report = Self { checks: verdicts, unchecked, lines, profiles, faults, seconds: 0.0 };

        let (ceilings, end) = (Ceilings::measure(device)?, start + time.mul_f64(WORKING));
        let precisions = [Precision::F16, Precision::Int8, Precision::F32];
        let all: Vec<_> =
            precisions.into_iter().flat_map(|precision| Architecture::ALL.map(|it| (it, precision))).collect();
        for (index, &(architecture, precision)) in all.iter().enumerate().take_while(|_| Instant::now() < end) {
            let name = format!("{}, {precision}", architecture.name());
            tell(&format!("timing {name}"));
            // The first ones matter most, so each may take the shares of two.
            let deadline = Instant::now()
                + end.saturating_duration_since(Instant::now()).mul_f64((2.0 / (all.len() - index) as f64).min(1.0));
            let line = Line { name: name.clone(), dispatches: None, speeds: Vec::new() };
            let timed = block_on(architecture.recipe(precision)).and_then(|recipe| {
                let options = Options { device: DeviceChoice::Given(device.clone()), precision, ..Options::default() };
                let profiling = (precision == precisions[0]).then_some(ceilings);
                report.time(line, &block_on(open_for_model(&options))?, &recipe, profiling, deadline)
            });
            report.faults.extend(timed.err().map(|error| format!("{name}: {error}")));
        }
        Ok(Self { seconds: start.elapsed().as_secs_f64(), ..report })
    }

    /// Whether every kernel that was checked is right, and every model ran.
    pub fn has_passed(&self) -> bool {
        self.checks.failures() == 0 && self.faults.is_empty()
    }

    /// With `ceilings`, it also profiles the small batches.
    fn time(
        &mut self,
        mut line: Line,
        device: &Device,
        recipe: &Recipe,
        ceilings: Option<Ceilings>,
        deadline: Instant,
    ) -> Result<()> {
        let sentences = |batch| Workload { batch, prompt: None };
        let long = recipe.model.encoder.is_none().then_some(Workload { batch: 1, prompt: Some(LONG_PROMPT) });
        let mut earlier: Option<Engine> = None;
        for workload in [1, 32].map(sentences).into_iter().chain(long).chain(LARGE_BATCHES.map(sentences)) {
            let mut engine = workload.engine(device, recipe, earlier.as_mut())?;
            let workload = Workload { batch: engine.layout().slots, ..workload };
            line.dispatches = line.dispatches.or(engine.executor.dispatches(engine.parts.step));
            let Some(mut seconds) = run(&mut engine, workload.requests(recipe, 0), deadline)? else { break };
            // The first run stops for each new shader, and wakes the GPU's clock.
            let is_cheap = |seconds: f64| Instant::now() + Duration::from_secs_f64(8.0 * seconds) < deadline;
            for seed in (1..3).filter(move |_| is_cheap(seconds)) {
                seconds =
                    run(&mut engine, workload.requests(recipe, seed), deadline)?.map_or(seconds, |it| it.min(seconds));
            }
            let tokens: usize = workload.requests(recipe, 0).iter().map(|request| request.max_tokens).sum();
            line.speeds.push((workload, tokens as f64 / seconds));

            if let Some(ceilings) =
                ceilings.filter(|_| workload.batch == 1 || workload.batch == 32 && is_cheap(seconds))
            {
                let before = engine.counters;
                engine.step_singly();
                engine.executor.take_timings();
                let requests = workload.requests(recipe, 3).into_iter().take(workload.batch).collect();
                if run(&mut engine, requests, deadline)?.is_some() {
                    let profile = Profile::of(&mut engine.executor, device, [before, engine.counters], ceilings);
                    let prompt =
                        workload.prompt.map(|tokens| format!(", a prompt of {tokens} tokens")).unwrap_or_default();
                    self.profiles
                        .push((format!("{}, batch {}{prompt}", line.name, workload.batch), profile.to_string()));
                }
            }
            earlier = Some(engine);
        }
        self.lines.push(line);
        Ok(())
    }
}

fn may_be_chosen(check: &Check, device: &Device) -> bool {
    let is_software = device.class() == Some(Class::Software);
    match check.variant {
        _ if device.class().is_none() => true,
        Variant::Plain(_, class) => is_software || class != Class::Software,
        Variant::Fused(technique) => {
            is_software == matches!(technique, Technique::Simd { .. } | Technique::AttentionSerial)
        }
        Variant::Added(_) => false,
    }
}

impl fmt::Display for SpeedReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { checks, unchecked, seconds, .. } = self;
        let (version, system, threads) =
            (env!("CARGO_PKG_VERSION"), std::env::consts::OS, rayon::current_num_threads());
        writeln!(f, "# shadelate {version} on {}\n", checks.device)?;
        writeln!(
            f,
            "The host runs {system} on {}, with {threads} threads. This report took {seconds:.0} s.",
            std::env::consts::ARCH
        )?;
        let [passed, failed, skipped] = [Status::Passed, Status::Failed, Status::Skipped].map(|it| checks.count(&[it]));
        write!(f, "Kernels: {passed} passed, {failed} failed, and {skipped} need what this device lacks.")?;
        writeln!(
            f,
            "{}",
            if *unchecked > 0 { format!(" There was no time to check {unchecked} more.") } else { String::new() }
        )?;
        self.faults.iter().try_for_each(|fault| writeln!(f, "\n**Failed:** {fault}"))?;

        writeln!(
            f,
            "\n## Speed\n\nOutput tokens a second, from token ids to token ids, with random weights. Inputs and outputs have 10 to 50 tokens.\n\
             Translation has four beams, and SmolLM2 is greedy. A dash is for what there was no time to run.\n\n\
             | Model | Dispatches a step | Batch 1 | Batch 32 | Best batch | A prompt of {LONG_PROMPT} tokens, reading included |\n|---|---|---|---|---|---|"
        )?;
        for Line { name, dispatches, speeds } in &self.lines {
            let at = |batch, prompt| {
                speeds.iter().find(|(it, _)| *it == Workload { batch, prompt }).map(|(_, speed)| format!("{speed:.1}"))
            };
            let best = speeds.iter().filter(|(it, _)| it.prompt.is_none()).max_by(|a, b| a.1.total_cmp(&b.1));
            let best = best.map(|(workload, speed)| format!("{speed:.1} at {}", workload.batch));
            let cells =
                [dispatches.map(|count| count.to_string()), at(1, None), at(32, None), best, at(1, Some(LONG_PROMPT))];
            writeln!(f, "| {name} | {} |", cells.map(|cell| cell.unwrap_or("-".into())).join(" | "))?;
        }
        for (title, profile) in &self.profiles {
            writeln!(f, "\n## Profile: {title}\n\n```text\n{profile}```")?;
        }
        writeln!(f, "\n## Kernels\n\n```text\n{checks}```")
    }
}
