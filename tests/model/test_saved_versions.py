"""Files that earlier releases saved, each beside the predictions that it gave then.

Never write them again: if this fails, users' models have broken too.
"""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from densa.cli.app import main

MODELS = sorted(Path(__file__).with_name("saved").glob("*/*.densa"))


def test_there_are_saved_files():
    assert MODELS


@pytest.mark.parametrize("model", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_predicts_what_it_did(model, tmp_path):
    table, now = model.with_name("customers.csv"), tmp_path / "now.csv"
    then = pl.read_csv(model.with_suffix(".csv"))
    interval = ["--interval", "0.9"] if "low" in then.columns else []
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(model), str(table), "--out", str(now), *interval])
    assert_frame_equal(pl.read_csv(now), then, rel_tol=1e-4, abs_tol=1e-5)
