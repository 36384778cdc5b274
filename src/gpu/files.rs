//! The shader files: those built in, and a user's that replace them.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::{AddedKernel, Joined};
use crate::{Error, Result};

macro_rules! embed {
    ($($folder:ident: [$($name:ident),*],)*) => {
        &[$($((
            concat!(stringify!($folder), "/", stringify!($name), ".wgsl"),
            include_str!(concat!("../../shaders/", stringify!($folder), "/", stringify!($name), ".wgsl")),
        )),*),*]
    };
}

/// Each built-in shader's name under `shaders/`, and its text.
pub const SHADERS: &[(&str, &str)] = embed! {
    lib: [
        activation, attention, cache_f16, cache_f32, candidates, epilogue, fragment_8, fragment_16, grid, half_slices,
        lanes_alone, lanes_shuffled, layer_norm, loads_plain, loads_wide, logit_rules, matmul, online_softmax, operands,
        output_cache, output_logits, output_normed, output_plain, reduce, reduce_subgroups, reduce_tree, rows, sequences,
        softmax, subgroups_asked, subgroups_known, summary, survey, weights_bf16, weights_f16, weights_f32, weights_int8,
        weights_int8_paired
    ],
    stages: [
        align, cache_write, concat, cross_attention, embed, ffn, linear, norm, pool, positional_add, qk_scores, residual, rotary,
        softmax, vocab_projection, weighted_sum
    ],
    fused: [
        attention_decode, attention_merge, attention_serial, attention_tiled, embed_positions, matmul_cooperative,
        matmul_integer, matmul_simd, matmul_tiled, matvec
    ],
    search: [beam_step, patch, penalize, reduce_logits, sample, schedule, token_score, top_k],
    probes: [multiply_add],
    course: [
        matmul_1_naive, matmul_2_coalesced, matmul_3_workgroup_tiles, matmul_4_register_blocks, matmul_5_vector_loads,
        matmul_6_double_buffering, softmax_1_serial, softmax_2_workgroup, softmax_3_online, softmax_4_subgroups,
        attention_1_naive, attention_2_shared_scores, attention_3_online, attention_4_key_tiles,
        exercise_1, exercise_2, exercise_3, exercise_4, exercise_5, exercise_6
    ],
};

/// Changes whenever a shader does.
pub(crate) fn fingerprint() -> u64 {
    let mut hasher = DefaultHasher::new();
    SHADERS.hash(&mut hasher);
    hasher.finish()
}

fn built_in(name: &str) -> Option<&'static str> {
    SHADERS.iter().find_map(|&(known, text)| (known == name).then_some(text))
}

/// The known name that is most like a mistyped one.
pub fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> &'a str {
    let likeness = |known: &str| strsim::normalized_levenshtein(known, name);
    known.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
}

#[derive(Debug)]
pub struct Files {
    /// By name under `shaders/`, each with its path.
    replaced: BTreeMap<String, (PathBuf, String)>,
    /// The kernels of the course, and then the user's new ones.
    pub added: Vec<Arc<AddedKernel>>,
    usage: Mutex<Usage>,
}

#[derive(Debug, Default)]
struct Usage {
    /// Files that the user expects to run, and that nothing has compiled yet.
    awaited: BTreeSet<String>,
    has_compiled: bool,
}

impl Default for Files {
    fn default() -> Self {
        Self::new(BTreeMap::new()).expect("the course's headers are valid")
    }
}

impl Files {
    pub fn read(folder: &Path) -> Result<Self> {
        let fault = |path: &Path, cause: &dyn std::fmt::Display| Error::Options(format!("{}: {cause}", path.display()));
        let mut replaced = BTreeMap::new();
        for entry in walkdir::WalkDir::new(folder).follow_links(true).min_depth(1).max_depth(3) {
            let path = entry.map_err(|error| fault(folder, &error))?.into_path();
            let name = path.strip_prefix(folder).unwrap_or(&path).to_string_lossy().replace('\\', "/");
            // Editors and macOS leave hidden files beside the real ones.
            if !name.ends_with(".wgsl") || name.split('/').any(|part| part.starts_with('.')) {
                continue;
            }
            let bytes = std::fs::read(&path).map_err(|error| fault(&path, &error))?;
            let text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
            replaced.insert(name, (path, text));
        }
        if replaced.is_empty() {
            return Err(fault(folder, &"it is no folder of .wgsl files; `shadelate shaders DIR` writes one"));
        }
        Self::new(replaced)
    }

    /// Each text with its name under `shaders/`.
    pub fn of(texts: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        Self::new(
            texts.into_iter().map(|(name, text)| (name.clone(), (format!("shaders/{name}").into(), text))).collect(),
        )
    }

    fn new(replaced: BTreeMap<String, (PathBuf, String)>) -> Result<Self> {
        let mut files = Self { replaced, added: Vec::new(), usage: Mutex::default() };
        let mut added: Vec<Arc<AddedKernel>> = Vec::new();
        let built_in_names = || SHADERS.iter().map(|(name, _)| *name);
        let new = files.replaced.keys().filter(|name| built_in(name).is_none() && !name.starts_with("lib/"));
        for name in built_in_names().filter(|name| name.starts_with("course/")).chain(new.map(String::as_str)) {
            let path = files.path(name);
            let Some(kernel) = AddedKernel::read(name, &path, files.text(name).unwrap_or_default())? else {
                if built_in(name).is_some() {
                    return Err(Error::Options(format!("{path} has lost its lines `// op:` and `// grid:`")));
                }
                let nearest = nearest(name, built_in_names());
                let how = "A new kernel needs the lines `// op:` and `// grid:`, and a folder from an older release must be \
                    written again";
                return Err(Error::Options(format!("{path}: it replaces no shader; is it {nearest}? {how}")));
            };
            let ending = format!("/{}.wgsl", kernel.name);
            let is_namesake = |other: &&str| !other.starts_with("lib/") && format!("/{other}").ends_with(&ending);
            let namesake = built_in_names().find(is_namesake).filter(|other| *other != name);
            if let Some(other) = namesake.or(added.iter().map(|other| other.file.as_str()).find(is_namesake)) {
                return Err(Error::Options(format!("{path}: {other} has that name; put the file there, or rename it")));
            }
            added.push(Arc::new(kernel));
        }
        files.added = added;
        files.usage().awaited = files.replaced.keys().filter(|name| files.is_changed(name)).cloned().collect();
        Ok(files)
    }

    pub fn are_built_in(&self) -> bool {
        self.replaced.is_empty()
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The added kernels of these names, or else all that are new. No two may be of one op.
    pub fn choose(&self, names: &[String]) -> Result<Vec<Arc<AddedKernel>>> {
        let find = |name: &String| {
            let unknown = || {
                let nearest = nearest(name, self.added.iter().map(|kernel| kernel.name.as_str()));
                Error::Options(format!("no kernel of the course or the folder is called {name}; is it {nearest}?"))
            };
            self.added.iter().find(|kernel| kernel.name == *name).cloned().ok_or_else(unknown)
        };
        let new = self.added.iter().filter(|kernel| built_in(&kernel.file).is_none());
        let chosen: Vec<_> = if names.is_empty() {
            new.clone().cloned().collect()
        } else {
            names.iter().map(find).collect::<Result<_>>()?
        };
        for (index, kernel) in chosen.iter().enumerate() {
            if let Some(AddedKernel { name, op, .. }) =
                chosen[..index].iter().map(|it| &**it).find(|it| it.op == kernel.op)
            {
                return Err(Error::Options(format!(
                    "{name} and {} both run `{op}`; name the kernel to use",
                    kernel.name
                )));
            }
        }
        let mut usage = self.usage();
        new.for_each(|kernel| _ = usage.awaited.remove(&kernel.file));
        usage.awaited.extend(chosen.iter().map(|kernel| kernel.file.clone()));
        Ok(chosen)
    }

    pub fn mark_used(&self, module: &Joined) {
        let mut usage = self.usage();
        usage.has_compiled = true;
        module.files.iter().for_each(|file| _ = usage.awaited.remove(&file.name));
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.replaced.get(name).map(|(_, text)| text.as_str()).or(built_in(name))
    }

    /// What to call a file in a message.
    pub fn path(&self, name: &str) -> String {
        self.replaced.get(name).map_or_else(|| format!("shaders/{name}"), |(path, _)| path.display().to_string())
    }

    pub fn is_changed(&self, name: &str) -> bool {
        self.replaced.get(name).is_some_and(|(_, text)| !text.lines().eq(built_in(name).unwrap_or_default().lines()))
    }
}

/// Shaders are compiled as they are needed, so only the end of a run shows which were not.
impl Drop for Files {
    fn drop(&mut self) {
        let usage = self.usage();
        for name in usage.awaited.iter().filter(|_| usage.has_compiled) {
            let added = self.added.iter().find(|kernel| kernel.file == *name);
            let stage = added.map_or(name.clone(), |kernel| format!("stages/{}.wgsl", kernel.op));
            let is_stage = stage.starts_with("stages/") && built_in(&stage).is_some();
            let hint = if is_stage { "; in a model, most stages run only among the staged kernels" } else { "" };
            log::warn!("this run did not use {}{hint}", self.path(name));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shader_file_is_embedded() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("shaders");
        let paths = walkdir::WalkDir::new(root).into_iter().map(|entry| entry.unwrap().into_path());
        assert_eq!(SHADERS.len(), paths.filter(|path| path.extension().is_some_and(|ending| ending == "wgsl")).count());
    }
}
