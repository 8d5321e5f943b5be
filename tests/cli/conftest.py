import json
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
