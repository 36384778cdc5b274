use std::sync::atomic::{AtomicU64, Ordering};

use serde::Deserialize;
use serde_json::Value;

use super::loading;
use crate::{
    Error, Options, Result, Stats,
    checkpoint::{Checkpoint, Config, damaged},
    engine::{Question, Reading},
    future::block_on,
    graph::Pooling,
    model::Readout,
    session::{ReadingSession, Task, refuse_classifier},
};

/// Makes one vector of each text: cut, pooled and normalised as sentence-transformers does it.
///
/// ```
/// use shadelate::{Embedder, Options};
///
/// let options = Options::default();
/// # let options = Options { model: Some("tests/fixtures/bert".into()), ..options };
/// let vectors = Embedder::new(&options)?.embed_all(&["The dog barked.", "A puppy was loud."])?;
/// let likeness: f32 = vectors[0].iter().zip(&vectors[1]).map(|(a, b)| a * b).sum();
/// # Ok::<(), shadelate::Error>(())
/// ```
#[derive(Debug)]
pub struct Embedder {
    pub(crate) session: ReadingSession,
    steps: Steps,
    truncated: u64,
}

/// What sentence-transformers does around the model. A plain BERT gets the mean of its tokens.
#[derive(Debug, Clone, Copy, Default)]
struct Steps {
    lowercase: bool,
    /// With the control tokens. A longer text loses its end, or its start if `keeps_end`.
    max_tokens: Option<usize>,
    keeps_end: bool,
    /// None unless the checkpoint was made for embedding.
    mode: Option<Mode>,
    normalise: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    #[serde(alias = "mean_tokens")]
    Mean,
    #[serde(alias = "max_tokens")]
    Max,
    #[serde(alias = "cls_token")]
    Cls,
    Lasttoken,
    MeanSqrtLenTokens,
}

impl Steps {
    async fn read(checkpoint: &Checkpoint) -> Result<Self> {
        #[derive(Deserialize)]
        struct Module {
            path: String,
            r#type: String,
        }
        let tokenizer = checkpoint.optional_config("tokenizer_config.json").await?;
        let mut steps = Self {
            // With no limit, it is a number too large for any integer.
            max_tokens: tokenizer.get::<f64>("model_max_length")?.map(|length| length as usize),
            keeps_end: tokenizer.get::<String>("truncation_side")?.is_some_and(|side| side == "left"),
            ..Self::default()
        };
        let Some(file) = checkpoint.find("modules.json").await? else { return Ok(steps) };
        let modules: Vec<Module> = serde_json::from_str(&file.text()).map_err(|error| damaged(&file.path, error))?;
        checkpoint
            .optional_config("config_sentence_transformers.json")
            .await?
            .refuse_unless("default_prompt_name", &Value::Null)?;
        let transformer = checkpoint.optional_config("sentence_bert_config.json").await?;
        steps.lowercase = transformer.or("do_lower_case", false)?;
        steps.max_tokens = transformer.get("max_seq_length")?.or(steps.max_tokens);

        for Module { path, r#type } in modules {
            match r#type.rsplit('.').next() {
                Some("Transformer") if path.is_empty() => {}
                Some("Normalize") => steps.normalise = true,
                Some("Pooling") if path.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => {
                    let pooling = Config::read(&checkpoint.require(&format!("{path}/config.json")).await?)?;
                    steps.mode = Some(Mode::read(&pooling)?);
                }
                _ => {
                    return Err(Error::Unsupported(format!(
                        "{}: the module {type} in {path:?} is not supported",
                        file.path.display()
                    )));
                }
            }
        }
        Ok(steps)
    }
}

impl Mode {
    /// Published files have a flag for each mode, and newer ones the name of one.
    fn read(config: &Config) -> Result<Self> {
        let flagged = config.values.iter().filter(|(_, value)| **value == true);
        let flagged: Vec<&str> = flagged.filter_map(|(key, _)| key.strip_prefix("pooling_mode_")).collect();
        let name = config.get("pooling_mode")?.unwrap_or_else(|| Value::from(flagged.join(" and ")));
        Self::deserialize(&name).map_err(|_| Error::Unsupported(format!("pooling by {name} is not supported")))
    }
}

impl Embedder {
    /// Loads the model that the options name, else all-MiniLM-L6-v2.
    pub fn new(options: &Options) -> Result<Self> {
        block_on(Self::new_async(options))
    }

    /// The same without blocking, as far as the options' store does not block.
    pub async fn new_async(options: &Options) -> Result<Self> {
        let (device, clock) = loading::open_device(options).await?;
        let loading::Loaded { model, more: steps, .. } = loading::load_with(options, Task::Embed, async |checkpoint| {
            let steps = Steps::read(checkpoint).await?;
            // Some models for embedding started as classifiers, and kept that name.
            if steps.mode.is_none() && !options.raw {
                refuse_classifier(&checkpoint.name, &checkpoint.config().await?, Task::Embed)?;
            }
            Ok(steps)
        })
        .await?;
        let pooling = if steps.mode == Some(Mode::Max) { Pooling::Max } else { Pooling::Mean };
        let session = ReadingSession::start(device, model, Readout::Pooled(pooling), options, clock).await?;
        Ok(Self { session, steps, truncated: 0 })
    }

    /// The vector of one text.
    pub fn embed(&mut self, text: &str) -> Result<Vec<f32>> {
        Ok(self.embed_all(&[text])?.remove(0))
    }

    /// The same for several texts together, which is much faster than one at a time.
    pub fn embed_all(&mut self, texts: &[impl AsRef<str> + Sync]) -> Result<Vec<Vec<f32>>> {
        block_on(self.embed_all_async(texts))
    }

    /// The same without blocking. To stop it, use [`Options::cancel`] and await its end.
    pub async fn embed_all_async(&mut self, texts: &[impl AsRef<str> + Sync]) -> Result<Vec<Vec<f32>>> {
        let Steps { lowercase, keeps_end, normalise, .. } = self.steps;
        let (mode, most, truncated) = (self.steps.mode.unwrap_or_default(), self.max_tokens(), AtomicU64::new(0));
        let answers = self
            .session
            .run(texts, |codec, text| {
                let text = text.as_ref().trim();
                let mut source =
                    if lowercase { codec.encode("", &text.to_lowercase()) } else { codec.encode("", text) }?;
                if source.len() > most {
                    let (excess, words) =
                        (source.len() - most, codec.frame.before.len()..source.len() - codec.frame.after.len());
                    let start = if keeps_end { words.start } else { words.end - excess };
                    source.drain(start..start + excess);
                    truncated.fetch_add(1, Ordering::Relaxed);
                }
                let positions = match (mode, source.len()) {
                    (_, 0) => return Err(Error::Input("the text has no tokens".into())),
                    (Mode::Cls, _) => 0..1,
                    (Mode::Lasttoken, length) => length - 1..length,
                    (_, length) => 0..length,
                };
                Ok(Reading { source, target: Vec::new(), questions: vec![Question { positions, token: None }] })
            })
            .await?;
        self.truncated += truncated.into_inner();
        let vector = |(reading, words): (Reading, Vec<u32>)| {
            let mut vector: Vec<f32> = bytemuck::cast_vec(words);
            let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt();
            let factor = match mode {
                _ if normalise => 1.0 / length.max(1e-12),
                Mode::MeanSqrtLenTokens => (reading.source.len() as f32).sqrt(),
                _ => 1.0,
            };
            vector.iter_mut().for_each(|x| *x *= factor);
            self.session.expect_finite(length.is_finite()).map(|()| vector)
        };
        answers.into_iter().map(vector).collect()
    }

    /// The most tokens that it reads of a text, control tokens included.
    pub fn max_tokens(&self) -> usize {
        let (most, frame) = (self.session.reader.capacity.max_source, &self.session.codec().frame);
        self.steps.max_tokens.unwrap_or(most).min(most).max(frame.before.len() + frame.after.len())
    }

    /// How many texts so far were longer than that, and were cut.
    pub fn truncated_texts(&self) -> u64 {
        self.truncated
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        self.session.stats()
    }
}
