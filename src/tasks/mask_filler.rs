use serde::Serialize;

use super::loading;
use crate::{
    Error, Options, Result, Stats,
    engine::{Question, Reading},
    future::block_on,
    graph::search::Candidate,
    model::Readout,
    session::{Model, ReadingSession, Task, within},
};

/// Text may use either, whichever the model has.
const MASKS: [&str; 2] = ["[MASK]", "<mask>"];

/// A token that may stand in a mask's place.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Guess {
    /// Its number in the vocabulary.
    pub id: u32,
    /// Its text.
    pub token: String,
    /// The natural logarithm of its probability.
    pub log_prob: f32,
}

/// Guesses the words that `[MASK]` hides, with BERT or BART.
///
/// ```
/// use shadelate::{MaskFiller, Options};
///
/// let options = Options::default();
/// # let options = Options { model: Some("tests/fixtures/bert".into()), ..options };
/// let guesses = MaskFiller::new(&options)?.fill("Paris is the [MASK] of France.")?;
/// println!("{}", guesses[0][0].token);
/// # Ok::<(), shadelate::Error>(())
/// ```
#[derive(Debug)]
pub struct MaskFiller {
    session: ReadingSession,
    mask: (&'static str, u32),
    guesses: usize,
    has_decoder: bool,
}

impl MaskFiller {
    /// Loads the model that the options name, else bert-base-uncased.
    pub fn new(options: &Options) -> Result<Self> {
        let (device, clock) = block_on(loading::open_device(options))?;
        let loaded = block_on(loading::load(options, Task::FillMask))?.model;
        let Model { codec, recipe, .. } = &loaded;
        let (model, has_decoder) = (&recipe.model, recipe.model.decoder.is_some());
        let has_head = model.head.transform.is_none_or(|[layer, _]| recipe.tensors.has(&format!("{layer}.weight")));
        let mask = MASKS.into_iter().find_map(|name| Some((name, codec.tokenizer.control(name)?)));
        let Some(mask) = mask.filter(|&(_, id)| has_head && (id as usize) < model.first_stack().vocabulary) else {
            let other = if has_decoder { "summarize" } else { "embed" };
            return Err(Error::Options(format!("{} cannot guess masked words; use `{other}`", codec.name)));
        };
        let guesses = within("top-k", options.top_k.unwrap_or(5), 1..=model.last_stack().vocabulary.min(1000))?;
        let session = block_on(ReadingSession::start(device, loaded, Readout::Likeliest(guesses), options, clock))?;
        Ok(Self { session, mask, guesses, has_decoder })
    }

    /// For each mask in the text, the [`Options::top_k`] likeliest tokens, best first.
    pub fn fill(&mut self, text: &str) -> Result<Vec<Vec<Guess>>> {
        Ok(self.fill_all(&[text])?.remove(0))
    }

    /// The same for several texts together, which is much faster than one at a time.
    pub fn fill_all(&mut self, texts: &[impl AsRef<str> + Sync]) -> Result<Vec<Vec<Vec<Guess>>>> {
        let Self { mask: (mask, mask_id), has_decoder, .. } = *self;
        let answers = block_on(self.session.run(texts, |codec, text| {
            let around = text.as_ref().split(MASKS[0]).flat_map(|part| part.split(MASKS[1]));
            let marked_up = around.map(|part| codec.tokenizer.escape(part)).collect::<Vec<_>>().join(mask);
            let source = codec.frame.around(&codec.encode_marked_up(&marked_up)?);
            let masked = (0..source.len()).filter(|&at| source[at] == mask_id);
            let questions: Vec<_> = masked.map(|at| Question { positions: at..at + 1, token: None }).collect();
            let last = questions.last().ok_or_else(|| Error::Input(format!("the text has no {mask}")))?;
            // BART's decoder sees the text one token late.
            let target = if has_decoder {
                [&[codec.start_token()?], &source[..last.positions.start]].concat()
            } else {
                Vec::new()
            };
            Ok(Reading { source, target, questions })
        }))?;
        let guess = |&Candidate { value, token }: &Candidate| Guess {
            id: token,
            token: self.session.codec().tokenizer.show(token),
            log_prob: value,
        };
        let guesses = |words: &[u32]| -> Result<_> {
            Ok(self
                .session
                .candidates(words)?
                .chunks(self.guesses)
                .map(|mask| mask.iter().map(guess).collect())
                .collect())
        };
        answers.iter().map(|(_, words)| guesses(words)).collect()
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        self.session.stats()
    }
}
