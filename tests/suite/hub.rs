//! Choosing and downloading models, against a stand-in for the hub on the loopback interface.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::{Arc, Mutex},
};

use tempfile::TempDir;

use crate::{
    Suite, add,
    command::{run, shadelate, translation},
    support::{MARIAN, assert_contains, fixture},
};

pub fn add(suite: &mut Suite) {
    add!(suite.test: refusals_move_on_and_the_cache_comes_first, a_fault_is_an_error, a_broken_download_recovers, a_file_missing_from_the_cache_is_fetched, nothing_to_be_had);
}

#[derive(Clone, Copy, PartialEq)]
enum Mood {
    /// Serves the tc-big model, and answers this for the weights of the first choice.
    Serving(u16),
    CuttingWeights,
    Down,
    ErrorPageForWeights,
}

struct Hub {
    address: String,
    mood: Arc<Mutex<Mood>>,
    cache: TempDir,
}

impl Hub {
    fn start(mood: Mood) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, mood) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(mood)));
        let current = Arc::clone(&mood);
        std::thread::spawn(move || listener.incoming().for_each(|stream| answer(stream.unwrap(), &current)));
        Self { address, mood, cache: TempDir::new().unwrap() }
    }

    fn turn(&self, mood: Mood) {
        *self.mood.lock().unwrap() = mood;
    }

    fn command(&self, to: &str) -> Command {
        let mut command = shadelate();
        command.args(["translate", "--device", "cpu", "--from", "en", "--to", to]).env("HF_ENDPOINT", &self.address);
        command.env("HF_HOME", self.cache.path()).env("HF_HUB_CACHE", self.cache.path()).env("NO_PROXY", "127.0.0.1");
        command.env_remove("HF_TOKEN").env_remove("HF_HUB_OFFLINE");
        command
    }

    #[track_caller]
    fn translates(&self) {
        let (out, err) = run(&mut self.command("fr"), b"the dog.", true);
        assert_eq!((out, err), (translation("the dog."), "Helsinki-NLP/opus-mt-tc-big-en-fr on CPU\n".into()));
    }
}

fn answer(mut stream: TcpStream, mood: &Mutex<Mood>) {
    let request: Vec<String> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let [method, path, _] = request[0].split(' ').collect::<Vec<_>>()[..] else { panic!("{request:?}") };
    let (mood, file) = (*mood.lock().unwrap(), path.rsplit('/').next().unwrap());
    let is_weights = file.starts_with("model.") || file.starts_with("pytorch_model.");
    let (mut status, mut body) = match (fs::read(fixture(MARIAN).join(file)), mood) {
        (_, Mood::Down) => (500, Vec::new()),
        _ if !path.contains("-en-fr/") => (401, Vec::new()),
        (_, Mood::Serving(status)) if is_weights && !path.contains("tc-big") => (status, Vec::new()),
        (Ok(body), Mood::Serving(_)) => (200, body),
        (Ok(body), _) if path.contains("tc-big") => (200, body),
        _ => (404, Vec::new()),
    };
    if mood == Mood::ErrorPageForWeights && is_weights && method == "GET" {
        (status, body) = (400, b"try later".to_vec());
    }
    let head = format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n", body.len());
    _ = write!(stream, "{head}ETag: \"{file}\"\r\nX-Repo-Commit: {}\r\n\r\n", "a".repeat(40));
    if method == "GET" {
        _ = stream
            .write_all(&body[..if mood == Mood::CuttingWeights && is_weights { body.len() / 2 } else { body.len() }]);
    }
}

fn refusals_move_on_and_the_cache_comes_first() {
    for status in [401, 403, 404] {
        let hub = Hub::start(Mood::Serving(status));
        hub.translates();
        hub.turn(Mood::Down);
        hub.translates();
    }
}

fn a_fault_is_an_error() {
    let (_, err) = run(&mut Hub::start(Mood::Serving(500)).command("fr"), b"", false);
    assert_contains(&err, "cannot download model.safetensors of Helsinki-NLP/opus-mt-en-fr");
}

fn a_broken_download_recovers() {
    for mood in [Mood::CuttingWeights, Mood::ErrorPageForWeights] {
        let hub = Hub::start(mood);
        assert_contains(&run(&mut hub.command("fr"), b"", false).1, "cannot download model.safetensors");
        hub.turn(Mood::Serving(404));
        hub.translates();
    }
}

fn a_file_missing_from_the_cache_is_fetched() {
    let hub = Hub::start(Mood::Serving(404));
    hub.translates();
    let snapshot = hub.cache.path().join("models--Helsinki-NLP--opus-mt-tc-big-en-fr/snapshots").join("a".repeat(40));
    fs::remove_file(snapshot.join("generation_config.json")).unwrap();
    hub.translates();
    assert!(snapshot.join("generation_config.json").exists());
}

fn nothing_to_be_had() {
    let hub = Hub::start(Mood::Serving(404));
    assert_contains(&run(&mut hub.command("xx"), b"", false).1, "no model for this language pair");
    assert_contains(&run(hub.command("xx").args(["--model", "no/model"]), b"", false).1, "model not found");
    assert_contains(
        &run(hub.command("fr").env("HF_HUB_OFFLINE", "1"), b"", false).1,
        "not cached, and HF_HUB_OFFLINE is set",
    );
}
