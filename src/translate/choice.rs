//! From a pair of languages to the best model that can be had, or to a way through English.

use super::{
    language_codes::Code,
    languages::{Languages, short_code},
    opus_mt,
};
use crate::{Error, Options, Result, Search, checkpoint::Checkpoint};

const ENGLISH: &str = "en";
/// Weak, but some mirrors serve nothing else.
const T5: (&str, [&str; 3]) = ("google-t5/t5-small", ["fr", "de", "ro"]);
/// Their vocabularies on the hub do not match their weights.
const BROKEN: [&str; 2] = ["tc-big-en-ko", "tc-big-ko-en"];
const ADVICE: &str = "A multilingual model may have it: facebook/m2m100_418M, or facebook/nllb-200-distilled-600M (not for commercial use)";

/// The hub ids for a pair, best first.
#[derive(Default)]
struct Candidates {
    /// Any that is cached spares a download.
    preferred: Vec<String>,
    /// For when the hub refuses all of those, or cannot be reached.
    last_resorts: Vec<String>,
}

impl Candidates {
    fn of(from: &str, to: &str) -> Self {
        let listed = match (short_code(from), short_code(to)) {
            (ENGLISH, _) => opus_mt::row(to).map(|row| row.from_english),
            (_, ENGLISH) => opus_mt::row(from).map(|row| row.to_english),
            _ => None,
        };
        let (preferred, last_resorts) = listed.map_or(("", ""), |names| names.split_once('/').unwrap_or((names, "")));
        let mut names: Vec<String> = preferred.split_whitespace().map(str::to_owned).collect();
        // The hub mostly names a pair by its short codes, and has gained models since the table was made.
        let as_typed = |code: &str| match short_code(code) {
            "nb" => "no".to_owned(),
            short => if code.len() == 3 { code } else { short }.to_owned(),
        };
        for pair in [format!("{}-{}", short_code(from), short_code(to)), format!("{}-{}", as_typed(from), as_typed(to))]
        {
            for name in [pair.clone(), format!("tc-big-{pair}")] {
                let is_listed = last_resorts.split(' ').any(|other| other == name);
                if !is_listed && !names.contains(&name) && !BROKEN.contains(&name.as_str()) {
                    names.push(name);
                }
            }
        }
        let has_t5 = short_code(from) == ENGLISH && T5.1.contains(&short_code(to));
        Self {
            preferred: names.iter().map(|name| opus_mt::hub_id(name)).collect(),
            last_resorts: last_resorts
                .split_whitespace()
                .map(opus_mt::hub_id)
                .chain(has_t5.then(|| T5.0.into()))
                .collect(),
        }
    }

    fn all(&self) -> impl Iterator<Item = &String> {
        self.preferred.iter().chain(&self.last_resorts)
    }
}

/// The two halves of a pair that has no model.
pub struct Detour {
    halves: Box<[Options; 2]>,
    /// That it has none, and what was tried.
    reason: String,
    tried: String,
}

impl Detour {
    /// Loads each half. One that may well have no model goes first, so that the other is not downloaded in vain.
    pub async fn load<T>(self, mut load: impl AsyncFnMut(&Options) -> Result<T>) -> Result<[T; 2]> {
        let [first, second] = &*self.halves;
        let mut load = async |options| {
            load(options).await.map_err(|error| match error {
                Error::ModelNotFound(miss) => {
                    Error::ModelNotFound(format!("{}; nor a way through English: {miss}", self.reason))
                }
                other => other,
            })
        };
        if second.to.as_deref().and_then(opus_mt::row).is_some_and(|row| !row.from_english.is_empty()) {
            return Ok([load(first).await?, load(second).await?]);
        }
        let second = load(second).await?;
        Ok([load(first).await?, second])
    }

    /// For work that needs one model.
    pub fn refuse(self) -> Error {
        Error::ModelNotFound(format!(
            "{}. Only `translate` and `serve` can go through English. {}",
            self.reason, self.tried
        ))
    }
}

/// What shapes the result belongs to the second half alone.
pub fn first_half(search: &Search) -> Search {
    Search { prefix: None, n_best: None, ..search.clone() }
}

/// Reads the first preferred model that is cached, else the first of all that the hub has.
pub async fn read_best<T>(
    options: &Options,
    may_detour: bool,
    read: impl AsyncFn(&Checkpoint) -> Result<T>,
) -> Result<Result<T, Detour>> {
    let (languages, finder) = (Languages::of(options)?, options.finder());
    let hub = &finder.store;
    let (from, to) = languages.pair().ok_or_else(|| Error::Options("name both languages, or a model".into()))?;
    let variety = |typed: &str| Code::parse(typed).and_then(|code| code.variety().map(str::to_owned));
    let is_same = short_code(from) == short_code(to) && variety(from) == variety(to);
    let has_detour = !is_same && ![from, to].map(short_code).contains(&ENGLISH);
    let is_cached = |(from, to)| Candidates::of(from, to).all().any(|id| hub.is_cached(id));
    let detour_is_cached = may_detour && has_detour && [(from, ENGLISH), (ENGLISH, to)].into_iter().all(is_cached);

    let mut candidates = Candidates::of(from, to);
    candidates.preferred.sort_by_cached_key(|id| !hub.is_cached(id));
    let mut misses = Vec::new();
    for (index, id) in candidates.all().enumerate() {
        let has_substitute =
            hub.is_offline() || detour_is_cached || candidates.all().skip(index + 1).any(|id| hub.is_cached(id));
        match finder.read_stored(id, has_substitute, &read).await {
            Err(Error::ModelNotFound(miss)) => misses.push(miss),
            outcome => return outcome.map(Ok),
        }
    }

    let name = |typed: &str| Code::parse(typed).map_or(typed.to_owned(), |code| format!("{} ({typed})", code.name()));
    let reason = format!("no model for this language pair, {} to {}", name(from), name(to));
    let tried = format!("Tried: {}", misses.join("; "));
    if !has_detour {
        let advice = match [from, to].into_iter().find(|typed| Code::parse(typed).is_none()) {
            Some(typed) => {
                let codes: Vec<&str> = opus_mt::rows().map(|row| row.code).collect();
                format!("{typed} is no language code that is known here; these are: en {}", codes.join(" "))
            }
            None if is_same => "Name two different languages".into(),
            None => ADVICE.into(),
        };
        return Err(Error::ModelNotFound(format!("{reason}. {advice}. {tried}")));
    }
    // The source's terms belong to the first half.
    let Search { prefix, n_best, .. } = first_half(&options.search());
    let first = Options { to: Some(ENGLISH.into()), prefix, n_best, alignment: false, ..options.clone() };
    let second =
        Options { from: Some(ENGLISH.into()), glossary: Default::default(), alignment: false, ..options.clone() };
    Ok(Err(Detour { halves: Box::new([first, second]), reason, tried }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best(from: &str, to: &str) -> String {
        Candidates::of(from, to).preferred[0].trim_start_matches("Helsinki-NLP/opus-").to_owned()
    }

    #[test]
    fn codes_as_users_type_them_find_their_model() {
        let cases = [
            ("EN-us", "fra", "mt-en-fr"),
            ("en", "zt", "mt-en-zh"),
            ("en", "pt_BR", "mt-tc-big-en-pt"),
            ("en", "ja", "tatoeba-en-ja"),
            ("en", "sr-Latn", "mt-en-zls"),
            ("no", "en", "mt-tc-big-gmq-en"),
            ("de", "fr", "mt-de-fr"),
            ("en", "ROMANCE", "mt-en-ROMANCE"),
            ("ces_slk", "en", "mt-ces_slk-en"),
        ];
        for (from, to, model) in cases {
            assert_eq!(best(from, to), model);
        }
    }

    #[test]
    fn each_row_is_found_by_its_code_and_its_tags_name_its_language() {
        for row in opus_mt::rows() {
            assert_eq!(opus_mt::row(row.code).unwrap().code, row.code);
            let first_tag = Code::parse(row.tags.split(' ').next().unwrap()).unwrap();
            assert_eq!((first_tag.language, first_tag.variety()), (short_code(row.code), row.code.split('-').nth(1)));
        }
    }

    #[test]
    fn a_model_that_gives_garbage_is_never_tried() {
        assert!(Candidates::of("en", "ko").all().all(|id| !id.contains("tc-big")));
    }
}
