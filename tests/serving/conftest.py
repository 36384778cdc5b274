"""Runs the built command as a server, on the toy model and a free port of loopback."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMMAND = ROOT / "target/debug/shadelate"
TOY = ["--model", ROOT / "tests/fixtures/marian-relu", "--device", "cpu"]


class Replica:
    def __init__(self, *arguments, environment=None):
        command = [COMMAND, "serve", *TOY, "--port", "0", *arguments]
        self.process = subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=os.environ | (environment or {})
        )
        self.log, self.url = "", None
        for line in self.process.stderr:
            self.log += line
            if line.startswith("listening on "):
                self.url = line.split()[-1]
                break

    def stop(self):
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        self.log += self.process.stderr.read()
        return self.process.wait()


@pytest.fixture
def serve():
    replicas = []

    def start(*arguments, **settings):
        replicas.append(Replica(*arguments, **settings))
        return replicas[-1]

    yield start
    for replica in replicas:
        replica.stop()
        assert "panicked" not in replica.log


@pytest.fixture
def translate():
    """What the command makes of a text."""
    return lambda text: subprocess.check_output([COMMAND, "translate", *TOY], input=text, text=True)
