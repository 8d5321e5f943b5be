import shlex
from typing import NamedTuple

import numpy as np
import pytest

from densa.cli.app import main

SHOP_HEADER = """\
@relation shop
@attribute 'unit price' numeric
@attribute member {no,'of course'}
@attribute region {west,east,'far north',unused,NA}
@attribute opened date yyyy-MM-dd
@attribute fixed numeric
@attribute spend numeric
@attribute verdict {stays,'leaves, soon',dithers_for_a_long_time}
@data
"""


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def densa(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        return Result(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def shop(tmp_path):
    """shop.arff and later.arff: every kind of attribute, gaps anywhere, and weighted rows."""
    for name, rows, seed in (("shop", 80, 0), ("later", 30, 1)):
        random, lines = np.random.RandomState(seed), []
        for _ in range(rows):
            price, member, region = random.gamma(2, 5), random.randint(2), random.randint(4)
            spend = 3 * price + 20 * member - 8 * region + random.normal(0, 4)
            cells = [
                f"{price:.7f}",
                ["no", "'of course'"][member],
                ["west", "east", "'far north'", "NA"][region],
                str(np.datetime64("2020-01-01") + np.timedelta64(random.randint(900), "D")),
                "7",
                f"{spend:.2f}",
                ["'leaves, soon'", "dithers_for_a_long_time", "stays"][(spend > 15) + (spend > 35)],
            ]
            cells = ["?" if random.rand() < 0.08 else cell for cell in cells]
            weight = ["", "", ",{2.5}", ",{0.25}", "", ",{0}", ",{3}"][random.randint(7)]
            lines.append(",".join(cells) + weight + "\n")
        (tmp_path / f"{name}.arff").write_text(SHOP_HEADER + "".join(lines))
