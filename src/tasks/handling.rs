//! Takes prose apart into the sentences that a model is asked for.

use std::{collections::HashMap, sync::Arc};

use super::{
    Options,
    blueprint::Blueprint,
    loading::Task,
    parted::{Parted, PartedPassage},
    runner::{Answer, Question},
    sentence_job::Wanted,
};
use crate::{
    Error, Result,
    engine::most_source_tokens,
    prose::{Input, Passage, Prose, Protection, Sentence, has_loop},
};

/// A repeated sentence is translated once, if at most about this many others came between.
const REMEMBERED_SENTENCES: usize = 8192;

/// How text is handled for one pair of languages. It needs no device.
#[derive(Debug, Clone)]
pub struct Handling {
    pub task: Arc<Task>,
    pub alignment: bool,
    /// The most translations to keep of a sentence.
    pub results: usize,
    protection: Arc<Protection>,
    has_prefix: bool,
    samples: bool,
    /// The most tokens of a sentence.
    comfortable: usize,
}

/// The sentences met lately, and those of them that no engine has been given yet.
#[derive(Default)]
pub struct Questions {
    remembered: HashMap<Wanted, Answer>,
    pub fresh: Vec<Question>,
}

impl Handling {
    pub fn new(protection: Protection, blueprint: &Blueprint, options: &Options) -> Self {
        let Blueprint { task, recipe, settings, forced, .. } = blueprint;
        // The translation needs room to be longer than its source.
        let half_the_output = task.generation.longest.map_or(128, |longest| longest.new_tokens(1) / 2);
        Self {
            task: Arc::clone(task),
            alignment: options.alignment,
            results: settings.search.kept,
            protection: Arc::new(protection),
            has_prefix: !forced.is_empty(),
            samples: settings.search.sampling.is_some(),
            comfortable: half_the_output.clamp(64, 256).min(most_source_tokens(recipe.model.first_stack())),
        }
    }

    pub fn take_apart<'a>(&self, all: impl Iterator<Item = &'a Prose>, questions: &mut Questions) -> Result<Parted> {
        Ok(Parted {
            passages: all.map(|prose| self.passage(prose, questions)).collect::<Result<_>>()?,
            has_spaces: self.task.languages.target_has_spaces(),
            describes: self.alignment && !self.task.raw,
        })
    }

    fn passage(&self, prose: &Prose, questions: &mut Questions) -> Result<PartedPassage> {
        let task = &self.task;
        let (passage, prefix, ranges) = if task.raw {
            if !prose.tags.is_empty() {
                return Err(Error::Input("markup needs the text handling that --raw turns off".into()));
            }
            let whole = Sentence { text: prose.text.clone(), spans: Vec::new() };
            let ranges = std::iter::once(0..prose.text.len()).collect();
            (Passage { whole, tags: Vec::new() }, Ok(task.prefix.as_str()), ranges)
        } else {
            // A line's own language tag holds for each of its sentences.
            let (prefix, text) = task.split_tag(&prose.text);
            let untagged = prose.tags.is_empty().then(|| Prose { text: text.to_owned(), tags: Vec::new() });
            let passage = Passage::new(untagged.as_ref().unwrap_or(prose), &self.protection, &task.tokenizer);
            let fits = |sentence: &Sentence| self.fits(prefix.clone().unwrap_or_default(), sentence);
            let ranges = passage.sentences(task.languages.source(), fits)?;
            (passage, prefix, ranges)
        };

        let edges = passage.tag_edges();
        let mut sentences = Vec::new();
        for range in ranges {
            let has_tag =
                edges.get(edges.partition_point(|&edge| edge <= range.start)).is_some_and(|&edge| edge < range.end);
            let wanted = Wanted {
                sentence: passage.whole.part(&range),
                prefix: prefix.clone()?.to_owned(),
                is_first: sentences.is_empty() && self.has_prefix,
                alignment: self.alignment || has_tag,
                results: self.results,
            };
            sentences.push((range, self.ask(wanted, questions)));
        }
        let untouched = (sentences.is_empty() && !passage.whole.has_terms()).then(|| prose.clone());
        Ok(PartedPassage { passage, sentences, untouched })
    }

    fn fits(&self, prefix: &str, sentence: &Sentence) -> Result<bool> {
        let input = Input::new(sentence, 0, &self.task.tokenizer);
        // A model loses count in text that repeats itself, and never gets to what follows.
        let repeats = has_loop(&input.text.split_whitespace().collect::<Vec<_>>());
        Ok(!repeats && self.task.encode(prefix, &input.text)?.len() <= self.comfortable)
    }

    fn ask(&self, wanted: Wanted, Questions { remembered, fresh }: &mut Questions) -> Answer {
        // Each sample is drawn afresh.
        if remembered.len() >= REMEMBERED_SENTENCES || self.samples {
            remembered.clear();
        }
        Arc::clone(remembered.entry(wanted).or_insert_with_key(|wanted| {
            let answer = Answer::default();
            fresh.push(Question { task: Arc::clone(&self.task), wanted: wanted.clone(), answer: Arc::clone(&answer) });
            answer
        }))
    }
}
