use serde::Serialize;

use super::loading::{self, Loaded};
use crate::{
    Error, Options, Result, Stats,
    engine::{Question, Reading},
    future::block_on,
    model::Readout,
    session::{Codec, ReadingSession, Task},
    translate::Direction,
};

/// How likely a model finds some text.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// The text that was scored.
    pub text: String,
    /// Its tokens. After an encoder they are those of a whole output, end token included.
    pub output_ids: Vec<u32>,
    /// What a search would score them: `log_prob` over their number to the length penalty.
    pub score: Option<f32>,
    /// The natural logarithm of their probability.
    pub log_prob: f32,
    /// Each token's part of that. It is zero for a forced first token, such as a language's.
    pub token_log_probs: Vec<f32>,
}

/// Gives the probability of a text, in one masked pass.
///
/// ```
/// use shadelate::{Options, Scorer};
///
/// let options = Options::pair("en", "fr");
/// # let options = Options { model: Some("tests/fixtures/marian-relu".into()), ..options };
/// let score = Scorer::new(&options)?.score("The dog.", "Le chien.")?;
/// assert!(score.log_prob < 0.0);
/// # Ok::<(), shadelate::Error>(())
/// ```
#[derive(Debug)]
pub struct Scorer {
    session: ReadingSession,
    direction: Direction,
    length_penalty: f32,
}

/// A forced token is read, and not asked about.
fn reading(codec: &Codec, direction: &Direction, given: &str, text: &str) -> Result<Reading> {
    if codec.max_source.is_some() && given.is_empty() && !text.is_empty() {
        return Err(Error::Input("this model needs a source: give it beside the text".into()));
    }
    let (prefix, given) = direction.split_tag(codec, given);
    let (input, mut scored) = (codec.encode(prefix?, given)?, codec.encode_target(text)?);
    let (source, mut target) = if codec.max_source.is_some() {
        scored.extend(codec.generation.rules.end_tokens.first());
        (input, [codec.start_token()?].into_iter().chain(codec.generation.first_token).collect())
    } else {
        (Vec::new(), input)
    };
    if target.is_empty() {
        // Without a start token, nothing predicts the first.
        target.extend(codec.generation.start_token.or_else(|| (!scored.is_empty()).then(|| scored.remove(0))));
    }
    let questions = (target.len().max(1) - 1..)
        .zip(&scored)
        .map(|(at, &token)| Question { positions: at..at + 1, token: Some(token) });
    let questions = questions.collect();
    target.extend(scored);
    target.pop();
    Ok(Reading { source, target, questions })
}

impl Scorer {
    /// Loads the model that the options name or that their languages imply, else GPT-2.
    pub fn new(options: &Options) -> Result<Self> {
        let (device, clock) = block_on(loading::open_device(options))?;
        let Loaded { model, direction, .. } = block_on(loading::load(options, Task::Score))?;
        let length_penalty = options.length_penalty.unwrap_or(model.codec.generation.decoding.length_penalty);
        let session = block_on(ReadingSession::start(device, model, Readout::Score, options, clock))?;
        Ok(Self { session, direction, length_penalty })
    }

    /// Scores `text` as the output for `given`: a source, or a prompt that may be empty.
    pub fn score(&mut self, given: &str, text: &str) -> Result<Score> {
        Ok(self.score_all(&[(given, text)])?.remove(0))
    }

    /// The same for several pairs together, which is much faster than one at a time.
    pub fn score_all(&mut self, pairs: &[(impl AsRef<str> + Sync, impl AsRef<str> + Sync)]) -> Result<Vec<Score>> {
        let answers = block_on(
            self.session
                .run(pairs, |codec, (given, text)| reading(codec, &self.direction, given.as_ref(), text.as_ref())),
        )?;
        let codec = self.session.codec();
        let forced = codec.generation.first_token.filter(|_| codec.max_source.is_some()).map(|token| (token, 0.0));
        let score = |words: &[u32], text: &str| {
            let asked = self.session.candidates(words)?.iter().map(|candidate| (candidate.token, candidate.value));
            let (output_ids, token_log_probs): (Vec<u32>, Vec<f32>) = forced.into_iter().chain(asked).unzip();
            let log_prob = token_log_probs.iter().fold(0.0, |sum, part| sum + part);
            let score =
                (!output_ids.is_empty()).then(|| log_prob / (output_ids.len() as f32).powf(self.length_penalty));
            Ok(Score { text: text.to_owned(), output_ids, score, log_prob, token_log_probs })
        };
        answers.iter().zip(pairs).map(|((_, words), (_, text))| score(words, text.as_ref())).collect()
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        self.session.stats()
    }
}
