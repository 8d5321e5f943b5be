import sys
from pathlib import Path

import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import densa as library


def test_the_inputs_are_the_features_and_the_same_model_gives_the_same_bytes(densa, churn_model):
    facts = densa("export churn.densa --out a.onnx --json").json
    assert [finding["code"] for finding in facts.pop("findings")] == ["string_operators"]
    assert facts == {
        "out": "a.onnx",
        "kinds": {"age": "number", "plan": "category", "spend": "number"},
        "classes": ["No", "Yes"],
    }
    library.to_onnx(library.load(churn_model), "b.onnx")
    assert Path("a.onnx").read_bytes() == Path("b.onnx").read_bytes()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("churn.densa", "--out"),
        ("churn.densa --out churn.densa", "also an input"),
        ("churn.densa --out nowhere/m.onnx", "no folder"),
        ("customers.csv --out m.onnx", "not a densa model"),
    ],
)
def test_bad_input_is_refused(densa, churn_model, words, cause):
    assert cause in densa(f"export {words}").error


def test_without_onnx_the_error_says_how_to_install_it(densa, churn_model, monkeypatch):
    for name in ("graph", "models"):
        monkeypatch.delitem(sys.modules, f"densa.model.onnx.{name}", raising=False)
        monkeypatch.delattr(f"densa.model.onnx.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert 'pip install "densa[onnx]"' in densa("export churn.densa --out m.onnx").error


def test_a_model_too_large_for_the_format_is_refused(densa, churn_model, monkeypatch):
    monkeypatch.setattr("densa.model.onnx.graph.MOST_BYTES", 100)
    assert "at most 2 GB" in densa("export churn.densa --out m.onnx").error
    assert not Path("m.onnx").exists()


def test_only_a_fitted_densa_model_is_exported(tmp_path):
    for kind in (library.TabularClassifier, library.MLPClassifier, library.Perceptron):
        with pytest.raises(NotFittedError):
            library.to_onnx(kind(), tmp_path / "m.onnx")
    with pytest.raises(library.DensaError, match="not a Ridge"):
        library.to_onnx(Ridge(), tmp_path / "m.onnx")
