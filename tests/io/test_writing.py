import csv
import io
import zipfile
from pathlib import Path

import polars as pl
import pytest
from python_calamine import CalamineWorkbook

from densa.errors import DensaError
from densa.io import writing
from densa.io.writing import csv_text, write_table

TEXTS = ["=SUM(A1)", "@cmd", "+A1", "007", "-1", "+", "http://a.example", None]
FRAME = pl.DataFrame({"=id": TEXTS, "p": [-0.5] * len(TEXTS)})


def test_text_stays_text_in_a_workbook(tmp_path):
    write_table([FRAME[:3], FRAME[3:]], tmp_path / "out.XLSX")
    rows = CalamineWorkbook.from_path(tmp_path / "out.XLSX").get_sheet_by_index(0).to_python()
    assert rows == [["=id", "p"], *([text or "", -0.5] for text in TEXTS)]
    with zipfile.ZipFile(tmp_path / "out.XLSX") as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")


def test_only_what_a_spreadsheet_would_run_is_marked_in_csv():
    first = [row[0] for row in csv.reader(io.StringIO("".join(csv_text([FRAME[:3], FRAME[3:]]))))]
    assert first == ["'=id", "'=SUM(A1)", "'@cmd", "'+A1", "007", "-1", "+", "http://a.example", ""]


def test_parquet_holds_the_frame_unchanged(tmp_path):
    write_table([FRAME[:3], FRAME[3:]], tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").equals(FRAME)


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(DensaError, match=r"\.csv, \.tsv, \.xlsx or \.parquet"):
        write_table([FRAME[:3], FRAME[3:]], tmp_path / "out.docx")


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.filterwarnings("error")
def test_a_full_disk_is_one_error_in_every_format(tmp_path, name):
    (tmp_path / name).symlink_to("/dev/full")
    with pytest.raises(DensaError, match=rf"{name}: No space left on device\.$"):
        write_table([pl.DataFrame({"n": range(5000)})], tmp_path / name)


@pytest.mark.parametrize(
    ("cells", "encoding"),
    [(["a", "b"], "ascii"), (["é", "ł"], "utf-8-sig"), (["a long cell", "é", "b"], "utf-8-sig")],
)
def test_csv_is_marked_as_utf_8_unless_it_is_ascii(tmp_path, monkeypatch, cells, encoding):
    monkeypatch.setattr(writing, "_CHUNK_BYTES", 4)
    write_table([pl.DataFrame({"id": [cell]}) for cell in cells], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == "\n".join(["id", *cells, ""]).encode(encoding)


def test_a_workbook_cuts_no_text_and_rounds_no_whole_number(tmp_path):
    write_table([pl.DataFrame({"text": "x" * 32_767, "id": 2**53 + 1})], tmp_path / "out.xlsx")
    rows = CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0).to_python()
    assert rows[1] == ["x" * 32_767, str(2**53 + 1)]
    for columns in ({"text": "x" * 32_768}, {"x" * 32_768: 1}):
        with pytest.raises(DensaError, match="32,767 characters"):
            write_table([pl.DataFrame(columns)], tmp_path / "out.xlsx")


def test_a_workbook_may_be_larger_than_a_plain_zip_file(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    write_table([FRAME], tmp_path / "out.xlsx")
    assert CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0).height == 9


@pytest.mark.parametrize("cell", ["text", 7, 2**53 + 1])
def test_a_workbook_takes_a_column_named_like_a_pattern(tmp_path, cell):
    write_table([pl.DataFrame({"^x.*$": cell})], tmp_path / "out.xlsx")
    rows = CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0).to_python()
    assert rows == [["^x.*$"], [cell if cell == 7 else str(cell)]]


def test_a_negative_amount_is_not_marked_as_text():
    amounts = ["-$133.00", "-1.200,50 €", "-R$ 5", "-EUR 5", "-12 kg", "-3°C", "-0:30:00", "--"]
    formulas = ["-$A$1", "-1+A1", "-2+3+cmd|' /C calc'!A0", "-SUM(1)", "-1-1"]
    marked = writing.escaped(pl.Series(amounts + formulas)).to_list()
    assert marked == amounts + [f"'{text}" for text in formulas]
