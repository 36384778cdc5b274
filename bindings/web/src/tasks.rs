//! Translation, chat and embedding.

use std::{path::Path, rc::Rc, sync::Arc};

use futures_intrusive::sync::LocalMutex;
use js_sys::{Array, Float32Array, Function, Uint8Array};
use serde_json::{Value, json};
use shadelate::{
    Cancel, Chat, DeviceChoice, Embedder, Error, Generated, Options, Result, Search, Stats, Translator,
    document::{Document, Format, MAX_DOCUMENT_BYTES},
};
use wasm_bindgen::prelude::*;

use crate::{
    device::OpenDevice,
    options,
    store::Store,
    task::{Task, thrown, to_js},
};

#[wasm_bindgen]
extern "C" {
    /// One text or file to be translated.
    #[derive(Clone)]
    type Job;
    #[wasm_bindgen(method, getter)]
    fn source(this: &Job) -> JsValue;
    #[wasm_bindgen(method, getter)]
    fn format(this: &Job) -> String;
    #[wasm_bindgen(method, getter)]
    fn encoding(this: &Job) -> String;
    #[wasm_bindgen(method)]
    fn progress(this: &Job, share: f32);
    #[wasm_bindgen(method)]
    fn resolve(this: &Job, result: JsValue);
    #[wasm_bindgen(method)]
    fn reject(this: &Job, error: JsValue);
}

impl Job {
    fn document(&self) -> Result<Document> {
        let (source, format) = (self.source(), self.format().parse()?);
        match source.as_string() {
            Some(text) => Document::parse(text, format),
            None => Document::read(&Uint8Array::from(source).to_vec()[..], &self.encoding(), format),
        }
    }
}

/// The ending of a file's name, if it can be translated.
#[wasm_bindgen(js_name = formatOf)]
pub fn format_of(name: &str) -> Result<String, JsValue> {
    let path = Path::new(name);
    let cause = match (Format::unsupported(path), Format::of(path).and(path.extension())) {
        (_, Some(ending)) => return Ok(ending.to_string_lossy().into()),
        (Some(what), _) => format!("it is {what}, which translating would break"),
        (None, None) => format!("its ending is none of {}", endings().join(", ")),
    };
    Err(thrown(Error::Input(format!("cannot translate {name}: {cause}"))))
}

#[wasm_bindgen]
pub fn endings() -> Vec<String> {
    Format::ENDINGS.map(|(ending, _)| ending.to_owned()).into()
}

#[wasm_bindgen(js_name = maxDocumentBytes)]
pub fn max_document_bytes() -> usize {
    MAX_DOCUMENT_BYTES
}

#[wasm_bindgen]
pub fn languages() -> Vec<String> {
    Translator::languages().map(str::to_owned).collect()
}

fn describe(generated: &Generated) -> Value {
    let Generated { text, output_ids, score, hit_limit, alternatives, sentences, doubts, .. } = generated;
    json!({
        "text": text, "outputIds": output_ids, "score": score, "hitLimit": hit_limit, "sentences": sentences,
        "doubts": doubts, "alternatives": alternatives.iter().map(describe).collect::<Vec<_>>(),
    })
}

enum Kind {
    Translator(Translator),
    Chat(Box<Chat>),
    Embedder(Box<Embedder>),
}

impl Kind {
    fn stats(&self) -> Stats {
        match self {
            Self::Translator(translator) => translator.stats(),
            Self::Chat(chat) => chat.stats(),
            Self::Embedder(embedder) => embedder.stats(),
        }
    }
}

/// A loaded model. Each call takes the search settings of its own, as JSON.
#[wasm_bindgen]
pub struct Model {
    kind: Rc<LocalMutex<Kind>>,
    search: Search,
    cancel: Cancel,
}

/// The options of loading, checked before any device is opened.
#[wasm_bindgen]
pub struct LoadOptions(Options);

#[wasm_bindgen]
impl LoadOptions {
    #[wasm_bindgen(constructor)]
    pub fn new(task: &str, json: &str, glossary_file: Option<Vec<u8>>) -> Result<Self, JsValue> {
        options::load(task, json, glossary_file.as_deref()).map(Self).map_err(thrown)
    }
}

#[wasm_bindgen]
impl Model {
    /// `task` is the name of the class that wraps it.
    pub fn load(task: String, options: &LoadOptions, device: &OpenDevice, store: Store) -> Task {
        let (device, cancel) = (DeviceChoice::Given(device.0.clone()), Cancel::default());
        let options = Options { device, cancel: cancel.clone(), store: Some(Arc::new(store)), ..options.0.clone() };
        Task::new(async move {
            let kind = match task.as_str() {
                "Translator" => Kind::Translator(Translator::with_options_async(&options).await?),
                "Chat" => Kind::Chat(Chat::new_async(&options).await?.into()),
                _ => Kind::Embedder(Embedder::new_async(&options).await?.into()),
            };
            Ok(Self { kind: Rc::new(LocalMutex::new(kind, true)), search: options.search(), cancel })
        })
    }

    fn call<T: Into<JsValue>>(
        &self,
        search: &str,
        work: impl AsyncFnOnce(&mut Kind, Search) -> Result<T> + 'static,
    ) -> Task {
        let (kind, search) = (Rc::clone(&self.kind), options::search_over(search, &self.search));
        self.cancel.reset();
        Task::new(async move { work(&mut *kind.lock().await, search?).await })
    }

    /// Ends the running call after its present step.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    pub fn stats(&self) -> Task {
        self.call("{}", async |kind, _| Ok(to_js(&kind.stats())))
    }

    /// Translates the jobs that `next` gives, until all are done and it gives none.
    pub fn translate(&self, search: &str, next: Function) -> Task {
        self.call(search, async move |kind, search| {
            let Kind::Translator(translator) = kind else { return Err(Error::Internal) };
            translator.set_search(&search)?;
            let next = || {
                let job: Job = next.call0(&JsValue::NULL).ok().filter(JsValue::is_object)?.unchecked_into();
                Some((job.clone(), job.document()))
            };
            let output = |job: Job, result: Result<Generated>| {
                result.map_or_else(|error| job.reject(thrown(error)), |it| job.resolve(to_js(&describe(&it))));
                Ok(())
            };
            translator.translate_async(next, Job::progress, output).await.map(|()| JsValue::UNDEFINED)
        })
    }

    pub fn send(&self, search: &str, message: String, on_text: Function) -> Task {
        self.call(search, async move |kind, search| {
            let Kind::Chat(chat) = kind else { return Err(Error::Internal) };
            chat.set_search(&search)?;
            let on_text = |text: &str| on_text.call1(&JsValue::NULL, &text.into()).map(drop).or(Err(Error::Cancelled));
            Ok(to_js(&describe(&chat.stream_async(&message, on_text).await?)))
        })
    }

    pub fn reset(&self) -> Task {
        self.call("{}", async |kind, _| {
            let Kind::Chat(chat) = kind else { return Err(Error::Internal) };
            chat.reset();
            Ok(JsValue::UNDEFINED)
        })
    }

    pub fn embed(&self, texts: Vec<String>) -> Task {
        self.call("{}", async move |kind, _| {
            let Kind::Embedder(embedder) = kind else { return Err(Error::Internal) };
            let cut_before = embedder.truncated_texts();
            let vectors = embedder.embed_all_async(&texts).await?;
            if let cut @ 1.. = embedder.truncated_texts() - cut_before {
                log::warn!("{cut} of the texts had more than {} tokens, and were cut", embedder.max_tokens());
            }
            Ok(vectors.iter().map(|vector| Float32Array::from(&vector[..])).collect::<Array>())
        })
    }
}
