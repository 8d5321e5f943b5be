import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_absolute_error, mean_poisson_deviance
from sklearn.multioutput import MultiOutputRegressor

import densa as library
from densa import DensaError, DensaWarning, TabularRegressor

COUNT = "--target y --loss poisson --exposure years --members 2"


def claims(rows, seed=0):
    """A table, and the true expected count of each row."""
    random = np.random.default_rng(seed)
    x, kind = random.normal(size=rows), random.choice(list("pq"), rows)
    years = random.uniform(0.1, 5, rows).round(2)
    expected = years * np.exp(0.6 * x + 0.5 * (kind == "p") - 1)
    table = pl.DataFrame({"x": x, "years": years, "kind": kind, "y": random.poisson(expected)})
    return table, expected


def prices(rows, seed=0):
    """A table, and the true median of each row, which is 0.6 of its mean."""
    random = np.random.default_rng(seed)
    median = 100 * np.exp((x := random.normal(size=rows)) / 2)
    return pl.DataFrame({"x": x, "y": median * random.lognormal(size=rows)}), median


@pytest.mark.parametrize("flags", ["", "--recipe plain"])
def test_a_count_is_its_rate_times_its_exposure(densa, flags):
    (table, _), (new, expected) = claims(3000), claims(1000, seed=1)
    table.write_csv("t.csv")
    new.write_csv("new.csv")
    result = densa(f"train t.csv {COUNT} {flags} --test new.csv --out m --json").json
    model = library.load("m")
    predicted = model.predict(new)
    assert np.median(np.abs(predicted / expected - 1)) < 0.08
    assert_allclose(model.predict(new.with_columns(pl.col("years") * 40)), 40 * predicted, 1e-5)
    assert result["test"]["deviance"] == pytest.approx(mean_poisson_deviance(new["y"], predicted))
    constant = table["y"].sum() / table["years"].sum() * new["years"].to_numpy()
    baseline = mean_poisson_deviance(new["y"], constant)
    assert result["test"]["baseline"]["deviance"] == pytest.approx(baseline, 1e-5)


def test_both_faces_give_the_same_counts(densa):
    table, _ = claims(400)
    table.write_parquet("t.parquet")
    assert densa(f"train t.parquet {COUNT} --test-size 0 --out m").status == 0
    model = TabularRegressor(loss="poisson", members=2, random_state=0)
    model.fit(table.drop("y"), table["y"], exposure="years")
    assert_allclose(model.predict(table), library.load("m").predict(table))
    row = table.drop("y").row(0, named=True)
    assert_allclose(model.predict(row), model.predict(table)[:1])
    with pytest.raises(DensaError, match='"years" needs a number above 0'):
        model.predict(row | {"years": None})


def test_the_absolute_loss_predicts_the_median(densa):
    (table, _), (new, median) = prices(4000), prices(1000, seed=1)
    table.write_csv("t.csv")
    new.write_csv("new.csv")
    command = "train t.csv --target y --loss absolute --members 2 --test new.csv --out m"
    test = densa(f"{command} --json").json["test"]
    predicted, y = library.load("m").predict(new), new["y"].to_numpy()
    assert np.median(np.abs(predicted / median - 1)) < 0.1
    assert test["mae"] == pytest.approx(mean_absolute_error(y, predicted))
    percentage = 100 * np.median(np.abs(predicted / y - 1))
    assert test["median_percentage_error"] == pytest.approx(percentage)
    assert test["baseline"]["mae"] == pytest.approx(np.abs(y - table["y"].median()).mean())
    assert "always the median" in " ".join(densa("evaluate m new.csv").out.split())


@pytest.mark.parametrize("flags", [COUNT, "--target y --loss absolute --members 2"])
def test_streaming_scores_as_memory_does(densa, streamed, flags):
    claims(12_000)[0].write_csv("t.csv")
    claims(6000, seed=1)[0].write_csv("new.csv")
    command = f"train t.csv {flags} --epochs 6 --test new.csv --json"
    run, in_memory = streamed(command), densa(command).json["test"]
    assert "Streaming t.csv" in run.err
    measure = "deviance" if flags == COUNT else "mae"
    assert run.json["test"][measure] == pytest.approx(in_memory[measure], rel=0.02)
    baseline = in_memory["baseline"][measure]
    # The guess comes from the sample, which is small here and holds every rare target.
    assert run.json["test"]["baseline"][measure] == pytest.approx(baseline, rel=0.05)


def test_a_count_is_traced_and_explained(densa):
    claims(600)[0].write_csv("t.csv")
    assert densa(f"train t.csv {COUNT} --out m --report m.html").status == 0
    for command in ("trace m t.csv", "explain m t.csv"):
        run = densa(command)
        assert (run.status, "years" in run.out) == (0, True), run.err


@pytest.mark.parametrize(
    ("change", "flags", "cause"),
    [
        (pl.col("y") - 1, COUNT, 'is for counts, but "y" holds -1'),
        (pl.col("years") - 1, COUNT, "--exposure needs a number above 0"),
        (pl.col("y"), "--target y --task regression --exposure years", "Add --loss poisson"),
        (pl.col("y"), "--target kind --loss poisson", "holds labels"),
    ],
)
def test_what_is_no_count_is_refused(densa, change, flags, cause):
    claims(200)[0].with_columns(change).write_csv("t.csv")
    assert cause in densa(f"train t.csv {flags}").error


def with_wild_value(random):
    return np.r_[random.normal(50, 5, 17), 99_999, random.normal(50, 5, 482)]


@pytest.mark.parametrize(
    ("draw", "note", "quiet_with"),
    [
        (lambda random: random.poisson(1.2, 500), "use --loss poisson", "poisson"),
        (lambda random: random.geometric(0.1, 500), "use --loss poisson", "poisson"),
        (lambda random: random.lognormal(0, 1.2, 500), "heavily skewed", "absolute"),
        (with_wild_value, '"y" is 99,999 at line 19', "absolute"),
        (lambda random: random.normal(size=500), None, None),
        (lambda random: random.integers(0, 6, 500), None, None),
        (lambda random: random.binomial(1, 0.05, 500), None, None),
    ],
)
def test_a_target_that_wants_another_loss_draws_a_note(densa, draw, note, quiet_with):
    random = np.random.default_rng(0)
    pl.DataFrame({"x": random.normal(size=500), "y": draw(random)}).write_csv("t.csv")
    command = "train t.csv --target y --members 1 --epochs 1"
    said = " ".join(densa(command).err.split())
    assert note in said if note else "--loss" not in said
    assert not note or "--loss" not in densa(f"{command} --loss {quiet_with}").err


def test_python_is_told_of_a_wild_value():
    random = np.random.default_rng(0)
    with pytest.warns(DensaWarning, match='99,999 at index 17.*loss="absolute"'):
        TabularRegressor(members=1, epochs=1, random_state=0).fit(
            random.random((500, 1)), with_wild_value(random)
        )


def test_two_targets_need_a_wrapper_that_works():
    X = pl.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), ["a", "b"])
    X, Y = (
        X.with_columns(c=pl.Series(list("pq") * 150)).to_pandas(),
        X.to_numpy() @ [[1, 2], [3, -1]],
    )
    model = TabularRegressor(members=2, random_state=0)
    with pytest.raises(DensaError, match="MultiOutputRegressor"):
        model.fit(X, Y)
    assert MultiOutputRegressor(model).fit(X, Y).score(X, Y) > 0.95
