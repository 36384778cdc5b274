//! Checks against published checkpoints and public data, which are not part of the project.
//!
//! They run when `SHADELATE_DATA` names a folder with `golden/` and `data/`, and download t5-small.
//! With `SHADELATE_ALL_FAMILIES` they also download 4 GB of other checkpoints.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use shadelate::{
    Chat, Device, Embedder, Generator, Glossary, Kernels, MaskFiller, Options, Summarizer,
    document::{Document, Format},
    inspect::{self, Writer},
    text::Tokenizer,
};

use crate::{
    Suite,
    support::{assert_close, assert_contains, load, options, texts},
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
    for (index, line) in lines(&data.join("golden/families.jsonl"), usize::MAX).iter().enumerate() {
        let golden: Golden = serde_json::from_str(line).unwrap();
        let name = format!("published::families::{}::{index}", golden.command);
        match std::env::var_os("SHADELATE_ALL_FAMILIES") {
            Some(_) => suite.on_both(&name, move |device| golden.holds(device)),
            None => suite.ignore(&name, "SHADELATE_ALL_FAMILIES is not set"),
        }
    }
    let specification = fs::read_to_string(data.join("data/commonmark/spec.txt")).unwrap();
    suite.test("published::commonmark", move || crate::documents::commonmark_keeps_its_structure(&specification));
    suite.test("published::t5_small::hard_inputs", hard_inputs);
    suite.test("published::marian_tokens", move || marian_tokens(&data));
}

fn lines(path: &Path, count: usize) -> Vec<String> {
    fs::read_to_string(path).unwrap().lines().take(count).map(str::to_owned).collect()
}

fn t5_small(lines: &[String], beams: usize, kernels: Kernels, device: Device) -> Vec<String> {
    let base = options(Path::new("google-t5/t5-small"), device);
    texts(&mut load(&Options { beams: Some(beams), max_tokens: Some(256), raw: true, kernels, ..base }), lines)
}

/// Each must be translated whole, with no doubt, and hold these pieces.
fn hard_inputs() {
    let cases: [(Format, &str, &[&str]); 15] = [
        (
            Format::Text,
            "Copy ~/notes/todo.txt to ${TARGET} before Friday.",
            &["~/notes/todo.txt", "${TARGET}", "vendredi"],
        ),
        (
            Format::Text,
            "%(user)s sold %d houses in Gdańsk 🎉 last week.",
            &["%(user)s a vendu %d maisons", "Gdańsk", "🎉"],
        ),
        (Format::Text, "PLEASE CLOSE THE WINDOW AT www.example.org", &["FENÊTRE", "www.example.org"]),
        (Format::Text, "The train leaves at 12:15 am.", &["train", "00:15"]),
        (
            Format::Text,
            "The war of 1914–1918 closed the London–Paris line.",
            &["1914–1918", "Londres", "Paris", "ligne"],
        ),
        (Format::Text, "The <b>door</b> is open.", &["La <b>porte</b> est"]),
        (Format::Text, "Red|Green|Blue", &["Rouge|Vert|Bleu"]),
        (Format::Po, "#, c-format\nmsgid \"%s's %d new messages\"\nmsgstr \"\"", &["%2$d nouveaux messages de %1$s"]),
        (Format::Json, "[\"{n, plural, one {# book} other {# books}}\"]", &["one {# livre} other {# livres}"]),
        (Format::Text, "The cat drinks milk.", &["minou", "lait"]),
        (Format::Html, "<p>She has a <i>black</i> <a href=x>horse</a>.</p>", &["<a href=x>cheval</a> <i>noir</i>"]),
        (
            Format::Html,
            "Press <kbd>Enter</kbd> to open the <img alt='A red door'> file.",
            &["<kbd>Enter</kbd>", "alt='Une porte rouge'"],
        ),
        (
            Format::Markdown,
            "We sell **fresh bread** every [morning](a_b).",
            &["vendons **du pain frais** tous", "[les matins](a_b)."],
        ),
        (
            Format::Subtitles,
            "1\n00:00:01,000 --> 00:00:02,000\nMy brother wants\n\n2\n00:00:02,100 --> 00:00:03,000\nto buy a house.\n",
            &["frère", "\n\n2\n00:00:02,100 --> 00:00:03,000\n", "maison.\n"],
        ),
        (
            Format::Po,
            "msgid \"Hello, {name}!\\n\"\nmsgstr \"\"\n",
            &["#, fuzzy\n", "msgstr \"Bonjour, {name}", "\\n\"\n"],
        ),
    ];
    let mut glossary = Glossary::default();
    glossary.add("cat", "minou").unwrap();
    let mut translator = load(&Options { glossary, ..options(Path::new("google-t5/t5-small"), Device::Cpu) });
    for (format, source, pieces) in cases {
        let found = translator.translate_document(Document::parse(source.into(), format).unwrap()).unwrap();
        assert!(found.doubts.is_empty(), "{found:?}");
        pieces.iter().for_each(|piece| assert_contains(&found.text, piece));
    }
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

#[derive(Deserialize, Clone, Default)]
#[serde(default)]
struct Golden {
    command: String,
    model: String,
    input: String,
    first_top5: Vec<(u32, f32)>,
    output_ids: Vec<u32>,
    output: String,
    embedding: Vec<f32>,
}

impl Golden {
    fn holds(&self, device: Device) {
        let (base, input) = (options(Path::new(&self.model), device), &self.input);
        let greedy = Options { beams: Some(1), max_tokens: Some(24), ..base.clone() };
        let (logits, written) = match self.command.as_str() {
            "embed" => {
                return assert_close(&Embedder::new(&base).unwrap().embed(input).unwrap(), &self.embedding, 1e-4);
            }
            "fill-mask" => {
                let guesses = MaskFiller::new(&base).unwrap().fill(input).unwrap().remove(0);
                assert_eq!(guesses[0].token, self.output);
                return self.starts_with(guesses.iter().map(|guess| (guess.id, guess.log_prob)));
            }
            "generate" => {
                let model = &mut Generator::new(&greedy).unwrap();
                (inspect::logits(Writer::Generator(model), input), model.generate(input))
            }
            "chat" => {
                let model = &mut Chat::new(&greedy).unwrap();
                (inspect::logits(Writer::Chat(model), input), model.send(input))
            }
            _ => {
                let model = &mut Summarizer::new(&base).unwrap();
                (inspect::logits(Writer::Summarizer(model), input), model.summarize(input))
            }
        };
        let (logits, written) = (logits.unwrap(), written.unwrap());
        assert_eq!((&written.output_ids, &written.text), (&self.output_ids, &self.output));
        let log_sum = logits.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln() as f32;
        let mut ranked: Vec<(u32, f32)> = (0..).zip(logits.iter().map(|logit| logit - log_sum)).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        self.starts_with(ranked.into_iter().take(5));
    }

    fn starts_with(&self, likeliest: impl Iterator<Item = (u32, f32)>) {
        let (ids, log_probs): (Vec<_>, Vec<_>) = likeliest.unzip();
        let (wanted_ids, wanted_log_probs): (Vec<_>, Vec<_>) = self.first_top5.iter().copied().unzip();
        assert_eq!(ids, wanted_ids);
        assert_close(&log_probs, &wanted_log_probs, 2e-3);
    }
}
