"""What the one builder finds in a table, and how it cuts the test. No network is trained."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from densa.encoding.table import load_table
from densa.findings import muted
from densa.training.building import dataset_of_table
from densa.training.calendars import Step, find_step
from densa.training.dataset import Roles
from densa.training.new_rows import new_row_datasets
from densa.training.structure import Structure

START = np.datetime64("2021-01-04")
SEEDS = pytest.mark.parametrize("seed", range(3))


@pytest.fixture
def build(tmp_path):
    """The dataset of a frame whose target is "y", and the codes of its findings."""

    def run(frame, blank=None, **options):
        frame.write_parquet(tmp_path / "t.parquet")
        with muted() as findings:
            table = load_table(tmp_path / "t.parquet", target="y", labelled=True)
            if blank is not None:
                options["to_predict"] = table.frame.filter(blank)
                table = type(table)(table.name, table.frame.filter(~blank), table.columns)
            dataset = dataset_of_table(table, **{"test_size": 0.2} | options)
        return dataset, [finding.code for finding in findings]

    return run


def shops(random, dates, count=6):
    step, shop = np.divmod(np.arange(len(dates) * count), count)
    y = random.normal(0, 2, (len(dates), count)).cumsum(axis=0).ravel() + 10 * shop
    columns = {"date": dates[step], "size": 100 * shop, "shop": [f"s{n}" for n in shop]}
    table = pl.DataFrame(columns | {"deal": random.integers(2, size=len(y)), "y": y})
    return table.sample(fraction=1, shuffle=True, seed=0)


def visits(random, effect=2.0):
    who, x = np.repeat(np.arange(200), 6), random.normal(size=1200)
    fixed = {"age": random.integers(20, 70, 200), "height": random.normal(170, 9, 200).round(1)}
    y = effect * random.normal(size=200)[who] + x + random.normal(0, 0.6, 1200)
    return pl.DataFrame(fixed)[who].with_columns(x=x, y=y), who


def sales(random, rise):
    day, area = random.integers(900, size=1500), random.normal(size=1500)
    y = area + rise * day / 900 + random.normal(size=1500)
    return pl.DataFrame({"sold": START + day, "area": area, "y": y})


@pytest.mark.parametrize(
    ("dates", "name", "seasons"),
    [
        (START + np.arange(90), "day", (7, 365)),
        (np.delete(START + np.arange(90), [5, 6, 40]), "day", (7, 365)),
        (START + 7 * np.arange(60), "week", (52,)),
        (START + 28 * np.arange(40), "28 days", ()),
        (np.busday_offset(START, np.arange(90)), "business day", (5,)),
        (np.datetime64("2015-01") + np.arange(60), "month", (12,)),
        ((np.datetime64("2015-02") + np.arange(60)).astype("M8[D]") - 1, "month", (12,)),
        (np.datetime64("2005-01") + 3 * np.arange(60), "quarter", (4,)),
        (np.datetime64("1970") + np.arange(50), "year", ()),
        (START + np.arange(200).astype("m8[h]"), "hour", (24, 168)),
        (START + 15 * np.arange(200).astype("m8[m]"), "15 minutes", (96, 672)),
    ],
)
def test_a_series_is_found_with_its_step_and_tested_on_its_latest_rows(build, dates, name, seasons):
    dataset, codes = build(shops(np.random.default_rng(0), dates.astype("M8[ms]")))
    found = dataset.structure
    assert (found.time, found.series, found.count) == ("date", ("shop",), 6)
    assert (found.step.name, found.step.seasons) == (name, seasons)
    assert codes == ["structure", "forecast"]
    for part in dataset.test_parts():
        assert part.training.frame["date"].max() < part.test.frame["date"].min()
    assert len(dataset.test.y) == pytest.approx(0.2 * 6 * len(dates), rel=0.05)


def test_steps_count_up_by_one():
    months = (np.datetime64("2019-02") + np.arange(30)).astype("M8[D]").astype(float) - 1
    assert find_step(months, is_date=True) == Step("month", 1)
    hours = 19_000 + np.arange(5000) / 24
    for times in (months, hours):
        assert set(np.diff(find_step(times, is_date=True).indices(times))) == {1}


def test_a_found_series_is_cut_as_a_named_one_and_random_ignores_it(build):
    table = shops(np.random.default_rng(0), START + np.arange(60))
    (found, _), (named, codes) = build(table), build(table, roles=Roles(time="date"))
    assert found.test.frame.equals(named.test.frame) and found.structure == named.structure
    ignored, more = build(table, split="random")
    assert (
        ignored.structure == Structure()
        and not ignored.tests_later
        and "structure" not in codes + more
    )


def test_series_of_two_keys_and_a_numbered_week(build):
    table = shops(np.random.default_rng(0), 1 + np.arange(60)).rename({"date": "week"})
    table = table.with_columns(town=pl.col("size") // 200, item=pl.col("size") % 200)
    found = build(table.drop("size", "shop"))[0].structure
    assert (found.time, found.series) == ("week", ("town", "item"))


@SEEDS
def test_a_date_that_matters_adds_a_test_of_later_rows(build, seed):
    table = sales(np.random.default_rng(seed), rise=3)
    dataset, _ = build(table.with_columns(table["sold"].scatter([3, 8], None)))
    assert dataset.structure == Structure("sold") and not dataset.tests_later
    parts = new_row_datasets(dataset)["later"]
    assert len(parts) == 2 and all(part.tests_later for part in parts)
    assert build(table.rename({"sold": "date of birth"}))[0].structure == Structure()


@SEEDS
@pytest.mark.parametrize("spelling", ["M{:04}".format, int, None])
def test_entities_are_found_by_an_id_or_by_their_attributes(build, seed, spelling):
    table, who = visits(np.random.default_rng(seed))
    if spelling:
        table = table.with_columns(member=pl.Series(list(map(spelling, who))))
    dataset, _ = build(table)
    assert dataset.structure.entity == (("member",) if spelling else ("age", "height"))
    for part in new_row_datasets(dataset)["unseen"]:
        known, new = (dataset.structure.keys(own.frame) for own in (part.training, part.test))
        assert not set(known) & set(new)


def test_a_rounded_number_that_decides_the_target_is_no_entity(build):
    age, other = np.random.default_rng(0).normal(45, 12, (2, 2000))
    table = pl.DataFrame({"age": age.round(), "other": other, "y": age.round() > 45})
    assert build(table)[0].structure == Structure()


def assert_changes_nothing(build, table):
    (found, codes), (plain, plain_codes) = build(table), build(table, split="random")
    assert found.structure == plain.structure and codes == plain_codes
    assert_array_equal(found.test.y, plain.test.y)
    assert not new_row_datasets(found)


def with_idle_columns(table, random):
    order, people = random.permutation(table.height), table.height // 6
    return table.with_columns(
        day=START + order,
        seen=START + random.integers(700, size=table.height),
        patient=pl.Series([f"P{n:05}" for n in random.integers(people, size=table.height)]),
    )


@SEEDS
def test_dates_ids_and_attributes_that_do_not_matter_change_nothing(build, seed):
    random = np.random.default_rng(seed)
    assert_changes_nothing(build, with_idle_columns(visits(random, effect=0)[0], random))


@pytest.mark.slow
@pytest.mark.skipif("DENSA_DATA" not in os.environ, reason="needs a folder of real tables")
def test_nor_do_they_in_real_tables(build):
    paths = sorted(Path(os.environ["DENSA_DATA"]).glob("suite/*.parquet"))
    assert paths
    for path in paths:
        table = pl.read_parquet(path)
        table = table.rename({"y": "y axis", table.columns[-1]: "y"}, strict=False)
        more = with_idle_columns(table, np.random.default_rng(0))
        assert not {"day", "seen", "patient"} & set(build(more)[0].structure.columns), path.name


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_the_test_has_as_many_unseen_entities_as_the_rows_to_predict(build, share):
    random = np.random.default_rng(0)
    table, who = visits(random)
    blank = (who < 40 * share) | (random.random(1200) < 0.2 * (1 - share))
    dataset, _ = build(table.with_columns(member=who), blank)
    is_seen = np.isin(dataset.test.frame["member"], dataset.training.frame["member"])
    assert 1 - is_seen.mean() == pytest.approx(share, abs=0.2 * (share == 0.5) + 0.01)


def test_any_category_names_entities_if_the_rows_to_predict_have_new_levels(build):
    table, who = visits(np.random.default_rng(0), effect=0)
    towns = np.array([f"{letter}ville" for letter in "abcdefghijklmnopqrst"])[who // 10]
    table = table.with_columns(town=towns, y=table["y"] + 3 * np.sin(who // 10))
    assert build(table)[0].structure.id != "town"
    assert build(table, who >= 160)[0].structure.entity == ("town",)


def test_a_series_whose_earlier_rows_have_one_class_is_tested_at_random(build):
    day = np.arange(200)
    table = pl.DataFrame({"date": START + day, "y": np.where(day > 170, "open", "shut")})
    dataset, codes = build(table)
    assert set(dataset.test.y) == {"open", "shut"} and "structure" not in codes


def test_a_month_that_starts_again_each_year_is_no_time(build):
    year, month = np.divmod(np.arange(120), 12)
    table = pl.DataFrame({"month": month + 1, "year": 2010 + year, "y": np.sqrt(np.arange(120))})
    assert build(table)[0].structure.time == "year"


def test_the_test_reaches_as_far_ahead_as_the_rows_to_predict(build):
    table = shops(np.random.default_rng(0), START + np.arange(200))
    dataset, _ = build(table, table["date"].to_numpy() >= START + 186)
    assert [part.test.frame["date"].n_unique() for part in dataset.test_parts()] == [14] * 3
    among, _ = build(table, np.random.default_rng(1).random(table.height) < 0.1)
    assert among.structure.step and not among.tests_later


def test_a_few_known_rows_each_take_a_turn_in_the_test(build):
    table = sales(np.random.default_rng(0), rise=0)[:60].drop("sold")
    dataset, _ = build(table, np.arange(60) >= 30)
    tested = np.concatenate([part.test.y for part in dataset.test_parts()])
    assert sorted(tested) == sorted(table["y"][:30])


def test_with_a_group_and_a_time_test_rows_are_later_and_of_other_groups(build):
    table = shops(np.random.default_rng(0), START + np.arange(60), count=12)
    dataset, _ = build(table, roles=Roles(group="shop", time="date"))
    folds = list(map(dataset.part, dataset.cross_validation_splits(3)))
    for part in [*dataset.test_parts(), *folds]:
        known, new = part.training.frame, part.test.frame
        assert known["date"].max() < new["date"].min()
        assert not set(known["shop"]) & set(new["shop"])
    assert len(dataset.with_every_row().training.y) == table.height
