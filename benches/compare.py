#!/usr/bin/env python3
"""Run shadelate and its peers side by side, and print the table for docs/performance.md.

    compare.py --text FILE    t5-small on the lines of FILE, after peers/setup.sh
    compare.py --generated    random checkpoints of real shapes, with no network

Every kernel is checked on the adapter first. A peer that cannot run is reported and left out.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

HERE = Path(__file__).parent
PEER_PRECISIONS = {"f32": "float32", "f16": "float16", "int8": "int8"}


@dataclass(frozen=True)
class Subject:
    """A model, with the peers' copies of it and the text to translate."""

    name: str
    model: str
    lines: list[str]
    converted: dict[str, Path]
    is_t5: bool = True
    tokens: tuple[int, int] = (0, 256)


@dataclass(frozen=True)
class Match:
    """Rows of the table. Each engine gets its best of `batches`."""

    device: str
    beam: int
    batches: tuple[int, ...]
    lines: int
    peers: tuple[str, ...]
    precision: str = "f32"
    rounds: int = 1
    # More precisions of ours, to set beside the same run of the peers.
    also: tuple[str, ...] = ()


WEBGPU = ("onnxruntime-webgpu",)
NATIVE = ("ctranslate2",)
CUDA = ("ctranslate2", "transformers")
SOFTWARE_MATCHES = [
    Match("gpu", 1, (1,), 5, WEBGPU, also=("f16", "int8")),
    Match("gpu", 1, (32,), 32, WEBGPU, also=("f16", "int8")),
]
CPU_MATCHES = [
    Match("cpu", 1, (1,), 24, NATIVE, rounds=3, also=("f16",)),
    Match("cpu", 1, (32,), 200, NATIVE),
    Match("cpu", 4, (32,), 200, NATIVE),
    Match("cpu", 1, (1,), 24, NATIVE, "int8"),
    Match("cpu", 4, (32,), 200, NATIVE, "int8", rounds=3),
]
HARDWARE_MATCHES = [
    Match("gpu", 4, (1,), 24, CUDA, "f16"),
    Match("gpu", 4, (32,), 256, CUDA, "f16"),
    Match("gpu", 4, (256, 1024), 1024, CUDA, "f16"),
]


def median_of(speeds: tuple[float | None, ...]) -> float | None:
    measured = [speed for speed in speeds if speed]
    return statistics.median(measured) if measured else None


@dataclass
class Runner:
    shadelate: str
    scratch: Path
    deadline: float

    def speed(self, command: list[str]) -> float | None:
        """Output tokens a second, which every engine puts on the last line of standard error."""
        if time.monotonic() >= self.deadline:
            return None
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=self.deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            print(f"out of time: {' '.join(command)}", file=sys.stderr)
            return None
        last = (done.stderr.splitlines() or [""])[-1]
        if done.returncode != 0:
            print(f"failed: {' '.join(command)}\n  {last}", file=sys.stderr)
            return None
        return float(json.loads(last)["tokens_per_second"])

    def best(self, engine: str, subject: Subject, match: Match, hardware: bool) -> float | None:
        text = self.scratch / "lines.txt"
        text.write_text("".join(f"{line}\n" for line in subject.lines[: match.lines]), encoding="utf-8")
        common = [str(text), "--model", subject.model, "--beam", str(match.beam)]
        common += ["--min-tokens", str(subject.tokens[0]), "--max-tokens", str(subject.tokens[1])]
        common += ["--to", "fr"] if subject.is_t5 else []
        if engine == "shadelate":
            command = [self.shadelate, "translate", *common, "--from", "en", "--raw", "--stats"]
            command += ["--device", match.device, "--precision", match.precision, "--early-stopping", "true"]
        else:
            command = [sys.executable, str(HERE / "peers/translate.py"), engine, *common]
            command += ["--precision", PEER_PRECISIONS[match.precision]]
            command += ["--device", "cuda" if hardware and match.device == "gpu" else "cpu"]
            command += ["--converted", str(subject.converted[engine])] if engine in subject.converted else []
        speeds = [self.speed([*command, "--batch", str(batch)]) for batch in match.batches]
        return max((speed for speed in speeds if speed), default=None)

    def rows(self, subject: Subject, match: Match, hardware: bool) -> Iterator[str]:
        own = [replace(match, precision=precision) for precision in (match.precision, *match.also)]
        entries = [("shadelate", each) for each in own] + [(peer, match) for peer in match.peers]
        # Engines take turns, so that a slow minute of the machine does not fall on one of them.
        rounds = [[self.best(engine, subject, each, hardware) for engine, each in entries] for _ in range(match.rounds)]
        speeds = [median_of(speeds) for speeds in zip(*rounds, strict=True)]
        batch, lines = " or ".join(map(str, match.batches)), min(match.lines, len(subject.lines))
        missing = "out of time" if time.monotonic() >= self.deadline else "failed"
        for each, ours in zip(own, speeds, strict=False):
            peers = [
                f"{peer} {match.precision} {speed:.1f} (**{ours / speed:.2f}x**)"
                if ours and speed
                else f"{peer} {f'{speed:.1f}' if speed else missing}"
                for peer, speed in zip(match.peers, speeds[len(own) :], strict=True)
            ]
            cells = [subject.name, match.device, each.precision, match.beam, batch, lines]
            yield "| " + " | ".join(map(str, [*cells, f"{ours:.1f}" if ours else missing, ", ".join(peers)])) + " |"


def published(text: Path) -> list[Subject]:
    peers = Path(os.environ.get("PEERS") or sys.exit("run benches/peers/setup.sh DIR, and source DIR/env"))
    converted = {"ctranslate2": peers / "ctranslate2-t5-small", "onnxruntime-webgpu": peers / "onnx-t5-small"}
    lines = list(dict.fromkeys(text.read_text(encoding="utf-8-sig").splitlines()))
    return [Subject("t5-small", "google-t5/t5-small", lines, converted)]


def generated(scratch: Path) -> list[Subject]:
    import generate
    import vocabulary

    lines = vocabulary.sentences(1024)
    subjects = []
    for name, write in [("t5-small shape", generate.t5_small), ("OPUS-MT base shape", generate.opus_mt_base)]:
        folder = scratch / write.__name__
        write(folder)
        converted = {"ctranslate2": generate.for_ctranslate2(folder)}
        # A random model never ends a sentence by itself, so every engine is held to one length.
        subjects.append(Subject(name, str(folder), lines, converted, write is generate.t5_small, (32, 32)))
    return subjects


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--text", type=Path, help="English sentences, one a line")
    source.add_argument("--generated", action="store_true")
    parser.add_argument("--shadelate", default=str(HERE.parent / "target/release/shadelate"))
    parser.add_argument("--no-check", action="store_true", help="the kernels have been checked")
    parser.add_argument("--cpu", action="store_true", help="only the rows of the CPU")
    parser.add_argument("--minutes", type=float, help="stop after so long (default: 9.5 if generated, else 60)")
    args = parser.parse_args()
    deadline = time.monotonic() + 60 * (args.minutes or (9.5 if args.generated else 60))
    shadelate = shutil.which(args.shadelate) or sys.exit(f"there is no {args.shadelate}: run cargo build --release")

    device = subprocess.run([shadelate, "devices"], capture_output=True, text=True, check=True).stdout.splitlines()[0]
    print(f"Device {' '.join(device.split())}\n", flush=True)
    hardware = " GPU, " in device
    checks = not (device.startswith("cpu") or args.no_check or args.cpu)
    if checks and subprocess.run([shadelate, "check", "--no-sanitize"], stdout=sys.stderr).returncode != 0:
        sys.exit("a kernel is wrong on this adapter, so its speed means nothing")

    if args.cpu:
        matches = CPU_MATCHES
    elif hardware:
        matches = HARDWARE_MATCHES
    elif args.generated:
        matches = [Match("cpu", 4, (1,), 4, CUDA), Match("cpu", 4, (32,), 32, CUDA)]
    else:
        matches = SOFTWARE_MATCHES + CPU_MATCHES
    if not hardware:
        print("There is no hardware GPU, so every row ran on the CPU's cores.")
    if args.generated:
        print(
            "The models have the real shapes and random weights. Each figure is of one run, and needs a quiet machine."
        )
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(shadelate, Path(scratch), deadline)
        subjects = generated(Path(scratch)) if args.generated else published(args.text)
        print("\n| Model | Device | Precision | Beam | Batch | Lines | Tokens a second | Peer |")
        print("|---" * 8 + "|")
        for match in matches:
            for subject in subjects:
                print(*runner.rows(subject, match, hardware), sep="\n", flush=True)


if __name__ == "__main__":
    main()
