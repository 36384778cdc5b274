#!/usr/bin/env python3
"""Time the server beside the command, and print the table for docs/performance.md.

serve.py --text FILE [--lines N] [OPTION]...    other options go to both
"""

import argparse
import http.client
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLIENTS = 32
ROUNDS = 3


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def begin(address: str, text: str) -> http.client.HTTPConnection:
    connection = http.client.HTTPConnection(address)
    body = json.dumps({"q": text, "source": "en", "target": "fr"}).encode()
    connection.request("POST", "/translate", body, {"Content-Type": "application/json"})
    return connection


def ask(address: str, text: str) -> str:
    return str(json.load(begin(address, text).getresponse())["translatedText"])


def throughput(command: list[str], address: str, lines: list[str]) -> str:
    served, filed = [], []
    for _ in range(ROUNDS):
        done = subprocess.run([*command, "--stats"], input="\n".join(lines), capture_output=True, text=True, check=True)
        filed.append(json.loads(done.stderr.splitlines()[-1])["seconds"])
        with ThreadPoolExecutor(CLIENTS) as clients:
            start = time.perf_counter()
            answers = list(clients.map(lambda line: ask(address, line), lines))
            served.append(time.perf_counter() - start)
        if answers != done.stdout.split("\n"):
            raise SystemExit("the server's translations are not the command's")
    ours, theirs = (len(lines) / statistics.median(seconds) for seconds in (served, filed))
    return f"| {CLIENTS} clients, lines a second | {ours:.1f} | {theirs:.1f} from a file (**{ours / theirs:.0%}**) |"


def latency(command: list[str], address: str, lines: list[str]) -> str:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as piped:

        def both(index: int, line: str) -> tuple[float, float]:
            assert piped.stdin and piped.stdout
            stdin, stdout = piped.stdin, piped.stdout
            ways = [lambda: ask(address, line), lambda: (stdin.write(line + "\n"), stdout.readline())]
            # They take turns to go first.
            seconds = {way: timed(ways[way]) for way in (index % 2, 1 - index % 2)}
            return seconds[0], seconds[1]

        pairs = [both(index, line) for index, line in enumerate(lines)][2:]
    ours, theirs = (1000 * statistics.median(seconds) for seconds in zip(*pairs, strict=True))
    extra = 1000 * statistics.median(served - piped for served, piped in pairs)
    return f"| One client, median ms | {ours:.1f} | {theirs:.1f} through a pipe (median gap **{extra:+.1f}**) |"


def fairness(address: str, lines: list[str]) -> str:
    with ThreadPoolExecutor(1) as background:
        long = background.submit(timed, lambda: ask(address, "\n".join(lines)))
        time.sleep(3)
        short = timed(lambda: ask(address, "The door is open."))
        return f"| A short request beside {len(lines):,} lines, seconds | {short:.2f} | {long.result():.1f} for those |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--text", type=Path, required=True, help="English sentences, one a line")
    parser.add_argument("--lines", type=int, default=400, help="the last so many are for the clients")
    parser.add_argument("--shadelate", default=str(Path(__file__).parents[1] / "target/release/shadelate"))
    args, more = parser.parse_known_args()
    options = ["--model", "google-t5/t5-small", "--from", "en", "--to", "fr", *more]
    lines = args.text.read_text(encoding="utf-8-sig").splitlines()
    command, asked = [args.shadelate, "translate", *options], list(dict.fromkeys(filter(None, lines)))[-args.lines :]

    with subprocess.Popen([args.shadelate, "serve", "--port", "0", *options], stderr=subprocess.PIPE) as server:
        try:
            address = next(line for line in server.stderr or [] if b"listening" in line).decode().split("//")[1].strip()
            print("| Measure | Server | Beside |\n|---|---|---|")
            print(latency(command, address, asked[: args.lines // 4]), flush=True)
            print(throughput(command, address, asked), flush=True)
            print(fairness(address, lines))
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
