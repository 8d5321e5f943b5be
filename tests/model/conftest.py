import json

import numpy as np
import onnx
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import densa


class Served:
    """An ONNX file in onnxruntime, fed the way that docs/reference/onnx.md describes."""

    def __init__(self, path):
        onnx.checker.check_model(path, full_check=True)
        assert {node.domain for node in onnx.load(path).graph.node} <= {"", "ai.onnx.ml"}
        onnxruntime = pytest.importorskip("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options)
        facts = self.session.get_modelmeta().custom_metadata_map
        self.facts = {key: json.loads(text) for key, text in facts.items()}

    def __call__(self, rows):
        if isinstance(rows, pl.DataFrame):
            kinds = self.facts["kinds"].items()
            rows = {name: _as_input(rows[name], kind).to_numpy()[:, None] for name, kind in kinds}
        outputs = self.session.get_outputs()
        results = self.session.run(None, rows if isinstance(rows, dict) else {"X": rows})
        assert [list(a.shape[1:]) for a in results] == [output.shape[1:] for output in outputs]
        return {output.name: array for output, array in zip(outputs, results, strict=True)}

    def assert_agrees(self, model, rows):
        results, predicted = self(rows), model.predict(rows)
        assert results["prediction"].shape == predicted.shape
        if hasattr(model, "predict_proba"):
            probabilities = model.predict_proba(rows)
            assert_allclose(results["probabilities"], probabilities, rtol=0, atol=1e-5)
            # Rounding may break a near tie either way.
            clear = np.diff(np.sort(probabilities)[:, -2:])[:, 0] > 2e-5
            assert_array_equal(results["prediction"][clear], predicted[clear])
        else:
            scale = np.abs(predicted).max()
            assert_allclose(results["prediction"], predicted, rtol=0, atol=1e-5 * scale)


def _as_input(cells, kind):
    if kind == "category":
        return cells.cast(pl.String).fill_null("")
    if kind == "date":
        return cells.cast(pl.Datetime).dt.epoch("us") / 86_400e6
    return cells.to_physical() / 86_400e9 if kind == "time" else cells.cast(pl.Float64)


@pytest.fixture(scope="session")
def serve(tmp_path_factory):
    """Takes a model, or the path of a file that is already written."""

    def exported(model):
        if isinstance(model, str):
            return Served(model)
        path = tmp_path_factory.mktemp("onnx") / "model.onnx"
        densa.to_onnx(model, path)
        return Served(path)

    return exported
