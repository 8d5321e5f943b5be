import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import densa


@pytest.fixture(scope="module")
def numbers():
    X = np.random.default_rng(0).normal(size=(90, 3))
    return X, (X[:, 0] > 0).astype(int)


def test_every_public_name_can_be_imported():
    assert [getattr(densa, name).__name__ for name in densa.__all__] == densa.__all__
    assert not hasattr(densa, "TabularClasifier")


@pytest.mark.parametrize(
    "labels", [[0, 1], [False, True], [1.0, 2.0], ["no", "sí"], np.array(["0", "1"], dtype=object)]
)
def test_a_saved_classifier_gives_the_same_labels_of_the_same_type(numbers, labels, tmp_path):
    X, y = numbers[0], np.asarray(labels)[numbers[1]]
    model = densa.TabularClassifier(hidden=4, random_state=0).fit(X, y)
    densa.save(model, tmp_path / "m.densa")
    loaded = densa.load(tmp_path / "m.densa")
    assert repr(loaded.predict(X).tolist()) == repr(model.predict(X).tolist())
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_evaluate_agrees_with_score_and_is_json(numbers):
    X, y = numbers
    for kind, figure in [(densa.TabularClassifier, "accuracy"), (densa.TabularRegressor, "r2")]:
        model = kind(hidden=4, random_state=0).fit(X, y)
        result = json.loads(json.dumps(densa.evaluate(model, X, y).to_dict()))
        assert result[figure] == pytest.approx(model.score(X, y))


def test_like_reads_codes_as_the_model_did(tmp_path):
    rows = [f"{code},{code == '01'}" for code in ["01", "02", "A3"] * 20]
    (tmp_path / "old.csv").write_text("\n".join(["code,wins", *rows]))
    (tmp_path / "new.csv").write_text("code\n01\n02\n")
    old = densa.read_table(tmp_path / "old.csv")
    model = densa.TabularClassifier(hidden=4, random_state=0).fit(old.drop("wins"), old["wins"])
    new = densa.read_table(tmp_path / "new.csv", like=model)
    assert_array_equal(model.predict(new), old["wins"].head(2))


def test_only_a_fitted_densa_estimator_is_saved(tmp_path):
    with pytest.raises(NotFittedError):
        densa.save(densa.TabularRegressor(), tmp_path / "m.densa")
    with pytest.raises(densa.DensaError, match="not Ridge"):
        densa.save(Ridge(), tmp_path / "m.densa")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda model, X, y: model.fit(X, "label"), "not its name"),
        (lambda model, X, y: densa.evaluate(model, X, "label"), "not its name"),
        (lambda model, X, y: model.set_params(class_weight={1: "2"}).fit(X, y), "0 or more"),
        (lambda model, X, y: densa.save(model, "models/"), "is a folder"),
        (lambda model, X, y: densa.to_onnx(model, "models/"), "is a folder"),
    ],
)
def test_misuse_gets_a_clear_error(numbers, misuse, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = densa.TabularClassifier(hidden=4, random_state=0).fit(*numbers)
    with pytest.raises(densa.DensaError, match=message):
        misuse(model, *numbers)
    assert not list(tmp_path.iterdir())


def test_a_model_that_a_function_cannot_take_is_told_what_to_use(numbers, tmp_path):
    model = densa.Perceptron(epochs=1).fit(*numbers)
    with pytest.raises(densa.DensaError, match="pickle"):
        densa.save(densa.MLPClassifier(), tmp_path / "m.densa")
    with pytest.raises(densa.DensaError, match=r"sklearn\.metrics"):
        densa.evaluate(model, *numbers)
    with pytest.raises(densa.DensaError, match="decision_function"):
        densa.trace(model, numbers[0][0])


@pytest.mark.parametrize("class_weight", ["balanced", {np.int64(1): np.float32(2.5), 0: 1}])
def test_every_setting_comes_back_and_refits_the_same(numbers, tmp_path, class_weight):
    X, y = numbers
    given = {"hidden": (4,), "learning_rate": 0.05, "class_weight": class_weight, "time_limit": 600}
    given |= {"n_jobs": 1, "random_state": 7, "verbose": True}
    model = densa.TabularClassifier(**given).fit(X, y)
    densa.save(model, tmp_path / "m.densa")
    again = clone(densa.load(tmp_path / "m.densa"))
    assert {name: getattr(again, name) for name in given} == given
    assert_array_equal(again.fit(X, y).predict_proba(X), model.predict_proba(X))


def test_a_random_generator_comes_back_where_it_was(numbers, tmp_path):
    random = np.random.RandomState(3)
    model = densa.TabularClassifier(hidden=4, random_state=random).fit(*numbers)
    densa.save(model, tmp_path / "m.densa")
    assert densa.load(tmp_path / "m.densa").random_state.rand() == random.rand()
