//! From an object of options, as JSON, to the library's.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use shadelate::{EarlyStopping, Error, Glossary, Options, Result, Search};

const WHOLE: &str = "a whole number that is not negative";

/// The options that have not been taken yet.
struct Given(Map<String, Value>);

impl Given {
    fn parse(json: &str) -> Result<Self> {
        serde_json::from_str(json).map(Self).map_err(|error| Error::Options(format!("the options: {error}")))
    }

    fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let value = self.0.remove(name).unwrap_or_default();
        serde_json::from_value(value).map_err(|error| {
            let cause = error.to_string().replace("usize", WHOLE).replace("u64", WHOLE).replace("f32", "a number");
            Error::Options(format!("the option `{name}`: {cause}"))
        })
    }

    /// Nothing may be left.
    fn finish(self) -> Result<()> {
        self.0.keys().next().map_or(Ok(()), |name| Err(Error::Options(format!("there is no option `{name}` here"))))
    }

    fn search(&mut self) -> Result<Options> {
        let early_stopping = match self.take("earlyStopping")? {
            None => None,
            Some(Value::String(name)) => Some(name.parse::<EarlyStopping>()?),
            Some(other) => Some(other.to_string().parse()?),
        };
        Ok(Options {
            beams: self.take("beams")?,
            min_tokens: self.take("minTokens")?,
            max_tokens: self.take("maxTokens")?,
            length_penalty: self.take("lengthPenalty")?,
            early_stopping,
            temperature: self.take("temperature")?,
            top_k: self.take("topK")?,
            top_p: self.take("topP")?,
            seed: self.take("seed")?,
            repetition_penalty: self.take("repetitionPenalty")?,
            no_repeat_ngram: self.take("noRepeatNgram")?,
            n_best: self.take("nBest")?,
            prefix: self.take("prefix")?,
            ..Options::default()
        })
    }

    /// A glossary is among these as an object, or is the bytes of a table.
    fn text_handling(&mut self, glossary_file: Option<&[u8]>, rest: Options) -> Result<Options> {
        let in_glossary = |error| Error::Options(format!("the glossary: {error}"));
        let encoding = self.take::<String>("encoding")?.unwrap_or("utf-8".into());
        let read = glossary_file.map(|bytes| Glossary::read(bytes, &encoding));
        let mut glossary = read.transpose().map_err(in_glossary)?.unwrap_or_default();
        for (term, translation) in self.take::<BTreeMap<String, String>>("glossary")?.unwrap_or_default() {
            glossary.add(&term, &translation).map_err(in_glossary)?;
        }
        Ok(Options {
            from: self.take("from")?,
            to: self.take("to")?,
            raw: self.take("raw")?.unwrap_or_default(),
            protect: self.take("protect")?.unwrap_or_default(),
            alignment: self.take("alignment")?.unwrap_or_default(),
            glossary,
            ..rest
        })
    }
}

/// A call's settings, and for the rest those that the model was loaded with.
pub fn search_over(json: &str, loaded: &Search) -> Result<Search> {
    let mut given = Given::parse(json)?;
    let own = given.search()?;
    given.finish()?;
    Ok(Search {
        beams: own.beams.or(loaded.beams),
        min_tokens: own.min_tokens.or(loaded.min_tokens),
        max_tokens: own.max_tokens.or(loaded.max_tokens),
        length_penalty: own.length_penalty.or(loaded.length_penalty),
        early_stopping: own.early_stopping.or(loaded.early_stopping),
        temperature: own.temperature.or(loaded.temperature),
        top_k: own.top_k.or(loaded.top_k),
        top_p: own.top_p.or(loaded.top_p),
        seed: own.seed.or(loaded.seed),
        repetition_penalty: own.repetition_penalty.or(loaded.repetition_penalty),
        no_repeat_ngram: own.no_repeat_ngram.or(loaded.no_repeat_ngram),
        n_best: own.n_best.or(loaded.n_best),
        prefix: own.prefix.or(loaded.prefix.clone()),
    })
}

/// Those of loading. `task` is the name of a class.
pub fn load(task: &str, json: &str, glossary_file: Option<&[u8]>) -> Result<Options> {
    let mut given = Given::parse(json)?;
    let own = match task {
        "Translator" => given.search().and_then(|search| given.text_handling(glossary_file, search))?,
        "Chat" => Options { system: given.take("system")?, ..given.search()? },
        _ => Options { raw: given.take("raw")?.unwrap_or_default(), ..Options::default() },
    };
    let options = Options {
        model: given.take("model")?,
        precision: given.take::<String>("precision")?.map(|name| name.parse()).transpose()?.unwrap_or_default(),
        batch: given.take("batch")?,
        memory: given.take("memory")?,
        ..own
    };
    given.finish().map(|()| options)
}
