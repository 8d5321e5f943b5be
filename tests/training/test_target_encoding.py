"""Inputs that are learned from the target: that they learn, and that nothing leaks into them."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

import densa
from densa.model.recipe import recipe_of
from densa.model.regression import Regression
from densa.training.dataset import Dataset, Examples, Roles
from densa.training.encode import encode
from densa.training.fit import FitOptions, fit
from densa.training.target import levels
from densa.training.target import text as text_scores
from densa.training.target.ridge import ridge

pytestmark = pytest.mark.filterwarnings("ignore:unseen categories", "ignore:left out")

QUICK = {"members": 2, "epochs": 12, "random_state": 0, "n_jobs": 1}
ALPHABETS = {
    "latin": "abcdefghijklmnopqrstuvwxyz",
    "cyrillic": "абвгдежзиклмнопрстуфхцчшэюя",
    "chinese": "".join(map(chr, range(0x4E00, 0x4F00))),
    "thai": "".join(map(chr, range(0x0E01, 0x0E2F))),
}


def sentences(rows, script="latin", length=8, seed=0):
    """Sentences of made-up words, and the sum of their words' effects, with a deviation of 1."""
    random, letters = np.random.default_rng(seed), list(ALPHABETS[script])
    words = ["".join(random.choice(letters, 2 if script == "chinese" else 5)) for _ in range(60)]
    picks, space = random.integers(60, size=(rows, length)), " " * (script in ("latin", "cyrillic"))
    effects = random.normal(size=60)[picks].sum(axis=1)
    return [space.join(words[n] for n in row) for row in picks], effects / effects.std()


def stores(rows, levels, seed=0):
    random = np.random.default_rng(seed)
    codes = random.integers(levels, size=rows)
    return codes, random.normal(size=levels)[codes]


def noise(rows, seed=9):
    return np.random.default_rng(seed).normal(size=rows)


def mixed(rows):
    return pl.DataFrame(
        {
            "day": np.arange(rows) / 2,
            "note": sentences(rows)[0],
            "store": [f"S{n}" for n in stores(rows, 250)[0]],
            "item": [f"I{n}" for n in stores(rows, 40, seed=1)[0]],
        }
    )


def dataset_of(frame, y, groups=None, time=None):
    examples = Examples(frame, y, None, groups)
    if time:
        examples = examples.take(np.argsort(frame[time].to_numpy(), kind="stable"))
    return Dataset(examples, "y", Regression, 0, roles=Roles(time=time))


@pytest.fixture
def unselected(monkeypatch):
    """Every column is used whatever it says, so that noise is encoded too."""
    for module in (levels, text_scores):
        monkeypatch.setattr(module, "evidence_of", lambda *_: 100.0)
    monkeypatch.setattr(text_scores, "_TEXT_PENALTIES", (1.0,))
    for name in ("_LEVEL_PENALTIES", "_PAIR_PENALTIES"):
        monkeypatch.setattr(levels, name, (1.0,))
    monkeypatch.setattr(levels, "_GAIN_FROM_PAIRS", -np.inf)


@pytest.mark.parametrize("script", ALPHABETS)
def test_text_in_any_script_is_learned_from(script):
    texts, effects = sentences(900, script)
    X, y = pl.DataFrame({"x": noise(900, 1), "note": texts}), effects + noise(900) / 4
    model = densa.TabularRegressor(**QUICK).fit(X[:700], y[:700])
    assert rmse(y[700:], model.predict(X[700:])) < 0.55


@pytest.mark.parametrize("classes", [2, 3, 10])
def test_text_alone_tells_classes_apart(classes):
    y = np.arange(800) % classes
    keywords = ["ant", "bee", "cow", "dog", "elk", "fox", "gnu", "hen", "ibis", "jay"]
    X = pl.DataFrame(
        {"note": [f"{a} {keywords[k]}" for a, k in zip(sentences(800)[0], y, strict=True)]}
    )
    model = densa.TabularClassifier(**QUICK).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.95


def test_text_that_says_nothing_changes_nothing():
    X = pl.DataFrame({"x": noise(600, 1), "note": sentences(600)[0]})
    y = X["x"].to_numpy() + noise(600)
    with pytest.warns(densa.DensaWarning, match='left out "note" because it holds text that says'):
        model = densa.TabularRegressor(**QUICK).fit(X, y)
    without = densa.TabularRegressor(**QUICK).fit(X.drop("note"), y)
    assert_array_equal(model.predict(X), without.predict(X.drop("note")))


def test_the_words_of_a_category_place_a_level_that_is_new():
    titles, effects = sentences(400, length=3)
    rows = np.random.default_rng(0).integers(300, size=1200)
    X = pl.DataFrame({"title": titles})
    model = densa.TabularRegressor(**QUICK).fit(X[rows], effects[rows] + noise(1200) / 4)
    assert rmse(effects[300:], model.predict(X[300:])) < 0.6


def test_the_words_of_a_category_are_not_used_if_they_only_name_it():
    towns, (rows, effects) = sentences(300, length=2)[0], stores(1200, 300)
    model = densa.TabularRegressor(**QUICK).fit(pl.DataFrame({"town": towns})[rows], effects)
    assert [type(own).__name__ for own in model._model.encoder.learned] == ["LevelModel"]


@pytest.mark.parametrize(
    ("name", "spelling"), [("store", "S{}".format), ("store_id", int), ("store", int)]
)
def test_levels_of_six_rows_do_as_well_as_target_encoding(name, spelling):
    codes, effects = stores(9000, 1500)
    X, y = pl.DataFrame({name: [spelling(n) for n in codes.tolist()]}), effects + noise(9000) / 2
    model = densa.TabularRegressor(**QUICK).fit(X[:6750], y[:6750])
    peer = make_pipeline(TargetEncoder(target_type="continuous"), Ridge())
    peer.fit(codes[:6750, None], y[:6750])
    assert rmse(y[6750:], model.predict(X[6750:])) < rmse(
        y[6750:], peer.predict(codes[6750:, None])
    )


def test_whole_numbers_that_are_amounts_stay_amounts():
    amounts = stores(4000, 800)[0]
    y = np.sin(amounts / 20) + noise(4000) / 4
    dataset = dataset_of(pl.DataFrame({"amount": amounts}), y)
    assert encode(dataset, recipe_of({"members": 1})).target_encoding is None


@pytest.mark.parametrize("members", [1, 3, 5, 12])
@pytest.mark.parametrize("way", ["rows", "groups", "time"])
def test_no_input_depends_on_a_target_that_it_may_not_know(unselected, monkeypatch, members, way):
    """Targets are swapped among some rows, which keeps their scale, and the splits are held."""
    frame, y, groups = mixed(600), noise(600), np.arange(600) // 6 if way == "groups" else None

    def encoded_with(y):
        dataset = dataset_of(frame, y, groups, "day" if way == "time" else None)
        return encode(dataset, recipe_of({"members": members}))

    before = encoded_with(y)
    assert [type(own).__name__ for own in before.encoder.learned] == ["TextModel", "LevelModel"]
    monkeypatch.setattr("densa.training.encode._splits", lambda *_: before.splits)
    split = before.splits[-1]

    def changes(rows):
        swapped = y.copy()
        swapped[rows] = y[rows[::-1]]
        inputs = []
        for own in (before, encoded_with(swapped)):
            scaled = own.for_member(split).rows.numbers
            inputs.append(scaled * own.encoder.spreads + own.encoder.centres)
        return np.abs(inputs[1] - inputs[0]).max(axis=1)

    trained = split.train
    own = trained[-60:] if way == "time" else trained[:6]
    if way == "rows":  # Two rows of one part.
        parts = before.target_encoding._versions.parts[trained]
        own = trained[parts == parts[0]][:6]
    moved = changes(own)
    assert moved[: own[0] + 1].max() < 1e-3 if way == "time" else moved[own].max() < 1e-3
    assert way == "time" or moved.max() > 0.05
    if members > 1:
        assert changes(split.validation).max() < 1e-3
    if way == "time":
        moved = changes(trained[200:220])
        assert moved[: trained[200] + 1].max() < 1e-3 and moved.max() > 0.05


@pytest.mark.filterwarnings("ignore:the model is no better")
@pytest.mark.parametrize("way", ["rows", "groups", "time"])
def test_pure_noise_is_not_predicted_out_of_fold(unselected, way):
    """With groups or time, neighbours share a level, a text and a target."""
    rows = np.arange(1800) // (1 if way == "rows" else 3)
    frame, y = mixed(1800)[rows], noise(1800)[rows]
    dataset = dataset_of(
        frame, y, rows if way == "groups" else None, "day" if way == "time" else None
    )
    result = fit(dataset, recipe_of({"members": 5, "epochs": 10}), FitOptions(n_jobs=1))
    assert len(result.model.encoder.learned) == 2
    assert rmse(y[result.validation_indices], result.out_of_fold) > 0.985 * y.std()


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_learned_from_pure_noise(seed):
    dataset = dataset_of(mixed(1000), noise(1000, 10 + seed))
    assert not encode(dataset, recipe_of({"members": 5})).encoder.learned


@pytest.mark.filterwarnings("ignore:the model is no better")
def test_rows_of_no_weight_and_validation_rows_teach_nothing():
    frame, y = mixed(900), sentences(900)[1] + stores(900, 250)[1]
    weights, wrong = np.arange(800) >= 100, np.where(np.arange(900) < 100, 50.0, y)
    first, second = (
        densa.TabularRegressor(**QUICK)
        .fit(frame[:800], own[:800], weights, frame[800:], sign * own[800:])
        ._model.encoder
        for own, sign in ((y, 1), (wrong, -1))
    )
    assert len(first.learned) == 2
    assert_allclose(first.encode(frame).numbers, second.encode(frame).numbers, atol=1e-4)


def test_ridge_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    x = sparse.csr_array((random.random((200, 30)) < 0.1).astype(np.float32))
    y, weights = random.normal(size=(200, 2)), random.random((200, 3))
    found = ridge(x, y.astype("f4"), weights.astype("f4"), np.float32(2))
    for solution, own in zip(found, weights.T, strict=True):
        centred = y - np.average(y, axis=0, weights=own)
        expected = Ridge(2, fit_intercept=False).fit(x.toarray(), centred, own).coef_.T
        assert_allclose(solution, expected, atol=1e-4)
