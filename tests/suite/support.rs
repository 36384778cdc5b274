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

pub fn fixture(name: impl AsRef<Path>) -> PathBuf {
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
pub fn copy_of(name: impl AsRef<Path>) -> TempDir {
    fn copy_folder(from: &Path, to: &Path) {
        fs::create_dir_all(to).unwrap();
        for entry in from.read_dir().unwrap().map(Result::unwrap) {
            let (from, to) = (entry.path(), to.join(entry.file_name()));
            if from.is_dir() { copy_folder(&from, &to) } else { fs::write(to, fs::read(from).unwrap()).unwrap() }
        }
    }
    let copy = TempDir::new().unwrap();
    copy_folder(&fixture(name), copy.path());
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

#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
    let close = found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(close, "{found:?} is not within {tolerance} of {expected:?}");
}
