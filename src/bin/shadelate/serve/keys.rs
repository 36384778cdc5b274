//! API keys, from a file and from the environment.

use std::{fs::File, io::BufReader, path::Path};

use anyhow::{Context, Result, ensure};
use shadelate::text::Lines;

const KEYS_VARIABLE: &str = "SHADELATE_API_KEYS";

pub fn read(file: Option<&Path>) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    if let Some(path) = file {
        let read = || keys_in(&Lines::new(BufReader::new(File::open(path)?), "utf-8")?.whole(16 << 20)?, &['\n', '\r']);
        keys.extend(read().with_context(|| format!("cannot read {}", path.display()))?);
    }
    if let Some(text) = std::env::var_os(KEYS_VARIABLE) {
        keys.extend(keys_in(&text.to_string_lossy(), &['\n', ',']).context(KEYS_VARIABLE)?);
    }
    Ok(keys)
}

/// A list without a key is an error, since it would leave the server open.
fn keys_in(text: &str, separators: &[char]) -> Result<Vec<String>> {
    let entries = text.trim_start_matches('\u{feff}').split(separators).map(str::trim);
    let keys: Vec<String> = entries.filter(|key| !key.is_empty() && !key.starts_with('#')).map(str::to_owned).collect();
    ensure!(!keys.is_empty(), "it has no key");
    let odd = keys.iter().position(|key| key.contains(|c: char| !c.is_ascii_graphic() || ",\"'".contains(c)));
    ensure!(odd.is_none(), "key {} has a space, a comma, a quote or a character outside ASCII", odd.unwrap_or(0) + 1);
    Ok(keys)
}
