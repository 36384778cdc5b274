#!/usr/bin/env python3
"""Time the commands other than `translate` beside their peers, and print a table.

Run peers/setup.sh first. Times leave out loading and shader compilation.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
MODELS = {
    "generate": "openai-community/gpt2",
    "chat": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "summarize": "facebook/bart-large-cnn",
    "fill-mask": "google-bert/bert-base-uncased",
    "embed": "sentence-transformers/all-MiniLM-L6-v2",
    "score": "openai-community/gpt2",
}
ONNX_COPIES = {"generate": "onnx-gpt2", "embed": "onnx-minilm"}


@dataclass(frozen=True)
class Match:
    command: str
    device: str
    lines: int
    new_tokens: int = 0
    joined: bool = False

    def text(self, lines: list[str]) -> str:
        if self.command == "fill-mask":
            return "\n".join(f"[MASK] {line.partition(' ')[2]}" for line in lines[: self.lines])
        return (" " if self.joined or self.new_tokens else "\n").join(lines[: self.lines])

    def describe(self) -> str:
        lines = f"{self.lines} line{'s' * (self.lines > 1)}{' as one' * self.joined}"
        return f"{lines}, {self.new_tokens} new tokens" if self.new_tokens else lines


MATCHES = [
    *(Match(command, "cpu", lines, 64) for command in ["generate", "chat", "summarize"] for lines in [1, 28]),
    *(Match(command, "cpu", lines) for command in ["fill-mask", "embed", "score"] for lines in [1, 200]),
    Match("embed", "cpu", 14, joined=True),
    Match("score", "cpu", 28, joined=True),
    Match("generate", "gpu", 1, 32),
    Match("generate", "gpu", 8, 32),
    Match("embed", "gpu", 1),
    Match("embed", "gpu", 100),
]


def stats(command: list[str], text: str) -> dict[str, float]:
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"failed: {' '.join(command)}\n{done.stderr}")
    return dict(json.loads(done.stderr.splitlines()[-1]))


def row(match: Match, shadelate: str, text: str, rounds: int) -> str:
    model, peer = MODELS[match.command], "transformers" if match.device == "cpu" else "onnxruntime-webgpu"
    ours = [shadelate, match.command, "--model", model, "--device", match.device, "--stats"]
    theirs = [sys.executable, str(HERE / "peers/tasks.py"), peer, match.command, "--model", model]
    if match.new_tokens:
        ours += ["--min-tokens", str(match.new_tokens), "--max-tokens", str(match.new_tokens)]
        theirs += ["--tokens", str(match.new_tokens)]
    if match.device == "gpu":
        theirs += ["--converted", f"{os.environ['PEERS']}/{ONNX_COPIES[match.command]}"]
    runs = [(stats(ours, text), stats(theirs, text)) for _ in range(rounds)]
    own, other = (statistics.median(run[side]["seconds"] for run in runs) for side in (0, 1))
    memory = f"{runs[0][0]['peak_rss_mb']} ({runs[0][0]['weights_mb']})"
    cells = [f"`{match.command}`", match.device, match.describe(), f"{own:.3f}", memory]
    return f"| {' | '.join(cells)} | {peer} {other:.3f} (**{other / own:.2f}x**) |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True, help="200 English sentences, one a line")
    parser.add_argument("--shadelate", default=str(HERE.parent / "target/release/shadelate"))
    parser.add_argument("--only", default="", help="a command, or a device")
    parser.add_argument("--rounds", type=int, default=1, help="the median of so many runs is given")
    args = parser.parse_args()
    lines = args.text.read_text(encoding="utf-8-sig").splitlines()
    print("| Command | Device | Input | Seconds | Peak MiB (weights) | Peer, seconds |\n" + "|---" * 6 + "|")
    for match in MATCHES:
        if args.only in ("", match.command, match.device):
            print(row(match, args.shadelate, match.text(lines), args.rounds), flush=True)


if __name__ == "__main__":
    main()
