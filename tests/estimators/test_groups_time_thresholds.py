import pickle
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import densa
from densa import DensaError, TabularClassifier, TabularRegressor
from densa.estimators import tabular
from densa.training.encode import encode

ROWS = 300
RANDOM = np.random.default_rng(0)
SHOP, DAY = RANDOM.integers(25, size=ROWS), RANDOM.permutation(ROWS)
DATES = [date(2020, 1, 1) + timedelta(day) for day in DAY.tolist()]
SIGNAL = RANDOM.normal(size=ROWS)
Y = np.where(2 * SIGNAL + RANDOM.logistic(size=ROWS) > 1, "ill", "well")
QUICK = {"hidden": 4, "learning_rate": 0.05, "epochs": 8, "random_state": 0}

pytestmark = pytest.mark.filterwarnings("ignore:the model is no better")


@pytest.fixture(params=[pd, pl], ids=["pandas", "Polars"])
def frames(request):
    return request.param


@pytest.fixture
def X(frames):
    return frames.DataFrame({"x": SIGNAL, "day": DAY * 1.5})


@pytest.fixture
def splits(monkeypatch):
    """For each member of each fit, its training and validation rows, as places in `SIGNAL`."""
    found, fit, place_of = [], tabular.fit_for_new_rows, {x: row for row, x in enumerate(SIGNAL)}

    def recording(dataset, recipe, *arguments, **options):
        result = fit(dataset, recipe, *arguments, **options)
        rows = np.array([place_of[x] for x in dataset.training.frame["x"]])
        encoded = encode(dataset, recipe)
        found.extend((rows[split.train], rows[split.validation]) for split in encoded.splits)
        return result

    monkeypatch.setattr(tabular, "fit_for_new_rows", recording)
    return found


def assert_groups_are_whole(splits, count):
    assert len(splits) == count
    for train, validation in splits:
        assert len(validation) and not set(SHOP[train]) & set(SHOP[validation])


def assert_latest_are_held_out(splits, count):
    assert len(splits) == count
    for train, validation in splits:
        assert DAY[train].max() < DAY[validation].min()


@pytest.mark.parametrize("members", [1, 3])
@pytest.mark.parametrize(
    "name", [int, float, "shop {}".format, lambda shop: date(2020, 1, shop + 1)]
)
def test_a_group_is_held_out_whole(frames, X, splits, name, members):
    groups = frames.Series([name(shop) for shop in SHOP.tolist()])
    TabularClassifier(**QUICK, members=members).fit(X, Y, groups=groups)
    TabularRegressor(**QUICK, members=members).fit(X, SIGNAL**2, groups=groups)
    assert_groups_are_whole(splits, 2 * members)


@pytest.mark.parametrize("missing", [None, np.nan])
def test_rows_with_no_group_are_not_one_group(frames, X, splits, missing):
    groups = frames.Series([float(shop) if shop < 5 else missing for shop in SHOP.tolist()])
    TabularClassifier(**QUICK, members=5).fit(X, Y, groups=groups)
    assert [(SHOP[validation] >= 5).any() for _, validation in splits] == [True] * 5


@pytest.mark.parametrize(
    "times",
    [DAY, DATES, [day.strftime("%d/%m/%Y") for day in DATES], np.array(DATES, "M8[ms]")],
    ids=["numbers", "dates", "text", "datetimes"],
)
def test_time_holds_out_the_latest_rows_or_a_stretch_for_each_member(frames, splits, times):
    X = frames.DataFrame({"x": SIGNAL, "day": times})
    TabularClassifier(**QUICK).fit(X, Y, time="day")
    assert_latest_are_held_out(splits, 1)
    TabularRegressor(**QUICK, members=5).fit(X, SIGNAL**2, time="day")
    stretches = sorted(sorted(DAY[validation]) for _, validation in splits[1:])
    assert_array_equal(np.concatenate(stretches), np.arange(ROWS))


def test_weights_follow_their_rows_into_time_order(X):
    weights, order = np.arange(ROWS) % 3, np.argsort(DAY)
    ordered = X.iloc[order] if hasattr(X, "iloc") else X[order]
    first = TabularClassifier(**QUICK).fit(X, Y, weights, time="day")
    second = TabularClassifier(**QUICK).fit(ordered, Y[order], weights[order], time="day")
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))


def test_a_pipeline_passes_groups_and_time_on(X, splits):
    pipeline = Pipeline([("same", FunctionTransformer()), ("net", TabularClassifier(**QUICK))])
    clone(pipeline).fit(X, Y, net__groups=SHOP)
    clone(pipeline).fit(X, Y, net__time="day")
    assert_groups_are_whole(splits[:1], 1)
    assert_latest_are_held_out(splits[1:], 1)


def test_a_grid_search_routes_groups_and_passes_time_on(X, splits):
    with config_context(enable_metadata_routing=True):
        model = TabularClassifier(**QUICK).set_fit_request(groups=True)
        GridSearchCV(model, {"hidden": [2]}, cv=GroupKFold(2)).fit(X, Y, groups=SHOP)
    GridSearchCV(TabularClassifier(**QUICK), {"hidden": [2]}, cv=2).fit(X, Y, time="day")
    assert_groups_are_whole(splits[:3], 3)
    assert_latest_are_held_out(splits[3:], 3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"groups": "day"}, "not a name"),
        ({"groups": SHOP[:10]}, "300 rows but groups has 10"),
        ({"groups": np.ones(ROWS)}, "same value in every row"),
        ({"groups": np.c_[SHOP, DAY]}, "groups of several columns"),
        ({"sample_weight": "day"}, r"Pass X\['day'\]"),
        ({"sample_weight": ["heavy"] * ROWS}, "a number for each row"),
        ({"time": DAY}, "name of a column"),
        ({"time": "dya"}, 'no column "dya"'),
    ],
)
def test_bad_groups_time_or_weights_are_refused(X, arguments, cause):
    with pytest.raises(DensaError, match=cause):
        TabularClassifier(**QUICK).fit(X, Y, **arguments)


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ([None, *DATES[1:]], "is empty in 1 row"),
        (np.where(DAY == 7, np.nan, DAY), "is empty in 1 row"),
        (["soon", "later"] * 150, 'dates or numbers, but "day" holds "soon"'),
        ([5] * ROWS, "same value in every row"),
    ],
)
def test_a_column_that_gives_no_order_is_refused_as_time(frames, times, cause):
    with pytest.raises(DensaError, match=cause):
        TabularClassifier(**QUICK).fit(frames.DataFrame({"x": SIGNAL, "day": times}), Y, time="day")


def test_the_threshold_is_chosen_on_ones_own_validation_rows(X):
    model = TabularClassifier(**QUICK, positive="ill", min_recall=0.95)
    X_val, is_ill = X[200:], Y[200:] == "ill"
    model.fit(X[:200], Y[:200], X_val=X_val, y_val=Y[200:])
    probability = model.predict_proba(X_val)[:, 0]
    assert_array_equal(model.predict(X_val) == "ill", probability >= model.threshold_)
    needed = np.sort(probability[is_ill])[int(0.05 * is_ill.sum())]
    assert model.threshold_ <= needed < 0.5
    assert_array_equal(probability[~is_ill] >= model.threshold_, probability[~is_ill] >= needed)

    model.set_params(min_recall=None, miss_cost=6).fit(X[:200], Y[:200], X_val=X_val, y_val=Y[200:])
    called = probability >= np.append(model.threshold_, probability)[:, None]
    costs = 6 * (~called & is_ill).sum(axis=1) + (called & ~is_ill).sum(axis=1)
    assert costs[0] == costs.min()


@pytest.mark.parametrize("goal", [{"min_recall": 0.95}, {"miss_cost": np.float32(6)}])
@pytest.mark.parametrize(("y", "positive"), [(Y, "ill"), (Y != "ill", np.False_)])
def test_a_threshold_survives_saving_pickling_and_cloning(y, positive, goal, tmp_path):
    X = SIGNAL[:, None]
    model = TabularClassifier(**QUICK, positive=positive, **goal).fit(X, y)
    assert (model.predict(X) != model.classes_[model.predict_proba(X).argmax(axis=1)]).any()
    densa.save(model, tmp_path / "m.densa")
    loaded = densa.load(tmp_path / "m.densa")
    for other in (loaded, pickle.loads(pickle.dumps(model)), clone(loaded).fit(X, y)):
        assert other.threshold_ == model.threshold_
        assert_array_equal(other.predict(X), model.predict(X))
    loaded.set_params(positive=None, min_recall=None, miss_cost=None)
    assert loaded.fit(X, y).threshold_ is None


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"positive": "sick"}, '"ill", "well"'),
        ({"positive": "ill", "min_recall": 0.9, "miss_cost": 2}, "one of `min_recall`"),
        ({"miss_cost": 2}, "need `positive`"),
        ({"positive": "sick", "miss_cost": 2}, '"ill", "well"'),
        ({"positive": "ill", "min_recall": 98}, "such as 0.98"),
        ({"positive": "ill", "miss_cost": "high"}, "above 0"),
    ],
)
def test_bad_threshold_settings_are_refused(settings, cause):
    with pytest.raises(DensaError, match=cause):
        TabularClassifier(**QUICK, **settings).fit(SIGNAL[:, None], Y)


@pytest.mark.filterwarnings("error::sklearn.exceptions.DataConversionWarning")
def test_groups_may_be_a_frame_of_one_column(X, frames):
    first, second = (
        TabularClassifier(**QUICK).fit(X, Y, groups=groups).predict_proba(X)
        for groups in (SHOP, frames.DataFrame({"shop": SHOP}))
    )
    assert_array_equal(first, second)


def test_a_grid_search_is_refused_with_the_name_of_its_model(X, tmp_path):
    search = GridSearchCV(TabularClassifier(**QUICK), {"hidden": [2]}, cv=2).fit(X, Y)
    with pytest.raises(DensaError, match="best_estimator_"):
        densa.save(search, tmp_path / "m.densa")
    with pytest.raises(DensaError, match="best_estimator_"):
        densa.reasons(search, X)


@pytest.mark.parametrize("orient", ["dict", "index"])
def test_a_frames_dict_of_dicts_is_not_read_as_its_keys(orient):
    X = pd.DataFrame({"x": SIGNAL, "day": DAY * 1.5})
    model = TabularClassifier(**QUICK).fit(X, Y)
    with pytest.raises(DensaError, match="dict of dicts"):
        model.predict(X[:2].to_dict(orient))
