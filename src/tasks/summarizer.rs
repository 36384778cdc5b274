use super::writing::Writing;
use crate::{Error, Generated, Options, Result, Search, Stats, future::block_on, session::Task, text::cut_to_fit};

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
pub struct Summarizer {
    pub(crate) writing: Writing,
    raw: bool,
}

impl Summarizer {
    /// Loads the model that the options name, else bart-large-cnn.
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { writing: block_on(Writing::load(options, Task::Summarize, async |_| Ok(())))?.0, raw: options.raw })
    }

    /// Text too long for the model is cut into parts, whose summaries each get a line. With
    /// [`Options::raw`] it is refused.
    pub fn summarize(&mut self, text: &str) -> Result<Generated> {
        if text.trim().is_empty() {
            return Err(Error::Input("there is no text to summarize".into()));
        }
        let codec = self.writing.codec();
        let encode = |text: &str| codec.encode(&codec.prefix, text);
        let fits = |text: &str| Ok(Some(encode(text)?.len()) <= codec.max_source);
        let parts = if self.raw { vec![text] } else { cut_to_fit(text.trim(), &fits)? };
        let parts = parts.into_iter().filter(|part| !part.is_empty()).enumerate();
        let requests = parts.map(|(index, part)| self.writing.request("the text", encode(part)?, index == 0));
        let summaries = self.writing.run_all(requests.collect::<Result<_>>()?)?;
        Ok(Generated::combine(&summaries.iter().collect::<Vec<_>>()))
    }

    /// Changes the search for the calls that follow. No weights are loaded again.
    pub fn set_search(&mut self, search: &Search) -> Result<()> {
        self.writing.set_search(search)
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        self.writing.session.stats()
    }
}
