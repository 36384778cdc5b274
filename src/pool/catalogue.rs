//! Which languages a pool has, and which models lead from one to another.

use std::sync::Arc;

use serde::Serialize;

use super::worker::Served;
use crate::{
    Error, Options, Result,
    future::block_on,
    tasks::loading::{self, Loaded},
    translate::{
        Leg,
        choice::Detour,
        language_codes::{self, Code, Side},
        languages::needs_both,
        t5_pairs,
    },
};

const PIVOT: &str = "en";
/// Far above any real code.
const LONGEST_CODE: usize = 35;

/// A language of a [`Pool`](super::Pool).
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Language {
    /// Such as `fr` or `zh-Hans`.
    pub code: String,
    /// Its name in English.
    pub name: String,
    /// The codes that it can be translated to, its own included.
    pub targets: Vec<String>,
}

pub struct Pair {
    pub from: String,
    pub to: String,
    pub leg: Leg,
    /// Its index among the models.
    pub model: usize,
}

#[derive(Default)]
pub struct Catalogue {
    pub pairs: Vec<Pair>,
    pub languages: Vec<Language>,
}

/// The code that is listed for one that was typed. Three have other names in LibreTranslate.
fn listed(typed: &str) -> String {
    let typed = typed.trim().replace('_', "-");
    let (language, rest) = typed.split_at(typed.find('-').unwrap_or(typed.len()));
    match Code::parse(&typed).as_ref().map(|code| (code.language, code.variety())) {
        Some(("zh", script)) => format!("zh-{}", script.unwrap_or("Hans")),
        Some(("pt", Some("BR"))) => "pt-BR".into(),
        _ => language.to_lowercase() + rest,
    }
}

fn name(code: &str) -> String {
    let (primary, variety) = code.split_once('-').unwrap_or((code, ""));
    let name = language_codes::language(primary).map_or(primary, |language| language.to_name());
    if variety.is_empty() { name.into() } else { format!("{name} ({variety})") }
}

/// Options for each of the pairs that they stand for.
fn each_pair(options: &Options) -> Result<Vec<Options>> {
    let Some(model) = options.model.as_ref().filter(|_| options.from.is_none() && options.to.is_none()) else {
        return Ok(vec![options.clone()]);
    };
    let pairs = block_on(options.finder().read(model, async |files| t5_pairs(&files.config().await?)))?;
    let with = |[from, to]: [String; 2]| Options { from: Some(from), to: Some(to), ..options.clone() };
    Ok(if pairs.is_empty() { vec![options.clone()] } else { pairs.into_iter().map(with).collect() })
}

impl Catalogue {
    pub fn read(all: &[Options]) -> Result<(Self, Arc<[Served]>)> {
        let (mut catalogue, mut models) = (Self::default(), Vec::new());
        let load = |options: &Options, others: &[Served]| {
            block_on(loading::load_pair(options, &others.iter().map(|other| other.model.clone()).collect::<Vec<_>>()))
        };
        let mut detours = Vec::new();
        for options in all.iter().map(each_pair).collect::<Result<Vec<_>>>()?.concat() {
            match load(&options, &models)? {
                Ok(loaded) => catalogue.add(&options, loaded, &mut models)?,
                Err(detour) => detours.push(detour),
            }
        }
        // These come last, since a half may be among the pairs that were named.
        for detour in detours {
            block_on(detour.load(async |half| match half.from.as_deref().zip(half.to.as_deref()) {
                Some((from, to)) if catalogue.direct(&listed(from), &listed(to)).is_some() => Ok(()),
                _ => catalogue.add(half, load(half, &models)?.map_err(Detour::refuse)?, &mut models),
            }))?;
        }
        let mut codes: Vec<String> = catalogue.pairs.iter().flat_map(|it| [it.from.clone(), it.to.clone()]).collect();
        codes.sort_by_key(|code| (code != PIVOT, code.clone()));
        codes.dedup();
        let language = |code: &String| Language {
            code: code.clone(),
            name: name(code),
            targets: codes.iter().filter(|target| catalogue.between(code, target).is_some()).cloned().collect(),
        };
        catalogue.languages = codes.iter().map(language).collect();
        Ok((catalogue, models.into()))
    }

    fn add(
        &mut self,
        options: &Options,
        Loaded { model, direction, .. }: Loaded,
        models: &mut Vec<Served>,
    ) -> Result<()> {
        let mut leg = Leg::new(Arc::clone(&model.codec), direction, options)?;
        // A model with several targets must know this one's tag.
        leg.prefix()?;
        let languages = &leg.direction.languages;
        let code = |typed: &Option<String>, own: &Option<String>| typed.as_deref().or(own.as_deref()).map(listed);
        let (from, to) = (code(&options.from, &languages.from).zip(code(&options.to, &languages.to)))
            .ok_or_else(|| needs_both(&leg.codec.name))?;
        if self.direct(&from, &to).is_some() {
            return Err(Error::Options(format!("{from} to {to} is named twice; keep one model for it")));
        }

        // Any call may ask for alternatives.
        leg.settings.shape.kept = leg.settings.shape.beams;
        let served = Served { model, settings: leg.settings.clone() };
        let model = models.iter().position(|other| can_share_a_session(other, &served)).unwrap_or_else(|| {
            models.push(served);
            models.len() - 1
        });
        self.pairs.push(Pair { from, to, leg, model });
        Ok(())
    }

    pub fn find(&self, typed: &str, side: Side) -> Option<&Language> {
        let typed = listed(Some(typed).filter(|typed| typed.len() <= LONGEST_CODE)?);
        let codes: Vec<&str> = self.languages.iter().map(|language| language.code.as_str()).collect();
        Some(&self.languages[language_codes::position(&typed, &codes, side)?])
    }

    fn direct(&self, from: &str, to: &str) -> Option<&Pair> {
        self.pairs.iter().find(|pair| pair.from == from && pair.to == to)
    }

    fn between(&self, from: &str, to: &str) -> Option<Vec<&Pair>> {
        match self.direct(from, to) {
            Some(pair) => Some(vec![pair]),
            None if from == to => Some(Vec::new()),
            None => Some(vec![self.direct(from, PIVOT)?, self.direct(PIVOT, to)?]),
        }
    }

    /// The pairs to go through in turn. The errors are worded as LibreTranslate's clients expect.
    pub fn route(&self, from: &str, to: &str) -> Result<Vec<&Pair>> {
        let find = |code: &str, side| {
            self.find(code, side).ok_or_else(|| Error::Input(format!("{code:.40} is not supported")))
        };
        let (from, to) = (find(from, Side::Source)?, find(to, Side::Target)?);
        let show = |language: &Language| format!("{} ({})", language.name, language.code);
        let missing =
            || Error::Input(format!("{} is not available as a target language from {}", show(to), show(from)));
        self.between(&from.code, &to.code).ok_or_else(missing)
    }
}

fn can_share_a_session(a: &Served, b: &Served) -> bool {
    let parts = |Served { model, settings }: &Served| {
        let (codec, recipe) = (&model.codec, &model.recipe);
        (
            codec.name.clone(),
            codec.generation.rules.clone(),
            recipe.kernels,
            recipe.precision,
            model.budget,
            settings.shape,
            settings.seed,
        )
    };
    parts(a) == parts(b)
}
