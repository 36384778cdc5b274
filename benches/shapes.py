#!/usr/bin/env python3
"""Time awkward shapes of text beside as many bytes of prose, and print a table.

Each shape is a pattern that is repeated to fill a file. Every `@` in it is a word of the prose, so
no two sentences are alike, and every `^` a letter.
"""

import argparse
import json
import random
import re
import subprocess
import tempfile
from pathlib import Path

TOY_MODEL = Path(__file__).parents[1] / "tests/fixtures/marian-relu"
CUE = "\n00:00:01,000 --> 00:00:02,000\n"

SHAPES: dict[str, list[str]] = {
    "txt": [
        *["a&", "^&", "^^&", "@&", "@ & ", "@ %s ", "@ {@} ", "@ 🥖 ", "@ http://@.org ", "a_b+", "^_^+é", "^.", "@. "],
        *[
            "@\n",
            "^^^\n",
            "@|",
            "@\t",
            "@ ",
            "^",
            "^ ",
            "^^ ",
            "@, ",
            '"@ ',
            "(@ ",
            "`@ ",
            "@ 1234 ",
            "@ 7 pm ",
            "<b>@</b> ",
        ],
        *["<@ ", "{{", "{% ", "@@", "北", "@北", "A^ ", "AB CD @ ", ". ", "\u0301", "@-", "@/"],
    ],
    "html": ["<p>@", "<b>@</b> ", "<a>@</a>", "@<br>", "<img alt=@>", "@<sup>1</sup> ", "&amp;@", "{{ @ ", "</b>@ "],
    "md": [
        "*@* ",
        "[@](u) ",
        "[@ ",
        "`@` @ ",
        "@\n",
        "# @\n",
        "- @\n",
        "{@ ",
        "\\(@ ",
        "==@ ",
        "<B@ ",
        "**@ _",
        "!!! a\n",
    ],
    "srt": [CUE + "@\n", CUE + "@.\n", "(@) ", "<i>@</i> "],
}


def fill(pattern: str, words: list[str], size: int) -> str:
    chance, parts, length = random.Random(1), [], 0
    while length < size:
        part = re.sub("[@^]", lambda it: chance.choice(words if it[0] == "@" else "abcdefghilmnoprstu"), pattern)
        parts.append(part)
        length += len(part.encode())
    return "".join(parts)


def seconds(command: list[str], path: Path, text: str) -> float:
    path.write_text(text, encoding="utf-8")
    done = subprocess.run([*command, str(path), "--stats"], capture_output=True, text=True, check=True)
    return float(json.loads(done.stderr.splitlines()[-1])["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True, help="English sentences, one a line")
    parser.add_argument("--bytes", type=int, default=100_000)
    parser.add_argument("--model", default=str(TOY_MODEL))
    parser.add_argument("--shadelate", default=str(Path(__file__).parents[1] / "target/release/shadelate"))
    args = parser.parse_args()
    command = [args.shadelate, "translate", "--model", args.model, "--from", "en", "--to", "fr", "--device", "cpu"]
    prose = args.text.read_text(encoding="utf-8-sig")[: args.bytes]
    words = re.findall("[a-z]+", prose)
    with tempfile.TemporaryDirectory() as scratch:
        usual = seconds(command, Path(scratch, "prose.txt"), prose)
        print(f"{len(prose)} bytes of prose: {usual:.2f} s\n\n| Format | Shape | Times prose |\n|---|---|---|")
        for ending, patterns in SHAPES.items():
            for pattern in patterns:
                text = (CUE if ending == "srt" else "") + "the " + fill(pattern, words, len(prose))
                ratio = seconds(command, Path(scratch, f"shape.{ending}"), text) / usual
                print(f"| {ending} | `{pattern!r}` | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
