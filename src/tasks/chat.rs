use super::{Generated, Options, Stats, decoding::Decoding, job::Job};
use crate::{Error, Result, checkpoint::Checkpoint, text::ChatTemplate};

/// A conversation with a model that has a chat template. Earlier turns stay in the cache.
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
    pub(crate) decoding: Decoding,
    template: ChatTemplate,
    messages: Messages,
}

/// Each message's role, and its text with the names of control tokens escaped.
type Messages = Vec<(&'static str, String)>;

impl Chat {
    /// Loads the model that the options name, else SmolLM2-135M-Instruct.
    pub fn new(options: &Options) -> Result<Self> {
        let template = |checkpoint: &Checkpoint| {
            let missing = || Error::Options(format!("{} has no chat template; use `generate`", checkpoint.name));
            ChatTemplate::read(checkpoint)?.ok_or_else(missing)
        };
        let (decoding, template) = Decoding::load(options, Job::Chat, template)?;
        let messages = options.system.iter().map(|text| ("system", decoding.task.tokenizer.escape(text))).collect();
        Ok(Self { decoding, template, messages })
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
        let (mut messages, prompt) = self.with_message(message)?;
        let order =
            |decoding: &Decoding| decoding.order("the conversation", decoding.task.encode_marked_up(&prompt)?, true);
        let answer = self.decoding.stream(order, on_text)?;
        messages.push(("assistant", self.decoding.task.tokenizer.escape(&answer.text)));
        self.messages = messages;
        Ok(answer)
    }

    /// The conversation with one more message, and its prompt.
    pub(crate) fn with_message(&self, message: &str) -> Result<(Messages, String)> {
        let messages = [&self.messages[..], &[("user", self.decoding.task.tokenizer.escape(message))]].concat();
        self.template.render(&messages).map(|prompt| (messages, prompt))
    }

    /// Forgets all but the system message.
    pub fn reset(&mut self) {
        self.messages.retain(|(role, _)| *role == "system");
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        self.decoding.stats()
    }
}
