//! The arguments of `shadelate serve`, and the library's settings that they become.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::{Args, value_parser};
use shadelate::{DeviceChoice, Options, server::Settings};

use super::keys;
use crate::options::{EngineArgs, SearchArgs, TermArgs};

#[derive(Args)]
pub struct ServeArgs {
    /// Source languages; each is paired with each of --to
    #[arg(long, value_name = "CODE,...", value_delimiter = ',', requires = "to")]
    from: Vec<String>,
    /// Target languages
    #[arg(long, value_name = "CODE,...", value_delimiter = ',', requires = "from")]
    to: Vec<String>,
    /// One more pair, with its own model if it names one; may be repeated
    #[arg(long, value_name = "FROM:TO[=MODEL]")]
    pair: Vec<String>,
    /// The model of those pairs. With no pair it serves those that it lists, and may be repeated
    #[arg(long, value_name = "ID|DIR")]
    model: Vec<String>,
    /// auto, gpu, cpu, or an index or name from `devices`; may be repeated
    #[arg(long, default_value = "auto")]
    pub device: Vec<DeviceChoice>,
    #[command(flatten)]
    pub terms: TermArgs,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    pub http: HttpArgs,
    #[command(flatten)]
    search: SearchArgs,
}

#[derive(Args)]
#[command(next_help_heading = "HTTP")]
pub struct HttpArgs {
    /// The address to listen on; 0.0.0.0 is every one
    #[arg(long, default_value = "127.0.0.1")]
    pub host: String,
    /// 0 picks a free one
    #[arg(long, default_value_t = 5000)]
    pub port: u16,
    /// Require one of the keys in this file, one a line, or in SHADELATE_API_KEYS
    #[arg(long, value_name = "FILE")]
    api_keys: Option<PathBuf>,
    /// Answer to this name too, as behind a proxy; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// Let this origin's pages call the server, or with * any; may be repeated
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',')]
    allow_origin: Vec<String>,
    /// Keep translated files here, where replicas can share them [default: a temporary folder]
    #[arg(long, value_name = "DIR")]
    files: Option<PathBuf>,
    /// How long translated files are kept
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    #[arg(default_value_t = Settings::default().file_lifetime.as_secs() as u32)]
    file_lifetime: u32,
    /// The largest request
    #[arg(long, value_name = "SIZE", default_value_t = ByteSize(Settings::default().max_body as u64))]
    max_body: ByteSize,
    /// The most sentences in a request
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    #[arg(default_value_t = Settings::default().max_sentences as u32)]
    max_sentences: u32,
    /// The most requests in progress; a large one counts once more for each 128 KiB
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..1 << 20))]
    #[arg(default_value_t = Settings::default().max_queue)]
    max_queue: u32,
    /// How long to wait for a slow client
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    #[arg(default_value_t = Settings::default().timeout.as_secs() as u32)]
    timeout: u32,
}

impl ServeArgs {
    pub fn pairs(&self) -> Result<Vec<Options>> {
        let base = self.terms.added_to(self.search.added_to(self.engine.options()), "utf-8")?;
        let crossed = self.from.iter().flat_map(|from| self.to.iter().map(move |to| (from.trim(), to.trim(), None)));
        let mut pairs: Vec<_> = crossed.filter(|(from, to, _)| !from.eq_ignore_ascii_case(to)).collect();
        for typed in &self.pair {
            let (pair, model) = typed.split_once('=').map_or((typed.as_str(), None), |(pair, it)| (pair, Some(it)));
            let (from, to) = pair.split_once(':').with_context(|| format!("{typed:?} is not a pair, such as en:fr"))?;
            pairs.push((from, to, model));
        }
        let needs_model = pairs.iter().any(|(.., model)| model.is_none());
        ensure!(!needs_model || self.model.len() < 2, "give each pair its model, as in --pair en:fr=MODEL");
        let named = pairs.into_iter().map(|(from, to, model)| Options {
            from: Some(from.into()),
            to: Some(to.into()),
            model: model.map(str::to_owned).or(self.model.first().cloned()),
            ..base.clone()
        });
        let alone = self.model.iter().filter(|_| !needs_model);
        let all: Vec<_> = named.chain(alone.map(|it| Options { model: Some(it.clone()), ..base.clone() })).collect();
        ensure!(!all.is_empty(), "name what to serve: two languages (--from, --to), a --pair or a --model");
        Ok(all)
    }
}

impl HttpArgs {
    pub fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            allowed_hosts: self.allow_host.clone(),
            allowed_origins: self.allow_origin.clone(),
            api_keys: keys::read(self.api_keys.as_deref())?,
            files: self.files.clone(),
            file_lifetime: Duration::from_secs(self.file_lifetime.into()),
            max_body: self.max_body.as_u64().try_into()?,
            max_sentences: self.max_sentences as usize,
            max_queue: self.max_queue,
            timeout: Duration::from_secs(self.timeout.into()),
        })
    }
}
