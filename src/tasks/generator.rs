use super::writing::Writing;
use crate::{
    Error, Generated, Options, Result, Search, Stats,
    future::block_on,
    session::{Request, Task},
};

/// Continues a prompt, or with an encoder-decoder such as Flan-T5 answers it.
///
/// ```
/// use shadelate::{Generator, Options};
///
/// let options = Options { max_tokens: Some(12), ..Options::default() };
/// # let options = Options { model: Some("tests/fixtures/gpt2".into()), ..options };
/// println!("{}", Generator::new(&options)?.generate("The dog barked, and")?.text);
/// # Ok::<(), shadelate::Error>(())
/// ```
#[derive(Debug)]
pub struct Generator(pub(crate) Writing);

impl Generator {
    /// Loads the model that the options name, else GPT-2.
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self(block_on(Writing::load(options, Task::Generate, async |_| Ok(())))?.0))
    }

    fn request(&self, prompt: &str) -> Result<Request> {
        self.0.request("the prompt", self.0.codec().encode("", prompt)?, true)
    }

    /// What the model writes after `prompt`.
    pub fn generate(&mut self, prompt: &str) -> Result<Generated> {
        Ok(self.generate_all(&[prompt])?.remove(0))
    }

    /// The same for several prompts together, which is faster than one at a time.
    pub fn generate_all(&mut self, prompts: &[impl AsRef<str>]) -> Result<Vec<Generated>> {
        self.0.run_all(prompts.iter().map(|prompt| self.request(prompt.as_ref())).collect::<Result<_>>()?)
    }

    /// Also hands the text to `on_text` as it comes, in whole characters; after a beam search, all
    /// at once. An error from `on_text` stops it.
    pub fn stream<E: From<Error>>(
        &mut self,
        prompt: &str,
        on_text: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<Generated, E> {
        let request = self.request(prompt)?;
        block_on(self.0.stream(request, on_text))
    }

    /// Changes the search for the calls that follow. No weights are loaded again.
    pub fn set_search(&mut self, search: &Search) -> Result<()> {
        self.0.set_search(search)
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        self.0.session.stats()
    }
}
