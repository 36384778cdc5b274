use super::writing::Writing;
use crate::{
    Error, Generated, Options, Result, Search, Stats, checkpoint::Checkpoint, future::block_on, session::Task,
    text::ChatTemplate,
};

/// A conversation with a model that has a chat template. Earlier turns stay in the prefix cache.
///
/// When it outgrows the model's context, its oldest turns are dropped, and a warning is logged.
///
/// ```
/// use shadelate::{Chat, Options};
///
/// let options = Options::default();
/// # let options = Options { model: Some("tests/fixtures/llama".into()), ..options };
/// # let options = Options { max_tokens: Some(2), ..options };
/// let mut chat = Chat::new(&options)?;
/// println!("{}", chat.send("Name a bird.")?.text);
/// println!("{}", chat.send("Another?")?.text);
/// # Ok::<(), shadelate::Error>(())
/// ```
#[derive(Debug)]
pub struct Chat {
    pub(crate) writing: Writing,
    template: ChatTemplate,
    messages: Messages,
    dropped_turns: usize,
}

/// Each message's role, and its text with the names of control tokens escaped.
type Messages = Vec<(&'static str, String)>;

impl Chat {
    /// Loads the model that the options name, else SmolLM2-135M-Instruct.
    pub fn new(options: &Options) -> Result<Self> {
        block_on(Self::new_async(options))
    }

    /// The same without blocking, as far as the options' store does not block.
    pub async fn new_async(options: &Options) -> Result<Self> {
        let template = async |checkpoint: &Checkpoint| {
            let missing = || Error::Options(format!("{} has no chat template; use `generate`", checkpoint.name));
            ChatTemplate::read(checkpoint).await?.ok_or_else(missing)
        };
        let (writing, template) = Writing::load(options, Task::Chat, template).await?;
        let messages = options.system.iter().map(|text| ("system", writing.codec().tokenizer.escape(text))).collect();
        Ok(Self { writing, template, messages, dropped_turns: 0 })
    }

    /// The answer to the user's next message. After an error, the conversation is as it was.
    pub fn send(&mut self, message: &str) -> Result<Generated> {
        self.stream(message, |_| Ok(()))
    }

    /// Also hands the answer to `on_text`, as [`Generator::stream`](super::Generator::stream) does.
    pub fn stream<E: From<Error>>(
        &mut self,
        message: &str,
        on_text: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<Generated, E> {
        block_on(self.stream_async(message, on_text))
    }

    /// The same without blocking. To stop it, use [`Options::cancel`] and await its end.
    pub async fn stream_async<E: From<Error>>(
        &mut self,
        message: &str,
        on_text: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<Generated, E> {
        let (mut dropped, most) = (0, self.writing.settings.most_prompt_tokens());
        let (mut messages, mut prompt) = self.with_message(message, 0)?;
        if prompt.len() > most {
            // All that is kept must be read again, so it makes room for several turns at once.
            let is_long =
                |&turns: &usize| self.with_message(message, turns).is_ok_and(|(_, it)| it.len() > most * 3 / 4);
            let turns = self.messages.iter().filter(|(role, _)| *role == "user").count();
            dropped = (0..turns).collect::<Vec<_>>().partition_point(is_long);
            (messages, prompt) = self.with_message(message, dropped)?;
        }
        let request = self.writing.request("the conversation", prompt, true)?;
        if dropped > 0 {
            let turns = if dropped == 1 { "turn is".into() } else { format!("{dropped} turns are") };
            log::warn!("the conversation has outgrown the model's context, so its oldest {turns} dropped");
        }
        let answer = self.writing.stream(request, on_text).await?;
        messages.push(("assistant", self.writing.codec().tokenizer.escape(&answer.text)));
        (self.messages, self.dropped_turns) = (messages, self.dropped_turns + dropped);
        Ok(answer)
    }

    /// The conversation with one more message and without so many of its oldest turns, and its prompt.
    pub(crate) fn with_message(&self, message: &str, dropped: usize) -> Result<(Messages, Vec<u32>)> {
        let codec = self.writing.codec();
        let (system, turns) = self.messages.split_at(self.messages.partition_point(|(role, _)| *role == "system"));
        let messages = [system, &turns[2 * dropped..], &[("user", codec.tokenizer.escape(message))]].concat();
        let prompt = codec.encode_marked_up(&self.template.render(&messages)?)?;
        Ok((messages, prompt))
    }

    /// How many turns, each a message and its answer, were dropped so far for want of room.
    pub fn dropped_turns(&self) -> usize {
        self.dropped_turns
    }

    /// Forgets all but the system message.
    pub fn reset(&mut self) {
        self.messages.retain(|(role, _)| *role == "system");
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
