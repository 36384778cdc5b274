//! Runs a kernel's cases on a device and in the sanitizer, and compares every word that it could touch
//! with the reference's.

use std::{collections::HashSet, sync::Arc};

use web_time::Instant;

use super::{Check, ExpectedFailures, Fault, Status, Verdict, variants::Variant};
use crate::{
    Device, Error, Result,
    cases::case::Results,
    future::block_on,
    gpu::{Class, ListedDispatch, Listing, Modules, Target, from_halves},
    inspect::{
        Case, Counts, Mismatch, Size,
        sanitize::{SUBGROUP_SIZES, interpret},
    },
};

/// How to run a [`Check`].
#[derive(Debug, Clone, Default)]
pub struct CheckOptions {
    /// Picks the random shapes and values.
    pub seed: u64,
    /// Runs only the case of this number.
    pub case: Option<usize>,
    /// On a device, leaves the sanitizer out.
    pub skip_sanitizer: bool,
    /// The sanitizer's one subgroup size, in place of 4, 32 and 64.
    pub subgroup_size: Option<usize>,
    /// In the sanitizer alone, also counts memory traffic.
    pub counts: bool,
    /// Failures that do not count.
    pub expected_failures: ExpectedFailures,
}

impl CheckOptions {
    pub(super) fn subgroup_sizes(&self) -> Vec<usize> {
        self.subgroup_size.map_or(SUBGROUP_SIZES.into(), |size| vec![size])
    }
}

/// The largest error, or what is wrong.
pub(super) type Judgement = Result<f32, Box<Fault>>;

pub(super) fn fault(cause: impl Into<Fault>) -> Box<Fault> {
    Box::new(cause.into())
}

impl Check {
    /// Runs its cases on a device, up to the first failure. On an adapter the sanitizer goes first.
    pub fn run(&self, device: &Device, options: &CheckOptions) -> Verdict {
        block_on(self.run_async(device, options))
    }

    /// The same without blocking on the device.
    pub async fn run_async(&self, device: &Device, options: &CheckOptions) -> Verdict {
        let Device::Gpu(gpu) = device else {
            if ["patch", "schedule", "beam_step"].contains(&self.op()) {
                let reason = Some("the CPU runs the reference's own code for it".into());
                return Verdict { status: Status::Skipped, reason, ..Verdict::of(&self.name) };
            }
            return self.verdict(&[], options, async |case| case.compare(device).map_err(fault)?.map_err(fault)).await;
        };
        let (targets, device) = (&[gpu.target().clone()], &Device::from(self.aim_gpu(gpu)));
        let judge = async |case: &Case| {
            let expected = case.results(None).map_err(fault)?;
            let sanitized = (!options.skip_sanitizer).then(|| self.sanitize_case(case, &expected, targets, options));
            // A hazard could hang the adapter.
            if let Some(Err(fault)) = &sanitized
                && fault.mismatch.is_none()
            {
                return Err(fault.clone());
            }
            match (case.judge(&expected, &case.run_on(Some(device)).await.map_err(fault)?), sanitized) {
                (Err(mismatch), Some(Ok(_))) => {
                    // The kernel may be wrong at just the adapter's own size of subgroup.
                    let [least, most] = targets[0].subgroup_sizes;
                    for size in [4, 8, 16, 32, 64].into_iter().filter(|size| (least..=most).contains(size)) {
                        let options = CheckOptions { subgroup_size: Some(size), ..options.clone() };
                        self.sanitize_case(case, &expected, targets, &options)?;
                    }
                    let note =
                        "The sanitizer's interpreter gets this case right, so suspect the driver or its compiler.";
                    Err(fault(Fault { note: Some(note.into()), ..mismatch.into() }))
                }
                (Ok(_), Some(Err(elsewhere))) => Err(elsewhere),
                (judgement, _) => judgement.map_err(fault),
            }
        };
        self.verdict(targets, options, judge).await
    }

    /// The imagined adapters that between them run every shader file, with the shaders of `target`.
    pub fn sanitized_targets(target: &Target) -> [Target; 3] {
        [
            Target::full(),
            Target { class: Class::Software, subgroup_sizes: [32; 2], ..Target::full() },
            Target::portable(),
        ]
        .map(|imagined| imagined.with_shaders_of(target))
    }

    /// Runs its cases in the sanitizer alone, as each of the targets would have them.
    pub fn sanitize(&self, targets: &[Target], options: &CheckOptions) -> Verdict {
        let judge = async |case: &Case| self.sanitize_case(case, &case.results(None).map_err(fault)?, targets, options);
        let mut verdict = block_on(self.verdict(targets, options, judge));
        if options.counts && verdict.status == Status::Passed {
            match self.counts(&targets[0]) {
                Ok(counts) => verdict.counts = counts,
                Err(fault) => verdict.fail(*fault),
            }
        }
        verdict
    }

    /// On a case of a real size that is quick to interpret, if the kernel takes that.
    fn counts(&self, target: &Target) -> Result<Option<Counts>, Box<Fault>> {
        let (usual, aimed) = (self.usual_size(Class::Software), self.aim(target));
        let size = Size { rows: usual.rows.min(64), features: usual.features / 8, ..usual };
        let case = self.typical_case(size).map_err(fault)?;
        if !self.runs(&aimed, &case) {
            return Ok(None);
        }
        let (listing, mut counts) = (case.listing(&aimed, &mut Modules::new()).map_err(fault)?, Counts::of(&case.name));
        let findings = interpret(&listing, 1, SUBGROUP_SIZES[0], Some(&mut counts)).map_err(fault)?.findings;
        if findings.is_empty() {
            Ok(Some(counts))
        } else {
            Err(fault(Fault { shape: case.name, findings, ..Fault::default() }))
        }
    }

    /// Whether a target that is aimed at this kernel really runs it for a case.
    pub(in crate::inspect) fn runs(&self, aimed: &Target, case: &Case) -> bool {
        let is_own = |op| aimed.kernel_name(&case.graph, op, case.rows) == self.name;
        matches!(self.variant, Variant::Plain(..)) || self.own_ops(case).any(is_own)
    }

    /// It is skipped if there are targets, and none can run it.
    async fn verdict(
        &self,
        targets: &[Target],
        options: &CheckOptions,
        judge: impl AsyncFn(&Case) -> Judgement,
    ) -> Verdict {
        let (start, mut verdict) = (Instant::now(), Verdict::of(&self.name));
        let cases = self.cases(targets.first().unwrap_or(&Target::portable()), options.seed).and_then(|cases| {
            let beyond = || Error::Options(format!("its cases are 0 to {}", cases.len() - 1));
            if options.case.is_some_and(|case| case >= cases.len()) { Err(beyond()) } else { Ok(cases) }
        });
        let cases = cases.map_err(|error| verdict.fail(error.into())).unwrap_or_default();
        let obstacles = cases.first().and_then(|case| targets.iter().map(|it| self.obstacle(it, case)).collect());
        if let Some(reason) = obstacles.and_then(|obstacles: Vec<String>| obstacles.into_iter().next()) {
            return Verdict { status: Status::Skipped, reason: Some(reason), ..verdict };
        }

        let (expected, id) = (&options.expected_failures, self.id());
        let is_wanted = |index: usize| options.case.is_none_or(|wanted| wanted == index);
        for (index, case) in cases.iter().enumerate().filter(|(index, _)| is_wanted(*index)) {
            verdict.cases += 1;
            match judge(case).await {
                Ok(_) if verdict.fault.is_some() => {}
                Ok(error) => verdict.pass(error, case.tolerance),
                Err(fault) => {
                    verdict.fail(Fault {
                        seed: Some(options.seed),
                        case: Some(index),
                        shape: case.name.clone(),
                        ..*fault
                    });
                    if expected.has(&id, index) {
                        verdict.status = Status::ExpectedFailure;
                    }
                    if verdict.status == Status::Failed || expected.has_all_of(&id) {
                        break;
                    }
                }
            }
        }
        if verdict.status == Status::Passed
            && (0..cases.len()).any(|index| is_wanted(index) && expected.has(&id, index))
        {
            verdict.status = Status::UnexpectedPass;
        }
        Verdict { seconds: start.elapsed().as_secs_f64(), ..verdict }
    }

    /// Interprets each different set of modules that the targets give, at each subgroup size that could matter.
    fn sanitize_case(&self, case: &Case, expected: &Results, targets: &[Target], options: &CheckOptions) -> Judgement {
        let (mut modules, mut seen, mut largest) = (Modules::new(), HashSet::new(), 0f32);
        for target in targets.iter().filter(|target| self.obstacle(target, case).is_none()) {
            for size in options.subgroup_sizes() {
                // A target with a range of sizes has one module for them all.
                let [least, most] = target.subgroup_sizes;
                let subgroup_sizes = if (least..=most).contains(&size) { [least, most] } else { [size; 2] };
                let target = self.aim(&Target { subgroup_sizes, ..target.clone() });
                let mut listing = case.listing(&target, &mut modules).map_err(fault)?;
                case.cut_guard_rows(&mut listing);
                // A case's other ops have checks of their own.
                let own = listing.dispatches.iter().filter(|dispatch| dispatch.op == self.op());
                let shaders: Vec<_> = own.clone().map(|dispatch| Arc::as_ptr(&dispatch.shader)).collect();
                if seen.insert((shaders, own.clone().any(ListedDispatch::uses_subgroups).then_some(size))) {
                    let results = |buffers: Vec<Vec<u32>>| {
                        let written =
                            listing.buffers.iter().zip(buffers).filter_map(|((_, id), words)| Some(((*id)?, words)));
                        let as_floats = |(id, words): (_, Vec<u32>)| {
                            (id, if target.halves(&case.graph[id]) { from_halves(&words) } else { words })
                        };
                        case.judge(expected, &written.map(as_floats).collect())
                    };
                    largest = largest.max(sanitize(&listing, case.steps, size, None, results)?);
                }
            }
        }
        Ok(largest)
    }
}

/// Interprets a listing, and has its buffers judged if that shows no hazard.
pub(super) fn sanitize(
    listing: &Listing,
    repeat: usize,
    subgroup_size: usize,
    counts: Option<&mut Counts>,
    judge: impl FnOnce(Vec<Vec<u32>>) -> Result<f32, Box<Mismatch>>,
) -> Judgement {
    let run = interpret(listing, repeat, subgroup_size, counts).map_err(fault)?;
    if !run.findings.is_empty() {
        return Err(fault(Fault { findings: run.findings, ..Fault::default() }));
    }
    let note =
        listing.uses_subgroups().then(|| format!("This is in the sanitizer, with subgroups of {subgroup_size}."));
    judge(run.buffers).map_err(|mismatch| fault(Fault { note, ..mismatch.into() }))
}
