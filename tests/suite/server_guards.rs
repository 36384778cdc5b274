//! Who may call the server, and how much.

use std::time::Duration;

use shadelate::{Options, server::Settings};

use crate::{
    Suite, add,
    http::{FORM, JSON, Reply, Served, eventually, on_cpu, question, toy},
    support::{assert_contains, sentences},
};

pub fn add(suite: &mut Suite) {
    add!(suite.test:
        foreign_hosts_and_origins_are_refused,
        keys_are_required,
        large_requests_are_refused,
        slow_clients_are_told,
        a_full_queue_refuses_and_recovers,
    );
}

const ASK: &str = "q=a+cat.&source=en&target=fr";

fn foreign_hosts_and_origins_are_refused() {
    let ask = |served: &Served, header: &str| served.send("POST /translate", &format!("{FORM}{header}\r\n"), ASK);
    let served = Served::toy(Settings::default());
    for header in ["Host: localhost:1", "Host: [::1]:5000", &format!("Origin: http://{}", served.address)] {
        assert_eq!(ask(&served, header).status, 200);
    }
    for header in [
        "Host: a.example",
        "Host: 127.0.0.1.a.example",
        "Origin: https://a.example",
        "Origin: http://127.0.0.1:1",
        "Origin: null",
    ] {
        let reply = ask(&served, header);
        assert_contains(&reply.error(403), "is not allowed");
        assert!(!reply.head.contains("access-control"));
    }
    assert_eq!(ask(&served, "Host: a.example@localhost").status, 400);

    let (allowed_hosts, allowed_origins) = (vec!["A.example:80".into()], vec!["https://B.example:443/".into()]);
    let served = Served::toy(Settings { allowed_hosts, allowed_origins, ..Settings::default() });
    assert_eq!(["Host: a.example", "Origin: http://b.example"].map(|it| ask(&served, it).status), [200, 403]);
    let preflight = "Origin: https://b.example\r\nAccess-Control-Request-Method: POST\r\n";
    for reply in [served.send("OPTIONS /translate", preflight, ""), ask(&served, "Origin: https://b.example")] {
        assert_eq!(reply.status, 200);
        assert_contains(&reply.head, "access-control-allow-origin: https://b.example");
    }
}

fn keys_are_required() {
    let served = Served::toy(Settings { api_keys: vec!["one".into(), "two".into()], ..Settings::default() });
    for path in ["POST /translate", "POST /detect", "POST /translate_file"] {
        assert_eq!(served.send(path, FORM, ASK).error(400), "Please contact the server operator to get an API key");
        assert_eq!(served.send(path, FORM, format!("{ASK}&api_key=tw")).error(403), "Invalid API key");
    }
    assert_eq!(served.send("POST /translate", FORM, format!("{ASK}&api_key=two")).status, 200);
    assert_eq!(served.get("/frontend/settings").json(200)["keyRequired"], true);
}

fn large_requests_are_refused() {
    let served = Served::toy(Settings { max_body: 2000, max_sentences: 3, ..Settings::default() });
    assert_contains(&served.send("POST /translate", FORM, vec![b'a'; 5 << 20]).error(413), "2000 bytes");
    let chunked = format!(
        "POST /translate HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nfff\r\n{}",
        "a".repeat(0xfff)
    );
    assert_contains(&Reply::read(served.write(chunked.as_bytes())).error(413), "2000 bytes");
    assert_eq!(served.translate(&question("A cat. A dog.\n\nA bird.")).status, 200);
    for q in [question("A cat. A dog.\nA bird. A cat."), question(["", "", "", ""])] {
        assert_contains(&served.translate(&q).error(400), "exceeds text limit (3 sentences)");
    }
}

fn slow_clients_are_told() {
    let served = Served::toy(Settings { timeout: Duration::from_millis(500), ..Settings::default() });
    let head = format!("POST /translate HTTP/1.1\r\nHost: localhost\r\n{JSON}Content-Length: 9\r\n");
    for stream in [head.clone(), head + "\r\n{"].map(|start| served.write(start.as_bytes())) {
        assert_contains(&Reply::read(stream).error(408), "too long");
    }
}

fn a_full_queue_refuses_and_recovers() {
    let served =
        Served::new(on_cpu(&[Options { batch: Some(1), ..toy() }]), Settings { max_queue: 1, ..Settings::default() });
    let long = served.begin_translation(&question(sentences(8000)));
    eventually("the document runs", || served.sentences() > 0);
    let refused = served.translate(&question("a cat."));
    assert_contains(&refused.error(503), "The queue is full");
    assert_contains(&refused.head, "retry-after: 1");
    drop(long);
    eventually("there is room", || served.translate(&question("a cat.")).status == 200);
}
