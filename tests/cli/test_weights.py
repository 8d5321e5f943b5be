"""Row weights count alike in every figure of a run."""

import re

import numpy as np
import polars as pl
import pytest


@pytest.fixture
def table(densa):
    """The rows that weigh most are those whose class goes against `x`."""
    random = np.random.default_rng(0)
    x, is_odd = random.normal(size=600), random.random(600) < 0.1
    y = np.where((x > 0) != is_odd, "yes", "no")
    frame = pl.DataFrame({"x": x, "w": np.where(is_odd, 5, 1), "y": y})
    frame[:400].write_csv("train.csv")
    frame[400:].write_csv("test.csv")


FLAGS = "train.csv --target y --weight w --test test.csv --epochs 5 --hidden 4"


def test_the_thresholds_table_gives_the_headlines_recall(densa, table):
    out = densa(f"train {FLAGS} --positive yes --min-recall 0.5").out
    in_table = re.search(r"^threshold +([\d.]+%)", out, re.MULTILINE)[1]
    assert f"the model's recall is {in_table}" in out


def test_a_trials_score_on_a_test_file_is_the_winners(densa, table):
    found = densa(f"search {FLAGS} --hidden 8 --folds 1 --score-all --json").json
    assert found["best"]["test_score"] == pytest.approx(found["test"]["accuracy"])
