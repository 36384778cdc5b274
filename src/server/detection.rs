//! Which of the server's languages a text is in.

use serde::Serialize;
use whatlang::{Detector, Lang};

use crate::{pool::Pool, tasks::languages::short_code};

/// More makes the answer no surer.
pub const SAMPLE_CHARACTERS: usize = 2000;

#[derive(Debug, Clone, Serialize)]
pub struct Detected {
    /// From 0 to 100.
    confidence: f64,
    pub language: String,
    /// The code of a language that is not served, if the text is surely in that.
    #[serde(skip)]
    pub foreign: Option<&'static str>,
}

/// Each language that can be detected and is served, with its code.
pub struct Detection(Vec<(Lang, String)>);

/// The detector names a few languages more narrowly than models do.
fn codes(lang: Lang) -> [&'static str; 2] {
    let usual = match lang {
        Lang::Cmn => "zh",
        Lang::Pes => "fa",
        Lang::Nob => "no",
        _ => short_code(lang.code()),
    };
    [usual, lang.code()]
}

pub fn sample<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    texts.flat_map(|text| text.chars().chain([' '])).take(SAMPLE_CHARACTERS).collect()
}

impl Detection {
    pub fn new(pool: &Pool) -> Self {
        let served = |&lang: &Lang| Some((lang, codes(lang).iter().find_map(|code| pool.language(code))?.code.clone()));
        Self(Lang::all().iter().filter_map(served).collect())
    }

    /// Unless the text leaves no doubt, the answer is among `likely`, and at worst their first.
    pub fn detect(&self, sample: &str, likely: &[&str]) -> Detected {
        let code = |lang| self.0.iter().find(|(own, _)| *own == lang).map(|(_, code)| code.as_str());
        let among = |is_allowed: &dyn Fn(&str) -> bool| {
            let allowed = self.0.iter().filter(|(_, code)| is_allowed(code)).map(|(lang, _)| *lang).collect();
            let info = Detector::with_allowlist(allowed).detect(sample)?;
            Some((code(info.lang()).filter(|code| is_allowed(code))?, info))
        };
        let best = among(&|_| true);
        // With no best, no language that is served has its script.
        let foreign = whatlang::detect(sample).filter(|info| best.is_none() || info.is_reliable());
        let foreign = foreign.filter(|info| code(info.lang()).is_none()).map(|info| codes(info.lang())[0]);
        // Among fewer languages it is surer than it has reason to be.
        let is_clear = |(code, info): &(&str, whatlang::Info)| likely.contains(code) || info.is_reliable();
        let (language, confidence) = match best.filter(is_clear) {
            Some((code, info)) => (code, (100.0 * info.confidence()).round()),
            None => (among(&|code| likely.contains(&code)).map_or(likely[0], |(code, _)| code), 0.0),
        };
        Detected { confidence: if foreign.is_some() { 0.0 } else { confidence }, language: language.into(), foreign }
    }
}
