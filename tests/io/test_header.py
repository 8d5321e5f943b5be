"""Rows that describe the columns or annotate the table are left out, and no row of data is."""

import csv
import io
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densa.findings import muted
from densa.io.raw_table import ByteSource, FileOptions
from densa.io.reading import open_file


def raw(rows, expected=None):
    """The names, the lines of the rows that are kept, and the notes."""
    stream = io.StringIO()
    csv.writer(stream).writerows(row.split("|") if isinstance(row, str) else row for row in rows)
    options = FileOptions(separator=",", expected=expected)
    with muted() as findings:
        table = open_file(ByteSource("table", stream.getvalue().encode()), options)
        lines = [line for block in table.blocks({}) for line in block.lines.tolist()]
        table.tell_of_rows()
    return table.header, lines, [str(own) for own in findings if own.level == "note"]


CELLS = {
    "i": lambda row, draw: str(4100 + row * 7),
    "n": lambda row, draw: f"{draw.uniform(0, 90):.1f}",
    "d": lambda row, draw: f"2023-05-{draw.randint(1, 28):02} 09:30",
    "c": lambda row, draw: draw.choice(["Yes", "No"]),
    "k": lambda row, draw: draw.choice(["Green", "Black", "Mint", ""]),
    "s": lambda row, draw: f"S{row:03}",
    "w": lambda row, draw: "".join(draw.choices("bdfgoua", k=7)).title(),
    "T": lambda row, draw: "Tram" * (row % 2 == 0),
    "B": lambda row, draw: "Bus" * (row % 3 == 0),
}


def data(kinds, count, seed=0):
    """A column for each letter of `kinds`."""
    draw = random.Random(seed)
    return [[CELLS[kind](row, draw) for kind in kinds] for row in range(count)]


DESCRIBED = {
    "questions and ids": (
        "dwnc",
        "StartDate|ResponseId|Q1|Q2",
        "Start Date|Response ID|How old are you?|Do you cycle?",
        '{"ImportId":"startDate"}|{"ImportId":"id"}|{"ImportId":"QID1"}|{"ImportId":"QID2"}',
    ),
    "names again": ("dnnc", "V1|Lat|Long|Q2|", "Start|Lat|Long|A question.|"),
    "questions over words": ("cck", "Q1|Q2|Q3", "Do you cycle?|Do you swim?|Which tea is best?"),
    "responses": ("icck", "id|Cycle|Swim|Tea", "|Response|Response|Response"),
    "one response": ("ic", "id|Cycle", "|Response"),
    "open responses": ("icw", "id|Cycle|Why", "|Response|Open-Ended Response"),
    "types": ("wnc", "name|size|sold", "string|float|bool"),
    "types and roles": ("wnnc", "a|b|c|d", "string|continuous|continuous|discrete", "meta|||class"),
    "one role": ("nnc", "a|b|y", "continuous|continuous|discrete", "||class"),
    "types and levels": ("nnw", "a|b|y", "continuous|continuous|one two three", "||class"),
    "types of words": ("cck", "a|b|c", "discrete|discrete|discrete"),
    "tags": ("wnc", "Place|People|Open", "#adm1+name|#affected|#status"),
    "a logger": ("dinn", "TIMESTAMP|RECORD|Air|Wind", "TS|RN|Deg C|meters/second", "||Avg|Smp"),
    "a unit of one": ("dnnnnn", "t|a|b|c|d|e", "UTC|degrees_north|m s-1|hPa|1|W m-2"),
    "labels of codes": ("swnn", "GEO|NAME|B1E|B1M", "Geography|Area Name|Estimate|Margin of Error"),
    "units with a scale": ("wnnn", "land|wheat|rye|area", "name|1,000 t|1000 t|100 ha"),
    "a template": ("swnn", "sku|name|price|stock", "Required|Required|Optional|Optional"),
    "another language": ("wnnc", "name|age|pay|left", "氏名|年齢|給与|退職"),
}
JOINED = {
    "tick boxes": (
        ("icTBc", "id|Cycle?|Travel?||Swim?", "|Response|Tram|Bus|Response"),
        "id|Cycle?|Tram|Bus|Swim?",
    ),
    "ranks": (
        ("icnnn", "id|Cycle?|Rank these||", "|Response|Tea|Milk|Juice"),
        "id|Cycle?|Tea|Milk|Juice",
    ),
    "halves": (("wcnn", "name|sold||", "||height|weight"), "name|sold|height|weight"),
    "shared names": (
        ("wnnnn", "Town|Sales||Cost|", "|Q1|Q2|Q1|Q2"),
        "Town|Sales Q1|Sales Q2|Cost Q1|Cost Q2",
    ),
    "shared years": (
        ("wnnnn", "Town|Sales||Cost|", "|2019|2020|2019|2020"),
        "Town|Sales 2019|Sales 2020|Cost 2019|Cost 2020",
    ),
    "an index named like a type": (
        ("dnnn", "Price|Close|High|Low", "Ticker|ABC|ABC|ABC", "Date|||"),
        "Date|Close|High|Low",
    ),
    "pandas' levels": (
        ("wnnnn", "|pay|pay|age|age", "|mean|sum|mean|sum", "town||||"),
        "town|pay mean|pay sum|age mean|age sum",
    ),
}


@pytest.mark.parametrize("count", [2, 12, 60])
@pytest.mark.parametrize("form", DESCRIBED)
def test_rows_that_describe_columns_are_left_out_by_their_lines(form, count):
    kinds, names, *others = DESCRIBED[form]
    header, lines, notes = raw([names, *others, *data(kinds, count)])
    assert header == names.split("|")[: len(kinds)]
    assert lines == list(range(len(others) + 2, len(others) + 2 + count))
    assert all(str(line) in "".join(notes) for line in range(2, lines[0]))


@pytest.mark.parametrize("count", [4, 60])
@pytest.mark.parametrize("form", JOINED)
def test_a_name_comes_from_the_rows_that_give_it(form, count):
    (kinds, *rows), names = JOINED[form]
    for expected in (None, tuple(names.split("|"))):
        header, lines, _ = raw([*rows, *data(kinds, count)], expected)
        assert (header, len(lines)) == (names.split("|"), count)


def test_a_row_of_new_words_is_left_out_if_they_are_phrases_and_else_told_of():
    answers = [["Agree", "Neither agree nor disagree", "Disagree"][row % 3] for row in range(62)]
    rows = [answers[row : row + 3] for row in range(60)]
    _, lines, _ = raw(["Q1|Q2|Q3", "I enjoy my work|I am paid fairly|I will stay", *rows])
    assert lines[0] == 3
    _, lines, notes = raw(["Q1|Q2|Q3", "Work|Pay|Future", *rows])
    assert (lines[0], notes) == (2, ["kept line 2, though it is unlike all below it"])
    assert raw(["Q1|Q2|Q3", "Work|Agree|Future", *rows])[2] == []


def test_names_may_stand_under_rows_that_are_marked_with_a_hash():
    marked = ["#Patient|Age|Smokes", "#STRING|NUMBER|STRING", "#1|1|1"]
    header, lines, notes = raw([*marked, "ID|AGE|SMOKER", *data("snc", 20)])
    assert (header, lines) == (["ID", "AGE", "SMOKER"], list(range(5, 25)))
    assert "lines 1, 2, 3" in notes[0]


def test_ranks_with_a_hash_are_data():
    rows = [[f"#{rank}", *row] for rank, row in enumerate(data("wn", 20), 1)]
    header, lines, _ = raw(["#|team|points", *rows, "Source:|the league|last week"])
    assert (header, lines[:20]) == (["#", "team", "points"], list(range(2, 22)))


def test_a_wider_row_above_the_names_adds_no_columns():
    rows = ["TOA5|Hill|CR1000|123|Std.32|met.CR1|99|Hourly", "TIME|Air|Wind", "TS|Deg C|m/s"]
    assert raw([*rows, *data("dnn", 20)])[:2] == (["TIME", "Air", "Wind"], list(range(4, 24)))


def test_a_model_that_knows_the_lower_names_finds_them():
    (kinds, *rows), _ = JOINED["shared names"]
    header, *_ = raw([*rows, *data(kinds, 9)], expected=("Town", "Q1", "Q2", "Q1_2", "Q2_2"))
    assert header == ["Town", "Q1", "Q2", "Q1", "Q2"]


@pytest.mark.parametrize("count", [1, 12, 60])
@pytest.mark.parametrize(
    ("kinds", "row"),
    [
        ("wnn", "Alice|withdrew|withdrew"),
        ("wnn", "Alice|unknown|pending"),
        ("wnn", "Alice|forty|two"),
        ("wnn", "Autauga|(D)|(D)"),
        ("wnn", "Well|<0.5|<LOD"),
        ("wnn", "Alice|-|-"),
        ("wnnn", "Alice|170 cm|65 kg|12 s"),
        ("wnnn", "Alice|DNF|DNS|DSQ"),
        ("wnnn", "Well|BDL|BDL|trace"),
        ("wc", "Why is the app so slow?|Maybe"),
        ("snn", "S999|broken|offline"),
        ("innn", "7|broken|offline|stuck"),
        ("icck", "7|Maybe|Maybe|Maybe"),
        ("cck", "Maybe|Maybe|Maybe"),
        ("cck", "Perhaps|Never|White"),
        ("icck", "|Prefer not to say|Prefer not to say|Prefer not to say"),
        ("icck", "|Maybe|Yes|White"),
        ("knnc", "White|||Maybe"),
        ("knn", "White|broken|"),
        ("wwc", "Target|Who knows what it is?|Yes"),
        ("ww", "The Lord of the Rings|John Ronald Reuel Tolkien"),
        ("nnn", "|2019|2020"),
    ],
)
def test_an_odd_first_row_is_data(kinds, row, count):
    names = [f"col{letter}" for letter in "abcd"[: len(kinds)]]
    assert raw([names, row, *data(kinds, count)])[:2] == (names, list(range(2, count + 3)))


ODD = ["", "NA", "?", "unknown", "n.d.", "<5", "Refused", "Other", "other (see below)", "Maybe"]


@settings(max_examples=100, deadline=None)
@given(
    kinds=st.text("ndckswTB", min_size=1, max_size=6),
    key=st.sampled_from("idns"),
    count=st.sampled_from([3, 8, 30, 120]),
    seed=st.integers(0, 99),
    odd=st.lists(st.tuples(st.sampled_from([0, 1, -1]), st.integers(1, 6), st.sampled_from(ODD))),
    described=st.booleans(),
)
def test_every_row_of_data_is_kept_however_odd_its_cells(kinds, key, count, seed, odd, described):
    rows, names = data(key + kinds, count, seed), [f"Q{i}" for i in range(len(kinds) + 1)]
    for row, column, cell in odd:
        rows[row][min(column, len(kinds))] = cell
    top = [names] + [[f'{{"ImportId":"{name}"}}' for name in names]] * described
    header, lines, _ = raw(top + rows)
    assert set(lines) >= set(range(len(top) + 1, len(top) + count + 1))
    assert header == names


@pytest.mark.parametrize(
    "years", [range(1990, 2015), range(2024, 2019, -1), [1960, 1990, 2000, 2005], [2019, 2020]]
)
def test_years_are_names_though_a_row_below_is_in_order_too(years):
    rows = data("w" + "n" * len(years), 30)
    rows[3][1:] = [str(3000 + 10 * i) for i in range(len(years))]
    names = ["Country", *map(str, years)]
    assert raw([names, *rows])[:2] == (names, list(range(2, 32)))


@pytest.mark.parametrize("periods", ["2019/20|2020/21", "2019-2020|2020-2021", "Jan-21|Feb-21"])
def test_periods_are_names_over_numbers_and_data_over_periods(periods):
    names = ["Store", *periods.split("|")]
    assert raw([names, *data("wnn", 30)])[:2] == (names, list(range(2, 32)))
    assert raw([[word, *names[1:]] for (word,) in data("w", 9)])[1] == list(range(1, 10))


def test_rows_of_years_are_data():
    rows = [[word, 1900 + i, 1930 + i, 1980 + i] for i, (word,) in enumerate(data("w", 9))]
    assert raw(rows)[1] == list(range(1, 10))


NOTE = "figure is from an earlier year, or covers only part of the area."
FOOTERS = {
    "under each language": [
        row
        for at in range(3)
        for row in [
            [],
            [""] * at + ["NOTES"],
            *([""] * at + [f"{i} The {NOTE}"] for i in range(60)),
        ]
    ],
    "side by side": [[f"{word} {i} {NOTE}" for word in ("The", "Le", "El", "O")] for i in range(9)],
    "numbered": [["Footnotes"], *([i, f"The {i}th {NOTE}"] for i in range(1, 40))],
}


@pytest.mark.parametrize("count", [12, 200])
@pytest.mark.parametrize("form", FOOTERS)
def test_long_footnotes_are_left_out(form, count):
    notes = [(row + [""] * 6)[:6] for row in FOOTERS[form]]
    _, lines, [note] = raw(["a|b|c|d|e|f", *data("wwwnnn", count), *notes])
    assert lines == list(range(2, count + 2))
    assert note.startswith("left out notes under the table")


@pytest.mark.parametrize(
    "last",
    [["West Bank and Gaza||||"], ["Isle of Man|Yes|||"], ["Sounds of the sea||||"] * 60],
    ids=range(3),
)
def test_a_long_name_with_no_figures_is_no_footnote(last):
    rows = [*data("wcnnn", 20), "Afghanistan||||", "Angola|No|||", *data("wcnnn", 20, 1), *last]
    assert len(raw(["a|b|c|d|e", *rows])[1]) == len(rows)


@pytest.mark.parametrize("flags", ["|||class", "m|i||c", "|||"])
@pytest.mark.parametrize("types", ["c|d|0 1|d", "continuous|male female|discrete|d"])
def test_the_types_and_flags_of_orange_are_no_data(types, flags):
    rows = [f"{20 + i}|{['male', 'female'][i % 2]}|{i // 2 % 2}|{i // 3 % 2}" for i in range(30)]
    header, lines, _ = raw(["age|sex|smokes|ill", types, flags, *rows])
    assert (header, lines) == (["age", "sex", "smokes", "ill"], list(range(4, 34)))


def test_letters_that_orange_uses_are_data_where_they_come_again():
    rows = [f"{'cd'[i % 2]}|{'sc'[i // 2 % 2]}|{'dc'[i // 3 % 2]}" for i in range(30)]
    assert raw(["cap|stem|gill", "c|s|d", "c|c|c", *rows])[1] == list(range(2, 34))
