//! From text to a model's token ids and back. No text ever becomes a control token.

use std::{collections::HashMap, path::Path};

use super::sentencepiece::{self, WORD_START, is_control};
use crate::{
    Error, Result,
    checkpoint::{Checkpoint, Config, damaged},
    model::Family,
};

const MARIAN_CONTROLS: [&str; 3] = ["</s>", "<unk>", "<pad>"];

/// A checkpoint's tokenizer.
#[derive(Debug)]
pub struct Tokenizer {
    splitter: tokenizers::Tokenizer,
    /// Marian numbers its pieces otherwise than SentencePiece does.
    source_ids: Option<HashMap<String, u32>>,
    /// The text of each output token. Control tokens have none.
    target_pieces: HashMap<u32, String>,
    pub(crate) unknown: u32,
    end: u32,
}

impl Tokenizer {
    /// Reads the tokenizer in a checkpoint's folder, which need not hold the weights.
    pub fn from_folder(folder: &Path) -> Result<Self> {
        let checkpoint = Checkpoint::folder(folder);
        Self::open(&checkpoint, Family::of(&Config::read(&checkpoint.require("config.json")?)?)?)
    }

    pub(crate) fn open(checkpoint: &Checkpoint, family: Family) -> Result<Self> {
        match family {
            Family::Marian => Self::marian(checkpoint),
            Family::T5 => Self::t5(checkpoint),
        }
    }

    fn t5(checkpoint: &Checkpoint) -> Result<Self> {
        let (kind, path) = checkpoint.first_of(&["tokenizer.json", "spiece.model"])?;
        let splitter =
            if kind == "spiece.model" { sentencepiece::from_spm(&path) } else { sentencepiece::from_json(&path) }?;
        let control = |name: &str| {
            splitter.token_to_id(&format!(" {name}")).ok_or_else(|| damaged(&path, format!("there is no {name}")))
        };
        let pieces = splitter.get_vocab(true).into_iter().filter(|(piece, _)| !is_control(piece));
        let target_pieces = pieces.map(|(piece, id)| (id, piece)).collect();
        Ok(Self { unknown: control("<unk>")?, end: control("</s>")?, splitter, source_ids: None, target_pieces })
    }

    fn marian(checkpoint: &Checkpoint) -> Result<Self> {
        let vocabulary = |file: &str| -> Result<HashMap<String, u32>> {
            let path = checkpoint.require(file)?;
            serde_json::from_value(Config::read(&path)?.values.into()).map_err(|error| damaged(&path, error))
        };
        let settings = checkpoint.config("tokenizer_config.json")?;
        let separate = settings.map_or(Ok(false), |settings| settings.or("separate_vocabs", false))?;
        let mut source_ids = vocabulary("vocab.json")?;
        let target_ids = if separate { vocabulary("target_vocab.json")? } else { source_ids.clone() };

        let [end, unknown, _] = MARIAN_CONTROLS.map(|name| source_ids.remove(name));
        let (end, unknown) = end
            .zip(unknown)
            .ok_or_else(|| Error::Checkpoint(format!("vocab.json of {} lacks </s> or <unk>", checkpoint.name)))?;
        let pieces = target_ids.into_iter().filter(|(piece, _)| !MARIAN_CONTROLS.contains(&piece.as_str()));
        Ok(Self {
            splitter: sentencepiece::from_spm(&checkpoint.require("source.spm")?)?,
            source_ids: Some(source_ids),
            target_pieces: pieces.map(|(piece, id)| (id, piece)).collect(),
            unknown,
            end,
        })
    }

    /// The tags such as `>>fra<<` by which a Marian model is told its target language.
    pub(crate) fn language_tags(&self) -> Vec<&str> {
        let pieces = self.source_ids.iter().flat_map(HashMap::keys).map(String::as_str);
        let mut tags: Vec<_> = pieces.filter(|piece| self.leading_tag(piece) == Some(piece)).collect();
        tags.sort_unstable();
        tags
    }

    pub(crate) fn is_piece(&self, text: &str) -> bool {
        self.source_ids.as_ref().is_some_and(|ids| ids.contains_key(text))
    }

    pub(crate) fn leading_tag<'a>(&self, text: &'a str) -> Option<&'a str> {
        let end = text.find("<<").filter(|_| self.source_ids.is_some() && text.starts_with(">>"))?;
        Some(&text[..end + 2])
    }

    /// The ids of a model input, with the end token.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let tag = self.leading_tag(text);
        let encoding = (self.splitter.encode(&text[tag.map_or(0, str::len)..], false))
            .map_err(|error| Error::Input(format!("cannot tokenize the text: {error}")))?;
        let mut ids = match &self.source_ids {
            None => encoding.get_ids().to_vec(),
            Some(ids) => {
                let pieces = tag.into_iter().chain(encoding.get_tokens().iter().map(String::as_str));
                pieces.map(|piece| ids.get(piece).copied().unwrap_or(self.unknown)).collect()
            }
        };
        ids.push(self.end);
        Ok(ids)
    }

    /// The text of a model's output, without control tokens.
    pub fn decode(&self, ids: &[u32]) -> String {
        let pieces: String = ids.iter().filter_map(|id| self.target_pieces.get(id)).map(String::as_str).collect();
        let text = pieces.replace(WORD_START, " ");
        // Each as transformers has it.
        if self.source_ids.is_some() { text.trim() } else { text.strip_prefix(' ').unwrap_or(&text) }.to_owned()
    }
}
