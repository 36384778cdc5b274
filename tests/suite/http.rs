//! A server on a free port of loopback, and a client that can misbehave.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use shadelate::{
    Device, DeviceChoice, Options,
    pool::Pool,
    server::{Server, Settings},
};
use tokio::{runtime::Runtime, sync::oneshot};

use crate::support::{MARIAN, fixture, options};

pub const FORM: &str = "Content-Type: application/x-www-form-urlencoded\r\n";
pub const JSON: &str = "Content-Type: application/json\r\n";
pub const PARTS: &str = "Content-Type: multipart/form-data; boundary=cut\r\n";

pub struct Served {
    pub pool: Arc<Pool>,
    pub address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Reply {
    pub fn read(mut stream: TcpStream) -> Self {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Self { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn error(&self, status: u16) -> String {
        self.json(status)["error"].as_str().unwrap().into()
    }
}

pub fn toy() -> Options {
    options(&fixture(MARIAN), Device::Cpu)
}

pub fn on_cpu(pairs: &[Options]) -> Pool {
    Pool::load(pairs, &[DeviceChoice::Given(Device::Cpu)]).unwrap()
}

pub fn question(q: impl Into<Value>) -> Value {
    json!({ "q": q.into(), "source": "en", "target": "fr" })
}

/// Each part's name may go on to give a file name.
pub fn parts(fields: &[(&str, &[u8])]) -> Vec<u8> {
    let part = |&(name, value): &(&str, &[u8])| {
        [format!("--cut\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n").as_bytes(), value, b"\r\n"]
            .concat()
    };
    fields.iter().flat_map(part).chain(*b"--cut--\r\n").collect()
}

#[track_caller]
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(300), "it never came about that {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

impl Served {
    pub fn toy(settings: Settings) -> Self {
        Self::new(on_cpu(&[toy()]), settings)
    }

    pub fn new(pool: Pool, settings: Settings) -> Self {
        let (pool, runtime, (stop, stopped)) = (Arc::new(pool), Runtime::new().unwrap(), oneshot::channel());
        let server = runtime.block_on(Server::bind("127.0.0.1:0", Arc::clone(&pool), settings)).unwrap();
        let address = server.address();
        let thread = thread::spawn(move || runtime.block_on(server.run(async { _ = stopped.await })));
        Self { pool, address, running: Some((stop, thread)) }
    }

    pub fn write(&self, bytes: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.write_all(bytes).unwrap();
        stream
    }

    /// `line` is the method and the path.
    pub fn begin(&self, line: &str, headers: &str, body: &[u8]) -> TcpStream {
        let host = if headers.contains("Host:") { String::new() } else { format!("Host: {}\r\n", self.address) };
        let head =
            format!("{line} HTTP/1.1\r\n{host}{headers}Connection: close\r\nContent-Length: {}\r\n\r\n", body.len());
        self.write(&[head.as_bytes(), body].concat())
    }

    pub fn send(&self, line: &str, headers: &str, body: impl AsRef<[u8]>) -> Reply {
        Reply::read(self.begin(line, headers, body.as_ref()))
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send(&format!("GET {path}"), "", "")
    }

    pub fn begin_translation(&self, body: &Value) -> TcpStream {
        self.begin("POST /translate", JSON, body.to_string().as_bytes())
    }

    pub fn translate(&self, body: &Value) -> Reply {
        Reply::read(self.begin_translation(body))
    }

    pub fn upload(&self, name: &str, bytes: &[u8]) -> Reply {
        let file = format!("file\"; filename=\"{name}");
        self.send("POST /translate_file", PARTS, parts(&[(&file, bytes), ("source", b"en"), ("target", b"fr")]))
    }

    /// The path to download an upload's translation from.
    pub fn path_in(&self, reply: &Reply) -> String {
        let url = reply.json(200)["translatedFileUrl"].as_str().unwrap().to_owned();
        url.strip_prefix(&format!("http://{}", self.address)).unwrap().into()
    }

    pub fn sentences(&self) -> usize {
        self.pool.devices().iter().map(|status| status.sentences).sum()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let (stop, thread) = self.running.take().unwrap();
        drop(stop);
        thread.join().unwrap();
    }
}
