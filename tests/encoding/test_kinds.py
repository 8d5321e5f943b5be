from datetime import date, datetime, time
from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densa.encoding import kinds
from densa.encoding.cells import ReadState
from densa.encoding.kinds import ColumnOptions, infer_columns
from densa.errors import DensaError, DensaWarning
from densa.findings import muted

# Notes are no fault.
pytestmark = pytest.mark.filterwarnings("error", "ignore:took the mark", 'ignore:in "v", read')


def infer(cells, name="v", beside=None, choices=None, **state):
    """The values and the Column for a first column with these cells."""
    beside = beside or ["a"] * len(cells)
    table = {name: pl.Series(cells, dtype=pl.String), "beside": pl.Series(beside)}
    frame, columns = infer_columns(table, choices or ColumnOptions(), ReadState(**state))
    return frame[name].to_list(), columns[0]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,000,000", "12"], [1234.5, 1e6, 12]),
        (["1.234,5", "1.000", "0,5"], [1234.5, 1000, 0.5]),
        (["1 234,5", "1\u202f000", "7"], [1234.5, 1000, 7]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1.250", "2.125"], [1.25, 2.125]),
        (["$1,200.50", "-$3", "$-4", "($5.00)", "$ -"], [1200.5, -3, -4, -5, 0]),
        ([" 1,200.50 ", " -   ", "-", " - € ", " 7.00 "], [1200.5, 0, None, 0, 7]),
        (["12,5 €", "EUR 3", "R$ 4"], [12.5, 3, 4]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["(30)", "40-", "\u221250", "+6"], [-30, -40, -50, 6]),
        (["1,5E+03", "2e-1"], [1500, 0.2]),
        (["\uff11\uff12", " 3 "], [12, 3]),
        (["1", "?", "NA", "#DIV/0!", "-", " ", "None", "NaN", "2"], [1, *[None] * 7, 2]),
        ([f"{i / 2} kg" for i in range(20)], [i / 2 for i in range(20)]),
        (["01", "02", "12", "02"], [1, 2, 12, 2]),
        (["67,- €", "Fr. 5.--", "1,50"], [67, 5, 1.5]),
        (["Rp 2.271.000", "SEK 16,5", "4 671,50 Kč", "R 6"], [2271000, 16.5, 4671.5, 6]),
        (["'24.5", "1.5D+02", ":"], [24.5, 150, None]),
        ([f"5 {i}00 Ft" for i in range(10)] + ["7 Ft"], [*range(5000, 6000, 100), 7]),
        ([f"€{i}K" for i in range(12)] + ["€1.5M"], [*range(0, 12000, 1000), 1.5e6]),
        ([f"{i}:30" for i in range(20, 40)] + ["1:00:05"], [*range(1230, 2400, 60), 3605]),
    ],
)
def test_numbers_are_read_as_people_write_them(cells, values):
    read, column = infer(cells)
    assert (read, column.kind) == (values, "number")


def test_an_ambiguous_mark_follows_the_rest_of_the_table():
    assert infer(["1,234", "2"], beside=["0,5", "1"], separator=";")[0] == [1.234, 2]
    assert infer(["1,234", "2"], beside=["0.5", "1"], separator=";")[0] == [1234, 2]
    assert infer(["1.234", "2"], beside=["0,5", "1"], separator=";")[0] == [1234, 2]


@pytest.mark.parametrize(("cell", "separator"), [("1,234", ";"), ("1.234", ";"), ("1,234", "\t")])
def test_an_ambiguous_mark_is_an_error_unless_it_is_given(cell, separator):
    with pytest.raises(DensaError, match=rf'"v" .* {cell}.* thousands or decimals.*decimal="."'):
        infer([cell, "2"], separator=separator)
    assert infer([cell, "2"], separator=separator, decimal=cell[1])[0] == [1.234, 2]


def test_thousands_in_a_comma_file_are_read_but_not_in_silence():
    with pytest.warns(DensaWarning, match='decimal=","'):
        assert infer(["1,234", "2"], separator=",")[0] == [1234, 2]


def test_many_readings_below_a_limit_leave_a_measure_a_number():
    with pytest.warns(DensaWarning, match="15 cells"):
        assert infer([f"{'<' * (i % 4 == 0)}{i}.5" for i in range(60)])[1].kind == "number"


def test_a_few_words_leave_a_number_a_number():
    with pytest.warns(DensaWarning, match=r'2 cells that are not numbers \(row 31: "n.d.", "<5"'):
        values, column = infer([*(str(i / 2) for i in range(30)), "n.d.", "<5"])
    assert (column.kind, column.missing, values[3]) == ("number", 2, 1.5)


@pytest.mark.parametrize(
    "cell",
    [
        "2021-03-25",
        "2021/3/25",
        "25/03/2021",
        "3/25/2021",
        "3/25/21",
        "25.03.2021",
        "25-03-21",
        "25 Mar 2021",
        "25-MAR-21",
        "25MAR2021",
        "March 25, 2021",
        "Mar 25th 2021",
        "Thursday, 25 March 2021",
        "25. März 2021",
        "2021-03-25T00:00:00Z",
        "2021年3月25日",
        "20210325",
        "25.3.21",
        "25 mars 2021",
        "25/março/2021",
        "25 mrt 2021",
        "2021년 03월 25일",
        "#3/25/2021#",
    ],
)
def test_dates_are_read_in_their_usual_spellings(cell):
    values, column = infer([cell, cell.replace("25", "26"), "NA"])
    assert (values, column.kind) == ([date(2021, 3, 25), date(2021, 3, 26), None], "date")


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("2021-03-25 14:05:09.5", datetime(2021, 3, 25, 14, 5, 9, 500_000)),
        ("2021-03-25T14:05:09+02:00", datetime(2021, 3, 25, 14, 5, 9)),
        ("3/25/2021 2:05 PM", datetime(2021, 3, 25, 14, 5)),
        ("25/03/2021 12:05 a.m.", datetime(2021, 3, 25, 0, 5)),
        ("Thu Mar 25 14:05:09 UTC 2021", datetime(2021, 3, 25, 14, 5, 9)),
        ("25MAR2021:14:05:09", datetime(2021, 3, 25, 14, 5, 9)),
        ("2021-03-25-14.05.09.000000", datetime(2021, 3, 25, 14, 5, 9)),
        ("20210325T140509Z", datetime(2021, 3, 25, 14, 5, 9)),
        ("20210325140509", datetime(2021, 3, 25, 14, 5, 9)),
        ("2021/03/25 2:05:09 PM GMT+1", datetime(2021, 3, 25, 14, 5, 9)),
        ("Thu Mar 25 2021 14:05:09 GMT+0100 (Central Time)", datetime(2021, 3, 25, 14, 5, 9)),
        ("25/03/2021 - 14h05", datetime(2021, 3, 25, 14, 5)),
        ("2021-03-25 14", datetime(2021, 3, 25, 14)),
        ("2021M03", date(2021, 3, 1)),
        ("2021-W12", date(2021, 3, 22)),
        ("25/03/65", date(1965, 3, 25)),
        ("Mar 2021", date(2021, 3, 1)),
        ("2021-03", date(2021, 3, 1)),
        ("2021Q2", date(2021, 4, 1)),
        ("14:05", time(14, 5)),
        ("2:05:09 pm", time(14, 5, 9)),
        ("18.00.00", time(18)),
    ],
)
def test_times_and_periods_are_read(cell, value):
    assert infer([cell, None])[0] == [value, None]


def test_a_spreadsheets_day_numbers_are_dates_where_the_name_says_so():
    assert infer(["44280", "44290"], "order date")[0] == [date(2021, 3, 25), date(2021, 4, 4)]
    assert infer(["44280", "44290"], "sales to date")[0] == [44280, 44290]


def test_one_word_in_most_rows_leaves_a_measure_a_number():
    with pytest.warns(DensaWarning, match="90 cells"):
        assert infer([f"{i}.5" for i in range(30)] + ["Not known"] * 90)[1].kind == "number"


def test_day_or_month_first_is_inferred_or_given_or_else_an_error():
    cells = ["03/04/2021", "05/06/2021"]
    assert infer([*cells, "13/06/2021"])[0][0] == date(2021, 4, 3)
    assert infer(cells, beside=["06/13/2021", "06/14/2021"])[0][0] == date(2021, 3, 4)
    assert infer(cells, date_order="mdy")[0][0] == date(2021, 3, 4)
    with pytest.raises(DensaError, match=r'"v" .* 03/04/2021.*date_order="dmy"'):
        infer(cells)
    assert infer(cells, choices=ColumnOptions(drop={"v"}))[1].left_out


@pytest.mark.parametrize("form", ["01/{:02}/{}", "{}/1/{}"])
def test_a_monthly_series_shows_its_order(form):
    months = [(month, year) for year in (2020, 2021) for month in range(1, 13)]
    assert infer([form.format(*m) for m in months])[0] == [date(y, m, 1) for m, y in months]


def test_a_column_of_both_orders_is_not_misread_in_silence():
    cells = [f"{day}/03/2021" for day in range(1, 29)] + [f"03/{day}/2021" for day in (20, 21)]
    with pytest.warns(DensaWarning, match="03/20/2021"):
        infer(cells)


def test_a_word_that_repeats_among_class_codes_is_a_class_unless_it_says_unknown():
    as_target, codes = ColumnOptions(target="v"), ["2", "3", "5"] * 100
    assert infer(codes + ["U"] * 10, choices=as_target)[0] == codes + ["U"] * 10
    with pytest.warns(DensaWarning, match="10 cells that are not numbers"):
        assert infer(codes + ["unknown"] * 10, choices=as_target)[0][-1] is None


def test_spellings_of_a_category_are_one_level():
    assert infer(["Red", " red", "RED ", "Red", "blue"])[0] == ["Red"] * 4 + ["blue"]
    assert infer(["yes", "Y", "TRUE", "no", "false", "yes"])[0] == [
        "yes",
        "yes",
        "yes",
        "no",
        "no",
        "yes",
    ]
    assert infer(["é", "e\u0301", "a"])[0] == ["é", "é", "a"]


@pytest.mark.parametrize(
    "cells", [["None", "Mild"], ["NA", "EU", "APAC"], ["+", "-"], ["Na", "K"], ["0", "1", "3+"]]
)
def test_a_word_that_could_mean_missing_can_be_a_category(cells):
    assert infer(cells * 5)[0] == cells * 5


COUNT = range(1, 61)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("customerID", [str(i * 37) for i in COUNT], "identifier"),
        ("instant", [str(i) for i in COUNT], "identifier"),
        ("Unnamed: 0", [str(i * 2) for i in COUNT], "identifier"),
        ("ref", [f"{i * 37:06}" for i in COUNT], "identifier"),
        ("mail", [f"user{i}@a.example" for i in COUNT], "identifier"),
        ("card", [str(10**18 + i) for i in COUNT], "identifier"),
        ("host", [f"192.168.100.{100 + i}" for i in COUNT], "identifier"),
        ("order_id", [str(20210325140500 + i % 60) for i in COUNT], "identifier"),
        ("seat", [f"{i % 15}{'BK'[i % 2]}" for i in COUNT], "category"),
        ("store_id", [str(i % 5) for i in COUNT], "category"),
        ("area", [f"0{2130 + i % 9}" for i in COUNT], "category"),
        ("zip", [str(98100 + i % 9) for i in COUNT], "category"),
        ("release", [f"1.{i % 4}.10" for i in COUNT], "category"),
        ("band", [f"{i % 4}0-{i % 4}9" for i in COUNT], "category"),
        ("order", [str(1000 + i) for i in COUNT], "identifier"),
        ("order", [str(3999 + i) for i in COUNT], "identifier"),
        ("season", [str(2000 + i) for i in COUNT], "number"),
        ("year", [str(1960 + i) for i in COUNT], "number"),
        ("age", [str(i) for i in COUNT], "number"),
        ("population", [str(100_000 + i**3) for i in COUNT], "number"),
        ("paid", [str(i * 37) for i in COUNT], "number"),
        ("id_ratio", [str(i / 7) for i in COUNT], "number"),
        ("review", [f"it broke after {i} days of use" for i in COUNT], "text"),
        ("评论", [f"用了{chr(0x4E00 + i)}天就坏了质量很差" for i in COUNT], "text"),
        ("product name", [f"red shirt {chr(0x3B1 + i % 20)}{i}" for i in COUNT], "text"),
        ("name", [f"Ann Lee{'a' * i}" for i in COUNT], "identifier"),
        ("customer_name", [f"Dr Ann van der Lee{'a' * i}" for i in COUNT], "identifier"),
        ("link", [f"https://example.com/a/b/{i}" for i in COUNT], "identifier"),
        ("same", ["7"] * 60, "constant"),
        ("same", ["x"] * 60, "constant"),
        ("ticked", ["x", ""] * 30, "category"),
        ("blank", ["", "NA"] * 30, "empty"),
    ],
)
def test_each_column_gets_its_kind(name, cells, kind):
    values, column = infer(cells, name)
    assert column.kind == kind
    assert column.is_feature == (kind in ("number", "category", "text"))
    if kind == "identifier":
        assert values == cells


def test_the_user_overrules_a_kind():
    counter = [str(i) for i in COUNT]
    assert infer(counter, "id", choices=ColumnOptions(keep={"id"}))[1].kind == "number"
    assert infer(counter, "id", choices=ColumnOptions(categorical={"id"}))[1].kind == "category"
    assert infer(counter, "id", choices=ColumnOptions(target="id"))[0] == list(COUNT)
    words = [f"w{i}" for i in COUNT]
    assert infer(words, choices=ColumnOptions(keep={"v"}))[1].kind == "category"
    assert infer(words, choices=ColumnOptions(target="v"))[1].kind == "category"


def test_a_missing_code_is_missing_however_it_is_spelled():
    choices = ColumnOptions(missing_codes=("-200", "refused", "inf"))
    cells = ["1,5", "-200", "-200,0", "refused", "inf", "2"]
    assert infer(cells, choices=choices)[0] == [1.5, None, None, None, None, 2]
    assert infer(["a", "refused", "-200.0", "b"], choices=choices)[0] == ["a", None, None, "b"]


@given(
    cells=st.lists(
        st.floats(-3e4, 3e4).map(lambda x: f"{x:.{int(x) % 5}f}")
        | st.sampled_from(["NaN", "3.2024"]),
        min_size=3,
        max_size=12,
    ),
    name=st.sampled_from(["x", "id", "date", "zip"]),
    dtype=st.sampled_from([pl.String, pl.Float64]),
)
def test_the_quick_way_for_measurements_changes_nothing(cells, name, dtype):
    def inferred():
        state, given = ReadState(), {name: pl.Series(cells).cast(dtype)}
        with muted():
            frame, columns = kinds.infer_columns(given, kinds.ColumnOptions(), state)
        return frame.rows(), columns, state.decimals_seen

    with patch.object(kinds, "_as_measurements", lambda *_: None):
        expected = inferred()
    assert inferred() == expected
