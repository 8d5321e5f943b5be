from datetime import datetime

import pytest

from densa.errors import DensaError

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
    assert read.notes == ["left out the weights of rows (line 9)"]


@pytest.mark.parametrize("row", ["1,sunny,1", "1,foggy,1,?", "x,sunny,1,?", "{9 1}", "1,NA,1,x"])
def test_a_bad_arff_row_is_refused_by_its_line(read, row):
    with pytest.raises(DensaError, match="line 8 "):
        read(ARFF + row)


def test_an_arff_date_may_have_a_zone(read):
    header = "@relation r\n@attribute t date 'yyyy-MM-dd HH:mmZ'\n@attribute x real\n@data\n"
    assert read(header + "'2021-03-25 14:05+0100',1\n").frame["t"][0] == datetime(
        2021, 3, 25, 13, 5
    )
