import io
import subprocess
import sys
import zipfile
from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from xlsxwriter import Workbook

from densa.errors import DensaError, DensaWarning
from densa.model.tables import load_table


def workbook(sheets):
    stream = io.BytesIO()
    with Workbook(stream, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows, 2):
                sheet.write_row(number, 1, row)
    return stream.getvalue()


def test_a_sheet_is_read_like_a_csv_file(read):
    rows = [[f"{i:04}", date(2024, 1, i), 1.125 + i, f"{i},5", i % 2 == 0] for i in range(1, 13)]
    sheet = [["Orders"], [], ["code", "day", "size", "typed", "paid"], *rows, ["Total", "", 91.5]]
    table = read(workbook({"Orders": sheet, "Other": [["a"], [1]]}))
    assert table.frame.height == 12
    assert table.frame.row(0) == ("0001", date(2024, 1, 1), 2.125, 1.5, "FALSE")
    assert table.notes[0] == 'read the sheet "Orders"; --sheet chooses another: "Other"'
    assert "left out a row of totals (row 18)" in table.notes


def test_a_sheet_is_chosen_by_name_or_position(read):
    book = workbook({"Empty": [], "Data": [["a", "b"], [1, 2], [3, 5]]})
    assert read(book, sheet="data").frame.rows() == read(book, sheet="2").frame.rows() != []
    with pytest.raises(DensaError, match=r'no sheet "x" .* "Empty", "Data"'):
        read(book, sheet="x")
    with pytest.raises(DensaError, match=r"is empty.*--sheet"):
        read(book, sheet="Empty")


def test_a_sheet_of_notes_before_the_table_is_passed_over(read):
    table = read(workbook({"Read me": [["About"], ["us"]], "Data": [["a", "b"], [1, 2], [3, 5]]}))
    assert table.frame.rows() == [(1, 2), (3, 5)]
    assert table.notes[0].startswith('read the sheet "Data"')


def test_a_cover_sheet_is_passed_over_but_a_small_table_is_not(read):
    data = [["a", "b"], *([i, i % 3] for i in range(9))]
    assert (
        read(workbook({"Cover": [["Title", "Sales"], ["By", "us"]], "Data": data})).frame.height
        == 9
    )
    assert read(workbook({"New": data[:3], "Old": data})).frame.height == 2


def test_a_cell_merged_down_a_column_belongs_to_each_row(read):
    stream = io.BytesIO()
    with Workbook(stream) as book:
        sheet = book.add_worksheet()
        sheet.write(2, 1, "region")
        sheet.write_column(2, 2, ["sales", 3, 5, 4, 9])
        sheet.merge_range(3, 1, 4, 1, "north")
        sheet.merge_range(5, 1, 6, 1, "south")
    assert read(stream.getvalue()).frame["region"].to_list() == ["north", "north", "south", "south"]


def test_numbers_and_typed_decimal_commas_share_a_column(read):
    book = workbook({"Data": [["a", "b"], [1.125, 1], ["2,5", 2], [3.5, 2]]})
    assert read(book).frame["a"].to_list() == [1.125, 2.5, 3.5]


def test_long_whole_numbers_in_parquet_keep_every_digit(read):
    stream, keys = io.BytesIO(), [2**62 + i for i in range(20)]
    pl.DataFrame({"key": keys, "x": [0.5, 1.5] * 10}).write_parquet(stream)
    assert read(stream.getvalue()).frame["key"].to_list() == list(map(str, keys))


def test_an_arff_date_may_have_a_zone(read):
    header = "@relation r\n@attribute t date 'yyyy-MM-dd HH:mmZ'\n@attribute x real\n@data\n"
    assert read(header + "'2021-03-25 14:05+0100',1\n").frame["t"][0] == datetime(
        2021, 3, 25, 13, 5
    )


def test_a_word_far_down_a_sheet_is_reported(read):
    rows = [["a", "b"], *([i / 2, i % 3] for i in range(2500)), ["broken", 1]]
    with pytest.warns(DensaWarning, match='row 2504: "broken"'):
        read(workbook({"Data": rows}))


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
    assert table.notes == ("left out the weights of rows (line 9)",)


@pytest.mark.parametrize("row", ["1,sunny,1", "1,foggy,1,?", "x,sunny,1,?", "{9 1}", "1,NA,1,x"])
def test_a_bad_arff_row_is_refused_by_its_line(read, row):
    with pytest.raises(DensaError, match="line 8 "):
        read(ARFF + row)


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


def test_the_sample_is_scikit_learns_table():
    from sklearn.datasets import load_breast_cancer

    table, theirs = load_table("sample:wdbc", labelled=True), load_breast_cancer()
    assert table.target == "diagnosis"
    np.testing.assert_array_equal(table.frame.drop("diagnosis").to_numpy(), theirs.data)
    assert table.frame["diagnosis"].to_list() == ["MB"[label] for label in theirs.target]


def test_reading_loads_no_heavy_library():
    script = (
        "import sys; from densa.model.tables import load_table; load_table('sample:wdbc');"
        "print(*{'sklearn', 'pandas', 'pyarrow', 'llvmlite'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


@pytest.mark.parametrize(
    ("shown", "scale"),
    [(9, 1), (10, 1), ("0.0%;[Red]-0.0%", 1), ('0.0"%"', 100), (r"0.0\%", 100), ("0.0_%", 100)],
)
def test_percentages_are_the_same_in_a_sheet_as_in_csv(read, shown, scale):
    stream = io.BytesIO()
    with Workbook(stream) as book:
        book.add_worksheet("Other").write_column(0, 0, ["a", 1, 2])
        sheet, style = book.add_worksheet("R&D"), book.add_format({"num_format": shown})
        sheet.write_column(2, 26, ["share", 0.5, 0.25, 0.125, 0.75])
        sheet.write_column(2, 27, ["off", 0.07 * scale, "n/a", -0.015 * scale, "12%"], style)
        sheet.write_blank(20, 30, None, style)
        sheet.write_blank(0, 0, None, style)
    text = "share,off\n0.5,7%\n0.25,n/a\n0.125,-1.5%\n0.75,12%\n"
    expected, found = read(text).frame, read(stream.getvalue(), sheet="R&D").frame
    assert found["share"].equals(expected["share"])
    assert found["off"].to_list() == pytest.approx(expected["off"].to_list())


def test_a_workbook_that_hides_its_percentages_draws_a_warning(read):
    cell = '<table:table-cell office:value-type="{}" office:value="{}"/>'
    rows = "".join(
        f"<table:table-row>{cell.format('float', a)}"
        f"{cell.format('percentage', b)}</table:table-row>"
        for a, b in [(3, 0.1), (8, 0.25), (5, 0.05)]
    )
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Data">{rows}</table:table>')
    with pytest.warns(DensaWarning, match='any 10% in "column_2" is read as 0.1'):
        assert read(stream.getvalue()).frame["column_2"].to_list() == [0.1, 0.25, 0.05]
