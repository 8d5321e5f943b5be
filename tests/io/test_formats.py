"""Packed files, JSON and the files of statistics programs hold the same table as a CSV file."""

import bz2
import gzip
import io
import json
import lzma
import sys
import tarfile
import tracemalloc
import zipfile
from datetime import date

import pandas as pd
import polars as pl
import pytest

from densa import limits
from densa.encoding.table import load_table
from densa.errors import DensaError
from densa.io import json_records
from densa.io.raw_table import FileOptions
from densa.io.reading import open_table

pytestmark = pytest.mark.filterwarnings("error::densa.errors.DensaWarning")

FRAME = pl.DataFrame({"size": [0.1, 2.5, None, 7.0] * 3, "town": ["Köln", "Lyon", "Oslo"] * 4})
RECORDS = FRAME.to_dicts()
CSV = FRAME.write_csv().encode()
LINES = FRAME.write_ndjson()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def written(write, **options):
    stream = io.BytesIO()
    write(stream, **options)
    return stream.getvalue()


def tarred(stream):
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        member = tarfile.TarInfo("table.csv")
        member.size = len(CSV)
        archive.addfile(member, io.BytesIO(CSV))


PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lambda content: lzma.compress(content, preset=0),
    "zip": lambda content: zipped({"table": content}),
}
CONTENTS = {
    "CSV": CSV,
    "UTF-16": CSV.decode().encode("utf-16"),
    "JSON Lines": LINES.encode(),
    "Parquet": written(FRAME.write_parquet),
    "xlsx": written(FRAME.write_excel),
}


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("content", CONTENTS)
def test_a_packed_table_reads_as_the_plain_one(read, packer, content):
    assert read(PACKERS[packer](CONTENTS[content])).frame.to_dicts() == RECORDS


@pytest.mark.parametrize("name", ["data/towns.csv", "towns.data"])
def test_a_zip_may_hold_descriptions_beside_its_table(read, name):
    others = {"data/": "", "__MACOSX/data/._towns.csv": "x", "README.txt": "x", "towns.names": "x"}
    assert read(zipped(others | {name: CSV})).frame.to_dicts() == RECORDS


@pytest.mark.parametrize("packer", PACKERS)
def test_a_packed_table_is_sized_as_if_unpacked(tmp_path, packer):
    (tmp_path / "t").write_bytes(PACKERS[packer](b"a,b\n" + b"1,2\n3,4\n" * 50_000))
    assert open_table(tmp_path / "t", FileOptions()).likely_rows == pytest.approx(1e5, 0.01)


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("damage", [lambda b: b[:-25], lambda b: b[:45] + bytes(9) + b[54:]])
def test_a_damaged_packed_file_is_refused(read, packer, damage):
    with pytest.raises(DensaError, match=r"cannot read|damaged"):
        read(damage(PACKERS[packer](CSV)))


@pytest.mark.parametrize("packer", ["gzip", "bzip2", "xz"])
@pytest.mark.parametrize("start", [b"a,b\n", "é,b\n".encode(), b"PAR1\x15", b'{"a": "'])
def test_unpacking_stops_at_the_limit(read, monkeypatch, packer, start):
    monkeypatch.setattr(limits, "FREELY_UNPACKED_BYTES", 10**6)
    content = PACKERS[packer](start) + PACKERS[packer](b"1" * 2**20) * 1000
    tracemalloc.start()
    try:
        with pytest.raises(DensaError, match="unpacks to over 1 MB and over 200 times its size"):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["table.csv", "xl/workbook.xml"])
def test_a_zip_or_workbook_past_the_limit_is_refused(read, monkeypatch, name):
    monkeypatch.setattr(limits, "FREELY_UNPACKED_BYTES", 10**6)
    with pytest.raises(DensaError, match="which is the limit"):
        read(zipped({name: b"1,2\n" * 10**6}))


def test_a_table_that_packs_as_usual_has_no_limit(read, monkeypatch):
    monkeypatch.setattr(limits, "FREELY_UNPACKED_BYTES", 0)
    assert read(gzip.compress(CSV)).frame.to_dicts() == RECORDS


def test_a_folder_gives_packed_tables_only_if_it_has_no_others(tmp_path):
    (tmp_path / "a.csv.zip").write_bytes(zipped({"a.csv": CSV}))
    (tmp_path / "b.jsonl.bz2").write_bytes(bz2.compress(LINES.encode()))
    assert load_table(tmp_path).frame.to_dicts() == RECORDS * 2
    (tmp_path / "a.csv").write_bytes(CSV)
    assert load_table(tmp_path).frame.to_dicts() == RECORDS


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        LINES.encode("utf-16"),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "".join(json.dumps(record, indent=2) for record in RECORDS),
        json.dumps({"count": 12, "results": RECORDS}),
        json.dumps([{k: v for k, v in record.items() if v is not None} for record in RECORDS]),
        LINES.replace("null", '"n/a"').replace("2.5", '"2.5"').replace("7.0", "7"),
        f"```json\n{LINES}```\n",
        "// exported today\n" + json.dumps(RECORDS, indent=2),
    ],
    ids=range(11),
)
@pytest.mark.parametrize("batch", [1, 100])
def test_json_records_read_as_the_table(read, monkeypatch, content, batch):
    monkeypatch.setattr(json_records, "_BATCH_ROWS", batch)
    assert read(content).frame.to_dicts() == RECORDS


def test_inner_objects_and_late_keys_are_columns(read, monkeypatch):
    monkeypatch.setattr(json_records, "_BATCH_ROWS", 2)
    records = [{"id": 10**30 + i, "home": {"rooms": i % 2}, "sold": i < 2} for i in range(3)]
    records[2]["*"] = 1.5
    assert read(json.dumps(records)).frame.to_dicts()[1:] == [
        {"id": str(10**30 + 1), "home.rooms": 1, "sold": "true", "*": None},
        {"id": str(10**30 + 2), "home.rooms": 0, "sold": "false", "*": 1.5},
    ]


def test_one_object_is_one_row(read):
    assert read(json.dumps(RECORDS[0]), like=read(CSV).columns).frame.to_dicts() == RECORDS[:1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({"train.csv": CSV, "test.csv": CSV}), '2 files: "train.csv", "test.csv"'),
        (zipped({"folder/": ""}), "holds no table"),
        (zipped({"t.zip": zipped({"t.csv": CSV})}), "another archive"),
        (zipped({"t.csv.gz": gzip.compress(CSV)}), "Unpack it first"),
        (zipped({"t.csv": CSV}).replace(b"\x14\0\0\0\x08", b"\x14\0\x01\0\x08"), "password"),
        (written(tarred), "Unpack it first"),
        (LINES + '{"size": 1, "tow', "line 13 of .* not valid JSON"),
        (FRAME.to_pandas().to_json(), r'^\S+ is JSON, but not one list of records.*"\)\.$'),
        (FRAME.to_pandas().to_json(orient="split"), "not one list of records"),
        (FRAME.to_pandas().to_json(orient="values"), "not one list of records"),
        ('{"a":' * 5000, "cannot read .* as JSON|not valid JSON"),
        ("[]", "no records"),
    ],
    ids=range(12),
)
def test_what_is_not_one_table_gets_its_cause(read, content, cause):
    with pytest.raises(DensaError, match=cause):
        read(content)


def test_a_statistics_file_names_the_extra_that_it_needs(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(DensaError, match=r"a Stata file.*densa\[stats\]"):
        read(written(pd.DataFrame({"x": [1, 2]}).to_stata))


class TestStatisticsFiles:
    @pytest.fixture(autouse=True)
    def pyreadstat(self):
        return pytest.importorskip("pyreadstat")

    @pytest.mark.parametrize("version", [114, 117, 118])
    def test_stata_as_pandas_writes_it(self, read, version):
        frame = FRAME.to_pandas().astype({"size": "float32", "town": "category"})
        frame["day"] = pd.date_range("2024-02-28", periods=12)
        options = {"version": version, "write_index": False, "convert_dates": {"day": "td"}}
        content = written(frame.to_stata, **options)
        for each in (content, content.replace(b"%td\0\0\0\0\0\0\0\0", b"%tdDD/NN/YY")):
            table = read(each).frame
            assert table.drop("day").to_dicts() == RECORDS
            assert table["day"][1] == date(2024, 2, 29)
        with pytest.raises(DensaError, match="cannot read the Stata file"):
            read(content[:400])

    @pytest.mark.parametrize("form", ["sav", "por", "xport", "dta"])
    def test_each_format_reads_as_the_table(self, read, tmp_path, pyreadstat, form):
        frame = FRAME.with_columns(pl.col("town").replace("Köln", "Bonn"))
        getattr(pyreadstat, f"write_{form}")(frame.to_pandas(), tmp_path / "t")
        assert read(gzip.compress((tmp_path / "t").read_bytes())).frame.rows() == frame.rows()

    def test_labels_name_categories_but_leave_a_scale_as_numbers(self, read, tmp_path, pyreadstat):
        def saved(rows, **options):
            frame = pd.DataFrame(rows, columns=["pet", "mood"])
            labels = {"pet": {1: "Cat", 2: "None", 9: "Refused"}, "mood": {1: "Low", 5: "High"}}
            path, missing = tmp_path / "t.sav", {"pet": [9]}
            pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges=missing)
            return read(path.read_bytes(), **options)

        table = saved([(1, 1), (2, 3), (9, 2), (3, 5), (1, 4)])
        assert table.frame.rows() == [("Cat", 1), ("None", 3), (None, 2), ("3", 5), ("Cat", 4)]
        assert read.notes[0].startswith('kept the codes of "mood"')
        again = saved([(1, 5), (3, 1)], like=table.columns)
        assert again.frame.rows() == [("Cat", 5), ("3", 1)]
