"""No command writes over one of its inputs, or puts anything else in a model's place."""

import io
from pathlib import Path

import pytest

TABLE = "x,y\n" + "".join(f"{n % 17},{'' if n == 5 else n % 17 + n % 3 / 2}\n" for n in range(60))
QUICK = "--target y --hidden 2 --epochs 1"


@pytest.fixture
def files(densa):
    Path("table").write_text(TABLE)
    Path("in.csv").write_text(TABLE + "1,1\n")
    assert densa(f"train table {QUICK} --out m").status == 0
    Path("other").write_bytes(Path("m").read_bytes())
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("words", "piped"),
    [
        ("predict m - --out in.csv", "in.csv"),
        (f"fill - {QUICK} --out in.csv", "in.csv"),
        (f"train - {QUICK} --out table", "table"),
        (f"train in.csv --test - {QUICK} --report table", "table"),
        (f"search - {QUICK} --out table", "table"),
        ("evaluate m - --report table", "table"),
        ("inspect - --report table", "table"),
        ("trace m - --svg table", "table"),
        ("export m --out other", None),
        ("evaluate m table --report other", None),
        ("trace m table --svg other", None),
        (f"train table {QUICK} --report other", None),
    ],
)
def test_what_would_be_lost_is_refused(densa, files, monkeypatch, words, piped):
    if piped:
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(files[Path(piped)])))
    assert "would be lost" in densa(words).error
    assert {path: path.read_bytes() for path in Path().iterdir()} == files


def test_another_file_of_the_same_size_is_replaced(densa, files, monkeypatch):
    piped = files[Path("in.csv")].replace(b"1,1\n", b"2,2\n")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped)))
    assert densa("predict m - --out in.csv").status == 0
    assert len(Path("in.csv").read_text().splitlines()) == 1 + 61
