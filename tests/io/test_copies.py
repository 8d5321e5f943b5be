"""The copy of a text file, as the csv module reads it, differs only by the edits."""

import csv
import io

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from densa.io.copies import file_copy
from densa.io.edits import Edits
from densa.io.raw_table import ByteSource, FileOptions
from densa.io.reading import open_file

TEXT = st.text('aé ,;\t"\n\u2028', max_size=5).map("x{}".format)


def copied(text, position, rows, added, **options):
    raw = open_file(ByteSource("t.csv", text.encode()), FileOptions(**options))
    [block] = raw.blocks({})
    copy = file_copy(raw, block.cells, block.lines, position, "out.csv")
    sevens, columns = np.full(len(rows), 7.0), pl.DataFrame({"why": added})
    examples = np.zeros(len(rows), int)
    edits = Edits(raw.header, np.array(rows), examples, sevens, sevens, "{:g}".format, ".", columns)
    copy.write(edits, stream := io.BytesIO())
    return stream.getvalue().decode()


@given(
    cells=st.lists(st.tuples(TEXT, st.booleans(), TEXT), min_size=1, max_size=6),
    separator=st.sampled_from(",;|"),
    end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    position=st.integers(0, 3),
)
def test_only_the_blanks_and_the_new_column_differ(cells, separator, end, quoting, position):
    table = [["n", "a", "b"], *([str(n), "x", "x"] for n in range(12))]
    table += [[str(n), a, b] for n, (a, _, b) in enumerate(cells, 12)] + [["99", "x", "x"]]
    rows = [12 + i for i, (_, is_blank, _) in enumerate(cells) if is_blank] + [len(table) - 2]
    added = [table[row + 1][2] for row in rows]
    for row, record in enumerate(table, -1):
        record.insert(position, "y" if row < 0 else "" if row in rows else "3")
    dialect, stream = {"delimiter": separator, "lineterminator": end}, io.StringIO()
    csv.writer(stream, quoting=quoting, **dialect).writerows(table)
    text = copied(stream.getvalue(), position, rows, added, separator=separator, encoding="utf-8")
    why = {-1: "why"} | dict(zip(rows, added, strict=True))
    for row, record in enumerate(table, -1):
        record[position] = record[position] or "7"
        record.append(why.get(row, ""))
    assert list(csv.reader(io.StringIO(text, newline=""), **dialect)) == table


def test_short_rows_are_padded_up_to_the_new_column():
    text = copied("a,b,y\n1,2,3\n4,5\n\n6,7,8\n9,10", 2, [3], ["-x"])
    assert text == "a,b,y,why\n1,2,3,\n4,5,,\n\n6,7,8,\n9,10,7,'-x"


def test_a_header_that_r_wrote_stays_one_name_short():
    text = copied('"a"\t"y"\n"p"\t1\t2\n"q"\t3\tNA\n"r"\t5\t6\n', 2, [1], ["w"])
    assert text == '"a"\t"y"\twhy\n"p"\t1\t2\t\n"q"\t3\t7\tw\n"r"\t5\t6\t\n'


def test_a_stray_quote_among_tabs_swallows_no_row():
    text = copied('a\tb\ty\n1\tx\t2\n3\t"big\t\n4\tx\t5\n6\t5"\t8\n', 2, [1], ["w"])
    assert text == 'a\tb\ty\twhy\n1\tx\t2\t\n3\t"big\t7\tw\n4\tx\t5\t\n6\t5"\t8\t\n'


def test_a_table_with_no_header_gets_none():
    assert copied("1,2\n3,?\n5,6\n", 1, [1], ["w"]) == "1,2,\n3,7,w\n5,6,\n"
