"""The extending page's kind of column, added to a copy of the package as the page says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import densa

PAGE = Path(__file__).parents[2] / "docs/maintaining/extending.md"
IMPORTS = """import numpy as np
from densa.encoding.cells import as_array, as_text
from densa.encoding.numbers import NumberInput, NumberKind, split_missing
"""
USE = """
import json, subprocess, sys
import numpy as np, onnxruntime, polars as pl, densa

def run(words):
    return subprocess.check_output([sys.executable, "-m", "densa", *words.split()])

random = np.random.default_rng(0)
turns, speed = random.integers(8, size=400), random.normal(size=400)
X = pl.DataFrame({"wind": np.array("N NE E SE S SW W NW".split())[turns], "speed": speed})
X.with_columns(cold=3 * np.cos(turns * np.pi / 4) + speed).write_csv("wind.csv")
run("train wind.csv --target cold --members 2 --out m.densa --report m.html")
assert json.loads(run("evaluate m.densa wind.csv --json"))["r2"] > 0.9
run("explain m.densa wind.csv --report e.html")
run("predict m.densa wind.csv --reasons 1 --interval 0.9")

model = densa.load("m.densa")
assert "wind: north" in model._model.encoder.input_names
densa.to_onnx(model, "m.onnx")
inputs = {"wind": 45.0 * turns[:, None], "speed": speed[:, None]}
exported = onnxruntime.InferenceSession("m.onnx").run(None, inputs)[0]
np.testing.assert_allclose(exported.ravel(), model.predict(X), atol=1e-3)
"""


@pytest.mark.slow
def test_a_kind_of_column_is_added_in_four_files(tmp_path):
    pytest.importorskip("onnxruntime")
    package = shutil.copytree(Path(densa.__file__).parent, tmp_path / "densa")
    section = PAGE.read_text("utf-8").split("## A kind of column")[1].split("\n## ")[0]
    new, *edits = re.findall(r"`([\w/]+\.py)`[^\n]*\n\n```diff\n(.*?)```", section, re.DOTALL)
    assert len(edits) == 3
    (package / "encoding" / new[0]).write_text(IMPORTS + re.sub(r"(?m)^\+", "", new[1]))
    for name, diff in edits:
        source = (package / name).read_text("utf-8")
        for sign, old, added in re.findall(r"(?m)^([- ])(.*)\n((?:\+.*\n)+)", diff):
            assert source.count(old) == 1
            lines = [old] * (sign == " ") + [line[1:] for line in added.splitlines()]
            source = source.replace(old, "\n".join(lines))
        imported = "from densa.encoding import bearings\n" * ("bearings." in diff)
        (package / name).write_text(imported + source, "utf-8")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run(
        [sys.executable, "-c", USE], cwd=tmp_path, env=environment, check=True, timeout=280
    )
