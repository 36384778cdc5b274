use std::{
    collections::VecDeque,
    fmt,
    sync::mpsc,
    time::{Duration, Instant},
};

use serde::Serialize;

use super::{
    Options, Translation,
    loading::{self, Loaded, Task},
    queue::Queue,
    tuning_file,
};
use crate::{Device, DeviceChoice, Error, Precision, Result, engine::Engine, graph::Contents};

/// A model loaded on a device. Lines are split into sentences, which are translated in batches.
pub struct Translator {
    pub(crate) task: Task,
    pub(crate) engine: Engine,
    device: Device,
    loading: Duration,
    working: Duration,
}

/// What a [`Translator`] has done so far.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The device's name.
    pub device: String,
    /// The time to load the model and compile shaders.
    pub load_seconds: f64,
    /// The rest of the time spent translating.
    pub seconds: f64,
    /// Tokens really decoded, end tokens included. A repeated sentence counts once.
    pub output_tokens: u64,
    /// `output_tokens` over `seconds`.
    pub tokens_per_second: f64,
    /// The size of all tensors, in MiB.
    pub device_mb: u64,
    /// The size of the weight matrices, in MiB.
    pub weights_mb: u64,
    /// The most sentences in flight.
    pub batch: usize,
    /// Runs of the decoder.
    pub steps: u64,
    /// On a GPU, the dispatches in one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatches_per_step: Option<usize>,
    /// On a GPU, how often the host waited for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readbacks: Option<u64>,
    /// Rows that went through the decoder, as the device counted them.
    pub rows_computed: u64,
    /// Those of them that finished sentences needed.
    pub rows_needed: u64,
}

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
        let start = Instant::now();
        let mut device = pollster::block_on(options.device.open())?;
        if let Device::Gpu(gpu) = device {
            let mut gpu = *gpu;
            if !matches!(options.device, DeviceChoice::Given(_)) {
                gpu = tuning_file::apply(gpu);
            }
            device = if options.precision == Precision::F32 { gpu } else { gpu.with_matrix_units() }.into();
        }
        let Loaded { task, model, tensors, settings } = loading::load(options)?;
        let engine = pollster::block_on(Engine::load(&device, &model, &tensors, &settings))?;
        Ok(Self { task, engine, device, loading: start.elapsed(), working: Duration::ZERO })
    }

    /// The model's hub id or folder.
    pub fn model(&self) -> &str {
        &self.task.model_name
    }

    /// Where it runs.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Translates text of any length, and keeps its line breaks.
    ///
    /// A line that reaches the most tokens allowed is logged as a warning; [`Translation`] has a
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
    pub fn translate_lines(&mut self, lines: impl IntoIterator<Item: Into<String>>) -> Result<Vec<Translation>> {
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
        output: impl FnMut(T, Result<Translation>) -> Result<(), E>,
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
        mut output: impl FnMut(T, Result<Translation>) -> Result<(), E>,
    ) -> Result<(), E> {
        let start = Instant::now();
        let (mut queue, mut tags, mut open) = (Queue::default(), VecDeque::new(), true);
        let Self { task, engine, .. } = self;
        // An earlier call may have failed with sentences in flight.
        engine.clear();
        while open || !queue.is_empty() {
            while open && queue.has_room(engine) && !queue.has_failed() {
                match input(queue.is_empty()) {
                    Next::Line(tag, line) => {
                        tags.push_back(tag);
                        queue.push(line, task, engine);
                    }
                    Next::NotYet => break,
                    Next::End => open = false,
                }
            }
            if engine.unfinished() > 0 {
                queue.answer(engine.advance()?);
            }
            while let Some(translation) = queue.pop(task) {
                output(tags.pop_front().expect("each line has a tag"), translation)?;
            }
        }
        self.working += start.elapsed();
        Ok(())
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        let Engine { executor, counters, parts, .. } = &self.engine;
        let seconds = self.working.saturating_sub(executor.compile_time()).as_secs_f64();
        let mebibytes = |only_weights: bool| {
            let tensors = executor.graph().tensors().map(|(_, tensor)| tensor);
            let counted = tensors.filter(|tensor| !only_weights || matches!(tensor.contents, Contents::Weights(..)));
            counted.map(|tensor| tensor.bytes()).sum::<u64>().div_ceil(1 << 20)
        };
        Stats {
            device: self.device.to_string(),
            load_seconds: (self.loading + executor.compile_time()).as_secs_f64(),
            seconds,
            output_tokens: counters.output_tokens,
            tokens_per_second: counters.output_tokens as f64 / seconds.max(f64::MIN_POSITIVE),
            device_mb: mebibytes(false),
            weights_mb: mebibytes(true),
            batch: self.engine.batch(),
            steps: counters.steps,
            dispatches_per_step: executor.dispatches(parts.step),
            readbacks: self.device.class().map(|_| counters.readbacks),
            rows_computed: counters.rows_computed,
            rows_needed: counters.rows_needed,
        }
    }
}

impl fmt::Debug for Translator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Translator({} on {})", self.model(), self.device)
    }
}
