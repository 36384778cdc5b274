//! The async core, driven as a browser or an event loop would drive it.

use std::{
    collections::HashMap,
    fs,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker},
};

use pollster::block_on;
use shadelate::{
    BoxFuture, ByteSource, Device, DeviceChoice, Error, Event, Folder, Generated, Generator, ModelStore, Options,
    RequestId, Result, Search, Session, Translator,
    document::{Document, Format},
    gpu::Gpu,
};

use crate::{
    Suite, add,
    support::{MARIAN, T5, assert_contains, copy_of, fixture, load, options, sentences},
};

pub fn add(suite: &mut Suite) {
    add!(suite.on_both:
        requests_keep_their_own_settings_in_one_batch,
        other_settings_read_no_weights_again,
        a_cancelled_request_leaves_the_others_as_they_were,
    );
    add!(suite.on_gpu: a_step_yields_and_may_be_dropped);
    add!(suite.test:
        a_source_that_makes_one_wait_gives_the_same_model,
        streamed_pieces_add_up_to_the_result,
        a_bad_request_costs_no_other,
        a_short_request_is_not_passed_for_ever,
        requests_of_growing_lengths_share_a_batch,
        the_cpu_yields_at_each_step,
        a_translator_takes_its_model_from_a_store_and_late_documents,
        a_task_takes_new_settings_with_its_files_gone,
        a_blocking_call_is_cancelled_from_another_thread,
    );
}

/// Files in memory that answer only when they are polled again, as a download does.
struct Slow {
    files: HashMap<String, Vec<u8>>,
    reads: Arc<AtomicUsize>,
    /// As a runtime's files and sockets do, it works only on the runtime's thread.
    thread: std::thread::ThreadId,
}

impl Slow {
    fn of(model: &str) -> Self {
        let entries = fixture(model).read_dir().unwrap().map(Result::unwrap);
        let files = entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap()));
        Self { files: files.collect(), reads: Arc::default(), thread: std::thread::current().id() }
    }
}

impl ByteSource for Slow {
    fn name(&self) -> String {
        "slow".into()
    }

    fn size<'a>(&'a self, file: &'a str, is_optional: bool) -> BoxFuture<'a, Result<Option<u64>>> {
        self.files.size(file, is_optional)
    }

    fn read<'a>(&'a self, file: &'a str, offset: u64, out: &'a mut [u8]) -> BoxFuture<'a, Result<()>> {
        self.reads.fetch_add(1, Relaxed);
        let mut has_waited = false;
        let wait = std::future::poll_fn(move |context| {
            context.waker().wake_by_ref();
            if std::mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending }
        });
        Box::pin(async move {
            wait.await;
            assert_eq!(std::thread::current().id(), self.thread);
            self.files.read(file, offset, out).await
        })
    }
}

fn on(device: Device) -> Options {
    Options { device: DeviceChoice::Given(device), max_tokens: Some(10), ..Options::default() }
}

fn open(model: &str, device: Device) -> Session {
    block_on(Session::load(Folder(fixture(model)), &on(device))).unwrap()
}

fn short() -> Search {
    Search { beams: Some(1), min_tokens: Some(8), max_tokens: Some(10), ..Search::default() }
}

fn finish(session: &mut Session) -> HashMap<RequestId, Generated> {
    let mut results = HashMap::new();
    while !session.is_idle() {
        results.extend(block_on(session.step()).unwrap().into_iter().filter_map(finished));
    }
    results
}

fn finished(event: Event) -> Option<(RequestId, Generated)> {
    if let Event::Finished { id, result } = event { Some((id, result.unwrap())) } else { None }
}

fn alone(session: &mut Session, input: &str, search: &Search) -> Vec<u32> {
    let id = session.submit(input, search).unwrap();
    finish(session).remove(&id).unwrap().output_ids
}

fn a_source_that_makes_one_wait_gives_the_same_model() {
    // One file, shards, a PyTorch file, and each kind of tokenizer.
    for model in ["gpt2", T5, MARIAN, "marian-swish-separate-f16"] {
        let mut session = block_on(Session::load(Slow::of(model), &on(Device::Cpu))).unwrap();
        let expected = alone(&mut open(model, Device::Cpu), "the dog sees a cat.", &short());
        assert_eq!(alone(&mut session, "the dog sees a cat.", &short()), expected);
    }
    let mut cut = Slow::of("gpt2");
    cut.files.get_mut("model.safetensors").unwrap().truncate(9000);
    assert_contains(&block_on(Session::load(cut, &on(Device::Cpu))).unwrap_err().to_string(), "model.safetensors");
}

/// Every setting that a request can have, each different from its neighbours'.
fn searches() -> Vec<Search> {
    let sampled = |temperature, seed| Search { temperature: Some(temperature), seed: Some(seed), ..short() };
    let beams =
        |beams, penalty| Search { beams: Some(beams), length_penalty: Some(penalty), min_tokens: None, ..short() };
    vec![
        sampled(0.7, 1),
        short(),
        Search { top_k: Some(3), ..sampled(5.0, 2) },
        Search { top_p: Some(0.5), ..sampled(3.0, 3) },
        Search { repetition_penalty: Some(3.0), ..short() },
        Search { no_repeat_ngram: Some(1), ..short() },
        Search { min_tokens: Some(20), max_tokens: Some(20), ..short() },
        Search { prefix: Some("red bird".into()), ..short() },
        beams(3, -2.0),
        Search { early_stopping: "never".parse().ok(), ..beams(3, 4.0) },
        beams(2, 1.0),
        sampled(2.0, 4),
    ]
}

fn requests_keep_their_own_settings_in_one_batch(device: Device) {
    for model in ["gpt2", T5] {
        let (mut session, searches) = (open(model, device.clone()), searches());
        let ids: Vec<_> = searches.iter().map(|search| session.submit("the dog sees", search).unwrap()).collect();
        let results = finish(&mut session);
        let outputs: Vec<_> = ids.iter().map(|id| &results[id].output_ids).collect();
        for (search, output) in searches.iter().zip(&outputs) {
            assert_eq!(**output, alone(&mut open(model, Device::Cpu), "the dog sees", search), "{model}: {search:?}");
        }
        assert!(outputs.iter().collect::<std::collections::HashSet<_>>().len() > searches.len() / 2);
    }
}

fn other_settings_read_no_weights_again(device: Device) {
    let source = Slow::of(T5);
    let reads = Arc::clone(&source.reads);
    let mut session = block_on(Session::load(source, &on(device))).unwrap();
    let (at_first, first) = (reads.load(Relaxed), alone(&mut session, "the dog sees", &short()));
    searches().iter().for_each(|search| _ = alone(&mut session, "the dog sees", search));
    assert_eq!(alone(&mut session, "the dog sees", &short()), first);
    assert!(at_first > 10 && reads.load(Relaxed) == at_first);
}

fn a_cancelled_request_leaves_the_others_as_they_were(device: Device) {
    let (mut session, lines) = (open("gpt2", device), sentences(12));
    let expected: Vec<_> = lines.iter().map(|line| alone(&mut session, line, &short())).collect();
    let ids: Vec<_> = lines.iter().map(|line| session.submit(line, &short()).unwrap()).collect();
    let mut results: HashMap<_, _> = block_on(session.step()).unwrap().into_iter().filter_map(finished).collect();
    // Some of these are running, and some are waiting.
    ids.iter().step_by(3).for_each(|&id| session.cancel(id));
    results.extend(finish(&mut session));
    for (index, id) in ids.iter().enumerate() {
        assert_eq!(results.get(id).map(|it| &it.output_ids), (index % 3 != 0).then_some(&expected[index]));
    }
}

fn a_step_yields_and_may_be_dropped(gpu: Gpu) {
    let (mut session, lines) = (open(T5, gpu.into()), sentences(5));
    let wide = Search { beams: Some(2), ..short() };
    let searches = [short(), wide.clone(), short(), wide, short()];
    let ids: Vec<_> = lines.iter().zip(&searches).map(|(line, search)| session.submit(line, search).unwrap()).collect();
    let (mut results, mut dropped) = (HashMap::new(), 0);
    while !session.is_idle() {
        // Every step yields once before it starts.
        let (mut step, context) = (pin!(session.step()), &mut Context::from_waker(Waker::noop()));
        assert!(step.as_mut().poll(context).is_pending());
        match step.poll(context) {
            Poll::Ready(events) => results.extend(events.unwrap().into_iter().filter_map(finished)),
            Poll::Pending => dropped += 1,
        }
    }
    assert!(dropped > 0, "every step blocked until the device was done");
    for ((id, line), search) in ids.iter().zip(&lines).zip(&searches) {
        assert_eq!(results[id].output_ids, alone(&mut open(T5, Device::Cpu), line, search));
    }
}

fn streamed_pieces_add_up_to_the_result() {
    for (search, pieces) in [(short(), 8..11), (Search { beams: Some(3), ..short() }, 1..2)] {
        let (mut session, mut outputs) = (open("gpt2", Device::Cpu), Vec::new());
        session.submit("the dog sees", &search).unwrap();
        while !session.is_idle() {
            for event in block_on(session.step()).unwrap() {
                match event {
                    Event::Output { tokens, text, .. } => outputs.push((tokens, text)),
                    event => {
                        let (result, (tokens, texts)): (_, (Vec<_>, String)) =
                            (finished(event).unwrap().1, outputs.iter().cloned().unzip());
                        assert_eq!((tokens.concat(), texts), (result.output_ids, result.text));
                    }
                }
            }
        }
        assert!(pieces.contains(&outputs.len()), "{outputs:?}");
    }
}

fn a_bad_request_costs_no_other() {
    let mut session = open("gpt2", Device::Cpu);
    let (expected, id) = (alone(&mut session, "the dog", &short()), session.submit("the dog", &short()).unwrap());
    let too_hot = Search { temperature: Some(f32::NAN), ..short() };
    assert_contains(&session.submit("the dog", &too_hot).unwrap_err().to_string(), "the temperature");
    assert_contains(&session.submit(&"the dog ".repeat(999), &short()).unwrap_err().to_string(), "tokens");
    assert_eq!(finish(&mut session)[&id].output_ids, expected);
}

fn a_short_request_is_not_passed_for_ever() {
    let mut session =
        block_on(Session::load(Folder(fixture(T5)), &Options { batch: Some(4), ..on(Device::Cpu) })).unwrap();
    let (long, mut others) = ("the old dog sees a small red cat and a bird today.", 0);
    (0..8).for_each(|_| _ = session.submit(long, &short()).unwrap());
    block_on(session.step()).unwrap();
    let id = session.submit("a.", &short()).unwrap();
    loop {
        for (finished, _) in block_on(session.step()).unwrap().into_iter().filter_map(finished) {
            if finished == id {
                return;
            }
            others += 1;
            assert!(others < 16, "it starves");
            session.submit(long, &short()).unwrap();
        }
    }
}

fn requests_of_growing_lengths_share_a_batch() {
    for (model, beams) in [("gpt2", 1), (T5, 2)] {
        let mut session = open(model, Device::Cpu);
        for tokens in 11..18 {
            let n_best = Some(1 + tokens % beams);
            let search =
                Search { beams: Some(beams), n_best, min_tokens: Some(tokens), max_tokens: Some(tokens), ..short() };
            session.submit("the dog sees", &search).unwrap();
        }
        let mut lengths: Vec<_> = finish(&mut session).values().map(|result| result.output_ids.len()).collect();
        lengths.sort_unstable();
        assert_eq!((lengths, session.stats().steps), ((11..18).collect(), 17));
    }
}

fn the_cpu_yields_at_each_step() {
    let mut session = open("gpt2", Device::Cpu);
    session.submit("the dog", &short()).unwrap();
    let (mut step, context) = (pin!(session.step()), &mut Context::from_waker(Waker::noop()));
    assert!(step.as_mut().poll(context).is_pending());
    assert!(step.poll(context).is_ready());
}

fn a_task_takes_new_settings_with_its_files_gone() {
    let copy = copy_of(MARIAN);
    let mut translator = load(&options(copy.path(), Device::Cpu));
    drop(copy);
    for beams in [1, 5] {
        let options =
            Options { beams: Some(beams), max_tokens: Some(3 + beams), ..options(&fixture(MARIAN), Device::Cpu) };
        translator.set_search(&options.search()).unwrap();
        let lines = sentences(6);
        assert_eq!(translator.translate_lines(&lines).unwrap(), load(&options).translate_lines(&lines).unwrap());
    }
}

fn a_blocking_call_is_cancelled_from_another_thread() {
    let options =
        Options { model: Some(fixture("gpt2").display().to_string()), min_tokens: Some(10), ..on(Device::Cpu) };
    let (mut generator, mut pieces) = (Generator::new(&options).unwrap(), 0);
    let whole = generator.generate("the dog").unwrap();
    let result = generator.stream("the dog", |_| {
        pieces += 1;
        std::thread::scope(|scope| _ = scope.spawn(|| options.cancel.cancel()));
        Ok::<(), Error>(())
    });
    assert!(matches!(result, Err(Error::Cancelled)) && pieces == 1);
    options.cancel.reset();
    assert_eq!(generator.generate("the dog").unwrap(), whole);
}

fn a_translator_takes_its_model_from_a_store_and_late_documents() {
    struct Store;
    impl ModelStore for Store {
        fn is_cached(&self, _: &str) -> bool {
            false
        }

        fn open(&self, model: &str, _: bool) -> Result<Arc<dyn ByteSource>> {
            match model {
                "Helsinki-NLP/opus-mt-tc-big-en-fr" => Ok(Arc::new(Folder(fixture(MARIAN)))),
                _ => Err(Error::ModelNotFound(model.into())),
            }
        }
    }
    let plain = options(&fixture(MARIAN), Device::Cpu);
    let stored = Options { store: Some(Arc::new(Store)), device: plain.device.clone(), ..Options::pair("en", "fr") };
    let mut translator = block_on(Translator::with_options_async(&stored)).unwrap();

    // The second document is there only after some steps.
    let texts = [sentences(40).join("\n"), sentences(1).join("")];
    let document = |index: usize| Some((index, Document::parse(texts[index].clone(), Format::Text)));
    let (mut arrivals, mut shares, mut found) = ([document(0), None, None, document(1)].into_iter(), vec![], vec![]);
    let output = |index, result: Result<Generated>| result.map(|it| found.push((index, it.text)));
    let on_progress = |&index: &usize, share| shares.extend((index == 0).then_some(share));
    block_on(translator.translate_async(|| arrivals.next().flatten(), on_progress, output)).unwrap();

    let mut alone = load(&Options { device: plain.device, model: plain.model, ..Options::pair("en", "fr") });
    assert_eq!(found, [0, 1].map(|index| (index, alone.translate(&texts[index]).unwrap())));
    assert!(shares.is_sorted() && shares.iter().any(|&share| 0.0 < share && share < 1.0), "{shares:?}");
}
