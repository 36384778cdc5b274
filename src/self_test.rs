//! Holds an adapter's kernels to the reference before a model trusts them, since some drivers compute
//! wrongly. The verdicts are remembered for the driver, so only the first use waits for them.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use web_time::Instant;

use crate::{
    Device, Error, Precision, Result,
    cases::{self, MatmulShape, case::Case},
    future::block_on,
    gpu::{Gpu, Technique, cache_file},
    graph::{WeightType, Work},
};

const FILE: &str = "self-test";
/// The ops of fused graphs that have only one kernel.
pub const PLAIN_OPS: [&str; 14] = [
    "embed",
    "embed_positions",
    "rotary",
    "norm",
    "pool",
    "align",
    "patch",
    "schedule",
    "penalize",
    "reduce_logits",
    "top_k",
    "sample",
    "token_score",
    "beam_step",
];
/// A test that never finishes has crashed the driver, unless someone stopped the program just then.
const MOST_TRIES: u32 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Passed,
    Failed,
    Unfinished(u32),
}

struct Tester {
    /// With no choice made among its kernels.
    gpu: Gpu,
    verdicts: BTreeMap<String, Verdict>,
    remembers: bool,
    failures: Vec<String>,
}

impl Gpu {
    /// Lets f16 and int8 matmuls use the matrix units, if the adapter has them and their kernels
    /// give the reference's result on it. This blocks for as long as the test takes.
    #[must_use]
    pub fn with_matrix_units(mut self) -> Self {
        let mut tester = Tester::new(&self, false);
        self.target.matrix_units = block_on(tester.matrix_units()).unwrap_or_default();
        self
    }

    /// Checks the kernels that a model of this precision may get, and keeps to those that pass. It warns of
    /// any that do not, and fails if too few are left to run a model.
    ///
    /// Models do this for themselves on a hardware GPU. There the verdicts are kept in the cache folder.
    pub async fn self_tested(mut self, precision: Precision) -> Result<Self> {
        let mut tester = Tester::new(&self, self.is_hardware() && self.target.files.are_built_in());
        let mut barred = tester.barred(&self).await?;
        if barred.is_none() && !self.target.features.is_empty() {
            for target in [&mut self.target, &mut tester.gpu.target] {
                (target.features, target.fragments) = (wgpu::Features::empty(), Vec::new());
            }
            barred = tester.barred(&self).await?;
        }
        if barred.is_some() && precision != Precision::F32 {
            self.target.matrix_units = tester.matrix_units().await?;
        }
        if barred.is_some() && precision == Precision::Int8 && self.target.matrix_units.is_none() {
            self.target.has_fast_dot = tester.has_fast_dot().await?;
        }

        let (count, first) = (tester.failures.len(), tester.failures.first());
        let fault = first.map(|first| {
            let others = if count > 1 { format!(" and {} more kernels", count - 1) } else { String::new() };
            let file = cache_file::path(&self, FILE).filter(|_| tester.remembers);
            let again = file.map(|file| format!(" (to test again, delete {})", file.display())).unwrap_or_default();
            format!("{self} gives wrong results in {first}{others}{again}")
        });
        self.target.barred = barred.ok_or_else(|| Error::NoDevice(fault.clone().unwrap_or_default()))?;
        fault.into_iter().for_each(|fault| log::warn!("{fault}; using kernels that pass"));
        Ok(self)
    }
}

impl Tester {
    fn new(gpu: &Gpu, remembers: bool) -> Self {
        let mut gpu = gpu.clone();
        (gpu.target.forced, gpu.target.barred, gpu.target.added) = Default::default();
        let verdicts = if remembers { cache_file::read(&gpu, FILE) } else { BTreeMap::new() };
        Self { gpu, verdicts, remembers, failures: Vec::new() }
    }

    /// The techniques to do without, unless some op is left with no kernel.
    async fn barred(&mut self, user: &Gpu) -> Result<Option<Vec<Technique>>> {
        for op in PLAIN_OPS {
            if !self.passes(op, self.gpu.clone(), || cases::of(op, &mut Rng::with_seed(0), None)).await? {
                return Ok(None);
            }
        }
        let (mut passed, failures) = (Vec::new(), self.failures.len());
        let is_usual = |technique: &Technique| !matches!(technique, Technique::Cooperative { .. } | Technique::Integer);
        for technique in Technique::all().filter(is_usual) {
            let is_chosen = user.target.tuning.0.values().any(|tuned| *tuned == technique);
            if (is_chosen || !matches!(technique, Technique::Simd { .. })) && self.technique_passes(technique).await? {
                passed.push(technique);
            }
        }
        // The last resort of a matmul is the kernel that is made for software, which needs no workgroup memory.
        let last_resort = Technique::Simd { rows: 8, columns: 64 };
        if self.failures.len() > failures && self.technique_passes(last_resort).await? {
            passed.push(last_resort);
        }
        let takes_logits = |it: &Technique| !it.is_attention() && !matches!(it, Technique::Tiled { columns: 16, .. });
        let is_enough = passed.iter().any(|it| it.is_attention()) && passed.iter().any(takes_logits);
        let is_barred = |it: &Technique| self.failures.len() > failures && is_usual(it) && !passed.contains(it);
        Ok(is_enough.then(|| Technique::all().filter(is_barred).collect()))
    }

    /// The first size of fragment whose kernels all pass.
    async fn matrix_units(&mut self) -> Result<Option<usize>> {
        'sizes: for fragment in self.gpu.target.fragments.clone() {
            for technique in Technique::cooperative(fragment) {
                if self.gpu.target.lacks(technique).is_none() && !self.technique_passes(technique).await? {
                    continue 'sizes;
                }
            }
            return Ok(Some(fragment));
        }
        Ok(None)
    }

    /// Where `dot4I8Packed` is not an instruction, drivers emulate it, and it loses.
    async fn has_fast_dot(&mut self) -> Result<bool> {
        const NAME: &str = "dot4I8Packed is faster";
        if !self.technique_passes(Technique::Integer).await? {
            return Ok(false);
        }
        if !self.verdicts.contains_key(NAME) {
            let case = MatmulShape { rows: 1024, inputs: 512, outputs: 2048, weight_type: WeightType::Int8 }.case(0);
            let integer = seconds(&case, self.gpu.aimed_at(Technique::Integer)).await?;
            let wins = integer < 0.9 * seconds(&case, self.gpu.clone()).await?;
            self.record(NAME, if wins { Verdict::Passed } else { Verdict::Failed });
        }
        Ok(self.verdicts[NAME] == Verdict::Passed)
    }

    async fn technique_passes(&mut self, technique: Technique) -> Result<bool> {
        if self.gpu.target.lacks(technique).is_some() {
            return Ok(false);
        }
        let cases = || cases::of_technique(technique, &mut Rng::with_seed(0));
        self.passes(&technique.to_string(), self.gpu.aimed_at(technique), cases).await
    }

    async fn passes(&mut self, name: &str, gpu: Gpu, cases: impl FnOnce() -> Vec<Case>) -> Result<bool> {
        let name = &format!("{name}{}", if gpu.target.features.is_empty() { " without optional features" } else { "" });
        if let Verdict::Unfinished(tries @ ..MOST_TRIES) =
            self.verdicts.get(name).copied().unwrap_or(Verdict::Unfinished(0))
        {
            self.record(name, Verdict::Unfinished(tries + 1));
            let verdict = agree(&gpu.into(), cases()).await;
            self.record(
                name,
                match verdict {
                    Ok(true) => Verdict::Passed,
                    Ok(false) | Err(Error::Device(_) | Error::Shader(_)) => Verdict::Failed,
                    Err(Error::DeviceLost(_)) => Verdict::Unfinished(tries + 1),
                    Err(_) => Verdict::Unfinished(tries),
                },
            );
            if let Err(passing @ (Error::DeviceLost(_) | Error::OutOfMemory(_))) = verdict {
                return Err(passing);
            }
        }
        let has_passed = self.verdicts[name] == Verdict::Passed;
        self.failures.extend((!has_passed && !self.failures.contains(name)).then(|| name.clone()));
        Ok(has_passed)
    }

    fn record(&mut self, name: &str, verdict: Verdict) {
        log::debug!("self-test of {name}: {verdict:?}");
        self.verdicts.insert(name.into(), verdict);
        if self.remembers
            && let Err(error) = cache_file::write(&self.gpu, FILE, &self.verdicts)
        {
            log::debug!("cannot keep the self-test's verdicts: {error}");
        }
    }
}

/// Each case is a shader to compile, so only two are run: the first past the trivial one, and the last.
async fn agree(device: &Device, cases: Vec<Case>) -> Result<bool> {
    for case in cases.get(1).into_iter().chain(cases.last()) {
        if case.judge(&case.run_on(None).await?, &case.run_on(Some(device)).await?).is_err() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The best of a few samples, since a GPU's clock takes a while to rise.
async fn seconds(case: &Case, gpu: Gpu) -> Result<f64> {
    let (mut executor, mut best) = (case.load_on(Some(&gpu.into())).await?, f64::MAX);
    for _ in 0..4 {
        let start = Instant::now();
        executor.submit(&Work {
            writes: &[],
            runs: &[(case.pass, case.rows); 4],
            read: (case.graph[case.pass].rows, 1),
        })?;
        executor.receive().await?;
        best = best.min(start.elapsed().as_secs_f64());
    }
    Ok(best)
}
