from itertools import count

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densa import limits
from densa.encoding import sampling
from densa.encoding.parsed_copy import ParsedCopy
from densa.encoding.reader import ReadOptions
from densa.encoding.table import load_table, sample_table
from densa.errors import DensaError
from densa.findings import muted
from densa.io import delimited
from densa.io.raw_table import CellBlock
from densa.io.scratch import Scratch

NUMBERS = st.none() | st.floats() | st.integers(-(10**9), 10**9).map(lambda n: n / 100)
ROWS = st.lists(st.tuples(NUMBERS, st.none() | st.text(max_size=2)), max_size=8)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(ROWS, max_size=4))
def test_the_copy_gives_back_every_cell(blocks):
    copy = ParsedCopy([0], [1], 10)
    for rows in blocks:
        cells = pl.DataFrame(rows, {"0": pl.Float64, "1": pl.String}, orient="row")
        copy.add(CellBlock(cells, np.arange(len(rows))))
    assert repr([block.cells.rows() for block in copy.blocks()]) == repr(blocks)


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LARGE_BYTES", 0)
    monkeypatch.setattr(limits, "LARGE_ROWS", 0)
    monkeypatch.setattr(sampling, "MOST_ROWS", 300)
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 4000)

    def write(late, row="{i};{x};{n};k{n}"):
        """The cells that are `late` come long after the first block, and long before the last."""
        lines = [row.format(i=i, x=i % 97 / 4, n=i % 13) for i in range(16_000)]
        lines[6000:6000] = late
        (path := tmp_path / "table.csv").write_text("\n".join(["row;x;n;kind", *lines]))
        return path

    return write


def sorted_rows(frames):
    return sorted((row for frame in frames for row in frame.rows()), key=lambda row: int(row[0]))


@pytest.mark.parametrize("needs_all_rows", [False, True])
@pytest.mark.parametrize(
    "late",
    [
        "99000;NA;;k1",
        "99000;n.d.;n.d.;new",
        "99000;123456.789012;2.5;K1",
        "99000; 1.5 ; 7 ;",
        "99000;$3.25;(4);k1",
        "12345678901234567;1e300;5000000000;k1",
        "row;x;n;kind",
        "99000;1.5",
    ],
)
def test_a_late_cell_is_read_as_in_a_small_table(write, late, needs_all_rows):
    path, options = write([late]), ReadOptions(drop=("row",))
    with muted() as whole_findings, pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_SIZE", 1 << 20)
        whole = load_table(path, options)
    with muted() as findings:
        table = sample_table(path, options, needs_all_rows=needs_all_rows)
        rows = sorted_rows(table.blocks())
    # A block spells a level as it is written there.
    assert repr([row[1:] for row in rows]).lower() == (
        repr([row[1:] for row in sorted_rows([whole.frame])]).lower()
    )
    assert {own.code for own in findings} >= {own.code for own in whole_findings} - {
        "levels_merged"
    }


def test_late_points_that_mark_thousands_are_not_decimals(write):
    path = write(["99000;1,5;1.200;k1"] * 20 + ["99001;2,5;3;k1"] * 900, "{i};0,5{n};{n};k{n}")
    with muted():
        table = sample_table(path, ReadOptions(), needs_all_rows=True)
        assert max(block["n"].max() for block in table.blocks()) == 1200


@pytest.mark.parametrize("writes", [0, 2])
def test_a_copy_that_cannot_be_written_is_done_without(write, monkeypatch, writes):
    path, append, calls = write([]), Scratch.append, count()

    def append_within_quota(file, data):
        if next(calls) >= writes:
            raise DensaError("cannot write")
        append(file, data)

    expected = sample_table(path, ReadOptions(), needs_all_rows=True)
    monkeypatch.setattr(Scratch, "append", append_within_quota)
    table = sample_table(path, ReadOptions(), needs_all_rows=True)
    assert next(calls) == writes + 1 and table.frame.equals(expected.frame)
    assert sorted_rows(table.blocks()) == sorted_rows(expected.blocks())


@pytest.mark.parametrize(("has_space", "passes"), [(True, 1), (False, 2)])
def test_text_is_parsed_once_where_the_disk_has_room(write, monkeypatch, has_space, passes):
    path, parsed, read_csv = write([]), [], pl.read_csv
    monkeypatch.setattr("densa.encoding.reader.has_ample_space", lambda _: has_space)
    monkeypatch.setattr(
        pl, "read_csv", lambda data, **k: parsed.append(data) or read_csv(data, **k)
    )
    table = sample_table(path, ReadOptions(), needs_all_rows=True)
    rows = sorted_rows(table.blocks())
    assert sum(b"\n7000;" in b"\n" + data for data in parsed) == passes
    assert sorted_rows(table.blocks()) == rows and len(rows) == 16_000


@pytest.mark.parametrize("form", ["0{}", '"0{}"', " 0{}"])
@pytest.mark.parametrize("read", [load_table, sample_table])
def test_late_leading_zeros_make_codes(write, read, form):
    path = write([f"99000;1;{form.format(2100 + i % 5)};k1" for i in range(3000)])
    with muted():
        table = read(path, ReadOptions())
    assert table.columns[2].kind == "category" and "02100" in table.frame["n"].to_list()
