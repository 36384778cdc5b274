//! From options to a device and a model: a folder, a hub id, or the best for a pair of languages.

use crate::{
    ByteSource, Device, Options, Result, Session,
    checkpoint::Checkpoint,
    model::Family,
    session::{Clock, Metadata, Model, Task, open_for_model},
    translate::{
        Direction,
        choice::{self, Detour},
    },
};

/// A model, and what else its task needs of the checkpoint.
pub struct Loaded<T = ()> {
    pub model: Model,
    pub direction: Direction,
    pub more: T,
}

/// The clock starts here, so that opening the device counts as loading.
pub async fn open_device(options: &Options) -> Result<(Device, Clock)> {
    let clock = Clock::new();
    Ok((open_for_model(options).await?, clock))
}

pub async fn load(options: &Options, task: Task) -> Result<Loaded> {
    load_with(options, task, async |_| Ok(())).await
}

pub async fn load_with<T>(
    options: &Options,
    task: Task,
    more: impl AsyncFn(&Checkpoint) -> Result<T>,
) -> Result<Loaded<T>> {
    find(options, task, false, async |checkpoint| read(checkpoint, options, task, &[], &more).await)
        .await?
        .map_err(Detour::refuse)
}

/// A pair's model, or if it has none the way through English. It shares the tokenizer of any of
/// `others` that is the same model.
pub async fn load_pair(options: &Options, others: &[Model]) -> Result<Result<Loaded, Detour>> {
    let task = Task::Translate;
    find(options, task, true, async |checkpoint| read(checkpoint, options, task, others, async |_| Ok(())).await).await
}

async fn find<T>(
    options: &Options,
    task: Task,
    may_detour: bool,
    read: impl AsyncFn(&Checkpoint) -> Result<T>,
) -> Result<Result<T, Detour>> {
    let has_languages = options.from.is_some() || options.to.is_some();
    match options.model.as_deref().or(task.default_model().filter(|_| task != Task::Score || !has_languages)) {
        Some(model) => options.finder().read(model, read).await.map(Ok),
        None => choice::read_best(options, may_detour, read).await,
    }
}

async fn read<T>(
    checkpoint: &Checkpoint,
    options: &Options,
    task: Task,
    others: &[Model],
    more: impl AsyncFn(&Checkpoint) -> Result<T>,
) -> Result<Loaded<T>> {
    let mut metadata = Metadata::read(checkpoint, options, task, others).await?;
    let direction = Direction::apply(&mut metadata, checkpoint, options).await?;
    let more = more(checkpoint).await?;
    Ok(Loaded { model: metadata.with_weights(checkpoint, options).await?, direction, more })
}

impl Session {
    /// Loads a model that writes text from any source of bytes, on the device that the options name.
    ///
    /// It translates if they name a language or the model can do nothing else. Their search settings
    /// only size its first graph: each request has its own. Their `model` and `cancel` are not used.
    pub async fn load(source: impl ByteSource, options: &Options) -> Result<Self> {
        let (checkpoint, (device, clock)) = (Checkpoint::new(source), open_device(options).await?);
        let family = Family::of(&checkpoint.config().await?)?;
        let (fits, has_languages) =
            (|task: Task| task.check("", family).is_ok(), options.from.is_some() || options.to.is_some());
        let translates = has_languages || (fits(Task::Translate) && !fits(Task::Generate));
        let task = if translates { Task::Translate } else { Task::Generate };
        let options = &Options { model: Some(checkpoint.name.clone()), ..options.clone() };
        let Loaded { model, direction, .. } = read(&checkpoint, options, task, &[], async |_| Ok(())).await?;
        direction.split_tag(&model.codec, "").0?;
        let settings = model.codec.settings(&options.search())?;
        Self::start(device, model, &settings, clock).await
    }
}
