import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import densa

pytestmark = pytest.mark.filterwarnings("ignore::densa.DensaWarning")
QUICK = {"members": 5, "epochs": 30, "random_state": 0}


def widths(model, X):
    return np.ptp(model.predict_interval(X), axis=1)


def assert_kept_by_file_and_graph(model, X, folder):
    densa.save(model, folder / "m.densa")
    bounds = model.predict_interval(X)
    assert_array_equal(densa.load(folder / "m.densa").predict_interval(X), bounds)
    onnxruntime = pytest.importorskip("onnxruntime")
    densa.to_onnx(model, folder / "m.onnx", confidence_level=0.9)
    feed = {
        cells.name: cells.to_numpy().astype(object if cells.dtype == pl.String else float)[:, None]
        for cells in X
    }
    served = onnxruntime.InferenceSession(folder / "m.onnx").run(["low", "high"], feed)
    assert_allclose(np.transpose(served), bounds, rtol=1e-3, atol=1e-3)


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    x, shop = np.r_[rng.uniform(0, 3, 200), rng.uniform(7, 10, 200)], rng.integers(3, size=400)
    X = pl.DataFrame({"x": x, "idle": rng.random(400), "shop": np.array(list("abc"))[shop]})
    return densa.TabularRegressor(**QUICK).fit(X, 2 * x + 4 * shop + rng.normal(0, 0.3, 400))


def rows(x, idle=0.5, shop="b"):
    return pl.DataFrame({"x": np.array(x, float)}).with_columns(idle=idle, shop=pl.lit(shop))


def test_ranges_widen_in_a_gap_and_past_the_data_until_they_hold_the_truth(model):
    x = np.array([1.5, 4, 5, 6, 11, 14, 30, -5])
    (low, high), truth = model.predict_interval(rows(x)).T, 2 * x + 4
    assert ((low < truth) & (truth < high)).all()
    assert (high - low)[0] < 2.5 and (np.diff((high - low)[4:7]) > 0).all()


def test_a_column_that_does_not_matter_widens_them_little(model):
    assert widths(model, rows([1.5], idle=1.5)) < widths(model, rows([15])) / 5


def test_a_new_level_or_blank_widens_them_by_its_columns_effect(model):
    usual = widths(model, rows([1.5]))
    assert widths(model, rows([1.5], shop="new")) > 4 * usual
    assert widths(model, rows([np.nan])) > 8 * usual


def test_the_widening_is_saved_and_exported(model, tmp_path):
    X = pl.concat([rows([1, 5, 20, np.nan]), rows([8], idle=-3.0, shop="new")])
    assert_kept_by_file_and_graph(model, X, tmp_path)


def test_ranges_widen_for_a_new_id_though_the_model_lists_none(tmp_path):
    rng = np.random.default_rng(0)
    member, x = rng.permutation(400).repeat(5) + 1, rng.normal(size=2000)
    y = x + rng.normal(0, 3, 401)[member] + rng.normal(0, 0.3, 2000)
    X = pl.DataFrame({"member": member, "x": x})
    model = densa.TabularRegressor(**QUICK | {"epochs": 15}).fit(X[:1500], y[:1500])
    assert np.median(widths(model, X[1500:])) > 1.5 * np.median(widths(model, X[:1500]))
    ids = model._model.intervals.widening.ids
    assert not ids.lack(member[:1500]).any() and ids.lack(member[1500:]).mean() > 0.8
    assert ids.slots[member[:1500]].mean() < 0.2
    assert_kept_by_file_and_graph(model, X[1490:1530], tmp_path)
