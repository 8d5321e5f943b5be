"""`densa fill` gives back the user's own file, with the blanks filled and nothing else changed."""

import csv
import gzip
import io
import re
import zipfile
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

QUICK = "--hidden 8 --epochs 150 --learning-rate 0.02"
COUNT = 120
_random = np.random.default_rng(0)
AREA = _random.integers(40, 200, COUNT).tolist()
TOWN = _random.choice(["Köln", "=1+1", 'A "B", <C> & D'], COUNT).tolist()
PRICE = [
    int(round(2000 * area + 90_000 * (town == "Köln") + _random.normal(0, 4000), -2))
    for area, town in zip(AREA, TOWN, strict=True)
]
BLANK = [0, *range(13, COUNT, 10), COUNT - 2, COUNT - 1]
TOP = 4  # the sheet's first row of data
SHEET = "xl/worksheets/sheet2.xml"


def fill(densa, name, out, target="Price", *flags):
    run = densa(f"fill {name} --target {target} --out {out} {QUICK}", *flags)
    assert run.status == 0, run.err
    return run


def gapped(values):
    return [None if row in BLANK else value for row, value in enumerate(values)]


def assert_near(filled, truth):
    assert np.abs(np.array(filled, float) / np.array(truth, float)[BLANK] - 1).mean() < 0.08


def save_workbook(prices=PRICE, number_format="$#,##0", more=lambda book, sheet: None):
    """With a cover, a title, formulas that read the price, a total and a chart."""
    with xlsxwriter.Workbook("in.xlsx", {"strings_to_formulas": False}) as book:
        book.add_worksheet("Cover").write("A1", "Read me")
        sheet, bold = book.add_worksheet("Houses"), book.add_format({"bold": True})
        money = book.add_format({"num_format": number_format, "italic": True})
        sheet.set_column("B:XFD", 11)
        sheet.merge_range("B1:F1", "House prices", bold)
        sheet.write_row("B3", ["Area", "Town", "Price", "Tax", "Gross"], bold)
        for line, row in enumerate(zip(AREA, TOWN, gapped(prices), strict=True), TOP):
            sheet.write_row(f"B{line}", row[:2])
            if row[2] is not None:
                sheet.write(f"D{line}", row[2], money)
            tax = PRICE[line - TOP] / 10 * (row[2] is not None)
            sheet.write_formula(f"E{line}", f"=$D{line}/10", None, tax)
            sheet.write_formula(f"F{line}", f"=E{line}*11", None, tax * 11)
        sheet.write(f"B{TOP + COUNT}", "Total")
        sheet.write_formula(f"D{TOP + COUNT}", f"=SUM(D{TOP}:D{TOP + COUNT - 1})", money, 1)
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=Houses!$D$4:$D$50"})
        sheet.insert_chart("R1", chart)
        more(book, sheet)


def parts(name):
    with zipfile.ZipFile(name) as book:
        return {part: book.read(part) for part in book.namelist()}


def rewrite(change):
    old = parts("in.xlsx")
    with zipfile.ZipFile("in.xlsx", "w") as book:
        for part, data in old.items():
            book.writestr(part, change(part, data.decode()))


def houses(name, **options):
    return openpyxl.load_workbook(name, **options)["Houses"]


def blanks_of(sheet, letter):
    return [sheet[f"{letter}{TOP + row}"] for row in BLANK]


def test_a_workbook_changes_only_in_its_blanks_and_new_columns(densa):
    save_workbook()
    run = fill(densa, "in.xlsx", "out.xlsx")
    before, after = parts("in.xlsx"), parts("out.xlsx")
    changed = {part for part in before | after if before.get(part) != after.get(part)}
    assert changed <= {SHEET, "xl/styles.xml", "xl/workbook.xml"}
    for data_only in (False, True):
        old, new = (houses(name, data_only=data_only) for name in ("in.xlsx", "out.xlsx"))
        filled = {cell.coordinate for cell in blanks_of(old, "D")}
        stale = {f"D{TOP + COUNT}", *(c.coordinate for x in "EF" for c in blanks_of(old, x))}
        for cell in (c for row in old.iter_rows() for c in row if c.coordinate not in filled):
            same, is_stale = new[cell.coordinate], data_only and cell.coordinate in stale
            assert (same.value, same._style) == (None if is_stale else cell.value, cell._style)
    assert_near([cell.value for cell in blanks_of(new, "D")], PRICE)
    for cell in blanks_of(new, "D"):
        assert cell.value % 100 == 0
        assert (cell.number_format, cell.font.i, cell.fill.patternType) == ("$#,##0", True, "solid")
    assert new["G3"].font.b
    assert [cell.row - TOP for cell in new["G"] if cell.value == "yes"] == BLANK
    assert [cell.value for cell in new[3][6:]] == [
        f"Price_{name}" for name in ["filled", "low", "high", "reason_1", "reason_2"]
    ]
    ranges = list(zip(*(blanks_of(new, letter) for letter in "HDI"), strict=True))
    assert all(low.value <= cell.value <= high.value for low, cell, high in ranges)
    assert {cell.number_format for row in ranges for cell in row} == {"$#,##0"}
    for first, second in zip(blanks_of(new, "J"), blanks_of(new, "K"), strict=True):
        named = {cell.value.rpartition(" (")[0] for cell in (first, second)}
        assert named == {f"Area = {AREA[first.row - TOP]}", f"Town = {TOWN[first.row - TOP]}"}
    assert 'Left out "Tax", "Gross": each is calculated from "Price".' in run.out
    assert f"the {COUNT - len(BLANK)} rows that have one" in run.out
    assert "off by about" in run.out
    assert "held-out rows, so they are rough" in run.out
    assert "warning" not in run.err


def test_nine_in_ten_true_values_lie_in_their_ranges(densa):
    random = np.random.default_rng(0)
    area = random.uniform(40, 200, 2400).round()
    price = (2000 * area + random.normal(0, 50 * area)).round()
    pd.DataFrame({"Area": area}).assign(Price=pd.Series(price[:2000])).to_csv("in.csv", index=False)
    assert "rough" not in fill(densa, "in.csv", "out.csv").out
    filled = pd.read_csv("out.csv").assign(truth=price)[2000:]
    assert 0.85 < filled["truth"].between(filled["Price_low"], filled["Price_high"]).mean() < 0.96


@pytest.mark.parametrize(
    ("number_format", "values", "as_number"),
    [
        ("0.0%", [round(price / 1e6, 3) for price in PRICE], float),
        ("[h]:mm:ss", [timedelta(seconds=price / 10) for price in PRICE], timedelta.total_seconds),
        ("@", [f"${price:,}" for price in PRICE], lambda text: int(re.sub("[$,]", "", text))),
    ],
)
def test_a_cell_is_stored_as_its_neighbours_are(densa, number_format, values, as_number):
    save_workbook(values, number_format)
    fill(densa, "in.xlsx", "out.xlsx")
    cells = blanks_of(houses("out.xlsx"), "D")
    assert_near([as_number(cell.value) for cell in cells], list(map(as_number, values)))
    assert {cell.number_format for cell in cells} == {number_format}


@pytest.mark.parametrize("labels", [("=A1", "@cheap"), (True, False), (1, 2)])
def test_a_class_keeps_its_type_and_never_becomes_a_formula(densa, labels):
    truth = [labels[area < 120] for area in AREA]
    save_workbook(truth, "General")
    fill(densa, "in.xlsx", "out.xlsx")
    sheet = houses("out.xlsx")
    cells = blanks_of(sheet, "D")
    assert np.mean([c.value == truth[c.row - TOP] for c in cells]) > 0.85
    assert {(type(c.value), c.data_type) for c in cells} == {
        (type(labels[0]), sheet["D5"].data_type)
    }
    assert sheet["H3"].value == "Price_probability"
    assert all(0.5 <= cell.value <= 1 for cell in blanks_of(sheet, "H"))
    # The area speaks for whichever class was filled in.
    clear = [cell for cell in blanks_of(sheet, "I") if abs(AREA[cell.row - TOP] - 120) > 20]
    assert all(cell.value.startswith(f"Area = {AREA[cell.row - TOP]} (+") for cell in clear)


def test_formulas_words_and_merged_cells_stay_and_are_told_of(densa):
    def more(book, sheet):
        sheet.write_formula("D17", "=NA()", None, "#N/A")
        sheet.write("D27", "ask Ann")
        sheet.write("D37", "n/a")
        sheet.merge_range(f"D{TOP + COUNT - 2}:D{TOP + COUNT - 1}", "", book.add_format())
        sheet.autofilter("B3:F50")

    save_workbook(more=more)
    run = fill(densa, "in.xlsx", "out.xlsx")
    sheet = houses("out.xlsx")
    assert (sheet["D17"].value, sheet["D27"].value) == ("=NA()", "ask Ann")
    assert sheet["D37"].value > 0
    assert f"Filled {len(BLANK) - 3} cells" in run.out
    assert all(x in run.err for x in ["2 cells with a formula", '("ask Ann")'])
    assert sheet.auto_filter.ref == "B3:K50"
    assert b"Houses!$B$3:$K$50" in parts("out.xlsx")["xl/workbook.xml"]
    fill(densa, "in.xlsx", "out.xlsx", "Price", "--missing", "ask Ann")
    assert houses("out.xlsx")["D27"].value > 0


def test_a_workbook_with_prefixes_and_no_calculation_settings(densa):
    def change(part, xml):
        if part not in (SHEET, "xl/styles.xml", "xl/workbook.xml"):
            return xml
        xml = re.sub(r"<calcPr[^>]*>|<cols>.*</cols>", "", xml).replace(" xmlns=", " xmlns:x=")
        return re.sub(r"<(/?)(?=\w)", r"<\1x:", xml)

    save_workbook()
    rewrite(change)
    fill(densa, "in.xlsx", "out.xlsx")
    cells = blanks_of(houses("out.xlsx"), "D")
    assert_near([cell.value for cell in cells], PRICE)
    assert {cell.fill.patternType for cell in cells} == {"solid"}
    book = ElementTree.fromstring(parts("out.xlsx")["xl/workbook.xml"])
    assert book[-1].tag == book.tag.replace("}workbook", "}calcPr")
    assert book[-1].attrib == {"fullCalcOnLoad": "1"}


def test_a_sheet_of_unsound_xml_is_refused_before_training(densa):
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([["a", "y"], *([n % 7, n] for n in range(30)), [3, None]]):
            sheet.write_row(row, 0, cells)
    rewrite(lambda part, xml: xml.replace("</row>", "\x01</row>", 1))
    result = densa("fill in.xlsx --target y --out out.xlsx")
    assert result.status == 2 and "sound XML" in result.err and not Path("out.xlsx").exists()


def save_text(name, spell=str, encoding="utf-8", top="", bottom="", **dialect):
    stream = io.StringIO()
    prices = ["" if price is None else spell(price) for price in gapped(PRICE)]
    rows = [("Area", "Price", "Town"), *zip(AREA, prices, TOWN, strict=True)]
    csv.writer(stream, **dialect).writerows(rows)
    Path(name).write_bytes((top + stream.getvalue() + bottom).encode(encoding))


def rows_of(name, encoding="utf-8", **dialect):
    with Path(name).open(encoding=encoding, newline="") as stream:
        return list(csv.reader(stream, **dialect))


@pytest.mark.parametrize(
    ("spell", "pattern", "encoding", "dialect"),
    [
        (str, r"\d+00", "utf-8", {"lineterminator": "\n"}),
        ("${:,.2f}".format, r"\$\d+,\d00\.00", "utf-8-sig", {"quoting": csv.QUOTE_ALL}),
        (
            lambda p: f"{p:_},00 €".replace("_", "."),
            r"\d+\.\d00,00 €",
            "cp1252",
            {"delimiter": ";"},
        ),
        ("{} kg".format, r"\d+00 kg", "utf-16", {"delimiter": "\t", "lineterminator": "\r"}),
    ],
)
def test_text_keeps_its_dialect_and_its_spelling(densa, spell, pattern, encoding, dialect):
    end, separator = dialect.get("lineterminator", "\r\n"), dialect.get("delimiter", ",")
    save_text("in.csv", spell, encoding, f"Houses{end}{end}", f"{end}Source: a survey", **dialect)
    assert "warning" not in fill(densa, "in.csv", "out.csv").err
    old, new = (rows_of(name, encoding, **dialect) for name in ("in.csv", "out.csv"))
    assert len({len(row) for row in new[2:-2]}) == 1
    filled = [new[3 + row][1] for row in BLANK]
    assert all(re.fullmatch(pattern, cell) for cell in filled)
    assert_near([int(re.sub(r"[.,]00\b|\D", "", cell)) for cell in filled], PRICE)
    for row in BLANK:
        old[3 + row][1] = new[3 + row][1]
    assert [row[:3] for row in new] == old
    old, new = (Path(name).read_bytes() for name in ("in.csv", "out.csv"))
    assert new[:8] == old[:8]
    pairs = enumerate(zip(*(x.decode(encoding).split(end) for x in (old, new)), strict=True), -3)
    assert all(b.rstrip(separator) == a for row, (a, b) in pairs if row not in [-1, *BLANK])


def test_reasons_have_the_decimal_mark_of_their_file(densa):
    table = pd.DataFrame({"Sq. m": np.add(AREA, 0.5), "Lot": "No. 1", "Price": gapped(PRICE)})
    table.loc[::2, "Lot"] = "No. 2"
    reasons = {}
    for mark in ".,":
        table.to_csv("in.csv", sep=";", decimal=mark, index=False)
        fill(densa, "in.csv", "out.csv")
        reasons[mark] = "|".join("|".join(row[-2:]) for row in rows_of("out.csv", delimiter=";"))
    assert re.search(r"Sq\. m = \d+,5 \([+-]\d+\.\d{3}\)\|Lot = No\. ", reasons[","])
    assert reasons[","] == re.sub(r"[.,](?=\d)", lambda m: ".,"[m[0] == "."], reasons["."])


def test_a_class_that_a_spreadsheet_would_run_is_written_as_text(densa):
    labels = gapped(["=A1" if area < 120 else "large" for area in AREA])
    pd.DataFrame({"@Area": AREA, "=Size": labels}).to_csv("in.csv", index=False)
    fill(densa, "in.csv", "out.csv", "=Size")
    header, *rows = rows_of("out.csv")
    assert header[:3] == ["@Area", "=Size", "'=Size_filled"]
    assert {rows[row][1] for row in BLANK} == {"'=A1", "large"}
    assert all(rows[row][4].startswith("'@Area = ") for row in BLANK)


@pytest.mark.parametrize(
    ("dtype", "convert"),
    [
        (pa.uint32(), int),
        (pa.float32(), float),
        (pa.decimal128(9, 2), Decimal),
        (pa.duration("s"), int),
        (pa.dictionary(pa.int8(), pa.string()), lambda price: "dear" if price > 3e5 else "cheap"),
        (pa.bool_(), lambda price: price > 3e5),
    ],
)
def test_parquet_keeps_its_types_and_metadata(densa, dtype, convert):
    truth = pa.array(list(map(convert, PRICE)), dtype)
    columns = {
        "Area": pa.array(AREA, pa.int16()),
        "Town": TOWN,
        "Price": pa.array(gapped(truth.to_pylist()), dtype),
        "tags": pa.array([[date(2024, 1, 1)]] * COUNT),
    }
    pq.write_table(pa.table(columns, metadata={"owner": "Ann"}), "in.parquet")
    fill(densa, "in.parquet", "out.parquet")
    old, new = pq.read_table("in.parquet"), pq.read_table("out.parquet")
    assert new.select(range(4)).schema.equals(old.schema)
    assert new.schema.metadata == {b"owner": b"Ann"}
    assert new.select([0, 1, 3]).equals(old.select([0, 1, 3]))
    assert gapped(new["Price"].to_pylist()) == old["Price"].to_pylist()
    assert np.flatnonzero(new["Price_filled"]).tolist() == BLANK
    filled = new["Price"].take(BLANK)
    if pa.types.is_dictionary(dtype) or dtype == pa.bool_():
        assert np.mean(np.array(filled.to_pylist()) == truth.take(BLANK).to_pylist()) > 0.8
    else:
        assert_near(filled.cast(pa.int64()).to_pylist(), PRICE)


@pytest.mark.parametrize(
    ("name", "out"), [("in.csv", "out.xlsx"), ("in.json", "out.csv"), ("in.xlsx", "out.parquet")]
)
def test_another_format_gets_a_plain_table_and_a_warning(densa, name, out):
    save_workbook()
    save_text("in.csv")
    pd.read_csv("in.csv").to_json("in.json", orient="records")
    assert "as a plain table" in fill(densa, name, out).err
    readers = {".xlsx": lambda x: pd.read_excel(x, engine="openpyxl"), ".csv": pd.read_csv}
    table = readers.get(Path(out).suffix, pd.read_parquet)(out)
    assert table["Area"].tolist() == AREA
    assert table["Price"].dtype.kind in "if"
    assert_near(table["Price"][BLANK], PRICE)


def test_a_packed_file_comes_back_unpacked(densa):
    save_text("in.csv", delimiter="|")
    Path("in.csv.gz").write_bytes(gzip.compress(Path("in.csv").read_bytes()))
    result = fill(densa, "in.csv.gz", "out.csv", "Price", "--json").json
    assert (result["filled"], result["rows"]) == (len(BLANK), COUNT - len(BLANK))
    assert rows_of("out.csv", delimiter="|")[0] == ["Area", "Price", "Town", *result["columns"]]


@pytest.mark.parametrize(("unknown", "word"), [(None, "empty"), (0, "0")])
def test_a_column_that_comes_with_the_target_is_not_learned_from(densa, unknown, word):
    fee = [price / 50 if price else unknown for price in gapped(PRICE)]
    frame = pd.DataFrame({"Area": AREA, "Town": TOWN, "Fee": fee, "Price": gapped(PRICE)})
    frame.to_csv("in.csv", index=False)
    assert f'"Fee": it is {word} in every row to fill' in fill(densa, "in.csv", "out.csv").out
    assert_near(pd.read_csv("out.csv")["Price"][BLANK], PRICE)


def test_filling_again_does_not_learn_from_the_first_guesses(densa):
    save_text("in.csv")
    fill(densa, "in.csv", "out.csv")
    with Path("out.csv").open("a") as stream:
        stream.write("100,,=1+1\n")
    run = fill(densa, "out.csv", "again.csv")
    assert f'1 cell of "Price", by a model of the {COUNT - len(BLANK)} rows' in run.out
    assert "Features: 2 columns" in run.out
    assert int(rows_of("again.csv")[-1][1]) == pytest.approx(200_000, rel=0.15)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--target Area --out out.csv", "no blank cells"),
        ("--target Price --out in.csv", "also an input"),
        ("--target Price --out out.pdf", "cannot tell the format"),
        ("--target Prize --out out.csv", 'Did you mean "Price"'),
        ("--out out.csv", "--target"),
    ],
)
def test_a_refusal_comes_before_any_work(densa, flags, cause):
    save_text("in.csv")
    run = densa(f"fill in.csv {flags}")
    assert cause in run.error
    assert (run.out, [path.name for path in Path().iterdir()]) == ("", ["in.csv"])


def test_small_counts_are_filled_with_their_expected_values(densa):
    random = np.random.default_rng(0)
    years = random.uniform(0.5, 2, 1000).round(2)
    table = pd.DataFrame({"age": random.integers(18, 80, 1000), "years": years})
    table["claims"] = pd.Series(random.poisson(0.2 * years), dtype="Int64")[100:]
    table.to_csv("in.csv", index=False)
    fill(densa, "in.csv", "out.csv", "claims", "--loss", "poisson", "--exposure", "years")
    filled = pd.read_csv("out.csv")[:100]
    assert (filled["claims"] % 1 == 0).all()
    assert filled["claims_expected"].sum() == pytest.approx(0.2 * years[:100].sum(), rel=0.25)


@pytest.mark.parametrize("flags", [[], ["--time", "Day"]])
def test_later_blanks_still_follow_the_other_columns(densa, flags):
    days = pd.date_range("2024-01-01", periods=COUNT)
    table = pd.DataFrame({"Day": days, "Area": AREA, "Town": TOWN, "Price": PRICE})
    table.assign(Price=table["Price"][:100]).to_csv("in.csv", index=False)
    fill(densa, "in.csv", "out.csv", "Price", *flags)
    assert np.abs(pd.read_csv("out.csv")["Price"] / PRICE - 1)[100:].mean() < 0.08
