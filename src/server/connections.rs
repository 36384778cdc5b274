//! Accepting connections, bounding their number and their time, and ending them gently.

use std::{future::poll_fn, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutStream;

use super::{Settings, refusal::Refusal};

/// Connections beyond the queue's length. With the default, all fit the usual 1,024 open files.
const SPARE_CONNECTIONS: usize = 384;
const MOST_HEADER_BYTES: usize = 64 << 10;
const LINGER: Duration = Duration::from_secs(2);

pub async fn serve(listener: TcpListener, router: Router, settings: &Settings, stop: impl Future<Output = ()>) {
    // Each connection holds a receiver, so the sender can count them, and wait for the last.
    let (stopping, mut stop) = (watch::Sender::new(()), std::pin::pin!(stop));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        match accepted {
            Ok((stream, _)) if stopping.receiver_count() >= settings.max_queue as usize + SPARE_CONNECTIONS => {
                tokio::spawn(close(stream, Some(Refusal::busy("The server has too many connections"))));
            }
            Ok((stream, _)) => {
                _ = tokio::spawn(converse(stream, router.clone(), settings.timeout, stopping.subscribe()))
            }
            Err(error) => {
                log::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    stopping.send_replace(());
    stopping.closed().await;
}

async fn converse(stream: TcpStream, router: Router, patience: Duration, mut stopping: watch::Receiver<()>) {
    _ = stream.set_nodelay(true);
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(patience));
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(patience)
        .max_header_size(MOST_HEADER_BYTES)
        .serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(router));

    let mut is_stopping = false;
    let outcome = loop {
        tokio::select! {
            biased;
            outcome = poll_fn(|context| connection.poll_without_shutdown(context)) => break outcome,
            _ = stopping.changed(), if !is_stopping => {
                is_stopping = true;
                std::pin::Pin::new(&mut connection).graceful_shutdown();
            }
        }
    };
    // Taking it apart drops the handler of a client that has gone, which frees its rows.
    let http1::Parts { io, read_buf, .. } = connection.into_parts();
    let is_slow = outcome.is_err_and(|error| error.is_timeout()) && !read_buf.is_empty();
    close(io.into_inner(), is_slow.then(Refusal::too_slow)).await;
}

/// Closing with input unread resets the connection, and the client may never see why it was refused.
async fn close(mut stream: impl AsyncRead + AsyncWrite + Unpin, refusal: Option<Refusal>) {
    let farewell = async {
        stream.write_all(refusal.map(|refusal| refusal.to_http()).unwrap_or_default().as_bytes()).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    _ = timeout(LINGER, farewell).await;
}
