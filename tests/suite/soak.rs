//! Overload, malformed requests, disconnects and destroyed devices, all at once.
//!
//! `SHADELATE_SOAK_SECONDS` makes it long, and then it also holds memory to be flat.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
    time::Duration,
};

use serde_json::json;
use shadelate::{DeviceChoice, gpu::Gpu, pool::Pool, server::Settings};

use crate::{
    Suite, add,
    http::{JSON, Reply, Served, eventually, question, toy},
    pool::destroy,
    support::{load, sentences, texts},
};

const CLIENTS: u64 = 24;
const QUEUE: u32 = 12;

pub fn add(suite: &mut Suite) {
    add!(suite.on_gpu: every_accepted_request_gets_its_own_translation);
}

#[derive(Debug, Default)]
struct Tally {
    answered: AtomicUsize,
    refused: AtomicUsize,
    malformed: AtomicUsize,
    abandoned: AtomicUsize,
}

fn resident_mebibytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() >> 10
}

fn act(served: &Served, [lines, expected]: [&[String]; 2], random: &mut fastrand::Rng, tally: &Tally) {
    let first = random.usize(..lines.len() - 30);
    let some = first..first + if random.u8(..10) == 0 { random.usize(2..30) } else { 1 };
    let body = question(&lines[some.clone()]);
    let mut answer = |reply: Reply, check: &dyn Fn(&Reply)| {
        if reply.body.contains("The queue is full") {
            thread::sleep(Duration::from_millis(random.u64(..100)));
            return &tally.refused;
        }
        check(&reply);
        &tally.answered
    };
    let kind = match first % 10 {
        0 => {
            let text = body.to_string();
            assert_eq!(served.send("POST /translate", JSON, &text[..1 + first % (text.len() - 1)]).status, 400);
            assert_eq!(Reply::read(served.write(b"\x16\x03\x01 no HTTP\r\n\r\n")).status, 400);
            &tally.malformed
        }
        1 => {
            let _streams = [served.begin_translation(&body), served.write(b"POST /translate HTTP/1.1\r\nHo")];
            thread::sleep(Duration::from_millis(first as u64 % 50));
            &tally.abandoned
        }
        2 => answer(served.upload("a.txt", lines[some.clone()].join("\n").as_bytes()), &|reply| {
            assert_eq!(served.get(&served.path_in(reply)).body, expected[some.clone()].join("\n"));
        }),
        _ => answer(served.translate(&body), &|reply| {
            assert_eq!(reply.json(200)["translatedText"], json!(expected[some.clone()]));
        }),
    };
    kind.fetch_add(1, Relaxed);
}

fn every_accepted_request_gets_its_own_translation(_: Gpu) {
    let seconds: Option<u64> = std::env::var("SHADELATE_SOAK_SECONDS").ok().map(|seconds| seconds.parse().unwrap());
    let (rounds, round) = seconds.map_or((2, 1), |seconds| (20, seconds / 20));
    let lines = sentences(300);
    let expected = texts(&mut load(&toy()), &lines);
    let pool = Pool::load(&[toy()], &[DeviceChoice::Gpu]).unwrap();
    let served = Served::new(pool, Settings { max_queue: QUEUE, ..Settings::default() });

    let (tally, is_over, mut memory) = (Tally::default(), AtomicBool::new(false), Vec::new());
    thread::scope(|scope| {
        for seed in 0..CLIENTS {
            let (mut random, shared) =
                (fastrand::Rng::with_seed(seed), (&served, [&lines[..], &expected], &tally, &is_over));
            scope.spawn(move || {
                let (served, texts, tally, is_over) = shared;
                while !is_over.load(Relaxed) {
                    act(served, texts, &mut random, tally);
                }
            });
        }
        for round_number in 0..rounds {
            let before = tally.answered.load(Relaxed);
            thread::sleep(Duration::from_secs(round));
            eventually("more is answered", || tally.answered.load(Relaxed) > before + QUEUE as usize);
            memory.extend(seconds.map(|_| resident_mebibytes()));
            if round_number % 2 == 0 {
                assert!(destroy(&served.pool, 0));
            }
        }
        is_over.store(true, Relaxed);
    });

    eventually("nothing is left", || served.sentences() == 0 && served.get("/metrics").body.contains("queue_places 0"));
    assert_eq!(served.pool.devices()[0].failures, rounds / 2);
    assert!([&tally.refused, &tally.malformed, &tally.abandoned].iter().all(|count| count.load(Relaxed) > 0));
    if seconds.is_some() {
        eprintln!("{tally:?}, MiB: {memory:?}");
        let peak = |samples: &[usize]| *samples.iter().max().unwrap();
        assert!(peak(&memory[10..]) * 10 <= peak(&memory[..10]) * 11, "memory grew");
    }
}
