import csv
import errno
import io
import zipfile

import polars as pl
import pytest
from python_calamine import CalamineWorkbook

from densa.errors import DensaError
from densa.files.saving import check_writable, write_atomically
from densa.files.writing import csv_text, write_table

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


def test_a_full_disk_leaves_the_old_file_whole(tmp_path):
    def fill_disk(stream):
        stream.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "model.densa"
    path.write_bytes(b"old")
    with pytest.raises(DensaError, match="No space left"):
        write_atomically(path, fill_disk)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [(path.name, b"old")]


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "real").read_bytes() == b"new"


def test_a_path_that_would_fail_or_destroy_an_input_is_refused_first(tmp_path):
    data = tmp_path / "data.csv"
    data.write_text("a\n1\n")
    (tmp_path / "alias.csv").symlink_to(data)
    refused = {"alias.csv": "also an input", "no/out.csv": "no folder", "": "is a folder"}
    for name, cause in refused.items():
        with pytest.raises(DensaError, match=cause):
            check_writable(tmp_path / name, ["sample:wdbc", data])
    check_writable(tmp_path / "out.csv", [data])
    assert {file.name for file in tmp_path.iterdir()} == {"data.csv", "alias.csv"}
