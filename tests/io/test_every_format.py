"""One table in every format: it gives the same values, and a damaged copy is whole or refused."""

import bz2
import gzip
import io
import json
import lzma
import struct
import tempfile
import zipfile
from datetime import date, timedelta
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlwt
from xlsxwriter import Workbook

from densa import limits
from densa.encoding import sampling
from densa.encoding.reader import ReadOptions
from densa.encoding.table import load_table, sample_table, stream_table
from densa.errors import DensaError
from densa.io import delimited, parquet

pytestmark = pytest.mark.filterwarnings("ignore::densa.errors.DensaWarning")

NAMES = ["shop", "paid", "part", "took", "day"]
GROUP = 4
FORMATS = [None, "#,##0.00", "0.0%", "[h]:mm:ss", "yyyy-mm-dd"]  # of a sheet's columns
_random = np.random.default_rng(0)
ROWS = [
    (
        ["North", "South", "East"][row // GROUP % 3],
        int(_random.integers(100, 900_000)) / 4,
        int(_random.integers(1, 200)) / 2,
        float(_random.integers(1, 48 * 60) * 60),
        date(2021, 1, 1) + timedelta(int(_random.integers(900))),
    )
    for row in range(600)
]


def with_subtotals(rows):
    for start in range(0, len(rows), 25 * GROUP):
        yield from (part := rows[start : start + 25 * GROUP])
        yield "Subtotal", sum(row[1] for row in part), None, None, None


def as_text(separator=",", decimal="."):
    def cells(shop, sales, share, took, day):
        amount = f'"{sales:,.2f}"' if decimal == "." else f"{sales:.2f}".replace(".", decimal)
        if share is None:
            return shop, amount, "", "", ""
        hours, minutes = divmod(int(took) // 60, 60)
        return shop, amount, f"{share}%".replace(".", decimal), f"{hours}:{minutes:02}:00", str(day)

    lines = [NAMES, *(cells(*row) for row in with_subtotals(ROWS))]
    return "".join(separator.join(line) + "\n" for line in lines).encode()


def in_streams(pack, padding=b""):
    text = as_text()
    ends = [text.index(b"\n", at) + 1 for at in (len(text) // 3, 2 * len(text) // 3)]
    return padding.join(pack(text[a:b]) for a, b in zip([0, *ends], [*ends, None], strict=True))


def zipped(parts):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def records():
    return [dict(zip(NAMES, (*row[:4], str(row[4])), strict=True)) for row in ROWS]


def arff():
    types = ["{North,South,East}", "real", "real", "real", "date yyyy-MM-dd"]
    lines = ["@relation shops", *map("@attribute {} {}".format, NAMES, types), "@data"]
    return "\n".join([*lines, *(",".join(map(str, row)) for row in ROWS), ""]).encode()


def as_parquet():
    columns, stream = list(zip(*ROWS, strict=True)), io.BytesIO()
    columns[3] = [timedelta(seconds=seconds) for seconds in columns[3]]
    table = pa.table(list(map(pa.array, columns)), NAMES)
    pq.write_table(table, stream, 200, compression="none", write_page_checksum=True)
    return stream.getvalue()


class Cell(NamedTuple):
    row: int
    column: int
    value: str | float  # as a spreadsheet stores it
    height: int = 1


def sheet_cells():
    yield from (Cell(0, column, name) for column, name in enumerate(NAMES))
    count = 0
    for row, (shop, sales, share, took, day) in enumerate(with_subtotals(ROWS), 1):
        if share is None:
            yield from (Cell(row, 0, shop), Cell(row, 1, sales))
            continue
        if count % GROUP == 0:
            yield Cell(row, 0, shop, GROUP)
        stored = sales, share / 100, took / 86_400, float((day - date(1899, 12, 30)).days)
        yield from (Cell(row, column, value) for column, value in enumerate(stored, 1))
        count += 1


def xlsx():
    stream = io.BytesIO()
    with Workbook(stream) as book:
        book.set_properties({"created": pd.Timestamp(2024, 1, 1)})
        sheet, styles = (
            book.add_worksheet(),
            [book.add_format({"num_format": f or "@"}) for f in FORMATS],
        )
        for row, column, value, height in sheet_cells():
            if height > 1:
                sheet.merge_range(row, column, row + height - 1, column, value)
            else:
                sheet.write(row, column, value, styles[column])
    return stream.getvalue()


def xls():
    book, stream = xlwt.Workbook(), io.BytesIO()
    sheet, styles = book.add_sheet("Shops"), [xlwt.easyxf(num_format_str=f) for f in FORMATS]
    for row, column, value, height in sheet_cells():
        if height > 1:
            sheet.write_merge(row, row + height - 1, column, column, value)
        else:
            sheet.write(row, column, value, styles[column])
    book.save(stream)
    return stream.getvalue()


def xlsb():
    """By MS-XLSB, as no library writes it."""

    def number(value):
        return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + number(value // 128)

    def record(kind, data=b""):
        return number(kind) + number(len(data)) + data

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    cells = list(sheet_cells())
    sheet = record(129) + record(148, struct.pack("<4I", 0, cells[-1].row, 0, 4)) + record(145)
    for before, (row, column, value, _) in zip([None, *cells], cells, strict=False):
        if before is None or before.row != row:
            sheet += record(0, struct.pack("<I", row) + bytes(13))
        place = struct.pack("<II", column, column)
        is_text = isinstance(value, str)
        sheet += (
            record(6, place + text(value))
            if is_text
            else record(5, place + struct.pack("<d", value))
        )
    merged = [struct.pack("<4I", c.row, c.row + c.height - 1, 0, 0) for c in cells if c.height > 1]
    sheet += record(146) + record(177, struct.pack("<I", len(merged)))
    sheet += b"".join(record(176, each) for each in merged) + record(178) + record(130)
    styles = record(278) + record(615, struct.pack("<I", 4))
    styles += b"".join(
        record(44, struct.pack("<H", 164 + i) + text(FORMATS[i])) for i in range(1, 5)
    )
    styles += record(616) + record(617, struct.pack("<I", 5))
    styles += b"".join(
        record(47, struct.pack("<HH", 0, i and 164 + i) + bytes(12)) for i in range(5)
    )
    book = record(131) + record(143) + record(156, bytes(8) + text("rId1") + text("Shops"))
    link = '<Relationships><Relationship Id="rId1" Type="{}" Target="{}"/></Relationships>'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "_rels/.rels": link.format(kinds + "officeDocument", "xl/workbook.bin"),
            "xl/workbook.bin": book + record(144) + record(157, bytes(26)) + record(132),
            "xl/_rels/workbook.bin.rels": link.format(kinds + "worksheet", "worksheets/sheet1.bin"),
            "xl/styles.bin": styles + record(618) + record(279),
            "xl/worksheets/sheet1.bin": sheet,
        }
    )


def ods():
    def written(cell):
        value, kind = cell.value, ["string", "float", "percentage", "time", "date"][cell.column]
        if isinstance(value, str):
            kind, stored = "string", f'string-value="{value}"'
        elif kind == "time":
            stored = 'time-value="PT{:02}H{:02}M00S"'.format(*divmod(round(value * 1440), 60))
        elif kind == "date":
            stored = f'date-value="{date(1899, 12, 30) + timedelta(value)}"'
        else:
            stored = f'value="{value}"'
        span = f'table:number-rows-spanned="{cell.height}"'
        return f'<table:table-cell office:value-type="{kind}" office:{stored} {span}/>'

    rows = {}
    for cell in sheet_cells():
        rows.setdefault(cell.row, ["<table:covered-table-cell/>"] * cell.column).append(
            written(cell)
        )
    xml = '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>'
    xml += "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows.values())
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f'<table:table table:name="Shops">{xml}</table:table>',
        }
    )


def statistics_file(write, frame, **options):
    with tempfile.TemporaryDirectory() as folder:
        write(frame, path := Path(folder, "table"), **options)
        return path.read_bytes()


def statistical(write, epoch, day, formats, **options):
    frame = pd.DataFrame(ROWS, columns=NAMES)
    frame["day"] = [float((each - epoch).days * day) for each in frame["day"]]
    return statistics_file(write, frame, variable_format=formats, **options)


spss = partial(statistical, epoch=date(1582, 10, 14), day=86_400)
since_1960 = partial(statistical, epoch=date(1960, 1, 1), day=1)
WRITERS = {
    "csv": as_text,
    "semicolons": partial(as_text, ";", ","),
    "gzip": partial(in_streams, partial(gzip.compress, mtime=0)),
    "bzip2": partial(in_streams, bz2.compress),
    "xz": partial(in_streams, partial(lzma.compress, preset=0)),
    "padded xz": partial(in_streams, partial(lzma.compress, preset=0), bytes(20_000)),
    "zip": lambda: zipped({"table.csv": as_text()}),
    "json": lambda: json.dumps(records()).encode(),
    "json lines": lambda: "".join(json.dumps(each) + "\n" for each in records()).encode(),
    "arff": arff,
    "parquet": as_parquet,
    "xlsx": xlsx,
    "xls": xls,
    "xlsb": xlsb,
    "ods": ods,
    "dta": partial(since_1960, pyreadstat.write_dta, formats={"day": "%td"}),
    "xpt": partial(since_1960, pyreadstat.write_xport, formats={"took": "TIME8.", "day": "DATE9."}),
    "sav": partial(spss, pyreadstat.write_sav, formats={"took": "TIME8", "day": "DATE11"}),
    "zsav": partial(
        spss, pyreadstat.write_sav, formats={"took": "DTIME11", "day": "ADATE10"}, compress=True
    ),
    "por": lambda: statistics_file(pyreadstat.write_por, pd.DataFrame(records())),
}


@cache
def content_of(form):
    return WRITERS[form]()


def assert_is_the_table(frame):
    assert [name.lower() for name in frame.columns] == NAMES
    for found, expected in zip(frame, zip(*ROWS, strict=True), strict=True):
        is_float = found.dtype.is_float()
        assert found.to_list() == (
            pytest.approx(expected, rel=1e-9) if is_float else list(expected)
        )


@pytest.mark.parametrize("size", ["small", "in blocks", "streamed"])
@pytest.mark.parametrize("form", WRITERS)
def test_the_same_table_gives_the_same_values(tmp_path, monkeypatch, form, size):
    path = tmp_path / "table"
    path.write_bytes(content_of(form))
    if size != "small":
        monkeypatch.setattr(delimited, "BLOCK_SIZE", 1500)
        monkeypatch.setattr("densa.io.raw_table._LOOK_AHEAD", 400)
        monkeypatch.setattr(parquet, "BLOCK_BYTES", 3000)
    if size != "streamed":
        return assert_is_the_table(load_table(path).frame)
    monkeypatch.setattr(limits, "LARGE_BYTES", 0)
    monkeypatch.setattr(limits, "LARGE_ROWS", 0 if form == "parquet" else 1)
    monkeypatch.setattr(sampling, "MOST_ROWS", 100)
    sample = sample_table(path, ReadOptions())
    assert sample.rows == sum(map(len, sample.blocks())) == len(ROWS)
    assert_is_the_table(pl.concat(stream_table(path, ReadOptions(), sample.columns).blocks()))


@pytest.mark.parametrize("trained_on", ["csv", "xlsx", "parquet", "sav"])
@pytest.mark.parametrize("form", ["csv", "xls", "ods", "parquet", "xpt"])
def test_a_model_reads_every_format_as_the_one_that_it_learned(read, trained_on, form):
    assert_is_the_table(read(content_of(form), like=read(content_of(trained_on)).columns).frame)


DAMAGE = {
    "cut": lambda data, at: data[:at],
    "zeroed tail": lambda data, at: data[:at].ljust(len(data), b"\0"),
    "zeroed middle": lambda data, at: (data[:at] + bytes(200) + data[at + 200 :])[: len(data)],
    "changed byte": lambda data, at: data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :],
}
PLAIN = {"csv", "semicolons", "json lines", "arff"}
NO_CHECKSUM = {*PLAIN, "json", "xls", "dta", "sav", "xpt", "por"}
# A cut in text is not marked, nor one in the padding between streams. Zeros are valid numbers.
CANNOT_BE_KNOWN = {
    "cut": {*PLAIN, "padded xz"},
    "zeroed tail": {"padded xz"},
    "zeroed middle": {"dta"},
    "changed byte": NO_CHECKSUM,
}


@pytest.mark.parametrize(
    ("form", "damage"), [(f, d) for f in WRITERS for d in DAMAGE if f not in CANNOT_BE_KNOWN[d]]
)
def test_a_damaged_file_is_read_whole_or_refused(read, capfd, form, damage):
    data, refusals = content_of(form), 0
    line_start = data.find(b"\n", len(data) // 2) + 1 if form in PLAIN else len(data) // 2
    for at in (line_start, *(len(data) * tenths // 10 + 3 for tenths in (3, 6, 7, 9))):
        try:
            table = read(DAMAGE[damage](data, at))
        except DensaError as error:
            refusals += "\n" not in str(error)
        else:
            assert_is_the_table(table.frame)
    assert refusals or form == "padded xz"
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "write",
    [pyreadstat.write_xport, pyreadstat.write_sav, partial(pyreadstat.write_dta, version=11)],
)
def test_a_zeroed_tail_shows_in_a_table_of_numbers_alone(read, write):
    data = statistics_file(write, pd.DataFrame([row[1:3] for row in ROWS], columns=["a", "b"]))
    assert read(data).frame.height == len(ROWS)
    with pytest.raises(DensaError, match="damaged"):
        read(DAMAGE["zeroed tail"](data, len(data) // 2))


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_a_later_stream_that_starts_badly_is_refused(read, pack):
    first, second = pack(b"a,b\n1,2\n3,4\n"), pack(b"5,6\n7,8\n")
    assert read(first + second).frame.height == 4
    with pytest.raises(DensaError, match="damaged"):
        read(first + b"??" + second[2:])


@pytest.mark.parametrize("padding", [b"\0", b"\0\0", b"\x1a" + bytes(40), bytes(128 - 25)])
def test_padding_is_no_damage(read, padding):
    assert read(b"name,b\nab\0\0,2.5\ncd\0\0,4.5\n" + padding).frame.rows() == [
        ("ab", 2.5),
        ("cd", 4.5),
    ]


@pytest.mark.parametrize("label", ["Year to date", ""])
def test_a_sum_of_many_blocks_is_left_out_whatever_its_label(read, monkeypatch, label):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 1500)
    monkeypatch.setattr("densa.io.raw_table._LOOK_AHEAD", 400)
    rows = [row[:3] for row in ROWS]
    rows.append((label, *(sum(row[at] for row in ROWS) for at in (1, 2))))
    assert (
        read("".join(f"{a},{b},{c}\n" for a, b, c in [NAMES[:3], *rows])).frame.rows() == rows[:-1]
    )


@pytest.mark.parametrize(
    ("write", "display", "stored", "shown"),
    [
        (pyreadstat.write_dta, "%tm", [-1, 734], [date(1959, 12, 1), date(2021, 3, 1)]),
        (pyreadstat.write_dta, "%tq", [0, 245], [date(1960, 1, 1), date(2021, 4, 1)]),
        (pyreadstat.write_dta, "%th", [1, 122], [date(1960, 7, 1), date(2021, 1, 1)]),
        (pyreadstat.write_dta, "%tw", [1, 52], [date(1960, 1, 8), date(1961, 1, 1)]),
        (pyreadstat.write_dta, "%tc", [0, 86_400_000], [date(1960, 1, 1), date(1960, 1, 2)]),
        (pyreadstat.write_dta, "%ty", [2020, 2023], [2020, 2023]),
        (pyreadstat.write_xport, "MONYY7.", [0, 31], [date(1960, 1, 1), date(1960, 2, 1)]),
        (pyreadstat.write_xport, "YYQ6.", [0, 91], [date(1960, 1, 1), date(1960, 4, 1)]),
        (pyreadstat.write_xport, "HHMM5.", [-60, 129_600], [-60, 129_600]),
        (
            pyreadstat.write_sav,
            "MOYR8",
            [86_400, 18 * 86_400],
            [date(1582, 10, 15), date(1582, 11, 1)],
        ),
    ],
)
def test_a_display_format_says_what_a_number_counts(read, write, display, stored, shown):
    frame = pd.DataFrame({"t": stored, "x": [0.5, 1.5]}, dtype=float)
    content = statistics_file(write, frame, variable_format={"t": display})
    assert read(content).frame["t"].to_list() == shown
    as_numbers = read(statistics_file(write, frame)).columns
    assert read(content, like=as_numbers).frame["t"].to_list() == stored


def test_a_portable_file_takes_no_encoding(read):
    with pytest.raises(DensaError, match="Leave out `encoding`"):
        read(content_of("por"), encoding="cp1252")


def test_half_a_character_in_json_is_refused_by_its_line(read):
    lines = [r'{"a": "\ud83d\ude00", "b": 1}', r'{"a": "C:\\ud83d", "b": 2}']
    assert read("\n".join(lines)).frame["a"].to_list() == ["😀", r"C:\ud83d"]
    with pytest.raises(DensaError, match=r"line 3 .* half of a character"):
        read("\n".join([*lines, r'{"a": "cut \ud83d", "b": 3}']))
