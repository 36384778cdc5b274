//! Documents in flight: taken apart into sentences, and put together again in order.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::{
    Doubt, Generated, Options, TranslatedSentence, WordLink,
    decoding::{Decoding, Receipt},
    sentence_job::{Done, Next, SentenceJob, Wanted},
};
use crate::{
    Result,
    document::Document,
    engine::{Engine, Finished},
    prose::{Assembly, Input, Link, Linked, Passage, Prose, Protection, Sentence, has_loop},
};

/// A repeated sentence is translated once, if at most about this many others came between.
const REMEMBERED_SENTENCES: usize = 8192;
/// Bounds the memory for documents that wait behind a slow one.
const MOST_WAITING_BYTES: usize = 4 << 20;

/// Filled in when a sentence is finished, for every document that has it.
type Answer = Arc<OnceLock<Result<Done>>>;

/// The options for handling text.
#[derive(Debug)]
pub struct Handling {
    protection: Protection,
    alignment: bool,
}

impl Handling {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self {
            protection: Protection::new(&options.protect, options.glossary.clone())?,
            alignment: options.alignment,
        })
    }
}

/// One of a document's slots.
struct WaitingPassage {
    passage: Passage,
    sentences: Vec<(Range<usize>, Answer)>,
}

struct Waiting {
    document: Document,
    passages: Vec<WaitingPassage>,
}

fn bytes(waiting: &Result<Waiting>) -> usize {
    size_of::<Waiting>() + waiting.as_ref().map_or(0, |waiting| waiting.document.source().len())
}

#[derive(Default)]
pub struct Queue {
    documents: VecDeque<Result<Waiting>>,
    bytes: usize,
    remembered: HashMap<Wanted, Answer>,
    /// By the id of their present request. A raw line has no job.
    running: HashMap<u64, (Receipt, Option<SentenceJob>, Answer)>,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.documents.is_empty()
    }

    /// Whether to read more input. The engine wants to see some batches ahead.
    pub fn has_room(&self, engine: &Engine) -> bool {
        self.bytes < MOST_WAITING_BYTES && engine.unfinished() < 8 * engine.layout().slots
    }

    /// Adds a document, or an error to be reported in its turn.
    pub fn push(&mut self, document: Result<Document>, decoding: &mut Decoding, handling: &Handling) {
        let waiting = document.and_then(|document| {
            let passages = document.slots.iter().map(|slot| self.take_apart(&slot.prose, decoding, handling));
            Ok(Waiting { passages: passages.collect::<Result<_>>()?, document })
        });
        self.bytes += bytes(&waiting);
        self.documents.push_back(waiting);
    }

    fn take_apart(&mut self, prose: &Prose, decoding: &mut Decoding, handling: &Handling) -> Result<WaitingPassage> {
        let task = &decoding.task;
        let (passage, prefix, ranges) = if task.raw {
            let whole = Sentence { text: prose.text.clone(), spans: Vec::new() };
            (
                Passage { whole, tags: Vec::new() },
                Ok(task.prefix.clone()),
                std::iter::once(0..prose.text.len()).collect(),
            )
        } else {
            // A line's own language tag holds for each of its sentences.
            let (prefix, text) = task.split_tag(&prose.text);
            let untagged = prose.tags.is_empty().then(|| Prose { text: text.to_owned(), tags: Vec::new() });
            let passage = Passage::new(untagged.as_ref().unwrap_or(prose), &handling.protection, &task.tokenizer);
            // The translation needs room to be longer than its source.
            let half_the_output = task.generation.longest.map_or(128, |longest| longest.new_tokens(1) / 2);
            let comfortable = half_the_output.clamp(64, 256).min(decoding.engine.layout().max_source);
            let fits = |sentence: &Sentence| {
                let input = Input::new(sentence, 0, &task.tokenizer);
                // A model loses count in text that repeats itself, and never gets to what follows.
                let repeats = has_loop(&input.text.split_whitespace().collect::<Vec<_>>());
                Ok(!repeats && task.encode(prefix.clone().unwrap_or_default(), &input.text)?.len() <= comfortable)
            };
            let ranges = passage.sentences(task.languages.source(), fits)?;
            (passage, prefix.map(str::to_owned), ranges)
        };

        let edges = passage.tag_edges();
        let mut sentences = Vec::new();
        for range in ranges {
            let has_tag =
                edges.get(edges.partition_point(|&edge| edge <= range.start)).is_some_and(|&edge| edge < range.end);
            let (sentence, is_first) = (passage.whole.part(&range), sentences.is_empty() && decoding.has_prefix());
            let wanted =
                Wanted { sentence, prefix: prefix.clone()?, is_first, alignment: handling.alignment || has_tag };
            sentences.push((range, self.ask(wanted, decoding)));
        }
        Ok(WaitingPassage { passage, sentences })
    }

    fn ask(&mut self, wanted: Wanted, decoding: &mut Decoding) -> Answer {
        // Each sample is drawn afresh.
        if self.remembered.len() >= REMEMBERED_SENTENCES || decoding.search.sampling.is_some() {
            self.remembered.clear();
        }
        if let Some(answer) = self.remembered.get(&wanted) {
            return Arc::clone(answer);
        }
        let answer = Arc::clone(self.remembered.entry(wanted.clone()).or_default());
        let (next, job) = if decoding.task.raw {
            let ids = decoding.task.encode(&wanted.prefix, &wanted.sentence.text);
            (ids.and_then(|ids| decoding.order("the line", ids, true)).map(Next::Ask), None)
        } else {
            let mut job = SentenceJob::new(wanted);
            (job.start(decoding), Some(job))
        };
        self.follow(next, job, Arc::clone(&answer), decoding);
        answer
    }

    fn follow(&mut self, next: Result<Next>, job: Option<SentenceJob>, answer: Answer, decoding: &mut Decoding) {
        match next {
            Ok(Next::Ask(order)) => {
                let receipt = decoding.push(order);
                self.running.insert(receipt.id, (receipt, job, answer));
            }
            Ok(Next::Done(done)) => _ = answer.set(Ok(done)),
            Err(error) => _ = answer.set(Err(error)),
        }
    }

    pub fn answer(&mut self, finished: Vec<Finished>, decoding: &mut Decoding) {
        for (id, results) in finished {
            let Some((receipt, mut job, answer)) = self.running.remove(&id) else { continue };
            let next = match &mut job {
                Some(job) => job.advance(decoding, receipt, results),
                None => decoding.read(receipt, results).map(as_it_came),
            };
            self.follow(next, job, answer, decoding);
        }
    }

    /// The oldest document, if it is finished.
    pub fn pop(&mut self, decoding: &Decoding, handling: &Handling) -> Option<Result<Generated>> {
        // From the back, since sentences tend to finish in order.
        let answered = |waiting: &Waiting| {
            waiting
                .passages
                .iter()
                .flat_map(|passage| &passage.sentences)
                .rev()
                .all(|(_, answer)| answer.get().is_some())
        };
        let waiting = self.documents.pop_front_if(|waiting| waiting.as_ref().map_or(true, answered))?;
        self.bytes -= bytes(&waiting);
        Some(waiting.and_then(|waiting| waiting.put_together(decoding, handling)))
    }
}

fn as_it_came(generated: Generated) -> Next {
    let ranks = [&generated].into_iter().chain(&generated.alternatives);
    let ranks = ranks.map(|result| Linked { text: result.text.clone(), links: Vec::new() }).collect();
    Next::Done(Done { generated, ranks, doubts: Vec::new() })
}

impl WaitingPassage {
    fn done(&self) -> impl Iterator<Item = (&Range<usize>, &Done)> {
        self.sentences.iter().filter_map(|(range, answer)| Some((range, answer.get()?.as_ref().ok()?)))
    }

    fn translation(&self, original: &Prose, rank: usize, has_spaces: bool) -> Prose {
        let Passage { whole, tags } = &self.passage;
        if self.sentences.is_empty() && !whole.has_terms() {
            return original.clone();
        }
        let edges = self.passage.tag_edges();
        let mut assembly = Assembly::new(whole, &edges, has_spaces);
        self.done()
            .for_each(|(range, done)| assembly.push(range.clone(), done.ranks.get(rank).unwrap_or(&done.ranks[0])));
        assembly.finish_with(tags)
    }
}

impl Waiting {
    fn put_together(&self, decoding: &Decoding, handling: &Handling) -> Result<Generated> {
        let answers =
            self.passages.iter().flat_map(|passage| &passage.sentences).filter_map(|(_, answer)| answer.get());
        let parts = answers.map(|answer| answer.as_ref().map(|done| &done.generated).map_err(Clone::clone));
        let mut out = Generated::combine(&parts.collect::<Result<Vec<_>>>()?, &|_| String::new());

        let passages = || self.passages.iter().zip(&self.document.slots);
        let text = |rank| {
            let has_spaces = decoding.task.languages.target_has_spaces();
            self.document.write(
                &passages()
                    .map(|(passage, slot)| passage.translation(&slot.prose, rank, has_spaces))
                    .collect::<Vec<_>>(),
            )
        };
        out.text = text(0);
        (1..).zip(&mut out.alternatives).for_each(|(rank, other)| other.text = text(rank));
        for (passage, slot) in passages() {
            for (range, done) in passage.done() {
                let limit = done
                    .generated
                    .hit_limit
                    .then(|| "reached the output limit (--max-tokens), and may be incomplete".into());
                out.doubts
                    .extend(done.doubts.iter().cloned().chain(limit).map(|message| Doubt { line: slot.line, message }));
                if handling.alignment && !decoding.task.raw {
                    out.sentences.push(describe(&passage.passage.whole.text[range.clone()], done));
                }
            }
        }
        Ok(out)
    }
}

fn describe(source: &str, done: &Done) -> TranslatedSentence {
    let Linked { text, links } = &done.ranks[0];
    let characters =
        |text: &str, bytes: &Range<usize>| text[..bytes.start].chars().count()..text[..bytes.end].chars().count();
    let link =
        |link: &Link| WordLink { source: characters(source, &link.source), target: characters(text, &link.target) };
    TranslatedSentence {
        source: source.into(),
        text: text.clone(),
        score: done.generated.score,
        alignment: links.iter().map(link).collect(),
    }
}
