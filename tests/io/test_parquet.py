import io
from datetime import datetime, time
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from densa.errors import DensaWarning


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


def test_the_timestamps_of_spark_reach_the_year_9999(read):
    stream, times = io.BytesIO(), [datetime(9999, 12, 31, 12), datetime(2020, 1, 1)]
    pq.write_table(pa.table({"t": times}), stream, use_deprecated_int96_timestamps=True)
    with pytest.warns(DensaWarning, match="9999-12-31 stands apart"):
        assert read(stream.getvalue()).frame["t"].to_list() == times


def test_long_decimals_and_repeated_names_are_no_damage(read):
    decimals = pa.array([Decimal("1.1"), None, Decimal(10**40)], pa.decimal256(50, 5))
    long = arrow_parquet([decimals, [[1], [2], []]], ["x", "lists"])
    assert read(long).frame["x"].to_list() == [1.1, None, 1e40]
    twice = arrow_parquet([[1, 5], [7, 2]], ["x", "x"])
    assert read(twice).frame.to_dicts() == [{"x": 1, "x_2": 7}, {"x": 5, "x_2": 2}]
