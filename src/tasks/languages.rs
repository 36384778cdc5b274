//! From language codes to a model, and to what that model must be told.

use serde_json::{Map, Value};

use super::{
    Options,
    language_codes::{self, language},
};
use crate::{Error, Result, checkpoint::Config};

/// The languages asked for, as far as they were.
#[derive(Debug, Clone)]
pub struct Languages {
    pub from: Option<String>,
    pub to: Option<String>,
}

/// `EN`, `en-US` and `en_GB` all mean `en`. OPUS-MT's groups, such as `ROMANCE`, stay as typed.
fn code(typed: &str) -> Result<String> {
    let typed = typed.trim();
    if typed.is_empty() || !typed.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return Err(Error::Options(format!("{typed:?} is not a language code, such as en or fr")));
    }
    let parts: Vec<&str> = typed.split(['-', '_']).collect();
    Ok(match parts[..] {
        [language, ..] if language.len() == 2 => language.to_lowercase(),
        _ => typed.to_owned(),
    })
}

pub fn short_code(code: &str) -> &str {
    let primary = code.split(['-', '_']).next().unwrap_or(code);
    language(primary).and_then(|language| language.to_639_1()).unwrap_or(primary)
}

/// A code as documents state it: `fr` for `fra_Latn`, and `zh-Hant` for `zho_Hant`. A group has none.
fn language_tag(code: &str) -> Option<String> {
    let (short, script) = (short_code(code), ["Hans", "Hant"].into_iter().find(|script| code.ends_with(script)));
    language(short).map(|_| [short].into_iter().chain(script).collect::<Vec<_>>().join("-"))
}

/// The tokens of the source's language and the target's, among a model's own.
pub fn language_tokens(model: &str, options: &Options, known: &[(String, u32)]) -> Result<[u32; 2]> {
    let codes: Vec<&str> = known.iter().map(|(code, _)| code.as_str()).collect();
    let token = |typed: &Option<String>| -> Result<u32> {
        Ok(known[language_codes::find(typed.as_ref().ok_or_else(|| needs_both(model))?, &codes, model)?].1)
    };
    Ok([token(&options.from)?, token(&options.to)?])
}

pub fn needs_both(model: &str) -> Error {
    Error::Options(format!("{model} needs both languages (--from, --to)"))
}

/// Adds the settings of one of a checkpoint's tasks to `settings`, and returns its prefix.
pub fn adopt_task(task: &str, config: &Config, settings: &mut Config) -> Result<Option<String>> {
    let Some(Value::Object(task)) = config.or("task_specific_params", Map::new())?.remove(task) else {
        return Ok(None);
    };
    let prefix = task.get("prefix").and_then(Value::as_str).unwrap_or_default().to_owned();
    settings.values.extend(task);
    Ok(Some(prefix))
}

/// The pairs that a T5 checkpoint lists among its tasks.
pub fn t5_pairs(config: &Config) -> Result<Vec<[String; 2]>> {
    let tasks: Map<String, Value> = config.or("task_specific_params", Map::new())?;
    let pairs = tasks.keys().filter_map(|task| task.strip_prefix("translation_")?.split_once("_to_"));
    Ok(pairs.map(|(from, to)| [from.into(), to.into()]).collect())
}

impl Languages {
    pub fn of(options: &Options) -> Result<Self> {
        Ok(Self {
            from: options.from.as_deref().map(code).transpose()?,
            to: options.to.as_deref().map(code).transpose()?,
        })
    }

    /// The source's two-letter code, by whose rules sentences are found.
    pub fn source(&self) -> &str {
        self.from.as_deref().map_or("en", short_code)
    }

    pub fn source_tag(&self) -> Option<String> {
        self.from.as_deref().and_then(language_tag)
    }

    pub fn target_tag(&self) -> Option<String> {
        self.to.as_deref().and_then(language_tag)
    }

    /// Whether the target puts a space between sentences.
    pub fn target_has_spaces(&self) -> bool {
        !matches!(self.to.as_deref().map(short_code), Some("zh" | "ja" | "jap" | "yue"))
    }

    fn pair(&self) -> Option<(&str, &str)> {
        self.from.as_deref().zip(self.to.as_deref())
    }

    /// The hub's models for this pair, best first.
    pub fn models(&self) -> Result<Vec<String>> {
        let (from, to) = self
            .pair()
            .ok_or_else(|| Error::Options("name both languages (--from, --to) or a model (--model)".into()))?;
        let mut ids =
            vec![format!("Helsinki-NLP/opus-mt-{from}-{to}"), format!("Helsinki-NLP/opus-mt-tc-big-{from}-{to}")];
        if from == "en" && ["fr", "de", "ro"].contains(&to) {
            ids.push("google-t5/t5-small".into());
        }
        Ok(ids)
    }

    /// T5's task prefix. The task's search settings go into `settings`.
    pub fn t5_prefix(&self, model: &str, config: &Config, settings: &mut Config, may_be_bare: bool) -> Result<String> {
        let pairs: Vec<String> = t5_pairs(config)?.iter().map(|pair| pair.join(" to ")).collect();
        let Some((from, to)) = self.pair() else {
            let bare = may_be_bare && self.from.is_none() && self.to.is_none();
            return if bare { Ok(String::new()) } else { Err(needs_both(model)) };
        };
        if let Some(prefix) = adopt_task(&format!("translation_{from}_to_{to}"), config, settings)? {
            return Ok(prefix);
        }
        match language(from).zip(language(to)) {
            Some((from, to)) if pairs.is_empty() => Ok(format!("translate {} to {}: ", from.to_name(), to.to_name())),
            None if pairs.is_empty() => Err(Error::Options(format!("unknown language pair {from} to {to}"))),
            _ => Err(Error::Options(format!("{model} does not translate {from} to {to}, only {}", pairs.join(", ")))),
        }
    }

    /// The tag that names the target to a Marian model that has several.
    pub fn marian_tag(&self, tags: &[&str]) -> Option<String> {
        let to = self.to.as_deref()?;
        let spellings = [Some(to), language(to).map(|language| language.to_639_3())];
        spellings.into_iter().flatten().map(|code| format!(">>{code}<<")).find(|tag| tags.contains(&tag.as_str()))
    }

    /// Refuses a Marian model of other languages, and learns those that were not named.
    pub fn agree_with(&mut self, model: &str, tokenizer_config: &Config) -> Result<()> {
        for (asked, key, word) in [(&mut self.from, "source_lang", "from"), (&mut self.to, "target_lang", "to")] {
            // Longer codes may name a group of languages.
            let Some(own) = tokenizer_config.get::<String>(key)?.filter(|code| code.len() == 2) else { continue };
            match asked {
                Some(asked) if *asked != own && language(asked).is_none_or(|asked| Some(asked) != language(&own)) => {
                    return Err(Error::Options(format!("{model} translates {word} {own}, not {word} {asked}")));
                }
                _ => *asked = Some(own),
            }
        }
        Ok(())
    }
}
