//! What several groups of tests need.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;
use shadelate::{Device, DeviceChoice, Options, Translator};
use tempfile::TempDir;

pub const MARIAN: &str = "marian-relu";
pub const T5: &str = "t5-sharded";

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn options(folder: &Path, device: Device) -> Options {
    let model = Some(folder.to_str().unwrap().to_owned());
    Options { model, device: DeviceChoice::Given(device), ..Options::pair("en", "fr") }
}

pub fn load(options: &Options) -> Translator {
    Translator::with_options(options).unwrap()
}

pub fn texts(translator: &mut Translator, lines: &[String]) -> Vec<String> {
    translator.translate_lines(lines).unwrap().into_iter().map(|line| line.text).collect()
}

/// Distinct sentences of the fixtures' toy language, of all lengths.
pub fn sentences(count: usize) -> Vec<String> {
    let words: Vec<&str> = "the a dog cat bird sees likes follows red small old and today".split(' ').collect();
    let mut random = fastrand::Rng::with_seed(3);
    let sentence = |index: usize| {
        let rest: Vec<&str> = (0..random.usize(..14)).map(|_| words[random.usize(..13)]).collect();
        format!("{} {} {}.", words[index % 13], words[index / 13 % 13], rest.join(" "))
    };
    (0..count).map(sentence).collect()
}

/// A copy of a fixture, to be damaged.
pub fn copy_of(name: &str) -> TempDir {
    let copy = TempDir::new().unwrap();
    for file in fixture(name).read_dir().unwrap().map(Result::unwrap) {
        fs::write(copy.path().join(file.file_name()), fs::read(file.path()).unwrap()).unwrap();
    }
    copy
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub fn set_json(path: &Path, key: &str, value: Value) {
    let mut json = read_json(path);
    json[key] = value;
    fs::write(path, json.to_string()).unwrap();
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}
