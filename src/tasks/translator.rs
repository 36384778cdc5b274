use std::{
    collections::VecDeque,
    sync::{Arc, mpsc},
    time::Duration,
};

use super::{
    driver::Driver,
    loading::{self, Loaded},
};
use crate::{
    Cancel, Device, Error, Generated, Options, Result, Search, Session, Stats,
    document::{Document, Format},
    future::block_on,
    prose::Protection,
    session::Task,
    translate::{Leg, choice::first_half, opus_mt},
};

/// How long an idle stream waits for a line before it looks whether it is cancelled.
const IDLE_WAIT: Duration = Duration::from_millis(100);

/// A model loaded on a device. Lines are split into sentences, which are translated in batches.
///
/// A pair of languages that has no model goes through English, with a model for each half.
#[derive(Debug)]
pub struct Translator {
    /// Each model that a text goes through, in turn.
    pub(crate) route: Arc<[Leg]>,
    pub(crate) sessions: Vec<Session>,
    name: String,
    cancel: Cancel,
}

/// What [`Translator::run`] gets when it asks for input.
enum Next<T> {
    Line(T, Result<Document>),
    NotYet,
    End,
}

impl Translator {
    /// Loads the best published model for a pair of language codes, downloading it if need be.
    pub fn new(from: &str, to: &str) -> Result<Self> {
        Self::with_options(&Options::pair(from, to))
    }

    /// Loads the model that the options name or imply.
    pub fn with_options(options: &Options) -> Result<Self> {
        block_on(Self::with_options_async(options))
    }

    /// The same without blocking, as far as the options' store does not block.
    pub async fn with_options_async(options: &Options) -> Result<Self> {
        Self::load(options, true).await
    }

    pub(crate) async fn load(options: &Options, may_detour: bool) -> Result<Self> {
        // A bad pattern is found before anything is downloaded.
        Protection::new(&options.protect, options.glossary.clone())?;
        let (device, clock) = loading::open_device(options).await?;
        let build = async |options: &Options, Loaded { model, direction, .. }: Loaded| {
            let leg = Leg::new(Arc::clone(&model.codec), direction, options)?;
            let session = Session::start(device.clone(), model, &leg.settings, clock).await?;
            Ok((leg, session))
        };
        let load_one = async |options: &Options| build(options, loading::load(options, Task::Translate).await?).await;
        let load_half =
            async |half: &Options| load_one(&Options { memory: half.memory.map(|all| all / 2), ..half.clone() }).await;
        let route = match if may_detour { Some(loading::load_pair(options, &[]).await?) } else { None } {
            None => vec![load_one(options).await?],
            Some(Ok(loaded)) => vec![build(options, loaded).await?],
            Some(Err(detour)) => detour.load(load_half).await?.into(),
        };
        let (route, sessions): (Vec<Leg>, _) = route.into_iter().unzip();
        let names: Vec<&str> = route.iter().map(|leg| leg.codec.name.as_str()).collect();
        Ok(Self { name: names.join(" + "), route: route.into(), sessions, cancel: options.cancel.clone() })
    }

    /// The codes of English, and of the languages that have a listed model to it or from it.
    pub fn languages() -> impl Iterator<Item = &'static str> {
        std::iter::once("en").chain(opus_mt::rows().map(|row| row.code))
    }

    /// The model's hub id or folder. Through English, those of both models with ` + ` between them.
    pub fn model(&self) -> &str {
        &self.name
    }

    /// Where it runs.
    pub fn device(&self) -> &Device {
        &self.sessions[0].device
    }

    /// Changes the search for the calls that follow. No weights are loaded again.
    pub fn set_search(&mut self, search: &Search) -> Result<()> {
        let mut route = self.route.to_vec();
        for (index, leg) in route.iter_mut().enumerate() {
            let search = if index + 1 < self.sessions.len() { &first_half(search) } else { search };
            leg.settings = Leg::settings(&leg.codec, leg.raw, search)?;
        }
        self.sessions.iter_mut().zip(&route).for_each(|(session, leg)| session.seed(&leg.settings));
        self.route = route.into();
        Ok(())
    }

    /// Translates text of any length, and keeps its line breaks.
    ///
    /// Doubts are logged as warnings. [`translate_document`](Self::translate_document) returns them.
    pub fn translate(&mut self, text: &str) -> Result<String> {
        let translation = self.translate_document(Document::parse(text.to_owned(), Format::Text)?)?;
        translation.doubts.iter().for_each(|doubt| log::warn!("line {}: {}", doubt.line, doubt.message));
        Ok(translation.text)
    }

    /// Translates a document's prose, and leaves all else in it as it is.
    ///
    /// ```
    /// use shadelate::{Options, Translator, document::{Document, Format}};
    ///
    /// let options = Options::pair("en", "fr");
    /// # let options = Options { model: Some("tests/fixtures/marian-relu".into()), ..options };
    /// let page = Document::parse("<p>I bought a <b>red car</b>.</p>".into(), Format::Html)?;
    /// let french = Translator::with_options(&options)?.translate_document(page)?;
    /// assert!(french.text.contains("<b>"));
    /// # Ok::<(), shadelate::Error>(())
    /// ```
    pub fn translate_document(&mut self, document: Document) -> Result<Generated> {
        Ok(self.translate_all([document].into_iter())?.remove(0))
    }

    /// Translates lines together, which is much faster than one at a time.
    pub fn translate_lines(&mut self, lines: impl IntoIterator<Item: Into<String>>) -> Result<Vec<Generated>> {
        self.translate_all(lines.into_iter().map(|line| line.into().into()))
    }

    fn translate_all(&mut self, mut documents: impl Iterator<Item = Document>) -> Result<Vec<Generated>> {
        let mut translations = Vec::new();
        let input = |_| documents.next().map_or(Next::End, |document| Next::Line((), Ok(document)));
        let output = |(), translation: Result<_>| translation.map(|translation| translations.push(translation));
        block_on(self.run(input, |_, _| (), output))?;
        Ok(translations)
    }

    /// Translates lines or documents as they come, in memory that does not grow with their number.
    ///
    /// `lines` is read on a thread of its own, so a line is answered even if the next is slow to
    /// come. Each carries a tag of the caller's. `output` gets the tags in order, each with its
    /// translation or its error, and the first error that it returns ends the stream.
    pub fn translate_stream<T: Send + 'static, E: From<Error>>(
        &mut self,
        lines: impl Iterator<Item = (T, Result<impl Into<Document> + Send + 'static>)> + Send + 'static,
        output: impl FnMut(T, Result<Generated>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (sender, receiver) = mpsc::sync_channel(16);
        // It is not joined, since it may be waiting for input that never comes.
        std::thread::spawn(move || lines.map(|line| sender.send(line)).all(|sent| sent.is_ok()));
        let mut flowing = false;
        let input = |idle: bool| {
            // While lines keep coming, a moment's patience lets a file fill a batch.
            let patience = if idle { IDLE_WAIT } else { Duration::from_micros(if flowing { 500 } else { 0 }) };
            let received = receiver.recv_timeout(patience);
            flowing = received.is_ok();
            match received {
                Ok((tag, line)) => Next::Line(tag, line.map(Into::into)),
                Err(mpsc::RecvTimeoutError::Timeout) => Next::NotYet,
                Err(mpsc::RecvTimeoutError::Disconnected) => Next::End,
            }
        };
        block_on(self.run(input, |_, _| (), output))
    }

    /// Translates the documents that `next` gives, without blocking. It ends when all are done and `next` has none.
    ///
    /// `next` is asked again after each step, so a late document joins the running batch. `on_progress` then hears
    /// of the oldest document, with the share of it that is done. Tags and `output` are as in
    /// [`translate_stream`](Self::translate_stream). To stop it, use [`Options::cancel`] and await its end.
    pub async fn translate_async<T, E: From<Error>>(
        &mut self,
        mut next: impl FnMut() -> Option<(T, Result<Document>)>,
        on_progress: impl FnMut(&T, f32),
        output: impl FnMut(T, Result<Generated>) -> Result<(), E>,
    ) -> Result<(), E> {
        let input = |is_idle| match next() {
            Some((tag, document)) => Next::Line(tag, document),
            None if is_idle => Next::End,
            None => Next::NotYet,
        };
        self.run(input, on_progress, output).await
    }

    /// `input` is told whether there is nothing else to do, so that it may block.
    async fn run<T, E: From<Error>>(
        &mut self,
        mut input: impl FnMut(bool) -> Next<T>,
        mut on_progress: impl FnMut(&T, f32),
        mut output: impl FnMut(T, Result<Generated>) -> Result<(), E>,
    ) -> Result<(), E> {
        let started = self.sessions[0].clock.start();
        let (mut driver, mut tags, mut open) =
            (Driver::new(Arc::clone(&self.route), &mut self.sessions), VecDeque::new(), true);
        while open || !driver.is_empty() {
            while open && driver.has_room() {
                match input(driver.is_empty()) {
                    Next::Line(tag, line) => {
                        tags.push_back(tag);
                        driver.push(line);
                    }
                    Next::NotYet => break,
                    Next::End => open = false,
                }
            }
            self.cancel.check()?;
            driver.step().await?;
            while let Some(translation) = driver.pop() {
                output(tags.pop_front().expect("each line has a tag"), translation)?;
            }
            tags.front().into_iter().for_each(|oldest| on_progress(oldest, driver.progress()));
        }
        self.sessions[0].clock.stop(started);
        Ok(())
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        let all = self.sessions.iter().map(Session::stats);
        Stats { model: self.name.clone(), ..all.reduce(Stats::followed_by).expect("a route has a model") }
    }
}
