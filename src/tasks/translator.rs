use std::{
    collections::VecDeque,
    sync::mpsc,
    time::{Duration, Instant},
};

use super::{Generated, Options, Stats, decoding::Decoding, job::Job, queue::Queue};
use crate::{Device, Error, Result};

/// A model loaded on a device. Lines are split into sentences, which are translated in batches.
#[derive(Debug)]
pub struct Translator(pub(crate) Decoding);

/// What [`Translator::run`] gets when it asks for input.
enum Next<T> {
    Line(T, Result<String>),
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
        Ok(Self(Decoding::load(options, Job::Translate, |_| Ok(()))?.0))
    }

    /// The model's hub id or folder.
    pub fn model(&self) -> &str {
        &self.0.task.model_name
    }

    /// Where it runs.
    pub fn device(&self) -> &Device {
        &self.0.meter.device
    }

    /// Translates text of any length, and keeps its line breaks.
    ///
    /// A line that reaches the most tokens allowed is logged as a warning; [`Generated`] has a
    /// flag for it.
    pub fn translate(&mut self, text: &str) -> Result<String> {
        let mut translated = String::new();
        let lines = self.translate_lines(text.lines())?;
        for (number, (line, translation)) in (1..).zip(text.split_inclusive('\n').zip(lines)) {
            if translation.hit_limit {
                log::warn!("line {number} reached the most tokens allowed, and may be incomplete");
            }
            translated += &translation.text;
            translated += &line[line.lines().next().map_or(0, str::len)..];
        }
        Ok(translated)
    }

    /// Translates lines together, which is much faster than one at a time.
    pub fn translate_lines(&mut self, lines: impl IntoIterator<Item: Into<String>>) -> Result<Vec<Generated>> {
        let (mut lines, mut translations) = (lines.into_iter(), Vec::new());
        let input = |_| lines.next().map_or(Next::End, |line| Next::Line((), Ok(line.into())));
        self.run(input, |(), translation| translation.map(|translation| translations.push(translation)))?;
        Ok(translations)
    }

    /// Translates lines as they come, in memory that does not grow with their number.
    ///
    /// `lines` is read on a thread of its own, so a line is answered even if the next is slow to
    /// come. Each carries a tag of the caller's. `output` gets the tags in order, each with its
    /// translation or its error, and the first error that it returns ends the stream.
    pub fn translate_stream<T: Send + 'static, E: From<Error>>(
        &mut self,
        lines: impl Iterator<Item = (T, Result<String>)> + Send + 'static,
        output: impl FnMut(T, Result<Generated>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (sender, receiver) = mpsc::sync_channel(256);
        // It is not joined, since it may be waiting for input that never comes.
        std::thread::spawn(move || lines.map(|line| sender.send(line)).all(|sent| sent.is_ok()));
        let mut flowing = false;
        let input = |idle: bool| {
            // While lines keep coming, a moment's patience lets a file fill a batch.
            let patience = if idle { Duration::MAX } else { Duration::from_micros(if flowing { 500 } else { 0 }) };
            let received = receiver.recv_timeout(patience);
            flowing = received.is_ok();
            match received {
                Ok((tag, line)) => Next::Line(tag, line),
                Err(mpsc::RecvTimeoutError::Timeout) => Next::NotYet,
                Err(mpsc::RecvTimeoutError::Disconnected) => Next::End,
            }
        };
        self.run(input, output)
    }

    /// `input` is told whether there is nothing else to do, so that it may block.
    fn run<T, E: From<Error>>(
        &mut self,
        mut input: impl FnMut(bool) -> Next<T>,
        mut output: impl FnMut(T, Result<Generated>) -> Result<(), E>,
    ) -> Result<(), E> {
        let start = Instant::now();
        let (mut queue, mut tags, mut open) = (Queue::default(), VecDeque::new(), true);
        let decoding = &mut self.0;
        // An earlier call may have failed with sentences in flight.
        decoding.engine.clear();
        while open || !queue.is_empty() {
            while open && queue.has_room(&decoding.engine) && !queue.has_failed() {
                match input(queue.is_empty()) {
                    Next::Line(tag, line) => {
                        tags.push_back(tag);
                        queue.push(line, decoding);
                    }
                    Next::NotYet => break,
                    Next::End => open = false,
                }
            }
            if decoding.engine.unfinished() > 0 {
                queue.answer(decoding.engine.advance()?, decoding);
            }
            while let Some(translation) = queue.pop(decoding) {
                output(tags.pop_front().expect("each line has a tag"), translation)?;
            }
        }
        decoding.meter.worked_since(start);
        Ok(())
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }
}
