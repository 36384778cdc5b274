//! A catalogue's header, which names its charset, its language and its plural forms.

use std::{io::Read, sync::LazyLock};

use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;

use super::entries::quote;
use crate::{
    Error, Result,
    document::{MAX_DOCUMENT_BYTES, too_large},
    text::Lines,
};

fn declared_label(catalogue: &[u8]) -> Option<String> {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m-u)^[^#\n]*Content-Type:[^\\]*?charset=([A-Za-z0-9_-]+)"#).expect("it is valid")
    });
    let label = String::from_utf8_lossy(&DECLARATION.captures(catalogue)?[1]).to_ascii_lowercase();
    (!["charset", "ascii", "us-ascii"].contains(&label.as_str())).then_some(label)
}

/// The charset that a catalogue declares, unless that is a placeholder or plain ASCII.
pub fn declared_charset(catalogue: &[u8]) -> Option<&'static Encoding> {
    let label = declared_label(catalogue)?;
    let label = match label.as_str() {
        "cp932" => "shift_jis",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        "cp874" => "windows-874",
        label => label,
    };
    Encoding::for_label_no_replacement(label.as_bytes()).filter(|charset| charset.is_ascii_compatible())
}

/// Reads a catalogue in `encoding`, or if that is UTF-8, in the charset that it declares.
pub fn decode(reader: impl Read, encoding: &str) -> Result<String> {
    let mut bytes = Vec::new();
    let most = 2 * MAX_DOCUMENT_BYTES + 2;
    reader.take(most as u64 + 1).read_to_end(&mut bytes).map_err(|error| Error::Input(error.to_string()))?;
    if bytes.len() > most {
        return Err(too_large());
    }
    let follows_header = Encoding::for_label(encoding.as_bytes()) == Some(UTF_8) && Encoding::for_bom(&bytes).is_none();
    let declared = declared_charset(&bytes).filter(|_| follows_header);
    if follows_header
        && declared.is_none()
        && let Some(label) = declared_label(&bytes).filter(|_| str::from_utf8(&bytes).is_err())
    {
        return Err(Error::Input(format!(
            "its charset, {label:.20}, cannot be read; convert it with msgconv --to-code=UTF-8"
        )));
    }
    Lines::new(&bytes[..], declared.map_or(encoding, |charset| charset.name()))?.whole(MAX_DOCUMENT_BYTES)
}

/// The header's lines, each a name, a colon and a value.
#[derive(Clone, Default, PartialEq)]
pub struct Header(Vec<String>);

impl Header {
    pub fn new(text: &str) -> Self {
        Self(text.lines().map(str::to_owned).collect())
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|line| line.split(':').next().is_some_and(|own| own.trim().eq_ignore_ascii_case(name)))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        Some(self.0[self.position(name)?].split_once(':')?.1.trim()).filter(|value| !value.is_empty())
    }

    pub fn set(&mut self, name: &str, value: &str) {
        match self.position(name) {
            Some(index) => self.0[index] = format!("{name}: {value}"),
            None => self.0.push(format!("{name}: {value}")),
        }
    }

    /// As gettext's tools write it, with a string for each line.
    pub fn quoted(&self, line_ending: &str) -> String {
        let lines = self.0.iter().map(|line| format!("{line_ending}{}", quote(&format!("{line}\n"))));
        ["\"\"".to_owned()].into_iter().chain(lines).collect()
    }
}
