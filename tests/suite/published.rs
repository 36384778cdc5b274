//! Checks against published checkpoints and public data, which are not part of the project.
//!
//! They run when `SHADELATE_DATA` names a folder with `golden/` and `data/`, and download t5-small.

use std::{
    fs,
    path::{Path, PathBuf},
};

use shadelate::{Device, Kernels, Options, text::Tokenizer};

use crate::{
    Suite,
    support::{load, options, texts},
};

pub fn add(suite: &mut Suite) {
    let Some(data) = std::env::var_os("SHADELATE_DATA").map(PathBuf::from) else {
        return suite.ignore("published", "SHADELATE_DATA is not set");
    };
    // Line 1 is short, which the staged kernels need on a software adapter.
    let samples =
        [("greedy", 1, Kernels::Fused, 24), ("beam4", 4, Kernels::Fused, 8), ("greedy", 1, Kernels::Staged, 1)];
    for (search, beams, kernels, count) in samples {
        let data = data.clone();
        suite.on_both(&format!("published::t5_small::{search}::{kernels:?}"), move |device| {
            let golden = lines(&data.join(format!("golden/t5-small.{search}.fr")), count);
            assert_eq!(t5_small(&lines(&data.join("data/ntrex/news.en"), count), beams, kernels, device), golden);
        });
    }
    suite.test("published::marian_tokens", move || marian_tokens(&data));
}

fn lines(path: &Path, count: usize) -> Vec<String> {
    fs::read_to_string(path).unwrap().lines().take(count).map(str::to_owned).collect()
}

fn t5_small(lines: &[String], beams: usize, kernels: Kernels, device: Device) -> Vec<String> {
    let base = options(Path::new("google-t5/t5-small"), device);
    texts(&mut load(&Options { beams: Some(beams), max_tokens: Some(256), raw: true, kernels, ..base }), lines)
}

fn marian_tokens(data: &Path) {
    let tokenizer = Tokenizer::from_folder(&data.join("data/opus-mt-tc-big-fr-en")).unwrap();
    let lines = lines(&data.join("golden/marian-tokens.jsonl"), usize::MAX);
    assert!(!lines.is_empty());
    for line in lines {
        let golden: serde_json::Value = serde_json::from_str(&line).unwrap();
        let ids = tokenizer.encode(golden["text"].as_str().unwrap()).unwrap();
        assert_eq!(serde_json::json!(ids), golden["ids"], "{}", golden["text"]);
    }
}
