from datetime import date, timedelta

import polars as pl
import pytest

from densa.encoding.table import load_table


@pytest.fixture
def read(tmp_path):
    def read(name, cells, like=None):
        path = tmp_path / "table.csv"
        pl.DataFrame({name: cells, "x": [i % 7 / 2 for i in range(len(cells))]}).write_csv(path)
        return load_table(path, like=like)

    return read


def days_of(years):
    return [date(year, 1 + year % 12, 13 + year % 15) for year in years]


@pytest.mark.parametrize("spelling", ["%d/%m/%y", "%d-%b-%y", "%m/%d/%y"])
@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("joined", range(1935, 2006)),
        ("built", range(1920, 1961, 2)),
        ("sold", [1970, *range(2018, 2025)]),
        ("sold", range(1995, 2031)),
        ("maturity", range(2025, 2060)),
        ("DateOfBirth", range(1930, 1946)),
        ("dob", [1945, 1998, 2003]),
    ],
)
def test_two_digit_years_take_the_century_that_fits_their_column(read, name, years, spelling):
    days = days_of(years)
    cells = [f"{day:{spelling}}" for day in days]
    table = read(name, cells)
    assert table.frame[name].to_list() == days
    assert read(name, cells[:1], like=table.columns).frame[name].to_list() == days[:1]


def test_whole_years_show_the_century_of_the_others_and_of_later_files(read):
    days = days_of(range(1905, 1940))
    cells = [f"{day:%d/%m/%y}" if day.year % 2 else f"{day:%d/%m/%Y}" for day in days]
    assert read("day", cells).frame["day"].to_list() == days
    assert read("day", cells[:1], like=read("day", days).columns).frame["day"][0] == days[0]


@pytest.mark.parametrize("numbers_in_50", [2, 10, 25, 49])
def test_dates_that_lost_their_format_are_dates(read, numbers_in_50):
    numbers = range(38_000, 45_000, 7)
    days = [date(1899, 12, 30) + timedelta(number) for number in numbers]
    cells = [str(n if i % 50 < numbers_in_50 else days[i]) for i, n in enumerate(numbers)]
    assert read("start", cells).frame["start"].to_list() == days


@pytest.mark.filterwarnings("ignore:.*not a number")
def test_one_date_among_salaries_is_a_slip(read):
    cells = [*map(str, range(38_000, 45_000, 70)), "2024-03-25"]
    assert read("pay", cells).columns[0].kind == "number"


@pytest.mark.parametrize("hours", [[36, 12, 1], [*range(24)] * 40 + [30, 36]])
def test_times_with_a_few_past_a_day_are_durations(read, hours):
    table = read("took", [f"{hour}:30:00" for hour in hours])
    assert table.frame["took"].to_list() == [3600 * hour + 1800 for hour in hours]
