import io
import sys
from datetime import datetime, time
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from densa.errors import DensaError
from densa.io.arrow_types import EXTENSION_TYPES

ARFF = """% a comment
@RELATION 'the weather'
@attribute 'wind speed' REAL % knots
@attribute outlook {sunny, 'light rain', "it's 50%", NA}
@attribute grade{1,2,3}
@attribute seen date "dd/MM/yyyy HH:mm"
@DATA
"""


def test_arff_keeps_its_declared_types(read):
    table = read(
        ARFF + "1.5, 'light rain', 3, '03/04/2020 10:30'\n% between\n"
        "?,'it\\'s 50%',1,?\n2 NA 2 \"04/04/2020 00:00\"\n"
    )
    assert table.frame.columns == ["wind speed", "outlook", "grade", "seen"]
    assert [column.kind for column in table.columns] == ["number", "category", "category", "date"]
    assert table.frame.rows() == [
        (1.5, "light rain", "3", datetime(2020, 4, 3, 10, 30)),
        (None, "it's 50%", "1", None),
        (2, "NA", "2", datetime(2020, 4, 4)),
    ]


def test_a_sparse_arff_row_means_zero_or_the_first_level(read):
    table = read(ARFF + "{1 'light rain', 2 3}\n{0 4},{2}\n{}\n")
    assert table.frame[:, :3].rows() == [
        (0, "light rain", "3"),
        (4, "sunny", "1"),
        (0, "sunny", "1"),
    ]
    assert table.notes == ["left out the weights of rows (line 9)"]


@pytest.mark.parametrize("row", ["1,sunny,1", "1,foggy,1,?", "x,sunny,1,?", "{9 1}", "1,NA,1,x"])
def test_a_bad_arff_row_is_refused_by_its_line(read, row):
    with pytest.raises(DensaError, match="line 8 "):
        read(ARFF + row)


def test_an_arff_date_may_have_a_zone(read):
    header = "@relation r\n@attribute t date 'yyyy-MM-dd HH:mmZ'\n@attribute x real\n@data\n"
    assert read(header + "'2021-03-25 14:05+0100',1\n").frame["t"][0] == datetime(
        2021, 3, 25, 13, 5
    )


def test_parquet_types_become_kinds(read):
    stream = io.BytesIO()
    columns = {
        "small": pl.Series([1, 5], dtype=pl.UInt8),
        "money": [Decimal("1.50"), Decimal("2.25")],
        "gap": [np.nan, 2.0],
        "flag": [True, False],
        "zoned": pl.Series([datetime(2020, 1, 1, 9), None]).dt.replace_time_zone("Asia/Tokyo"),
        "clock": [time(9), time(17)],
        "nothing": [None, None],
        "nested": [[1], [2]],
    }
    pl.DataFrame(columns).write_parquet(stream)
    table = read(stream.getvalue())
    kinds = ["number", "number", "number", "category", "date", "date", "empty", "text"]
    assert [column.kind for column in table.columns] == kinds
    assert table.frame.row(0)[:6] == (1, 1.5, None, "true", datetime(2020, 1, 1, 9), time(9))


def test_long_whole_numbers_in_parquet_keep_every_digit(read):
    stream, keys = io.BytesIO(), [2**62 + i for i in range(20)]
    pl.DataFrame({"key": keys, "x": [0.5, 1.5] * 10}).write_parquet(stream)
    assert read(stream.getvalue()).frame["key"].to_list() == list(map(str, keys))


def arrow_parquet(columns, names):
    stream = io.BytesIO()
    pq.write_table(pa.table(columns, names=names), stream)
    return stream.getvalue()


@pytest.mark.parametrize("names", [["t", "x"], ["t", "t"]])
def test_a_zone_of_half_hours_keeps_the_instant(read, capfd, names):
    def moments(zone):
        times = pa.array([0, 10**15], pa.timestamp("us", zone))
        return read(arrow_parquet([times, [1, 5]], names)).frame.rows()

    assert moments("+05:30") == moments("-03:30") == moments("UTC")
    assert capfd.readouterr().err == ""


def test_long_decimals_and_repeated_names_are_no_damage(read, monkeypatch):
    decimals = pa.array([Decimal("1.1"), None, Decimal(10**40)], pa.decimal256(50, 5))
    long = arrow_parquet([decimals, [[1], [2], []]], ["x", "lists"])
    assert read(long).frame["x"].to_list() == [1.1, None, 1e40]
    twice = arrow_parquet([[1, 5], [7, 2]], ["x", "x"])
    assert read(twice).frame.to_dicts() == [{"x": 1, "x_2": 7}, {"x": 5, "x_2": 2}]
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    if not EXTENSION_TYPES:
        pytest.skip("Polars 1.35 cannot tell these causes")
    for content, cause in [(long, "over 38 digits"), (twice, "two columns of one name")]:
        with pytest.raises(DensaError, match=f"{cause}.*pip install pyarrow"):
            read(content)
