//! From language codes to a model, and to what that model must be told.

use isolang::Language;
use serde_json::{Map, Value};

use super::Options;
use crate::{Error, Result, checkpoint::Config};

/// The languages asked for, as far as they were.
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
        [language] | [language, _] if language.len() == 2 => language.to_lowercase(),
        _ => typed.to_owned(),
    })
}

fn language(code: &str) -> Option<Language> {
    Language::from_639_1(code).or_else(|| Language::from_639_3(code))
}

impl Languages {
    pub fn of(options: &Options) -> Result<Self> {
        Ok(Self {
            from: options.from.as_deref().map(code).transpose()?,
            to: options.to.as_deref().map(code).transpose()?,
        })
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
    pub fn t5_prefix(&self, model: &str, config: &Config, settings: &mut Config, raw: bool) -> Result<String> {
        let mut tasks: Map<String, Value> = config.or("task_specific_params", Map::new())?;
        let pairs: Vec<String> =
            tasks.keys().filter_map(|task| Some(task.strip_prefix("translation_")?.replace('_', " "))).collect();
        let Some((from, to)) = self.pair() else {
            let bare = raw && self.from.is_none() && self.to.is_none();
            return if bare {
                Ok(String::new())
            } else {
                Err(Error::Options(format!("{model} needs both languages (--from, --to)")))
            };
        };
        if let Some(Value::Object(task)) = tasks.remove(&format!("translation_{from}_to_{to}")) {
            settings.values.extend(task);
            return settings.or("prefix", String::new());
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
