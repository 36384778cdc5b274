//! Made-up requests for a generated model, and an engine that runs them.

use fastrand::Rng;
use web_time::Instant;

use crate::{
    Device, Error, Result,
    engine::{Budget, Engine, Request, Shape},
    future::yield_now,
    graph::search::Rules,
    model::{Decoding, Recipe},
};

/// The tokens of a source, a prompt or an output.
const LENGTHS: std::ops::RangeInclusive<usize> = 10..=50;

/// Translation has four beams. A decoder alone is greedy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Workload {
    pub batch: usize,
    /// The tokens of each prompt, if they are not those of a sentence.
    pub prompt: Option<usize>,
}

impl Workload {
    fn decoding(recipe: &Recipe) -> Decoding {
        Decoding { beams: if recipe.model.encoder.is_some() { 4 } else { 1 }, ..Decoding::default() }
    }

    /// It shares the weights of an `earlier` engine.
    pub async fn engine(self, device: &Device, recipe: &Recipe, earlier: Option<&mut Engine>) -> Result<Engine> {
        let prompt = if recipe.model.encoder.is_some() { 1 } else { self.prompt.unwrap_or(*LENGTHS.end()) };
        let shape = Shape::new(Self::decoding(recipe), *LENGTHS.end(), Some(prompt));
        // With no end token, each output runs to its own limit.
        Engine::load(
            device,
            recipe,
            &Rules::default(),
            shape,
            Budget { batch: Some(self.batch), memory: None },
            earlier,
        )
        .await
    }

    /// Enough to fill the batch twice over. Each seed gives other tokens, but the same lengths.
    pub fn requests(self, recipe: &Recipe, seed: u64) -> Vec<Request> {
        let (mut lengths, mut tokens, has_encoder) =
            (Rng::with_seed(0), Rng::with_seed(seed), recipe.model.encoder.is_some());
        let request = |id| {
            let input = (0..self.prompt.unwrap_or(lengths.usize(LENGTHS))).map(|_| tokens.u32(..32_000)).collect();
            let (source, prompt) = if has_encoder { (input, vec![0]) } else { (Vec::new(), input) };
            Request {
                id,
                source,
                prompt,
                max_tokens: lengths.usize(LENGTHS),
                decoding: Self::decoding(recipe),
                ..Request::default()
            }
        };
        (0..2 * self.batch as u64).map(request).collect()
    }
}

/// The seconds that the requests take, without compiling shaders. Nothing, if the deadline comes first.
pub async fn run(engine: &mut Engine, requests: Vec<Request>, deadline: Instant) -> Result<Option<f64>> {
    let (start, compiled) = (Instant::now(), engine.executor.compile_time());
    requests.into_iter().for_each(|request| engine.push(request));
    while engine.unfinished() > 0 {
        if Instant::now() > deadline {
            return Ok(None);
        }
        yield_now().await;
        if engine.step().await?.iter().any(|(_, results)| results.is_none()) {
            return Err(Error::NotFinite("a generated model".into()));
        }
    }
    Ok(Some(start.elapsed().saturating_sub(engine.executor.compile_time() - compiled).as_secs_f64()))
}
