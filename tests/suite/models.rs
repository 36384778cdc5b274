//! Whole models against what transformers outputs on them. See `tests/fixtures/make.py`.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use shadelate::{Device, Kernels, Options, Precision, inspect};

use crate::{
    Suite, add,
    support::{MARIAN, fixture, load, options, read_json},
};

#[derive(Deserialize)]
struct Expected {
    sources: Vec<String>,
    runs: Vec<Run>,
    target: Vec<u32>,
    logits: Vec<Vec<f32>>,
}

#[derive(Deserialize)]
struct Run {
    num_beams: usize,
    min_new_tokens: Option<usize>,
    max_new_tokens: usize,
    length_penalty: Option<f32>,
    early_stopping: Option<serde_json::Value>,
    outputs: Vec<Output>,
}

#[derive(Deserialize)]
struct Output {
    ids: Vec<u32>,
    score: Option<f32>,
    text: String,
}

pub fn add(suite: &mut Suite) {
    let mut folders: Vec<PathBuf> = fixture("").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    folders.extend(std::env::var_os("SHADELATE_EXTRA_FIXTURE").map(PathBuf::from));
    for folder in folders.into_iter().filter(|folder| folder.join("expected.json").exists()) {
        for (name, kernels) in [("fused", Kernels::Fused), ("staged", Kernels::Staged)] {
            let (name, folder) = (format!("models::{}::{name}", folder.file_name().unwrap().display()), folder.clone());
            suite.on_both(&name, move |device| matches_transformers(&folder, kernels, device));
        }
    }
    add!(suite.on_both: smaller_weights_give_nearly_the_same_logits);
}

fn expected(folder: &Path) -> Expected {
    serde_json::from_value(read_json(&folder.join("expected.json"))).unwrap()
}

/// The largest difference from the logits of transformers, as a share of the largest of those.
fn logit_error(options: &Options, expected: &Expected) -> f32 {
    let logits = inspect::logits(&mut load(options), &expected.sources[2], &expected.target).unwrap().concat();
    let expected = expected.logits.concat();
    assert_eq!(logits.len(), expected.len());
    let largest = |values: &mut dyn Iterator<Item = f32>| values.map(f32::abs).max_by(f32::total_cmp).unwrap();
    largest(&mut logits.iter().zip(&expected).map(|(a, b)| a - b)) / largest(&mut expected.iter().copied())
}

fn matches_transformers(folder: &Path, kernels: Kernels, device: Device) {
    let (expected, base) =
        (expected(folder), Options { kernels, raw: true, batch: Some(3), ..options(folder, device) });
    let error = logit_error(&Options { beams: Some(1), max_tokens: Some(40), ..base.clone() }, &expected);
    assert!(error < 1e-5, "the logits differ by {error}");

    for (index, run) in expected.runs.iter().enumerate() {
        let mut translator = load(&Options {
            beams: Some(run.num_beams),
            min_tokens: run.min_new_tokens,
            max_tokens: Some(run.max_new_tokens),
            length_penalty: run.length_penalty,
            early_stopping: run
                .early_stopping
                .as_ref()
                .map(|value| value.to_string().trim_matches('"').parse().unwrap()),
            ..base.clone()
        });
        for (found, wanted) in translator.translate_lines(&expected.sources).unwrap().iter().zip(&run.outputs) {
            assert_eq!((&found.output_ids, &found.text), (&wanted.ids, &wanted.text), "run {index}");
            if let Some(score) = wanted.score {
                let difference = (found.score.unwrap() - score).abs();
                assert!(difference < 1e-4 * score.abs().max(1.0), "run {index}: {:?}, not {score}", found.score);
            }
        }
    }
}

fn smaller_weights_give_nearly_the_same_logits(device: Device) {
    let folder = &fixture(MARIAN);
    // Weights keep 11 bits and 8 bits; errors then gather over some forty products.
    for (precision, step) in [(Precision::F16, 2f32.powi(-11)), (Precision::Int8, 2f32.powi(-8))] {
        let error =
            logit_error(&Options { precision, raw: true, ..options(folder, device.clone()) }, &expected(folder));
        assert!(error > step / 20.0 && error < step * 20.0, "{precision}: {error}");
    }
}
