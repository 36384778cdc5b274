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
    self_test::PLAIN_OPS,
    session::open_for_model,
};

/// Of all the time, the share after which no more kernels are checked.
const CHECKING: f64 = 0.3;
/// The same for any work at all. What is under way then still has to end.
const WORKING: f64 = 0.85;
/// Measuring the ceilings takes some seconds.
const LEAST_TO_PROFILE: Duration = Duration::from_secs(60);
/// The larger batches, of which the fastest is reported.
const LARGE_BATCHES: [usize; 3] = [128, 256, 1024];
const LONG_PROMPT: usize = 2048;

/// What `shadelate bench --report` writes. It displays as Markdown.
#[derive(Debug)]
pub struct SpeedReport {
    checks: Report,
    class: Option<Class>,
    /// The kernels that there was no time for.
    unchecked: Vec<String>,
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
    reads_prompts: bool,
    /// Output tokens a second.
    speeds: Vec<(Workload, f64)>,
}

impl SpeedReport {
    /// Checks the kernels that the device may be given, and times and profiles generated models on it. What
    /// would not fit within `time` is left out. `tell` hears of each part as it begins.
    pub fn run(device: &Device, time: Duration, tell: impl Fn(&str)) -> Result<Self> {
        let start = Instant::now();
        tell("checking the kernels");
        let mut checks: Vec<Check> =
            Check::all(device).into_iter().filter(|check| may_be_chosen(check, device)).collect();
        // Those that a model runs by default go first.
        checks.sort_by_key(|check| (matches!(check.variant, Variant::Plain(..)), !is_in_fused_graphs(check)));
        let options = CheckOptions { skip_sanitizer: true, ..CheckOptions::default() };
        let verdicts = Report::run(device, &checks, &options, |_| start.elapsed() < time.mul_f64(CHECKING));
        let unchecked = checks.into_iter().skip(verdicts.verdicts.len()).map(|check| check.name).collect();
        let ceilings = (time >= LEAST_TO_PROFILE).then(|| Ceilings::measure(device)).transpose()?;
        Ok(Self { unchecked, ..block_on(Self::measure(verdicts, device, ceilings, start, time, tell)) })
    }

    /// Adds the times of generated models to checks that have been run. It does not block, and so makes no profile.
    pub async fn after_checks(checks: Report, device: &Device, time: Duration, tell: impl Fn(&str)) -> Self {
        let checking: f64 = checks.verdicts.iter().map(|verdict| verdict.seconds).sum();
        let report = Self::measure(checks, device, None, Instant::now(), time, tell).await;
        Self { seconds: checking + report.seconds, ..report }
    }

    async fn measure(
        checks: Report,
        device: &Device,
        ceilings: Option<Ceilings>,
        start: Instant,
        time: Duration,
        tell: impl Fn(&str),
    ) -> Self {
        let ((unchecked, lines, profiles, faults, seconds), end) = (Default::default(), start + time.mul_f64(WORKING));
        let mut report = Self { checks, class: device.class(), unchecked, lines, profiles, faults, seconds };
        let precisions = [Precision::F16, Precision::Int8, Precision::F32];
        let all: Vec<_> =
            precisions.into_iter().flat_map(|precision| Architecture::ALL.map(|it| (it, precision))).collect();
        for (index, &(architecture, precision)) in all.iter().enumerate() {
            let name = format!("{}, {precision}", architecture.name());
            let reads_prompts = matches!(architecture, Architecture::SmolLm2);
            let line = Line { name: name.clone(), dispatches: None, reads_prompts, speeds: Vec::new() };
            if Instant::now() >= end {
                report.lines.push(line);
                continue;
            }
            tell(&format!("timing {name}"));
            // The first ones matter most, so each may take the shares of two.
            let deadline = Instant::now()
                + end.saturating_duration_since(Instant::now()).mul_f64((2.0 / (all.len() - index) as f64).min(1.0));
            let options = Options { device: DeviceChoice::Given(device.clone()), precision, ..Options::default() };
            let profiling = ceilings.filter(|_| precision == precisions[0]);
            let timed = async {
                let (recipe, device) = (architecture.recipe(precision).await?, open_for_model(&options).await?);
                report.time(line, &device, &recipe, profiling, [deadline, end]).await
            }
            .await;
            report.faults.extend(timed.err().map(|error| format!("{name}: {error}")));
        }
        Self { seconds: start.elapsed().as_secs_f64(), ..report }
    }

    /// Whether every kernel that was checked is right, and every model ran.
    pub fn has_passed(&self) -> bool {
        self.checks.failures() == 0 && self.faults.is_empty()
    }

    /// With `ceilings`, it also profiles the small batches. The first figure may take until the `end` of all time,
    /// since the model would otherwise have been loaded in vain.
    async fn time(
        &mut self,
        mut line: Line,
        device: &Device,
        recipe: &Recipe,
        ceilings: Option<Ceilings>,
        [deadline, end]: [Instant; 2],
    ) -> Result<()> {
        let sentences = |batch| Workload { batch, prompt: None };
        let long = line.reads_prompts.then_some(Workload { batch: 1, prompt: Some(LONG_PROMPT) });
        let mut earlier: Option<Engine> = None;
        for workload in [1, 32].map(sentences).into_iter().chain(long).chain(LARGE_BATCHES.map(sentences)) {
            let limit = if earlier.is_none() { end } else { deadline };
            if Instant::now() >= limit {
                break;
            }
            let mut engine = workload.engine(device, recipe, earlier.as_mut()).await?;
            let workload = Workload { batch: engine.layout().slots, ..workload };
            line.dispatches = line.dispatches.or(engine.executor.dispatches(engine.parts.step));
            let Some(mut seconds) = run(&mut engine, workload.requests(recipe, 0), limit).await? else { break };
            // The first run stops for each new shader, and wakes the GPU's clock.
            let is_cheap = |seconds: f64| Instant::now() + Duration::from_secs_f64(8.0 * seconds) < deadline;
            for seed in (1..3).filter(move |_| is_cheap(seconds)) {
                seconds = run(&mut engine, workload.requests(recipe, seed), deadline)
                    .await?
                    .map_or(seconds, |it| it.min(seconds));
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
                if run(&mut engine, requests, deadline).await?.is_some() {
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

fn is_in_fused_graphs(check: &Check) -> bool {
    !matches!(check.variant, Variant::Plain(op, _) if !PLAIN_OPS.contains(&op))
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
        let Self { checks, class, unchecked, seconds, .. } = self;
        writeln!(f, "# shadelate {} on {}\n", env!("CARGO_PKG_VERSION"), checks.device)?;
        match class {
            Some(Class::Software) => writeln!(f, "This is no GPU, but a driver that runs shaders on the CPU.")?,
            Some(class) => writeln!(f, "It gets the kernels for this class: {class}.")?,
            None => {}
        }
        let system = if cfg!(target_family = "wasm") { "a browser" } else { std::env::consts::OS };
        let (instructions, threads) = (crate::cpu::instructions(), rayon::current_num_threads());
        writeln!(
            f,
            "Host: {system}. Vector instructions: {instructions}. Threads: {threads}. Time taken: {seconds:.0} s.\n"
        )?;
        let [passed, failed, skipped] = [Status::Passed, Status::Failed, Status::Skipped].map(|it| checks.count(&[it]));
        writeln!(f, "Kernels: {passed} passed, {failed} failed. {skipped} were skipped, for the reasons at the end.")?;
        if !unchecked.is_empty() {
            writeln!(f, "There was no time to check these: {}.", unchecked.join(", "))?;
        }
        self.faults.iter().try_for_each(|fault| writeln!(f, "\n**Failed:** {fault}"))?;

        writeln!(
            f,
            "\n## Speed\n\nOutput tokens a second, from token ids to token ids, with random weights. Inputs and outputs have 10 to 50 tokens.\n\
             Translation has four beams, and SmolLM2 is greedy. Where there was no time, a longer run has more.\n\n\
             | Model | Dispatches a step | Batch 1 | Batch 32 | Best larger batch | A prompt of {LONG_PROMPT} tokens, reading included |\n|---|---|---|---|---|---|"
        )?;
        for Line { name, dispatches, reads_prompts, speeds } in &self.lines {
            let at = |batch, prompt| {
                speeds.iter().find(|(it, _)| *it == Workload { batch, prompt }).map(|(_, speed)| format!("{speed:.1}"))
            };
            let best = speeds.iter().filter(|(it, _)| it.batch > 32).max_by(|a, b| a.1.total_cmp(&b.1));
            let cells = [
                if class.is_some() { dispatches.map(|count| count.to_string()) } else { Some("-".into()) },
                at(1, None),
                at(32, None),
                best.map(|(workload, speed)| format!("{speed:.1} at {}", workload.batch)),
                if *reads_prompts { at(1, Some(LONG_PROMPT)) } else { Some("-".into()) },
            ];
            writeln!(f, "| {name} | {} |", cells.map(|cell| cell.unwrap_or("no time".into())).join(" | "))?;
        }
        for (title, profile) in &self.profiles {
            writeln!(f, "\n## Profile: {title}\n\n```text\n{profile}```")?;
        }
        writeln!(f, "\n## Kernels\n\n```text\n{checks}```")
    }
}
