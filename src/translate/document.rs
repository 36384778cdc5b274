//! One document's way through a model, a few segments at a time, so that its memory stays small.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use super::{
    Leg,
    segment::OpenSegment,
    sentence::Translated,
    sentences::{Address, Sentences},
};
use crate::{
    Doubt, Generated, Result, TranslatedSentence, WordLink,
    document::{Document, Draft, Layout, Purpose},
    prose::{Link, Linked},
    session::Tally,
};

const REACHED_LIMIT: &str = "reached the output limit, and may be incomplete";
/// A document's further doubts are only counted.
const MOST_DOUBTS: usize = 1000;

pub struct OpenDocument {
    layout: Layout,
    /// The segments that have been started, and are not yet in the drafts.
    open: VecDeque<OpenSegment>,
    /// That of the first of them.
    address: Address,
    open_weight: usize,
    /// Where the last segment to start lies in the source.
    started_bytes: usize,
    last_tag: Option<String>,
    /// The best translation so far, and then the alternatives.
    drafts: Vec<Draft>,
    tally: Tally,
    /// Whether the English that it went through reached the output limit.
    is_cut_on_the_way: bool,
    /// Each with its place in the source.
    doubts: Vec<(usize, String)>,
    more_doubts: usize,
    /// Only if the alignment is asked for.
    sentences: Option<Vec<TranslatedSentence>>,
}

impl OpenDocument {
    pub fn new(document: &Document, route: &[Leg], number: usize) -> Result<Self> {
        let (first, last) = (&route[0], &route[route.len() - 1]);
        let (from, to) = (first.direction.languages.source_tag(), last.direction.languages.target_tag());
        let purpose = Purpose { from, to, raw: first.raw };
        let layout = Layout::new(document, &purpose)?;
        Ok(Self {
            doubts: layout.warnings().to_vec(),
            layout,
            open: VecDeque::new(),
            address: Address { document: number, ..Address::default() },
            open_weight: 0,
            started_bytes: 0,
            last_tag: None,
            drafts: vec![Draft::default()],
            tally: Tally::default(),
            is_cut_on_the_way: false,
            more_doubts: 0,
            sentences: (last.alignment && !purpose.raw).then(Vec::new),
        })
    }

    pub fn is_all_started(&self) -> bool {
        !self.layout.has_segments_left()
    }

    pub fn is_done(&self) -> bool {
        self.is_all_started() && self.open.is_empty()
    }

    /// About how much memory its open segments hold.
    pub fn open_weight(&self) -> usize {
        self.open_weight
    }

    pub fn source_bytes(&self) -> usize {
        self.layout.source().len()
    }

    /// About what share of it is started.
    pub fn started_share(&self) -> f32 {
        if self.is_all_started() { 1.0 } else { self.started_bytes as f32 / self.source_bytes() as f32 }
    }

    /// Starts the next segment, which asks for its sentences.
    pub fn start_segment(&mut self, sentences: &mut Sentences) -> Result<()> {
        let Some(segment) = self.layout.next_segment() else { return Ok(()) };
        self.started_bytes = self.layout.place_of(&segment);
        let address = Address { segment: self.address.segment + self.open.len(), ..self.address };
        let open = OpenSegment::start(segment, self.last_tag.as_deref(), sentences, address)?;
        self.last_tag.clone_from(&open.tag);
        self.open_weight += open.weight();
        self.open.push_back(open);
        self.advance(self.open.len() - 1, sentences)
    }

    /// Takes the translation of a sentence, which may lead its segment to ask for more.
    pub fn receive(&mut self, address: Address, translated: Arc<Translated>, sentences: &mut Sentences) -> Result<()> {
        let index = address.segment - self.address.segment;
        self.open[index].passage.receive(address.sentence, translated);
        self.advance(index, sentences)
    }

    fn advance(&mut self, index: usize, sentences: &mut Sentences) -> Result<()> {
        self.open[index].advance(&self.layout, sentences)?;
        while let Some(open) = self.open.pop_front_if(|open| open.written.is_some()) {
            self.open_weight -= open.weight();
            self.address.segment += 1;
            self.add(&open);
        }
        Ok(())
    }

    fn add(&mut self, open: &OpenSegment) {
        let written = open.written.as_deref().unwrap_or_default();
        while self.drafts.len() < written.len() {
            self.drafts.push(self.drafts[0].clone());
        }
        for (rank, draft) in self.drafts.iter_mut().enumerate() {
            draft.add(&self.layout, &open.segment, written.get(rank).or(written.first()));
        }
        let mut doubts: Vec<&str> = open.doubt().into_iter().collect();
        for (source, done) in open.sentences() {
            self.tally.add(&done.generated);
            self.sentences.iter_mut().for_each(|sentences| sentences.push(describe(source, done)));
        }
        self.is_cut_on_the_way |= open.sentences_in_english().any(|done| done.generated.hit_limit);
        for done in open.sentences_in_english().chain(open.sentences().map(|(_, done)| done)) {
            doubts.extend(
                done.doubts.iter().map(String::as_str).chain(done.generated.hit_limit.then_some(REACHED_LIMIT)),
            );
        }
        doubts.dedup();
        let (place, room) = (self.layout.place_of(&open.segment), MOST_DOUBTS.saturating_sub(self.doubts.len()));
        self.more_doubts += doubts.len().saturating_sub(room);
        self.doubts.extend(doubts.into_iter().take(room).map(|doubt| (place, doubt.to_owned())));
    }

    pub fn finish(mut self) -> Generated {
        self.doubts.sort_by_key(|(place, _)| *place);
        if let Some(&(last, _)) = self.doubts.last().filter(|_| self.more_doubts > 0) {
            self.doubts.push((last, format!("{} more warnings follow this one", self.more_doubts)));
        }
        let (source, mut line, mut done) = (self.layout.source(), 1, 0);
        let doubt = |(place, message)| {
            line += source[std::mem::replace(&mut done, place)..place].matches('\n').count();
            Doubt { line, message }
        };
        let doubts = self.doubts.into_iter().map(doubt).collect();
        let texts = self.drafts.into_iter().map(|draft| draft.finish(&self.layout));
        let whole = self.tally.finish(texts);
        let hit_limit = whole.hit_limit || self.is_cut_on_the_way;
        Generated { doubts, hit_limit, sentences: self.sentences.unwrap_or_default(), ..whole }
    }
}

fn describe(source: &str, done: &Translated) -> TranslatedSentence {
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
