import io
import re
import zipfile
from datetime import date, timedelta

import pytest
from xlsxwriter import Workbook

from densa.errors import DensaError, DensaWarning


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
    assert read.notes[0] == 'read the sheet "Orders", not "Other". To choose another, use `sheet`.'
    assert "left out a row of totals (row 18)" in read.notes


def test_a_sheet_is_chosen_by_name_or_position(read):
    book = workbook({"Empty": [], "Data": [["a", "b"], [1, 2], [3, 5]]})
    assert read(book, sheet="data").frame.rows() == read(book, sheet="2").frame.rows() != []
    with pytest.raises(DensaError, match=r'no sheet "x" .* "Empty", "Data"'):
        read(book, sheet="x")
    with pytest.raises(DensaError, match=r"is empty.*with `sheet`"):
        read(book, sheet="Empty")


def test_a_sheet_of_notes_before_the_table_is_passed_over(read):
    table = read(workbook({"Read me": [["About"], ["us"]], "Data": [["a", "b"], [1, 2], [3, 5]]}))
    assert table.frame.rows() == [(1, 2), (3, 5)]
    assert read.notes[0].startswith('read the sheet "Data"')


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


def test_a_word_far_down_a_sheet_is_reported(read):
    rows = [["a", "b"], *([i / 2, i % 3] for i in range(2500)), ["broken", 1]]
    with pytest.warns(DensaWarning, match='row 2504: "broken"'):
        read(workbook({"Data": rows}))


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


def test_percentages_are_found_in_cells_that_do_not_state_their_place(read):
    stream, copy = io.BytesIO(), io.BytesIO()
    with Workbook(stream) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["share", 0.5, 0.25])
        sheet.write_column(0, 1, ["off", 0.07, 0.5], book.add_format({"num_format": 9}))
    with zipfile.ZipFile(stream) as old, zipfile.ZipFile(copy, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb' r="\w+"', b"", old.read(name)))
    assert read(copy.getvalue()).frame.rows() == [(0.5, 7), (0.25, 50)]


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%y"])
@pytest.mark.parametrize(("start", "count"), [(date(2023, 1, 1), 365), (date(2024, 3, 1), 31)])
def test_dates_that_a_spreadsheet_half_swapped_are_put_back(read, spelling, start, count):
    days = [start + timedelta(i) for i in range(count)]
    cells = [
        d.replace(month=d.day, day=d.month) if d.day <= 12 else f"{d:{spelling}}" for d in days
    ]
    rows = [["day", "sales"], *([cell, i % 7] for i, cell in enumerate(cells))]
    assert read(workbook({"Data": rows})).frame["day"].to_list() == days


def test_one_typed_date_does_not_swap_a_monthly_series(read):
    days = [date(2023, month, 1) for month in range(1, 13)]
    rows = [["day", "sales"], *([day, day.month % 5] for day in days), ["15/01/2024", 3]]
    assert read(workbook({"Data": rows})).frame["day"].to_list() == [*days, date(2024, 1, 15)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("result", ["", 0])
def test_formulas_that_were_never_calculated_are_named(read, result):
    stream = io.BytesIO()
    with Workbook(stream) as book:
        sheet = book.add_worksheet()
        sheet.write_row(1, 1, ["a", "double", "odd"])
        for row, a in enumerate([3, 8, 4, 7], 2):
            sheet.write(row, 1, a)
            sheet.write_formula(row, 2, f"=B{row + 1}*2", None, result)
            sheet.write_formula(row, 3, f"=MOD(B{row + 1},2)", None, a % 2)
    with pytest.warns(DensaWarning, match=r'formulas in "double" of [\w.]+ were never calculated'):
        assert read(stream.getvalue()).frame["odd"].to_list() == [1, 0, 0, 1]
