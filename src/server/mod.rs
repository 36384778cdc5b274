//! LibreTranslate's HTTP API over a [`Pool`].
//!
//! ```
//! use shadelate::{DeviceChoice, Options, pool::Pool, server::{Server, Settings}};
//!
//! let options = Options::pair("en", "fr");
//! # let options = Options { model: Some("tests/fixtures/marian-relu".into()), ..options };
//! # tokio::runtime::Runtime::new().unwrap().block_on(async {
//! # let stop = async {};
//! let pool = Pool::load(&[options], &[DeviceChoice::Auto])?;
//! let server = Server::bind("127.0.0.1:0", pool.into(), Settings::default()).await?;
//! println!("http://{}", server.address());
//! server.run(stop).await;
//! # Ok::<(), shadelate::Error>(()) })?;
//! # Ok::<(), shadelate::Error>(())
//! ```

mod access;
mod connections;
mod detection;
mod downloads;
mod fields;
mod information;
mod metrics;
mod refusal;
mod settings;
mod translation;

use std::{fmt, net::SocketAddr, sync::Arc};

use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::StatusCode,
    middleware::from_fn_with_state,
    routing::{get, post},
};
use refusal::Refusal;
pub use settings::Settings;
use tokio::{
    net::{TcpListener, ToSocketAddrs},
    sync::Semaphore,
};

use crate::{Error, Result, pool::Pool};

/// What every handler shares.
struct App {
    pool: Arc<Pool>,
    settings: Settings,
    access: access::Access,
    detection: detection::Detection,
    downloads: downloads::Downloads,
    metrics: metrics::Metrics,
    queue: Semaphore,
}

type State = axum::extract::State<Arc<App>>;

/// A server that is listening, and answers once it is [run](Self::run).
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    app: Arc<App>,
}

impl Server {
    /// Checks the settings, and listens.
    pub async fn bind(address: impl ToSocketAddrs, pool: Arc<Pool>, settings: Settings) -> Result<Self> {
        let cannot_listen = |error| Error::Server(format!("cannot listen: {error}"));
        let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let app = App {
            access: access::Access::new(&settings, address)?,
            detection: detection::Detection::new(&pool),
            downloads: downloads::Downloads::open(&settings)?,
            metrics: metrics::Metrics::default(),
            queue: Semaphore::new(settings.max_queue as usize),
            pool,
            settings,
        };
        Ok(Self { listener, address, app: Arc::new(app) })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop` resolves, and then finishes the requests that it has accepted.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self { listener, app, .. } = self;
        tokio::select! {
            () = connections::serve(listener, router(&app), &app.settings, stop) => {}
            () = app.downloads.keep_clean() => {}
        }
    }
}

fn router(app: &Arc<App>) -> Router {
    Router::new()
        .route("/translate", post(translation::translate))
        .route("/translate_file", post(translation::translate_file))
        .route("/download_file/{name}", get(downloads::download))
        .route("/detect", post(translation::detect))
        .route("/languages", get(information::languages))
        .route("/frontend/settings", get(information::settings))
        .route(
            "/suggest",
            post(async || Refusal::new(StatusCode::FORBIDDEN, "Suggestions are disabled on this server.")),
        )
        .route("/health", get(information::health))
        .route("/metrics", get(metrics::report))
        .merge(information::page())
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "There is nothing at this path"))
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "This path takes another method")
        })
        // `Fields` keeps its own limit.
        .layer(DefaultBodyLimit::disable())
        .layer(app.access.cors())
        .layer(from_fn_with_state(Arc::clone(app), access::guard))
        .layer(from_fn_with_state(Arc::clone(app), metrics::count))
        .with_state(Arc::clone(app))
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}
