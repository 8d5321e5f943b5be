"""Every type that a frame can hold is learned from, or left out with a warning that says why."""

import enum
import warnings
from datetime import UTC, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import densa
from densa import DensaWarning, TabularClassifier

QUICK = {"hidden": (), "learning_rate": 0.3, "epochs": 25, "n_jobs": 1, "random_state": 0}
START, INDIA = datetime(2021, 3, 1), timezone(timedelta(hours=5, minutes=30))
Colour = enum.Enum("Colour", "RED GREEN BLUE GREY")


def moment(k, zone=None):
    return (START + timedelta(days=40 * k, hours=3)).replace(tzinfo=zone)


def wait(k):
    return timedelta(hours=17 * k - 20, seconds=7)


def word(k):
    return "abcd"[k] * 2


def money(k):
    return Decimal(k) + Decimal("0.125")


def day(k):
    return moment(k).date()


def clock(k):
    return time(3 + 5 * k, 30)


def raw(k):
    return word(k).encode()


def is_high(k):
    return k > 1


def period(frequency):
    return lambda k: pd.Period("2021-03-10", frequency) + k


def interval(k):
    return pd.Interval(k, k + 1)


def zoned(zone):
    return lambda k: moment(k, zone)


def listed(k):
    return [k, k + 1]


# Each type, and the value that it holds for each code from 0 to 3.
DENVER = ZoneInfo("America/Denver")
WHOLE = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMPY = [
    *((name, int) for name in [*WHOLE, ">i4", "float16", "float32", "float64", "longdouble"]),
    *[("bool", is_high), ("U2", word), ("S2", raw), (np.dtypes.StringDType(), word)],
    *((f"M8[{unit}]", moment) for unit in ("M", "D", "s", "ns")),
    *((f"m8[{unit}]", wait) for unit in ("h", "s", "ns")),
    ("m8[M]", int),
]
PANDAS = [
    *((name, int) for name in ("Int8", "UInt64", "Float32", "Float64", "Sparse[float]")),
    *[("boolean", is_high), ("string[python]", word), ("string[pyarrow]", word)],
    *(("category", value) for value in (word, int, money, moment, wait, interval, is_high)),
    *((pd.DatetimeTZDtype("ns", zone), zoned(zone)) for zone in (UTC, DENVER, INDIA)),
    *((f"period[{unit}]", period(unit)) for unit in ("Y", "Q-MAR", "M", "W-WED", "D", "h", "s")),
    *[("interval", interval), ("timedelta64[s]", wait), ("complex128", lambda k: k + 1j)],
    ("timedelta64[ns]", lambda k: timedelta(days=k)),
]
PYTHON = [
    *(int, float, is_high, word, raw, money, moment, day, clock, wait, interval, period("M")),
    *(zoned(DENVER), zoned(INDIA), listed, lambda k: (k, 1), lambda k: {"k": k}, lambda k: {k}),
    *(lambda k: Fraction(k, 4), lambda k: k * 10**30, lambda k: k + 1j, lambda k: UUID(int=k)),
    *(lambda k: Colour(k + 1), lambda k: PurePosixPath(word(k)), lambda k: pd.Timedelta(wait(k))),
    *(lambda k: np.datetime64(moment(k)), lambda k: np.timedelta64(wait(k))),
    *(lambda k: clock(k).replace(tzinfo=INDIA), lambda k: pd.DateOffset(months=k + 1)),
]
ARROW = [
    *((pa.type_for_alias(name), int) for name in (*WHOLE, "float32", "float64")),
    *[(pa.float16(), np.float16), (pa.bool_(), is_high), (pa.null(), lambda k: None)],
    *((kind, word) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *((kind, raw) for kind in (pa.binary(), pa.large_binary(), pa.binary(2))),
    *[(pa.decimal128(9, 3), money), (pa.decimal256(50, 3), money)],
    *[(pa.date32(), day), (pa.date64(), day), (pa.time32("s"), clock), (pa.time64("ns"), clock)],
    *[(pa.timestamp("s"), moment), (pa.duration("s"), wait), (pa.duration("ns"), wait)],
    *((pa.timestamp("ns", zone), zoned(UTC)) for zone in ("UTC", "Asia/Tokyo", "+05:30")),
    (pa.month_day_nano_interval(), lambda k: (k, 0, 0)),
    *((kind, listed) for kind in (pa.list_(pa.int8()), pa.list_(pa.int8(), 2))),
    (pa.struct({"k": pa.int8()}), lambda k: {"k": k}),
    (pa.map_(pa.string(), pa.int8()), lambda k: [("k", k)]),
    (pa.dictionary(pa.int8(), pa.string()), word),
    (pa.run_end_encoded(pa.int32(), pa.string()), word),
    (pa.uuid(), lambda k: UUID(int=k).bytes),
]
POLARS = [
    *((kind, int) for kind in (pl.Int8, pl.UInt64, pl.Int128, pl.Float32, pl.Float64)),
    *((kind, word) for kind in (pl.String, pl.Categorical, pl.Enum(map(word, range(4))))),
    *[(pl.Boolean, is_high), (pl.Binary, raw), (pl.Decimal(9, 3), money), (pl.Date, day)],
    *[(pl.Time, clock), (pl.Datetime("ms"), moment), (pl.Datetime("ns"), moment)],
    *[(pl.Datetime("us", "America/Denver"), zoned(DENVER)), (pl.Duration("ns"), wait)],
    *[(pl.List(pl.Int8), listed), (pl.Array(pl.Int8, 2), listed), (pl.Null, lambda k: None)],
    *[(pl.Struct({"k": pl.Int8}), lambda k: {"k": k}), (pl.Object, lambda k: UUID(int=k))],
]
BUILDERS = {
    "numpy": lambda values, kind: np.array(values).astype(kind),
    "pandas": lambda values, kind: pd.Series(values, dtype=kind),
    "arrow": lambda values, kind: pa.array(values, kind),
    "pandas on arrow": lambda values, kind: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(values, kind))
    ),
    "polars": lambda values, kind: pl.Series(values, dtype=kind),
}
TYPES = [
    pytest.param(library, kind, value, id=f"{library} {kind} {value(1)!r}"[:70])
    for library, types in {
        "numpy": NUMPY,
        "pandas": PANDAS + [(object, value) for value in PYTHON],
        "arrow": ARROW,
        "pandas on arrow": [pair for pair in ARROW if "view" not in str(pair[0])],
        "polars": POLARS,
    }.items()
    for kind, value in types
]
# The types are the search space, and each example is a fit: too slow to shrink.
ONE_DRAW = settings(max_examples=1, phases=[Phase.generate])
CODES = st.permutations([0, 1, 2, 3] * 10)


def table_of(library, cells):
    columns = {"odd": cells, "other": np.arange(len(cells)) % 2 * 0.5}
    return {"numpy": dict, "arrow": pa.table, "polars": pl.DataFrame}.get(library, pd.DataFrame)(
        columns
    )


def saved_files(X, folder):
    """In each format that the table's own library can write it in."""
    writers = {
        pd.DataFrame: {"parquet": pd.DataFrame.to_parquet, "csv": pd.DataFrame.to_csv},
        pl.DataFrame: {"parquet": pl.DataFrame.write_parquet, "csv": pl.DataFrame.write_csv},
        pa.Table: {"parquet": pq.write_table},
    }
    for suffix, write in writers.get(type(X), {}).items():
        try:
            write(X, folder / f"table.{suffix}")
        except (pa.ArrowException, pl.exceptions.PolarsError, TypeError, OverflowError):
            continue
        yield folder / f"table.{suffix}"


def told(call, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call(*arguments)
    return result, " ".join(str(w.message) for w in caught if w.category is DensaWarning)


def predict_file(model, path):
    return model.predict_proba(densa.read_table(path, like=model))


def reloaded(model, folder):
    densa.save(model, folder / "model.densa")
    return densa.load(folder / "model.densa")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("types")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("library", "kind", "value"), TYPES)
@ONE_DRAW
@given(codes=CODES)
def test_a_column_of_any_type_is_learned_or_left_out(library, kind, value, codes, folder):
    values, y = list(map(value, codes)), np.array(codes) > 1
    if library != "numpy":
        values[7] = None
    X = table_of(library, BUILDERS[library](values, kind))
    model, said = told(TabularClassifier(**QUICK).fit, X, y)
    if values[0] is None or (library == "polars" and (kind.is_nested() or kind == pl.Binary)):
        assert 'left out "odd" because' in said
    else:
        assert model.score(X, y) > 0.9
        assert not said or said.startswith('"odd" alone gives away the target')
    expected, model = model.predict_proba(X), reloaded(model, folder)
    assert_array_equal(model.predict_proba(X), expected)

    rows = {"numpy": lambda: {name: X[name][0] for name in X}, "arrow": lambda: X.to_pylist()[0]}
    row = (rows | {"polars": lambda: X.row(0, named=True)}).get(library, lambda: X.iloc[0])()
    assert_allclose(model.predict_proba([dict(row)]), expected[:1], atol=1e-6)
    assert_allclose(model.predict_proba(pd.Series(row, dtype=object)), expected[:1], atol=1e-6)
    for path in saved_files(X, folder):
        assert densa.read_table(path).height == len(codes)
        answers, said = told(predict_file, model, path)
        # A file cannot hold every object as it was, but then a warning names the column.
        lossy = bytes | tuple | set | UUID | list | Fraction | np.timedelta64
        if not (isinstance(values[0], lossy) and '"odd"' in said):
            assert_allclose(answers, expected, atol=1e-6, err_msg=path.name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("library", "kind", "value"), TYPES)
@ONE_DRAW
@given(codes=CODES)
def test_labels_of_any_type_are_learned_or_refused(library, kind, value, codes, folder):
    values = [value(3 * (code > 1)) for code in codes]
    X, y = np.array(codes)[:, None], BUILDERS[library](values, kind)
    try:
        model = TabularClassifier(**QUICK).fit(X, y)
    except ValueError as error:
        reasons = {list: "lists|1d array", dict: "lists|1d array", set: "lists"}
        reasons |= {complex: "Complex", type(None): "missing"}
        with pytest.raises(ValueError, match=reasons[type(values[0])]):
            raise error
        return
    assert (model.predict(X) == model.classes_[model.predict_proba(X).argmax(axis=1)]).all()
    loaded, said = told(reloaded, model, folder)
    if isinstance(model.classes_[0], enum.Enum | PurePosixPath | complex | pd.DateOffset):
        assert "will predict their text" in said
    else:
        assert loaded.predict(X).tolist() == model.predict(X).tolist() and not said
    for each in (model, loaded):
        assert each.score(X, y) == densa.evaluate(each, X, y).to_dict()["accuracy"] == 1
