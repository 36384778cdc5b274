//! Times kernels of one op against each other. They take turns, so that a busy machine slows all alike.

use std::{fmt, sync::Arc};

use serde::Serialize;
use web_time::Instant;

use crate::{
    Device, Error, Result,
    cases::input_rounding,
    future::block_on,
    gpu::{Class, Gpu, Target, Technique},
    graph::WeightType,
    inspect::{Case, Check, CheckOptions, Size, Stopwatch, check::Variant},
};

/// Long enough to hide a round trip to the device.
const SAMPLE_SECONDS: f64 = 0.02;
const SECONDS: f64 = 2.0;
const ROUNDS: std::ops::Range<usize> = 5..40;

/// One kernel's times in a [`Bench`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Lap {
    /// The kernel, and whether it is the user's.
    pub kernel: String,
    /// For one run: the lower quartile, the median and the upper quartile. None if it was not timed.
    pub seconds: Option<[f64; 3]>,
    /// Why it cannot run this case here.
    pub skipped: Option<String>,
    /// What is wrong with it. A kernel that is wrong is not timed.
    pub failure: Option<String>,
}

/// The times of kernels that do the same work. It displays as a table.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Bench {
    /// The shape of that work.
    pub case: String,
    /// How many times each kernel was sampled.
    pub rounds: usize,
    /// The others are compared with the first that was timed.
    pub laps: Vec<Lap>,
}

impl Check {
    /// A size that real models give it, and that takes some time on this class of adapter.
    pub fn usual_size(&self, class: Class) -> Size {
        let many = if class == Class::Software { 128 } else { 1024 };
        let (rows, weight_type) = match self.variant {
            Variant::Fused(Technique::Matvec { rows } | Technique::Simd { rows: rows @ ..32, .. }) => {
                (rows, WeightType::F32)
            }
            Variant::Fused(Technique::Cooperative { .. }) => (many, WeightType::F16),
            Variant::Fused(Technique::Integer) => (many, WeightType::Int8),
            _ => (many, WeightType::F32),
        };
        let reads_logits = ["reduce_logits", "top_k", "sample", "token_score", "penalize"].contains(&self.op());
        let has_own_keys = matches!(
            self.variant,
            Variant::Fused(Technique::AttentionDecode | Technique::AttentionSerial | Technique::AttentionSplit)
        );
        let features = if reads_logits { 32_128 } else { 2048 };
        Size {
            rows: if has_own_keys || reads_logits { many / 4 } else { rows },
            width: 512,
            features,
            keys: 128,
            has_own_keys,
            weight_type,
        }
    }

    /// Whether the two do the same work, and so can be timed against each other.
    pub fn is_rival_of(&self, other: &Self) -> bool {
        self.op() == other.op() || [self, other].iter().all(|check| matches!(check.op(), "linear" | "matmul"))
    }
}

struct Entrant {
    lap: Lap,
    /// With the runs in a sample, and the samples so far.
    timing: Option<(Stopwatch, usize, Vec<f64>)>,
}

impl Bench {
    /// Times rival kernels. One that the user has changed or added is also timed as it is built in.
    pub fn run(gpu: &Gpu, checks: &[Check], size: Size) -> Result<Self> {
        block_on(Self::run_async(gpu, checks, size))
    }

    /// The same without blocking on the device.
    pub async fn run_async(gpu: &Gpu, checks: &[Check], size: Size) -> Result<Self> {
        size.check()?;
        let built_in = &gpu.with_target(Target { files: Arc::default(), ..gpu.target().clone() });
        let (mut name, mut entrants) = (String::new(), Vec::new());
        for check in checks {
            let (case, has_changed) = (check.typical_case(size)?, check.has_changed(gpu.target()));
            // An exercise is broken as it is built in, so its solution is timed beside the op's own kernel.
            let is_original = |other: &Check| other.name == check.name && !other.is_exercise();
            let original = Check::of(built_in.target()).into_iter().find(is_original);
            let (label, rival) = match original {
                Some(original) => (original.name.clone(), original.aim_gpu(built_in)),
                None => (built_in.target().kernel_name(&case.graph, case.op(), case.rows), built_in.clone()),
            };
            let label = format!("{label}, built in");
            if has_changed && entrants.iter().all(|it: &Entrant| it.lap.kernel != label) {
                entrants.push(Entrant::timed(label, &case, rival).await?);
            }
            let label = if has_changed { format!("{}, yours", check.name) } else { check.name.clone() };
            entrants.push(Entrant::of(label, check, &case, gpu, has_changed).await?);
            name = case.name;
        }

        let (start, mut rounds) = (Instant::now(), 0);
        while rounds < ROUNDS.start || (rounds < ROUNDS.end && start.elapsed().as_secs_f64() < SECONDS) {
            for (stopwatch, runs, samples) in entrants.iter_mut().filter_map(|entrant| entrant.timing.as_mut()) {
                samples.push(stopwatch.time_async(*runs).await? / *runs as f64);
            }
            rounds += 1;
        }
        let quartiles = |(_, _, mut samples): (_, _, Vec<f64>)| {
            samples.sort_by(f64::total_cmp);
            [1, 2, 3].map(|quarter| samples[(quarter * (rounds - 1) + 2) / 4])
        };
        let laps = entrants.into_iter().map(|it| Lap { seconds: it.timing.map(quartiles), ..it.lap }).collect();
        Ok(Self { case: name, rounds, laps })
    }
}

impl Entrant {
    fn untimed(kernel: String, skipped: Option<String>, failure: Option<String>) -> Self {
        Self { lap: Lap { kernel, seconds: None, skipped, failure }, timing: None }
    }

    async fn of(label: String, check: &Check, case: &Case, gpu: &Gpu, has_changed: bool) -> Result<Self> {
        // A hazard could hang the adapter, or win the race by leaving out a barrier.
        let options = CheckOptions { subgroup_size: Some(32), ..CheckOptions::default() };
        let verdict = (has_changed || check.is_exercise()).then(|| check.sanitize(&[gpu.target().clone()], &options));
        if let Some(failure) = verdict.and_then(|verdict| verdict.failure) {
            return Ok(Self::untimed(label, None, Some(failure)));
        }
        let aimed = check.aim_gpu(gpu);
        let misfit =
            || (!check.runs(aimed.target(), case)).then(|| "it does not take this shape or type of weights".into());
        match check.obstacle(gpu.target(), case).or_else(misfit) {
            Some(reason) => Ok(Self::untimed(label, Some(reason), None)),
            None => Self::timed(label, case, aimed).await,
        }
    }

    async fn timed(label: String, case: &Case, gpu: Gpu) -> Result<Self> {
        // The reference would take too long at this size. The CPU rounds too, so twice the error is allowed.
        let tolerance = 2.0 * case.tolerance + input_rounding(case.technique(&gpu));
        let (device, judged) = (&Device::from(gpu), Case { tolerance, ..case.clone() });
        match judged
            .run_on(Some(device))
            .await
            .and_then(|found| Ok(judged.judge(&judged.results(Some(&Device::Cpu))?, &found)))
        {
            Ok(Ok(_)) => {}
            Ok(Err(mismatch)) => return Ok(Self::untimed(label, None, Some(mismatch.to_string()))),
            Err(error @ (Error::Shader(_) | Error::Device(_))) => {
                return Ok(Self::untimed(label, None, Some(error.to_string())));
            }
            Err(error) => return Err(error),
        }
        let mut stopwatch = case.stopwatch_async(device).await?;
        let runs = stopwatch.runs_in(SAMPLE_SECONDS).await?.0;
        Ok(Self { timing: Some((stopwatch, runs, Vec::new())), ..Self::untimed(label, None, None) })
    }
}

impl fmt::Display for Bench {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.laps.iter().map(|lap| lap.kernel.len()).fold(6, usize::max);
        writeln!(
            f,
            "{}; {} rounds\n{:<width$} {:>11} {:>23}  speed",
            self.case, self.rounds, "kernel", "median, ms", "middle half, ms"
        )?;
        let first = self.laps.iter().find_map(|lap| lap.seconds).unwrap_or_default();
        for Lap { kernel, seconds, skipped, failure } in &self.laps {
            let Some(own @ [low, median, high]) = *seconds else {
                let (word, why) =
                    skipped.as_ref().map_or(("FAILED", failure.as_ref()), |reason| ("skipped", Some(reason)));
                writeln!(f, "{kernel:<width$} {word}: {}", why.map_or("", String::as_str).replace('\n', "\n    "))?;
                continue;
            };
            let doubt = if own != first && low <= first[2] && first[0] <= high { ", within the spread" } else { "" };
            let spread = format!("{:.4} to {:.4}", 1e3 * low, 1e3 * high);
            writeln!(f, "{kernel:<width$} {:>11.4} {spread:>23}  {:.2}x{doubt}", 1e3 * median, first[1] / median)?;
        }
        Ok(())
    }
}
