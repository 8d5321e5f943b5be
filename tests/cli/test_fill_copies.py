"""Read back with another library, a filled copy differs only in the cells that were filled."""

import csv
import json
import re
import shutil
import struct
import subprocess
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
import xlwt
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from openpyxl.pivot.cache import CacheDefinition, CacheSource, WorksheetSource
from openpyxl.pivot.table import Location, TableDefinition

from densa.io.formula_files import calculated_columns
from densa.io.raw_table import ByteSource

COUNT = 42
X = np.random.default_rng(0).permutation(COUNT).tolist()
AMOUNTS = [150 * x - 2000 for x in X]
BLANKS = st.sets(st.integers(1, COUNT - 2), min_size=1, max_size=6)
TEXT = st.text("aé<&'\" ,;\t\n=-", max_size=6).map("x{}".format)
generated = settings(
    max_examples=15,
    phases=[Phase.generate],  # Each example trains a model, so shrinking would take minutes.
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


def fill(densa, name, *flags):
    out = name.replace("in", "out")
    run = densa(f"fill {name} --target y --out {out} --hidden 4 --epochs 30 --members 1", *flags)
    assert run.status == 0, run.err
    return run


def column_of(cells):
    return st.lists(cells, min_size=3, max_size=3).map(lambda few: few * (COUNT // 3))


VIEW_IF_WRITABLE = pa.string_view() if int(pa.__version__.split(".")[0]) >= 21 else pa.string()


def gapped(values, blanks):
    return [None if row in blanks else value for row, value in enumerate(values)]


def negative(form):
    return lambda amount: form[amount < 0].format(abs(amount))


@generated
@given(
    blanks=BLANKS,
    notes=column_of(TEXT | st.just("-$5.00")),
    spelling=st.sampled_from(
        [
            (str, r"-?\d+"),
            (negative(["${:,.2f}", "-${:,.2f}"]), r"-?\$(\d,)?\d{1,3}\.\d\d"),
            (negative([" $ {:.2f} ", " $ ({:.2f}) "]), r" \$ (\d+\.\d\d|\(\d+\.\d\d\)) "),
            (negative(["{} kg", "-{} kg"]), r"-?\d+ kg"),
            (negative(["{},00 €", "{},00- €"]), r"\d+,00-? €"),
            (lambda amount: "+ve" if amount > 0 else "-ve", r"[-+]ve"),
        ]
    ),
    delimiter=st.sampled_from(",;\t|"),
    lineterminator=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_text(densa, blanks, notes, spelling, delimiter, lineterminator, quoting, encoding):
    dialect = {"delimiter": delimiter, "lineterminator": lineterminator, "quoting": quoting}
    spell, pattern = spelling
    cells = [cell or "" for cell in gapped(map(spell, AMOUNTS), blanks)]
    rows = [["x", "y", "note"], *map(list, zip(map(str, X), cells, notes, strict=True))]
    with Path("in.csv").open("w", encoding=encoding, newline="") as stream:
        csv.writer(stream, **dialect).writerows(rows)
    fill(densa, "in.csv", "--separator", delimiter)
    with Path("out.csv").open(encoding=encoding, newline="") as stream:
        copy = [row[:3] for row in csv.reader(stream, **dialect)]
    for row in blanks:
        assert re.fullmatch(pattern, copy[row + 1][1])
        copy[row + 1][1] = ""
    assert copy == rows


@generated
@given(
    blanks=BLANKS,
    others=column_of(
        TEXT | st.floats(-1e9, 1e9) | st.booleans() | st.dates(date(1950, 1, 1)) | st.none()
    ),
    target=st.sampled_from(
        [
            (AMOUNTS, "#,##0;[Red](#,##0)"),
            ([amount / 1e4 for amount in AMOUNTS], "0.0%"),
            ([f"${x + 100}.50" for x in X], "@"),
            ([x > 14 for x in X], "General"),
            (["a & b" if x > 14 else "<c>" for x in X], "General"),
        ]
    ),
    corner=st.tuples(st.integers(0, 3), st.integers(0, 30)),
    has_inline_strings=st.booleans(),
)
def test_workbook(densa, blanks, others, target, corner, has_inline_strings):
    (values, number_format), (top, left) = target, corner
    options = {"constant_memory": has_inline_strings, "default_date_format": "yyyy-mm-dd"}
    with xlsxwriter.Workbook("in.xlsx", options) as book:
        sheet, style = book.add_worksheet(), book.add_format({"num_format": number_format})
        sheet.write_row(top, left, ["x", "other", "y", "row"])
        for row, cells in enumerate(zip(X, others, gapped(values, blanks), strict=True), top + 1):
            sheet.write_row(row, left, cells[:2])
            if cells[2] is not None:
                sheet.write(row, left + 2, cells[2], style)
            sheet.write_formula(row, left + 3, "=ROW()", None, row + 1)
        book.add_worksheet().write_column(0, 0, others)
    fill(densa, "in.xlsx", "--drop", "other")
    filled = {(top + 2 + row, left + 3) for row in blanks}
    for data_only in (False, True):
        old, new = (openpyxl.load_workbook(f"{x}.xlsx", data_only=data_only) for x in ("in", "out"))
        for sheet in old:
            for cell in (cell for row in sheet.iter_rows() for cell in row):
                same = new[sheet.title][cell.coordinate]
                if sheet is old.active and (cell.row, cell.column) in filled:
                    model = sheet.cell(top + 2, left + 3)
                    assert same.value is not None
                    assert (same.data_type, same.number_format) == (model.data_type, number_format)
                else:
                    assert (same.value, same._style) == (cell.value, cell._style)


ARROW_COLUMNS = [
    (pa.timestamp("ns", "Asia/Tokyo"), st.integers(0, 2**62)),
    (pa.timestamp("us"), st.datetimes()),
    (pa.time64("ns"), st.integers(0, 8 * 10**13)),
    (pa.uint64(), st.integers(0, 2**64 - 1)),
    (pa.decimal256(50, 3), st.integers(0, 10**45).map(Decimal)),
    (pa.binary(), st.binary(max_size=3)),
    (pa.map_(pa.string(), pa.int8()), st.dictionaries(TEXT, st.integers(0, 9), max_size=2)),
    (pa.list_(pa.date32()), st.lists(st.dates(), max_size=2)),
]


@generated
@given(
    blanks=BLANKS,
    other=st.sampled_from(ARROW_COLUMNS).flatmap(
        lambda kind: column_of(kind[1] | st.none()).map(lambda cells: pa.array(cells, kind[0]))
    ),
    target=st.sampled_from(
        [
            (pa.int16(), AMOUNTS),
            (pa.float32(), [amount / 7 for amount in AMOUNTS]),
            (pa.decimal128(6, 2), list(map(Decimal, AMOUNTS))),
            (pa.duration("ms"), [1000 * x for x in X]),
            (VIEW_IF_WRITABLE, [f"${x + 100}" for x in X]),
            (pa.dictionary(pa.int8(), pa.string()), ["abc"[x // 14] for x in X]),
            (pa.dictionary(pa.int8(), pa.string(), True), ["ab"[x > 14] for x in X]),
        ]
    ),
    compression=st.sampled_from(["none", "snappy", "zstd", "lz4"]),
)
def test_parquet(densa, blanks, other, target, compression):
    table = pa.table({"x": X, "y": pa.array(gapped(target[1], blanks), target[0]), "other": other})
    pq.write_table(table, "in.parquet", compression=compression, row_group_size=11)
    fill(densa, "in.parquet", "--drop", "other", "--categorical", "x")
    old, new = pq.read_table("in.parquet"), pq.read_table("out.parquet").select(range(3))
    assert new.schema.equals(old.schema)
    assert new.select([0, 2]).equals(old.select([0, 2]))
    assert None not in new["y"].to_pylist()
    assert gapped(new["y"].to_pylist(), blanks) == old["y"].to_pylist()


def test_a_file_from_spark_keeps_its_times_and_shows_the_new_columns(densa):
    key = b"org.apache.spark.sql.parquet.row.metadata"
    columns = {
        "x": X,
        "y": gapped(AMOUNTS, [3]),
        "until": [datetime(9999, 12, 31), datetime(2020, 1, 2)] * (COUNT // 2),
        "exact": pa.array([10**18 + x for x in X], pa.timestamp("ns")),
    }
    schema = {"type": "struct", "fields": [{"name": name} for name in columns]}
    table = pa.table(columns, metadata={key: json.dumps(schema)})
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True)
    fill(densa, "in.parquet")
    copy = pq.ParquetFile("out.parquet", coerce_int96_timestamp_unit="us")
    assert copy.read()["until"].to_pylist() == columns["until"]
    assert copy.schema.column(2).physical_type == "INT96"
    assert pq.read_table("out.parquet")["exact"].equals(table["exact"])
    fields = json.loads(copy.metadata.metadata[key])["fields"]
    assert [field["name"] for field in fields] == copy.schema_arrow.names


def save_totals(manual=False):
    """With the results of its formulas stored, as Excel saves them."""
    known = gapped(AMOUNTS, [3, 20])
    total = sum(filter(None, known))
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet, sums = book.add_worksheet("Data"), book.add_worksheet("Sums")
        book.set_calc_mode("manual" if manual else "auto")
        book.define_name("Ys", "=Data!$B$2:$B$43")
        headers = [{"header": name} for name in ["x", "y", "twice"]]
        sheet.add_table("A1:C43", {"name": "Rows", "columns": headers})
        for row, (x, y) in enumerate(zip(X, known, strict=True), 2):
            sheet.write_row(f"A{row}", [x, y])
            sheet.write_formula(f"C{row}", f"=2*B{row}", None, 2 * (y or 0))
        totals = ["SUM(Data!B:B)", "SUM(Ys)", "SUM(Rows[twice])/2", 'SUM(INDIRECT("Data!B2:B43"))']
        for row, formula in enumerate([*totals, "A1+0"]):
            sums.write_formula(row, 0, formula, None, total)
        sums.write_array_formula("A6:A7", "{=A1:A2}", None, total)
        sums.write_formula("B1", "=SUM(Data!A:A)", None, sum(X))


def test_no_formula_keeps_a_stale_result(densa):
    save_totals(manual=True)
    assert "manual calculation" in fill(densa, "in.xlsx").err
    copy = openpyxl.load_workbook("out.xlsx", data_only=True)
    assert [cell.value for cell in copy["Sums"]["A"]] == [None] * 7
    assert copy["Sums"]["B1"].value == sum(X)
    twice = [cell.value for cell in copy["Data"]["C"][1:]]
    assert twice == gapped([2 * amount for amount in AMOUNTS], [3, 20])
    assert (copy.calculation.calcMode, copy.calculation.fullCalcOnLoad) == ("auto", True)


def test_a_table_takes_in_the_new_columns(densa):
    save_totals()
    assert "sorting" not in fill(densa, "in.xlsx").err
    sheet = openpyxl.load_workbook("out.xlsx")["Data"]
    table = sheet.tables["Rows"]
    assert table.ref == table.autoFilter.ref == sheet.dimensions
    assert table.column_names == [cell.value for cell in sheet[1]]


def test_a_pivot_table_is_refreshed_and_what_reads_it_is_stale(densa):
    save_totals()
    book = openpyxl.load_workbook("in.xlsx")
    source = CacheSource("worksheet", worksheetSource=WorksheetSource("A1:C43", sheet="Data"))
    place = Location("D1:E5", 1, 1, 1)
    pivot = TableDefinition(name="p", cacheId=1, dataCaption="Values", location=place)
    pivot.cache = CacheDefinition(cacheSource=source)
    book["Sums"].add_pivot(pivot)
    book["Sums"]["E5"] = 7
    for line in range(2, 44):
        book["Data"][f"C{line}"] = f"=A{line}/Sums!$E$5"
    book.save("in.xlsx")
    source = ByteSource("in.xlsx", Path("in.xlsx"))
    assert calculated_columns(source, "Data", 0, range(2, 44), (), 1) == {2: True}
    fill(densa, "in.xlsx")
    sums = openpyxl.load_workbook("out.xlsx")["Sums"]
    assert (sums._pivots[0].cache.refreshOnLoad, sums["E5"].value) == (True, 7)


def converted(name, extension):
    profile = f"-env:UserInstallation={Path('profile').absolute().as_uri()}"
    command = [
        "soffice",
        profile,
        "--headless",
        "--convert-to",
        extension,
        "--outdir",
        "saved",
        name,
    ]
    subprocess.run(command, check=True, capture_output=True, timeout=300)
    return Path("saved", name).with_suffix(f".{extension}")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
@pytest.mark.parametrize("manual", [False, True])
def test_libreoffice_shows_the_new_totals(densa, manual):
    save_totals(manual)
    if not manual:  # LibreOffice trusts the results in a file of its own.
        converted("in.xlsx", "xlsx").replace("in.xlsx")
    fill(densa, "in.xlsx")
    total = sum(cell.value for cell in openpyxl.load_workbook("out.xlsx")["Data"]["B"][1:])
    opened = openpyxl.load_workbook(converted("out.xlsx", "xlsx"), data_only=True)
    assert [cell.value for cell in opened["Sums"]["A"]] == [total] * 7


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_train_leaves_out_a_formula_of_the_target_in_an_ods_file(densa):
    save_totals()
    run = densa(f"train {converted('in.xlsx', 'ods')} --target y --epochs 1")
    assert '"twice": it is calculated from "y"' in run.out + run.err


def test_every_command_leaves_out_a_formula_of_the_target(densa):
    save_totals()
    run = densa("train in.xlsx --target y --epochs 1")
    assert '"twice": it is calculated from "y"' in run.out + run.err
    columns = densa("inspect in.xlsx --target y --json").json["columns"]
    assert [column["left_out"] for column in columns] == [None, None, 'it is calculated from "y"']
    assert "calculated" not in densa("train in.xlsx --target y --epochs 1 --keep twice").out


def test_a_formula_of_an_xls_file_is_not_taken_for_harmless(densa):
    sheet = (book := xlwt.Workbook()).add_sheet("Data")
    rows = [
        (x, y, xlwt.Formula(f"2*B{line}"))
        for line, x, y in zip(range(2, 99), X, AMOUNTS, strict=False)
    ]
    for row, cells in enumerate([("x", "y", "twice"), *rows]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save("in.xls")
    # xlwt stores no results, so each formula's empty text becomes its row's number.
    results = (struct.pack("<d", 1.5 * row) for row in range(COUNT))
    data = re.sub(rb"\x03\0\0\0\0\0\xff\xff", lambda _: next(results), Path("in.xls").read_bytes())
    Path("in.xls").write_bytes(data)
    x, _, twice = densa("inspect in.xls --target y --json").json["columns"]
    assert (x["left_out"], "cannot be followed" in twice["left_out"]) == (None, True)


def filled_rows(densa, cells, *flags):
    """Those that change, when the rows from 0 on hold these in place of their amounts."""
    column = [*cells, *AMOUNTS[len(cells) :]]
    Path("in.csv").write_text("x,y\n" + "".join(map("{},{}\n".format, X, column)))
    fill(densa, "in.csv", *flags)
    _, *copy = csv.reader(Path("out.csv").read_text().splitlines())
    return [row for row, cell in enumerate(column) if copy[row][1] != str(cell)]


def test_a_dash_is_filled_only_where_it_plainly_means_missing(densa):
    assert filled_rows(densa, ["-", "", "none", "n/a", " $ -   "]) == [1, 3]
    assert filled_rows(densa, ["-", "", "-"], "--missing=-") == [0, 1, 2]
    assert filled_rows(densa, ["-", "7", "-"]) == [0, 2]


def test_the_heading_of_a_section_is_not_filled(densa):
    rows = [
        f"{'North' if row < 15 else 'South'},{x},{x % 4},{AMOUNTS[row]}" for row, x in enumerate(X)
    ]
    rows[15:15] = ["Closed in May,,,", "South,,,"]
    rows[:0] = ["region,x,z,y", "North,,,", "North,3,,", "North,4,1,"]
    Path("in.csv").write_text("\n".join(rows))
    fill(densa, "in.csv")
    copy = csv.reader(Path("out.csv").read_text().splitlines())
    assert [row[:2] for row in copy if row[4] == "yes"] == [["North", "3"], ["North", "4"]]


def test_a_folder_of_workbooks_leaves_out_a_formula_of_the_target(densa):
    Path("months").mkdir()
    for name in ("may", "june"):
        save_totals()
        Path("in.xlsx").replace(f"months/{name}.xlsx")
    assert "calculated" in densa("inspect months --target y --json").json["columns"][2]["left_out"]
