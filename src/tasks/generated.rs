use std::ops::Range;

use serde::Serialize;

/// What a model wrote.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Generated {
    /// With the forced prefix, and without the prompt.
    pub text: String,
    /// The new tokens, end token included. Of several sentences, those of each in turn.
    pub output_ids: Vec<u32>,
    /// The `sequences_scores` of transformers. Of several sentences, their mean; of none, nothing.
    pub score: Option<f32>,
    /// Whether it reached the most tokens allowed, and so may be incomplete.
    #[serde(skip)]
    pub hit_limit: bool,
    /// The next best results, if [`Options::n_best`](super::Options::n_best) asks for them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub alternatives: Vec<Generated>,
    /// The sentences of a translation, if [`Options::alignment`](super::Options::alignment) asks for them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sentences: Vec<TranslatedSentence>,
    /// What may be wrong with a translation, even after a second try.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<Doubt>,
}

/// One sentence of a translation.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TranslatedSentence {
    /// The original. U+FFFC stands for markup that takes a word's place, here and in `text`.
    pub source: String,
    /// Its translation.
    pub text: String,
    /// As [`Generated::score`].
    pub score: Option<f32>,
    /// A link for each word of the translation.
    pub alignment: Vec<WordLink>,
}

/// A word of a translation, and the word that it came of. Ranges count Unicode characters.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WordLink {
    /// In [`TranslatedSentence::source`].
    pub source: Range<usize>,
    /// In [`TranslatedSentence::text`].
    pub target: Range<usize>,
}

/// A reason to look at a translation.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Doubt {
    /// Where its paragraph starts in the document, from one.
    pub line: usize,
    /// What is wrong.
    pub message: String,
}

impl Generated {
    /// One result of several parts' results, with a line for each.
    pub(super) fn combine(parts: &[&Self]) -> Self {
        let alternatives = parts.iter().map(|part| part.alternatives.len()).max().unwrap_or(0);
        let at_rank = |rank: usize| {
            let parts: Vec<&Self> = parts
                .iter()
                .map(|&part| rank.checked_sub(1).and_then(|i| part.alternatives.get(i)).unwrap_or(part))
                .collect();
            let scores = parts.iter().filter_map(|part| part.score).map(|score| score / parts.len() as f32);
            Self {
                text: parts.iter().map(|part| part.text.as_str()).collect::<Vec<_>>().join("\n"),
                output_ids: parts.iter().flat_map(|part| &part.output_ids).copied().collect(),
                score: scores.reduce(|sum, score| sum + score),
                hit_limit: parts.iter().any(|part| part.hit_limit),
                ..Self::default()
            }
        };
        Self { alternatives: (1..=alternatives).map(at_rank).collect(), ..at_rank(0) }
    }
}
