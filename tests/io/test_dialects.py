"""Write a random table in a random dialect, and read it back."""

import csv
import io
from datetime import date

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

NAMES = ["size", "Price (€)", "a,b", 'the "best"', "größe", "x;y", "when", "kind of thing"]
WORDS = ["red", "dark blue", "a,b", "c;d", 'say "hi"', "two\nlines", "Zürich", "x|y", "it's"]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%d-%b-%y"]


@st.composite
def column(draw, rows, decimal, first):
    """The values of a column, and how they are written."""
    kind = "number" if first else draw(st.sampled_from(["number", "category", "date"]))
    if kind == "number":
        cents = st.integers(-(10**9), 10**9)
        values = [n / 100 for n in draw(st.lists(cents, min_size=rows, max_size=rows))]
        group = draw(st.sampled_from(["", "\xa0", "," if decimal == "." else "."]))
        form = draw(st.sampled_from(["{}", "{} €", "${}", "{}%", " {} "]))
        marks = {ord(","): group, ord("."): decimal}
        cells = [form.format(f"{value:,.2f}".translate(marks)) for value in values]
    elif kind == "category":
        values = cells = draw(st.lists(st.sampled_from(WORDS), min_size=rows, max_size=rows))
        values[1] = values[2] = values[0]
    else:
        days = st.dates(date(1960, 1, 1), date(2040, 1, 1))
        values = [date(2021, 3, 25), *draw(st.lists(days, min_size=rows - 1, max_size=rows - 1))]
        form = draw(st.sampled_from(DATES))
        cells = [value.strftime(form) for value in values]
    values, cells = list(values), list(cells)
    for row in [] if first else draw(st.sets(st.integers(3, rows - 1), max_size=3)):
        values[row], cells[row] = None, draw(st.sampled_from(["", " ", "?", "NA", "#N/A", "-"]))
    return values, cells


@st.composite
def saved_table(draw):
    names = draw(st.lists(st.sampled_from(NAMES), min_size=2, max_size=5, unique=True))
    rows, decimal = draw(st.integers(4, 15)), draw(st.sampled_from(".,"))
    columns = [draw(column(rows, decimal, i == 0)) for i in range(len(names))]
    padding = [""] * draw(st.integers(0, 2))
    stream = io.StringIO()
    writer = csv.writer(
        stream,
        delimiter=draw(st.sampled_from(",;\t|")),
        lineterminator="\n",
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    )
    writer.writerows(draw(st.sampled_from([[], [["Quarterly figures"], []]])))
    for row in [names, *zip(*(cells for _, cells in columns), strict=True)]:
        writer.writerow([*row, *padding])
    writer.writerows(draw(st.sampled_from([[], [[], []], [[], ["Source: our own survey"]]])))
    text = stream.getvalue().replace("\n", draw(st.sampled_from(["\n", "\r\n", "\r"])))
    content = text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    return content, {name: values for name, (values, _) in zip(names, columns, strict=True)}


@pytest.mark.filterwarnings("ignore:.*stands apart")
@settings(max_examples=100, suppress_health_check=list(HealthCheck))
@given(saved_table())
def test_any_dialect_reads_back_equal(read, saved):
    content, expected = saved
    assert read(content).frame.to_dict(as_series=False) == expected
