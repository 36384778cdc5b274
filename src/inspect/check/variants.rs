//! The kernels that can be checked, and how each is made to run.

use std::{collections::HashSet, sync::Arc};

use fastrand::Rng;

use crate::{
    Device, Error, Result,
    cases::{self, Size, case::Case},
    gpu::{AddedKernel, Class, Gpu, Modules, Target, Technique},
    graph::{Op, WeightType},
};

#[derive(Debug, Clone)]
pub(in crate::inspect) enum Variant {
    /// A kernel whose workgroup's size depends on the class of adapter.
    Plain(&'static str, Class),
    Fused(Technique),
    Added(Arc<AddedKernel>),
}

/// The cases of one kernel variant.
#[derive(Debug, Clone)]
pub struct Check {
    /// The shader and its variant.
    pub name: String,
    pub(in crate::inspect) variant: Variant,
}

impl Check {
    /// A check for every variant, whether or not this device can run it, but for the course's exercises.
    pub fn all(device: &Device) -> Vec<Self> {
        let Device::Gpu(gpu) = device else {
            let plain = cases::PLAIN.iter().map(|&(name, ..)| (name, Variant::Plain(name, Class::Discrete)));
            // The CPU has one matmul for a few rows, and one for many. These tiles give cases of both.
            let fused = [
                ("gemv", Technique::Matvec { rows: 8 }),
                ("matmul", Technique::Tiled { rows: 64, columns: 64, depth: 8 }),
                ("attend", Technique::AttentionSerial),
            ];
            let all = plain.chain(fused.map(|(name, technique)| (name, Variant::Fused(technique))));
            return all.map(|(name, variant)| Self { name: name.into(), variant }).collect();
        };
        Self::of(gpu.target()).into_iter().filter(|check| !check.is_exercise()).collect()
    }

    /// A check for every kernel among a target's shaders, with the course's exercises.
    pub fn of(target: &Target) -> Vec<Self> {
        let plain = cases::PLAIN.iter().flat_map(|&(op, _, classes)| {
            classes.iter().map(move |&class| {
                let name = if class == Class::Software { format!("{op} narrow") } else { op.to_owned() };
                Self { name, variant: Variant::Plain(op, class) }
            })
        });
        let fused = Technique::all().map(|it| Self { name: it.to_string(), variant: Variant::Fused(it) });
        let added =
            target.files.added.iter().map(|it| Self { name: it.name.clone(), variant: Variant::Added(Arc::clone(it)) });
        plain.chain(fused).chain(added).collect()
    }

    /// Its name with no space, as in an exported case's folder.
    pub fn id(&self) -> String {
        self.name.replace(' ', "_")
    }

    /// Whether it is one of the course's kernels that are broken on purpose.
    pub fn is_exercise(&self) -> bool {
        matches!(&self.variant, Variant::Added(added) if added.file.starts_with("course/exercise"))
    }

    pub(in crate::inspect) fn op(&self) -> &str {
        match &self.variant {
            Variant::Plain(op, _) => op,
            Variant::Fused(technique) if technique.is_attention() => "attend",
            Variant::Fused(_) => "matmul",
            Variant::Added(added) => &added.op,
        }
    }

    /// The target, set to run this variant.
    pub(in crate::inspect) fn aim(&self, target: &Target) -> Target {
        let target = Target { added: Vec::new(), ..target.clone() };
        match self.variant {
            Variant::Plain(_, class) => Target { class, ..target },
            Variant::Fused(technique) => target.aimed_at(technique),
            Variant::Added(ref added) => Target { added: vec![Arc::clone(added)], ..target },
        }
    }

    /// The same for an adapter.
    pub(in crate::inspect) fn aim_gpu(&self, gpu: &Gpu) -> Gpu {
        gpu.with_target(self.aim(gpu.target()))
    }

    /// Why a target cannot run it, if it cannot. `case` is one of its own.
    pub(in crate::inspect) fn obstacle(&self, target: &Target, case: &Case) -> Option<String> {
        match self.variant {
            Variant::Plain(..) => None,
            Variant::Fused(technique) => target.lacks(technique),
            // One that does not compile is left to fail.
            Variant::Added(_) => {
                let listing = case.listing(&self.aim(target), &mut Modules::new()).ok()?;
                let mut needed = listing.dispatches.iter().flat_map(|dispatch| dispatch.shader.features());
                needed
                    .find(|(feature, _)| !target.features.contains(*feature))
                    .map(|(_, name)| format!("it needs {name}"))
            }
        }
    }

    /// The cases that `seed` gives.
    pub(in crate::inspect) fn cases(&self, target: &Target, seed: u64) -> Result<Vec<Case>> {
        let random = &mut Rng::with_seed(seed);
        let added = match &self.variant {
            Variant::Plain(op, _) => return Ok(cases::of(op, random, None)),
            Variant::Fused(technique) => return Ok(cases::of_technique(*technique, random)),
            Variant::Added(added) => added,
        };
        let (target, mut cases) = (self.aim(target), Vec::new());
        for mut case in cases::of(&added.op, random, None) {
            if !added.reads_any_weights {
                case = case.with_weights(WeightType::F32);
            }
            if !added.takes_shards {
                case.binding_limit = u64::MAX;
            }
            let limited = target.clone().with_binding_limit(case.binding_limit);
            let runs = self.own_ops(&case).map(|op| Ok(limited.added_for(&case.graph, op)?.is_some()));
            if runs.collect::<Result<Vec<_>>>()?.contains(&true) {
                cases.push(case);
            }
        }
        if cases.is_empty() {
            return Err(Error::Options(format!("no case of `{}` meets the kernel's condition", added.op)));
        }
        Ok(cases)
    }

    /// One node of a real size, to be timed or counted.
    pub(in crate::inspect) fn typical_case(&self, size: Size) -> Result<Case> {
        let case = cases::of(self.op(), &mut Rng::with_seed(0), Some(size)).swap_remove(0);
        // Its row table comes first, and no workgroup is to be spent on guard rows.
        let rows = case.inputs[0].1[0] as usize;
        Case { rows, binding_limit: u64::MAX, ..case.with_weights(size.weight_type) }.only(self.op())
    }

    pub(in crate::inspect) fn own_ops<'a>(&self, case: &'a Case) -> impl Iterator<Item = &'a Op> {
        case.ops().filter(|op| op.name() == self.op())
    }

    /// The names of its shader files on any of these targets. Its own comes first.
    pub fn files(&self, targets: &[Target]) -> Result<Vec<String>> {
        let mut files = Vec::new();
        for target in targets {
            let aimed = self.aim(target);
            for case in self.cases(target, 0)?.iter().filter(|case| self.runs(&aimed, case)) {
                for op in self.own_ops(case) {
                    files.extend(aimed.files_of(&case.graph, op, case.rows)?);
                }
            }
        }
        let mut seen = HashSet::new();
        files.retain(|file| seen.insert(file.clone()));
        Ok(files)
    }

    /// Whether the kernel uses a file that the target's folder of shaders has changed.
    pub fn has_changed(&self, target: &Target) -> bool {
        let aimed = self.aim(target);
        let has_changed = |case: &Case| self.own_ops(case).any(|op| aimed.has_changed(&case.graph, op, case.rows));
        self.cases(target, 0).map_or(true, |cases| cases.iter().any(has_changed))
    }
}
