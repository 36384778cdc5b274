//! `shadelate serve`.

use std::{fs::File, io::BufReader, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::{Args, value_parser};
use shadelate::{
    DeviceChoice, Options,
    pool::Pool,
    server::{Server, Settings},
    text::Lines,
};

use crate::options::{EngineArgs, SearchArgs, TermArgs};

const KEYS_VARIABLE: &str = "SHADELATE_API_KEYS";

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
    device: Vec<DeviceChoice>,
    #[command(flatten)]
    terms: TermArgs,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    http: HttpArgs,
    #[command(flatten)]
    search: SearchArgs,
}

#[derive(Args)]
#[command(next_help_heading = "HTTP")]
struct HttpArgs {
    /// The address to listen on; 0.0.0.0 is every one
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// 0 picks a free one
    #[arg(long, default_value_t = 5000)]
    port: u16,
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

pub fn run(args: &ServeArgs) -> Result<()> {
    let (pairs, settings, HttpArgs { host, port, .. }) = (args.pairs()?, args.http.settings()?, &args.http);
    let pool = Pool::load(&pairs, &args.device)?;
    ensure!(args.terms.glossary.is_none() || pool.pairs().count() == 1, "a glossary is for one pair of languages");
    let devices = pool.devices().into_iter().map(|status| status.name).collect::<Vec<_>>().join(" and ");
    pool.pairs().for_each(|[from, to, model]| eprintln!("{from} to {to}: {model} on {devices}"));

    tokio::runtime::Runtime::new()?.block_on(async {
        let mut stop = Stop::listen()?;
        let server = Server::bind((host.trim_matches(['[', ']']), *port), pool.into(), settings).await;
        let server = server.with_context(|| format!("{host}, port {port}"))?;
        eprintln!("listening on http://{}", server.address());
        let stop = async move {
            stop.asked().await;
            eprintln!("finishing the accepted requests; a second signal ends them");
            tokio::spawn(async move {
                stop.asked().await;
                std::process::exit(1);
            });
        };
        server.run(stop).await;
        Ok(())
    })
}

/// A panic's message may quote a user's text, and the tokenizer's trace does.
pub fn keep_text_out_of_logs() {
    log::set_max_level(log::max_level().min(log::LevelFilter::Debug));
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("panicked at {}", panic.location().map(ToString::to_string).unwrap_or_default());
    }));
}

impl ServeArgs {
    fn pairs(&self) -> Result<Vec<Options>> {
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
    fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            allowed_hosts: self.allow_host.clone(),
            allowed_origins: self.allow_origin.clone(),
            api_keys: self.keys()?,
            files: self.files.clone(),
            file_lifetime: Duration::from_secs(self.file_lifetime.into()),
            max_body: self.max_body.as_u64().try_into()?,
            max_sentences: self.max_sentences as usize,
            max_queue: self.max_queue,
            timeout: Duration::from_secs(self.timeout.into()),
        })
    }

    fn keys(&self) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        if let Some(path) = &self.api_keys {
            let read =
                || keys_in(&Lines::new(BufReader::new(File::open(path)?), "utf-8")?.whole(16 << 20)?, &['\n', '\r']);
            keys.extend(read().with_context(|| format!("cannot read {}", path.display()))?);
        }
        if let Some(text) = std::env::var_os(KEYS_VARIABLE) {
            keys.extend(keys_in(&text.to_string_lossy(), &['\n', ',']).context(KEYS_VARIABLE)?);
        }
        Ok(keys)
    }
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

/// Ctrl-C, or a service manager's request to stop.
struct Stop {
    #[cfg(unix)]
    terminate: tokio::signal::unix::Signal,
}

impl Stop {
    fn listen() -> Result<Self> {
        Ok(Self {
            #[cfg(unix)]
            terminate: tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?,
        })
    }

    async fn asked(&mut self) {
        #[cfg(unix)]
        let terminate = self.terminate.recv();
        #[cfg(not(unix))]
        let terminate = std::future::pending::<()>();
        tokio::select! {
            _ = terminate => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    }
}
