use crate::{
    Device, Embedder, Executor, Generated, Generator, Options, Result, Session, Stats, Translator,
    checkpoint::Checkpoint,
    engine::Counters,
    future::block_on,
    model::Family,
    session::{Model, Task},
};

/// Any model, loaded for the task that it is made for, to be looked into.
#[derive(Debug)]
pub struct Subject(Loaded);

#[derive(Debug)]
enum Loaded {
    Translator(Translator),
    Generator(Box<Generator>),
    Embedder(Box<Embedder>),
}

/// What every task has on its device.
pub(super) struct Parts<'a> {
    pub device: &'a Device,
    pub model: &'a Model,
    pub executor: &'a mut Executor,
    pub counters: Counters,
}

impl Subject {
    /// It translates if the options name a language or the model can do nothing else, embeds if the
    /// model has no decoder, and otherwise generates.
    pub fn load(options: &Options) -> Result<Self> {
        let family = async |checkpoint: &Checkpoint| Family::of(&checkpoint.config().await?);
        let model = options.model.as_ref().filter(|_| options.from.is_none() && options.to.is_none());
        let family = model.map(|model| block_on(options.finder().read(model, family))).transpose()?;
        let fits = |task: &Task| family.is_some_and(|family| task.check("", family).is_ok());
        Ok(Self(match [Task::Generate, Task::Embed].into_iter().find(fits) {
            Some(Task::Generate) => Loaded::Generator(Box::new(Generator::new(options)?)),
            Some(_) => Loaded::Embedder(Box::new(Embedder::new(options)?)),
            None => Loaded::Translator(block_on(Translator::load(options, false))?),
        }))
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        match &self.0 {
            Loaded::Translator(translator) => translator.stats(),
            Loaded::Generator(generator) => generator.stats(),
            Loaded::Embedder(embedder) => embedder.stats(),
        }
    }

    /// Does its task on each line, a step at a time, so that the host knows each step's rows.
    pub(super) fn run(&mut self, lines: &[String]) -> Result<Vec<Generated>> {
        if let Some(session) = self.session() {
            session.engine.step_singly();
        }
        match &mut self.0 {
            Loaded::Translator(translator) => translator.translate_lines(lines),
            Loaded::Generator(generator) => generator.generate_all(lines),
            Loaded::Embedder(embedder) => embedder.embed_all(lines).map(|_| Vec::new()),
        }
    }

    /// Makes each line one input, with the prefix that the languages call for.
    pub(super) fn skip_text_handling(&mut self) {
        if let Loaded::Translator(translator) = &mut self.0 {
            std::sync::Arc::make_mut(&mut translator.route)[0].raw = true;
        }
    }

    /// Unless it has no decoder.
    pub(super) fn session(&mut self) -> Option<&mut Session> {
        match &mut self.0 {
            Loaded::Translator(translator) => Some(&mut translator.sessions[0]),
            Loaded::Generator(generator) => Some(&mut generator.0.session),
            Loaded::Embedder(_) => None,
        }
    }

    pub(super) fn parts(&mut self) -> Parts<'_> {
        let Session { device, model, engine, .. } = match &mut self.0 {
            Loaded::Translator(translator) => &mut translator.sessions[0],
            Loaded::Generator(generator) => &mut generator.0.session,
            Loaded::Embedder(embedder) => {
                let crate::session::ReadingSession { device, model, reader, .. } = &mut embedder.session;
                return Parts { device, model, counters: reader.counters, executor: &mut reader.executor };
            }
        };
        Parts { device, model, counters: engine.counters, executor: &mut engine.executor }
    }
}
