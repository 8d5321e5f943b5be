import gzip
import io
import random
import sys

import pytest

from densa.encoding.table import load_table
from densa.errors import DensaError, DensaWarning
from densa.io import delimited

pytestmark = pytest.mark.filterwarnings("error")

HEADER = "town,height,weight,sold"
ROWS = [
    (["Köln", "Lyon", "Oslo"][i % 3], 1.5 + i / 8, 60.0 + i * 7 % 11, ["yes", "no"][i % 2])
    for i in range(24)
]
LINES = [f"{town},{height},{weight:g},{sold}" for town, height, weight, sold in ROWS]
BODY = "\n".join(LINES) + "\n"
CLEAN = f"{HEADER}\n{BODY}"


def with_line(line, at=5):
    return "\n".join([HEADER, *LINES[:at], line, *LINES[at:]]) + "\n"


SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   "),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "tabs that line up": CLEAN.replace(",", "\t").replace("Lyon\t", "Lyon\t\t"),
    "space after comma": CLEAN.replace(",", ", "),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "quoted after a space": '"' + CLEAN.replace(",", '", "').replace("\n", '"\n"')[:-1],
    "single quotes": "'" + CLEAN.replace(",", "','").replace("\n", "'\n'")[:-1],
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN[:-1],
    "DOS end mark": CLEAN + "\x1a",
    "UTF-8 mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 big end first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Sales by town\n\n" + CLEAN,
    "title with commas": "Sales by town, region, and year\n" + CLEAN,
    "padded title": "Sales by town,,,\n,,,\n" + CLEAN,
    "export details": "Report:,Sales\nExported,2024-03-01\nRows,24\n\n" + CLEAN,
    "comments": "# made by hand, with care\n# version 2\n" + with_line("# checked to here"),
    "commented header": "# " + CLEAN,
    "commented header with spaces": "# " + CLEAN.replace(",", " "),
    "code fence": f"```csv\n{CLEAN}```\n",
    "group headings": "Place,Body,,Outcome\n" + CLEAN,
    "repeated group headings": "Place,Body,Body,Outcome\n" + CLEAN,
    "units": f"{HEADER}\n,m,kg,\n{BODY}",
    "bracketed units": f"{HEADER}\n[name],[m],[kg],[y/n]\n{BODY}",
    "dashes for units": f"{HEADER}\n,-,-,\n{BODY}",
    "Markdown": "|" + f"{HEADER}\n---,--:,--:,---\n{BODY}".replace(",", "|").replace("\n", "|\n|"),
    "named totals": CLEAN + "Total of all towns,1,2,\n",
    "totals named last": CLEAN + ",1,2,Total\n",
    "totals in another language": CLEAN + f"Yhteensä,70.5,{sum(row[2] for row in ROWS)},\n",
    "spaces and a tab": CLEAN.replace(",", "   ")
    .replace("   sold", "\tsold")
    .replace("   yes", "\tyes")
    .replace("   no", "\tno"),
    "descriptions": f"{HEADER}\nWhere sold,How tall,How heavy,Was it sold\n{BODY}",
    "totals": CLEAN + "Total,70.5,1560,\n",
    "totals and mean": CLEAN + "\nGrand Total,70.5,1560,\nAverage,2.9,65,\n",
    "totals with no label": CLEAN + f",70.5,{sum(row[2] for row in ROWS)},\n",
    "source note": CLEAN + "Source: the town halls, 2024\n",
    "padded notes": CLEAN + ",,,\nNotes,,,\n* figures are provisional,,,\n",
    "long note": CLEAN + "\nNote: Köln, Lyon, Oslo, Rome, Bern, and others\n",
    "row count": CLEAN + "(24 rows)\n",
    "empty rows": with_line(",,,") + "\n \n,,,\n",
    "line of spaces": with_line("   "),
    "header again": with_line(HEADER),
    "empty columns at the end": CLEAN.replace("\n", ",,\n"),
    "empty column at the start": "," + CLEAN.replace("\n", "\n,")[:-1],
    "separator after the header only": f"{HEADER},\n{BODY}",
    "separator after the rows only": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "padded names": f" town , height,weight ,sold\n{BODY}",
    "psql": f"{HEADER}\n-----+---+---+---\n{BODY}(24 rows)\n".replace(",", " | "),
    "MySQL's box": "\n".join(
        line if line[0] in "+2" else f"| {line.replace(',', ' | ')} |"
        for line in ["+---+---+", HEADER, "+---+---+", *LINES, "+---+---+", "24 rows in set"]
    ),
    "SQL*Plus": f"{HEADER}\n----,---,---,-\n{BODY}\n".replace(",", "  ") + "24 rows selected.\n",
    "carets": CLEAN.replace(",", "^"),
    "double colons": CLEAN.replace(",", "::"),
    "each line quoted whole": "".join(f'"{line}"\n' for line in [HEADER, *LINES]),
    "text formulas": CLEAN.replace("Lyon", '="Lyon"').replace(",60,", ',="60",'),
    "hundreds of comments": "# a line of the licence, and more\n" * 400 + CLEAN,
    "pandas' two levels": f"Field,height,weight,sold\nSite,Ay,Bee,Bee\ntown,,,\n{BODY}",
    "placeholders above the names": "X1,X2,X3,Y\n" + CLEAN,
    "names in two rows": f"town,Body,,sold\n,height,weight,\n{BODY}",
    "a summary below": CLEAN + "\nSummary\ntown,mean\nLyon,2.9\nOslo,3.1\n",
    "totals on top": with_line(f"Total,70.5,{sum(row[2] for row in ROWS)},", 0),
    "subtotals": with_line(f"First total,8.75,{sum(row[2] for row in ROWS[:5])},"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_saved_file_reads_as_the_clean_one(read, form):
    table = read(SAME[form])
    assert table.frame.columns == HEADER.split(",")
    assert table.frame.rows() == ROWS


@pytest.mark.parametrize("form", SAME)
def test_a_saved_file_reads_the_same_by_a_models_columns(read, form):
    assert read(SAME[form], like=read(CLEAN).columns).frame.rows() == ROWS


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("totals", "left out a row of totals (line 26)"),
        ("units", "left out a row of units (line 2)"),
        ("source note", "left out notes under the table (line 26)"),
        ("title", "left out what stands above the table (line 1)"),
    ],
)
def test_what_is_left_out_is_reported(read, form, note):
    read(SAME[form])
    assert read.notes == [note]


@pytest.mark.parametrize("text", [BODY, "Sales by town\n" + BODY, BODY.replace(",", " ")])
def test_a_file_with_no_header_loses_no_row(read, text):
    table = read(text)
    assert table.frame.columns == ["column_1", "column_2", "column_3", "column_4"]
    assert table.frame.rows() == ROWS


def test_a_table_of_words_is_told_from_its_header(read):
    body = "".join(f"{row[0]},{row[3]}\n" for row in ROWS)
    assert read(body).frame.height == 24
    assert read("".join(f"{'ab'[i % 2]},p{i},q{i}\n" for i in range(24))).frame.height == 24
    assert read("town,sold\n" + body).frame.columns == ["town", "sold"]
    assert read("Sales\n\ntown,sold\n" + body).frame.shape == (24, 2)


@pytest.mark.parametrize("header", ["town,2019,2020,sold", "0,1,2,3", "town,1,2,sold"])
def test_numbers_can_be_names(read, header):
    table = read(f"{header}\n{BODY}")
    assert table.frame.columns == header.split(",")
    assert table.frame.rows() == ROWS


def test_the_options_overrule_the_guess_at_a_header(read):
    assert read("7,3\n1,2\n5,4\n", header=True).frame.columns == ["7", "3"]
    assert read("a,b\nc,d\ne,f\n", header=False).frame.height == 3
    assert read("a:b\n1:2\n3:4\n", separator=":").frame.rows() == [(1, 2), (3, 4)]


@pytest.mark.parametrize("row", ["Oslo,,,", "Rome,,,no", ",,61,", "Average,1.5,60,no", "#1,1,2,no"])
@pytest.mark.parametrize("at", [0, 24])
def test_a_sparse_or_odd_row_is_still_a_row(read, row, at):
    assert read(with_line(row, at)).frame.height == 25


def test_a_first_row_of_stray_words_is_not_dropped(read):
    with pytest.warns(DensaWarning, match="unknown"):
        assert read(with_line("Oslo,unknown,unknown,no", 0)).frame.height == 25


@pytest.mark.parametrize(
    "header", ['"",' + HEADER, "," + HEADER, '"town","height","weight","sold"']
)
def test_row_names_from_r_and_pandas_are_identifiers(read, header):
    table = read(header + "\n" + "".join(f'"{i}",{line}\n' for i, line in enumerate(LINES, 1)))
    assert [c.name for c in table.columns if c.kind == "identifier"] == ["column_1"]
    assert table.frame.select(HEADER.split(",")).rows() == ROWS


def test_a_label_with_no_name_above_it_is_a_column(read):
    table = read("a,b,c\n" + "SKY,1.5,2.5,3\nPATH,0.5,3.5,4\n" * 3)
    assert table.frame.rows(named=True)[1] == {"column_1": "PATH", "a": 0.5, "b": 3.5, "c": 4}


@pytest.mark.parametrize("layout", ["{}  {}  {}", "{:<8} {:>12} {}"])
def test_aligned_cells_may_hold_spaces(read, layout):
    rows = [("New York", 1.5, "no"), ("Oslo", 12.25, "not yet"), ("Rome", 3, "no")] * 3
    table = read("\n".join(layout.format(*row) for row in [("town", "body height", "sold"), *rows]))
    assert (table.frame.columns, table.frame.rows()) == (["town", "body height", "sold"], rows)


def test_a_blank_in_aligned_columns_does_not_shift_the_cells_after_it(read):
    assert read("  a   b   c\n1.5 2.5 3.5\n4.5     6.5\n7.5 8.5 9.5\n").frame["b"][1] is None


def test_prose_above_numbers_in_columns_is_no_header(read):
    table = read("Variables in order:\nCRIM per capita crime rate\n\n" + BODY.replace(",", " "))
    assert (table.frame.columns[0], table.frame.rows()) == ("column_1", ROWS)


def test_a_row_that_is_only_called_total_is_kept(read):
    assert read(with_line("Total Recall,1,2,no")).frame.height == 25


def test_an_open_quote_between_tabs_is_text(read):
    text = CLEAN.replace(",", "\t").replace("Lyon", '"Lyon').replace("Oslo", 'Oslo"')
    assert read(text).frame["town"].to_list() == ["Köln", '"Lyon', 'Oslo"'] * 8
    assert read(text + 'Rome\t1\t2\t"no\n').frame.row(24) == ("Rome", 1, 2, '"no')


def test_repeated_names_are_numbered(read):
    assert read("x,x,x_2,x\n1,2,3,4\n5,6,7,9\n").frame.columns == ["x", "x_3", "x_2", "x_4"]


@pytest.mark.parametrize(
    ("written", "cell"),
    [
        ('"two\nlines"', "two\nlines"),
        ('"a, ""b"""', 'a, "b"'),
        ('5" pipe', '5" pipe'),
        (r'"a \"b\", c"', 'a "b", c'),
    ],
)
@pytest.mark.parametrize("separator", ",\t")
def test_quotes_and_line_breaks_stay_in_their_cell(read, written, cell, separator):
    text = with_line("CELL,1,2,no").replace(",", separator).replace("CELL", written)
    assert read(text).frame.row(5) == (cell, 1, 2, "no")


def test_a_very_long_cell_is_read(read):
    assert len(read(with_line("x" * 200_000 + ",1,2,no")).frame["town"][5]) == 200_000


def test_a_short_row_does_not_make_decimal_commas_separate(read):
    with pytest.warns(DensaWarning, match="line 6 "):
        assert read("1,5;2,5;1\n" * 5 + "3,5;4,5\n").frame.row(5) == (3.5, 4.5, None)


def test_a_long_row_is_refused_by_its_line(read):
    text = with_line("Rome,1,5,60,no").replace("Köln", '"Kö\nln"', 1)
    with pytest.raises(DensaError, match=r"line 8 of .* has 5 cells, not 4"):
        read(text)


@pytest.mark.parametrize("at", [0, 5, 24])
def test_a_short_row_is_kept_and_reported_by_its_line(read, at):
    with pytest.warns(DensaWarning, match=rf"line {at + 2} of .* has 2 cells, not 4"):
        assert read(with_line("Rome,1.5", at)).frame.row(at) == ("Rome", 1.5, None, None)


def test_unquoted_decimal_commas_are_not_taken_for_row_names(read):
    with pytest.raises(DensaError, match="line 2"):
        read("id,price\n1,2,5\n2,3,5\n3,4,25\n")


def test_a_quote_that_never_closes_swallows_no_rows(read):
    with pytest.raises(DensaError, match=r"line 7 of .* opens a quote"):
        read(with_line('Rome,1,2,"no'))


def test_standard_input_is_read(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert load_table("-").frame.rows() == ROWS


def test_another_encoding_is_named_by_its_option(read):
    text = CLEAN.replace("Oslo", "Осло").replace("ö", "o")
    assert read(text.encode("cp1251"), encoding="cp1251").frame["town"][2] == "Осло"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (" \n,,\n", "is empty"),
        (HEADER, "header but no rows"),
        (HEADER + "\n,,,\n", "header but no rows"),
        (random.Random(0).randbytes(5000), "binary"),
        (bytes(5000), "is empty|binary"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(128)), "binary"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "cannot read"),
        (b"PK\x03\x04 and no more", "damaged workbook"),
        (b"PAR1\x15 and no more", "damaged or unfinished Parquet"),
        ("<html><table>", "HTML"),
        (with_line("Rome,inf,2,no"), r'"height" is infinity in line 7'),
        ("x," * 100_000 + "y\n", "100,001 columns"),
        ("x " * 100_000 + "y\n", "100,001 columns"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_gets_its_cause(read, content, cause):
    with pytest.raises(DensaError, match=cause):
        read(content)


def test_a_path_that_is_no_file_is_named(tmp_path):
    with pytest.raises(DensaError, match="is a folder"):
        load_table(tmp_path)
    with pytest.raises(DensaError, match="no file"):
        load_table(tmp_path / "absent.csv")


class TestManyBlocks:
    ROWS = 30_000

    @pytest.fixture(autouse=True)
    def small_blocks(self, monkeypatch):
        monkeypatch.setattr(delimited, "BLOCK_SIZE", 20_000)

    def text(self, last, row="{i:06},{x},{n},a{n}"):
        lines = [row.format(i=i, x=i / 4, n=i % 7) for i in range(self.ROWS)]
        return "\n".join(["id,x,n,kind", *lines[:20_000], last, *lines[20_000:]]) + "\n"

    def test_every_row_arrives_in_order(self, read):
        table = read(self.text("") + "Total,1,2,\n")
        assert table.frame["x"].to_list() == [i / 4 for i in range(self.ROWS)]
        assert table.frame["id"][7] == "000007"
        assert read.notes == ["left out a row of totals (line 30003)"]

    def test_a_late_stray_word_is_named_with_its_line(self, read):
        with pytest.warns(DensaWarning, match=r'"x" has 1 cell .*line 20002: "n.d."'):
            assert read(self.text("9,n.d.,NA,a1")).frame.row(20_000) == ("9", None, None, "a1")

    def test_a_late_fraction_among_whole_numbers_is_kept(self, read):
        assert read(self.text("9,1,2.5,a1")).frame["n"][20_000] == 2.5

    def test_a_late_short_row_is_reported(self, read):
        with pytest.warns(DensaWarning, match="line 20002 .* 3 cells, not 4"):
            read(self.text("9,1,2"))

    def test_a_late_decimal_comma_is_read(self, read):
        assert read(self.text('9,1,"2,5",a1')).frame["n"][20_000] == 2.5

    def test_late_thousands_points_are_not_taken_for_decimals(self, read):
        text = "count;share\n" + "7;0,5\n" * self.ROWS + "1.234;0,5\n" + "7;0,5\n" * self.ROWS
        assert read(text).frame["count"].max() == 1234

    def test_a_late_byte_names_the_encoding(self, read):
        assert read(self.text("9,1,2,é").encode("cp1252")).frame["kind"][20_000] == "é"

    def test_line_breaks_in_quotes_may_straddle_blocks(self, read):
        text = self.text("1,2,3,4,5", row='{i},{x},{n},"a\n\n{n}"')
        with pytest.raises(DensaError, match="line 60002 "):
            read(text)
        assert read(text.replace("1,2,3,4,5", "")).frame.height == self.ROWS
