import json
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from densa import limits
from densa.cli.app import main
from densa.encoding import sampling
from densa.io import delimited, parquet
from densa.training import out_of_core


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} in JSON"))

    @property
    def error(self):
        """The cause of a refusal, which must be one line, the last, with exit status 2."""
        lines = self.err.splitlines()
        assert self.status == 2
        assert [line for line in lines if line.startswith("error: ")] == lines[-1:] != []
        return lines[-1]


@pytest.fixture
def densa(capsys, tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(words, *more):
        with pytest.raises(SystemExit) as stop:
            main([*words.split(), *more])
        return Run(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def streamed(densa):
    """With the limits lowered, so that 12,000 rows pass in many blocks beside a small sample."""

    def run(words):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(limits, "LARGE_BYTES", 0)
            patch.setattr(limits, "LARGE_ROWS", 5000)
            patch.setattr(sampling, "MOST_ROWS", 1500)
            patch.setattr(parquet, "BLOCK_BYTES", 80_000)
            patch.setattr(delimited, "BLOCK_SIZE", 20_000)
            patch.setattr(out_of_core, "BLOCK_BYTES", 50_000)
            return densa(words)

    return run


class CheckpointingRun(subprocess.Popen):
    """A command in its own process, which checkpoints at every chance and tells of each write."""

    _LAUNCHER = """
import os, sys
from densa.cli.app import main
from densa.io import checkpoints
write, go = checkpoints.write_atomically, sys.stdin.buffer.raw
def hold(*_):
    os.write(2, b"\\0")
    go.read(1)
def write_and_tell(*arguments):
    write(*arguments)
    hold()
checkpoints.INTERVAL, checkpoints.write_atomically = 0, write_and_tell
exec(sys.argv.pop(1))
main()
"""

    def __init__(self, words, setup="", **how):
        command = [sys.executable, "-c", self._LAUNCHER, setup, *words.split()]
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
        super().__init__(command, stdout=subprocess.DEVNULL, **pipes, **how)

    def until_written(self, count):
        """It is held after each write, and stays so after the last of these until `go_on`."""
        while count:
            byte = self.stderr.read(1)
            assert byte, "the run ended too soon"
            count -= byte == b"\0"
            if byte == b"\0" and count:
                self.go_on()

    def go_on(self):
        self.stdin.write(b"\0")

    def status(self):
        """Lets it run freely to its end."""
        self.communicate()
        return self.returncode


@pytest.fixture
def checkpointing():
    runs = []

    def start(*arguments, **how):
        runs.append(CheckpointingRun(*arguments, **how))
        return runs[-1]

    yield start
    for run in runs:
        with run:
            run.kill()


@pytest.fixture
def customers(tmp_path):
    """Written to customers.csv. Who leaves follows from age and plan, with some noise."""
    rng = np.random.default_rng(0)
    age, plan = rng.normal(45, 12, 400).round(1), rng.choice(["basic", "plus", "pro"], 400)
    logits = (age - 50) / 5 + 2 * (plan == "basic") - 1 + rng.logistic(size=400) / 2
    frame = pl.DataFrame(
        {
            "customer_id": [f"{number:05}" for number in rng.permutation(400)],
            "age": age,
            "plan": plan,
            "spend": (20 * age + 300 * (plan == "pro") + rng.normal(0, 60, 400)).round(2),
            "Churn": np.where(logits > 0, "Yes", "No"),
        }
    )
    frame.write_csv(tmp_path / "customers.csv")
    return frame


@pytest.fixture
def churn_model(densa, customers):
    run = densa("train customers.csv --target Churn --hidden 8 --out churn.densa")
    assert run.status == 0, run.err
    return "churn.densa"
