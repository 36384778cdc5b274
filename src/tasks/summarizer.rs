use super::{Generated, Options, Stats, decoding::Decoding, job::Job};
use crate::{Error, Result, text::cut_to_fit};

/// Summarises text with BART or T5.
///
/// ```
/// use shadelate::{Options, Summarizer};
///
/// let options = Options::default();
/// # let options = Options { model: Some("tests/fixtures/bart".into()), ..options };
/// # let article = "the dog sees a cat.";
/// println!("{}", Summarizer::new(&options)?.summarize(article)?.text);
/// # Ok::<(), shadelate::Error>(())
/// ```
#[derive(Debug)]
pub struct Summarizer(pub(crate) Decoding);

impl Summarizer {
    /// Loads the model that the options name, else bart-large-cnn.
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self(Decoding::load(options, Job::Summarize, |_| Ok(()))?.0))
    }

    /// Text too long for the model is cut into parts, whose summaries each get a line. With
    /// [`Options::raw`] it is refused.
    pub fn summarize(&mut self, text: &str) -> Result<Generated> {
        if text.trim().is_empty() {
            return Err(Error::Input("there is no text to summarize".into()));
        }
        let summaries = self.0.run_all(|decoding| {
            let encode = |text: &str| decoding.task.encode(&decoding.task.prefix, text);
            let fits = |text: &str| Ok(encode(text)?.len() <= decoding.engine.layout().max_source);
            let parts = if decoding.task.raw { vec![text] } else { cut_to_fit(text.trim(), &fits)? };
            let parts = parts.into_iter().filter(|part| !part.is_empty()).enumerate();
            parts.map(|(index, part)| decoding.order("the text", encode(part)?, index == 0)).collect()
        })?;
        Ok(Generated::combine(&summaries.iter().collect::<Vec<_>>()))
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }
}
