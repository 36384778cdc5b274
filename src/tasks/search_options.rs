//! A checkpoint's search settings, with the options that replace them.

use std::{fmt::Display, ops::RangeInclusive};

use super::Options;
use crate::{
    Error, Result,
    graph::search::{MAX_BEAMS, Penalties, Rules, Sampling},
    model::{Generation, Search},
};

pub fn within<T: PartialOrd + Display>(what: &str, value: T, range: RangeInclusive<T>) -> Result<T> {
    if range.contains(&value) {
        return Ok(value);
    }
    Err(Error::Options(format!("{what} must be from {} to {}, not {value}", range.start(), range.end())))
}

pub fn search(stated: &Generation, options: &Options, vocabulary: usize) -> Result<Search> {
    let Search { ref rules, penalties, .. } = stated.search;
    let kept = options.n_best.unwrap_or(1);
    let asks_to_sample = options.temperature.is_some() || options.top_k.is_some() || options.top_p.is_some();
    let asks_to_search = options.beams.is_some() || kept > 1;
    let temperature = options.temperature.unwrap_or(stated.sampling.temperature);
    let samples = temperature != 0.0 && (asks_to_sample || (stated.search.sampling.is_some() && !asks_to_search));

    let beams = options.beams.unwrap_or(if asks_to_sample { kept } else { stated.search.beams.max(kept) });
    if samples && beams > 1 {
        return Err(Error::Options(
            "sampling takes one beam, and so gives one result: choose it or beam search".into(),
        ));
    }
    let sampling = || -> Result<Sampling> {
        Ok(Sampling {
            temperature: within("the temperature, unless it is 0,", temperature, 0.001..=1000.0)?,
            top_k: Some(options.top_k.unwrap_or(stated.sampling.top_k)).filter(|&k| k < vocabulary).unwrap_or(0),
            top_p: within("top-p", options.top_p.unwrap_or(stated.sampling.top_p), 0.0..=1.0)?,
        })
    };
    let most_beams = MAX_BEAMS.min(2 * vocabulary / rules.candidates(2));
    let repetition = options.repetition_penalty.unwrap_or(penalties.repetition);
    // Beyond this range, a length raised to the penalty leaves that of f32.
    let length_penalty =
        within("the length penalty", options.length_penalty.unwrap_or(rules.length_penalty), -10.0..=10.0)?;

    Ok(Search {
        beams: within("the number of beams", beams, 1..=most_beams)?,
        kept: within("the number of results, which is at most that of beams,", kept, 1..=beams)?,
        rules: Rules {
            length_penalty,
            early_stopping: options.early_stopping.unwrap_or(rules.early_stopping),
            ..rules.clone()
        },
        penalties: Penalties {
            repetition: within("the repetition penalty", repetition, 0.01..=100.0)?,
            ngram: within("the banned n-grams' length", options.no_repeat_ngram.unwrap_or(penalties.ngram), 0..=1024)?,
        },
        sampling: samples.then(sampling).transpose()?,
        for_documents: false,
    })
}
