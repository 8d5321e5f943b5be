import errno
import os
from pathlib import Path

import pytest

from densa.errors import DensaError
from densa.io.files import MODEL, check_writable, write_atomically


def test_a_full_disk_leaves_the_old_file_whole(tmp_path):
    def fill_disk(stream):
        stream.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "model.densa"
    path.write_bytes(b"old")
    with pytest.raises(DensaError, match="No space left"):
        write_atomically(path, fill_disk)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [(path.name, b"old")]


@pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege there")
def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "real").read_bytes() == b"new"


@pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege there")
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


def in_use(*_):
    """What Windows says of a file that Excel has open."""
    raise PermissionError(errno.EACCES, "Permission denied")


def test_a_file_that_is_open_elsewhere_is_refused_first(tmp_path, monkeypatch):
    (tmp_path / "out.csv").touch()
    with monkeypatch.context() as patch, pytest.raises(DensaError, match="has it open"):
        patch.setattr(os, "open", in_use)
        check_writable(tmp_path / "out.csv")


def test_a_result_that_cannot_replace_the_old_file_is_kept_beside_it(tmp_path, monkeypatch):
    (tmp_path / "out.csv").write_bytes(b"old")
    monkeypatch.setattr(Path, "replace", in_use)
    with pytest.raises(DensaError, match="is saved as") as refusal:
        write_atomically(tmp_path / "out.csv", b"new")
    [kept] = tmp_path.glob("out-*.csv")
    assert str(kept) in str(refusal.value)
    assert (kept.read_bytes(), (tmp_path / "out.csv").read_bytes()) == (b"new", b"old")


def test_no_file_of_an_input_folder_is_overwritten(tmp_path):
    (tmp_path / "a.csv").write_text("a\n1\n")
    with pytest.raises(DensaError, match="also an input"):
        check_writable(tmp_path / "a.csv", [tmp_path])


def test_the_extension_of_another_kind_of_file_is_refused(tmp_path):
    for name in ("model", "model.densa", "model.v2"):
        check_writable(tmp_path / name, [None], MODEL)
    with pytest.raises(DensaError, match=r"name of a table, .* End it in \.densa"):
        check_writable(tmp_path / "model.CSV", [None], MODEL)
