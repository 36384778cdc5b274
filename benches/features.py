#!/usr/bin/env python3
"""Time each feature on a usual input and on ten times as much, and print a table.

Plain text is the ceiling of the other formats, and the command that of the server.
"""

import argparse
import html
import json
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

MODEL = ["--model", "google-t5/t5-small", "--from", "en", "--to", "fr"]
Lines = list[str]


def marked(line: str, start: str, end: str) -> str:
    words = line.split()
    return " ".join([*words[:2], start + " ".join(words[2:4]) + end, *words[4:]]) if len(words) > 4 else line


def cue(index: int, line: str) -> str:
    clock = f"{index // 3600:02}:{index // 60 % 60:02}:{index % 60:02}"
    return f"{index + 1}\n{clock},000 --> {clock},900\n{line}\n\n"


FORMATS: dict[str, Callable[[int, str], str]] = {
    "txt": lambda _, line: line + "\n",
    "html": lambda _, line: f"<p>{marked(html.escape(line), '<b>', '</b>')}</p>\n",
    "md": lambda _, line: marked(line, "*", "*") + "\n\n",
    "srt": cue,
    "po": lambda _, line: f'msgid {json.dumps(line, ensure_ascii=False)}\nmsgstr ""\n\n',
}


class Bench:
    def __init__(self, shadelate: str, device: str, scratch: Path) -> None:
        self.shadelate, self.device, self.scratch = shadelate, device, scratch
        self.usual = 20 if device == "cpu" else 3

    def file(self, lines: Lines, ending: str = "txt") -> str:
        path = self.scratch / f"input.{ending}"
        path.write_text("".join(FORMATS[ending](index, line) for index, line in enumerate(lines)), encoding="utf-8")
        return str(path)

    def run(self, *arguments: str, text: str = "") -> str:
        command = [self.shadelate, *arguments, "--device", self.device]
        return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stderr

    def stats(self, *arguments: str, text: str = "") -> str:
        stats = json.loads(self.run(*arguments, "--stats", text=text).splitlines()[-1])
        return f"{stats['seconds']:.2f} | {stats['peak_rss_mb']}"

    def wall(self, *arguments: str) -> str:
        start = time.perf_counter()
        self.run(*arguments)
        return f"{time.perf_counter() - start:.2f} |"

    def translate(self, lines: Lines, *options: str, ending: str = "txt") -> str:
        return self.stats("translate", self.file(lines, ending), *MODEL, *options)

    def glossary(self, lines: Lines) -> str:
        terms = sorted({word for line in lines for word in line.split() if word.isalpha() and len(word) > 9})
        (self.scratch / "terms.tsv").write_text("".join(f"{term}\t{term}x\n" for term in terms), encoding="utf-8")
        return self.translate(lines, "--glossary", str(self.scratch / "terms.tsv"))

    def serve(self, lines: Lines, ending: str) -> str:
        command = [self.shadelate, "serve", *MODEL, "--port", "0", "--device", self.device]
        fields = {"q": Path(self.file(lines, ending)).read_text(encoding="utf-8"), "source": "en", "target": "fr"}
        body = json.dumps(fields | {"format": "html" if ending == "html" else "text"}).encode()
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = next(line for line in server.stderr or [] if "listening" in line).split()[-1]
                request = urllib.request.Request(f"{url}/translate", body, {"Content-Type": "application/json"})
                start = time.perf_counter()
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()
                return f"{time.perf_counter() - start:.2f} |"
            finally:
                server.terminate()

    def features(self) -> dict[str, Callable[[Lines], str]]:
        def words(lines: Lines, each: int) -> str:
            return " ".join(" ".join(lines).split()[: each * len(lines) // self.usual])

        page, tokens = str(self.scratch / "trace.html"), ["--min-tokens", "16", "--max-tokens", "16"]
        return {
            "`--raw`": lambda lines: self.translate(lines, "--raw"),
            "Text": self.translate,
            "Text, f16": lambda lines: self.translate(lines, "--precision", "f16"),
            "Text, int8": lambda lines: self.translate(lines, "--precision", "int8"),
            "Text, with alignment": lambda lines: self.translate(lines, "--json"),
            "Text, with a glossary": self.glossary,
            "HTML": lambda lines: self.translate(lines, ending="html"),
            "Markdown": lambda lines: self.translate(lines, ending="md"),
            "Subtitles": lambda lines: self.translate(lines, ending="srt"),
            "gettext": lambda lines: self.translate(lines, ending="po"),
            "Text, served": lambda lines: self.serve(lines, "txt"),
            "HTML, served": lambda lines: self.serve(lines, "html"),
            "`score`": lambda lines: self.stats("score", text="\n".join(lines)),
            "`embed`": lambda lines: self.stats("embed", text="\n".join(lines)),
            "`generate`, a prompt of 60 words": lambda lines: self.stats("generate", words(lines, 60), *tokens),
            "`trace`, 6 words": lambda lines: self.wall("trace", words(lines, 6), *MODEL, "-o", page),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True, help="200 English sentences, one a line")
    parser.add_argument("--shadelate", default=str(Path(__file__).parents[1] / "target/release/shadelate"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="", help="a part of a feature's name")
    args = parser.parse_args()
    lines = list(dict.fromkeys(args.text.read_text(encoding="utf-8-sig").splitlines()))
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.shadelate, args.device, Path(scratch))
        print(
            f"| Feature | Seconds, {bench.usual} lines | Peak MiB | Ten times as much | Peak MiB |\n" + "|---" * 5 + "|"
        )
        for name, measure in bench.features().items():
            if args.only in name:
                print(
                    f"| {name} | {measure(lines[: bench.usual])} | {measure(lines[: 10 * bench.usual])} |", flush=True
                )


if __name__ == "__main__":
    main()
