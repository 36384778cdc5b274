//! `shadelate serve`.

mod args;
mod keys;

use std::io::Write;

use anyhow::{Context, Result, anyhow, ensure};
use args::HttpArgs;
pub use args::ServeArgs;
use shadelate::{pool::Pool, server::Server};

pub fn run(args: &ServeArgs) -> Result<()> {
    let (pairs, settings, HttpArgs { host, port, .. }) = (args.pairs()?, args.http.settings()?, &args.http);
    let pool = Pool::load(&pairs, &args.device)?;
    ensure!(args.terms.glossary.is_none() || pool.pairs().count() == 1, "a glossary is for one pair of languages");
    let devices = pool.devices().into_iter().map(|status| status.name).collect::<Vec<_>>().join(" and ");
    pool.pairs().for_each(|[from, to, model]| say(&format!("{from} to {to}: {model} on {devices}")));

    tokio::runtime::Runtime::new()?.block_on(async {
        let mut stop = Stop::listen()?;
        let server = Server::bind((host.trim_matches(['[', ']']), *port), pool.into(), settings).await;
        let server = server.with_context(|| format!("{host}, port {port}"))?;
        say(&format!("listening on http://{}", server.address()));
        let (finish, finishing) = tokio::sync::oneshot::channel();
        let signals = async {
            stop.asked().await;
            say("finishing the accepted requests; a second signal ends them");
            _ = finish.send(());
            stop.asked().await;
        };
        // Either way the server is dropped, which removes its temporary folder.
        tokio::select! {
            () = server.run(async { _ = finishing.await }) => Ok(()),
            () = signals => Err(anyhow!("stopped before every request was answered")),
        }
    })
}

/// `eprintln!` would panic if the reader of the log had gone.
fn say(line: &str) {
    _ = writeln!(std::io::stderr(), "{line}");
}

/// A panic's message may quote a user's text, and the tokenizer's trace does.
pub fn keep_text_out_of_logs() {
    log::set_max_level(log::max_level().min(log::LevelFilter::Debug));
    std::panic::set_hook(Box::new(|panic| {
        say(&format!("panicked at {}", panic.location().map(ToString::to_string).unwrap_or_default()));
    }));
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
