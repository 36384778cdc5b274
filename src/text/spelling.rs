//! Which characters a model can read.

use std::{
    collections::HashMap,
    sync::{OnceLock, PoisonError, RwLock},
};

use unicode_normalization::UnicodeNormalization;

use super::Tokenizer;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readable {
    Anywhere,
    /// The vocabulary has it only at a word's start, as T5's has the en dash.
    AfterSpace,
    /// It is unknown, or is turned into a look-alike: `²` into `2`, say.
    Never,
}

/// What is known of the characters met so far.
#[derive(Debug, Default)]
pub struct Characters {
    ascii: OnceLock<Vec<Readable>>,
    others: RwLock<HashMap<char, Readable>>,
}

impl Tokenizer {
    pub(crate) fn readable(&self, c: char) -> Readable {
        let Characters { ascii, others } = &self.characters;
        if c.is_ascii() {
            return ascii.get_or_init(|| ('\0'..='\u{7f}').map(|c| self.try_reading(c)).collect())[c as usize];
        }
        let known = others.read().unwrap_or_else(PoisonError::into_inner).get(&c).copied();
        known.unwrap_or_else(|| {
            let readable = self.try_reading(c);
            others.write().unwrap_or_else(PoisonError::into_inner).insert(c, readable);
            readable
        })
    }

    fn try_reading(&self, c: char) -> Readable {
        let is_harmless =
            c.is_alphabetic() || matches!(c, '…' | '‑' | '\u{3000}'..='\u{303f}' | '\u{ff00}'..='\u{ffef}');
        match () {
            () if c.is_whitespace() => Readable::Anywhere,
            () if c.is_control() || !(is_harmless || c.nfkc().eq([c])) || !self.can_spell(&c.to_string()) => {
                Readable::Never
            }
            () if self.can_spell(&format!("{c}{c}")) => Readable::Anywhere,
            () => Readable::AfterSpace,
        }
    }
}
