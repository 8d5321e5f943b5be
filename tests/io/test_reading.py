import subprocess
import sys

import polars as pl
import pytest

from densa.encoding.table import load_table
from densa.errors import DensaError
from densa.findings import muted

FRAME = pl.DataFrame(
    {"x": [1.0, 2.0, 3.5, 4.5, 7.25, 6.0], "shade": ["red", "blue", "red", "red", "blue", "red"]}
)


def cells(source):
    return load_table(source).frame.cast({"shade": pl.String}).to_dict(as_series=False)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_folder_or_a_pattern_reads_as_one_file(tmp_path, form):
    parts = {
        1: FRAME[:2].cast({"x": pl.Int64}),
        2: FRAME[2:4].select("shade", "x"),
        3: FRAME.clear(),
        10: FRAME[4:],
    }
    for number, part in parts.items():
        getattr(part, f"write_{form}")(tmp_path / f"part-{number}.{form}")
    for name in ("_SUCCESS", "README.md", ".hidden.csv"):
        (tmp_path / name).write_text("no table")
    assert cells(tmp_path) == cells(f"{tmp_path}/part-*") == FRAME.to_dict(as_series=False)


def test_partition_folders_become_a_column(tmp_path):
    for shade in ("blue", "red"):
        (tmp_path / f"shade={shade}").mkdir()
        FRAME.filter(shade=shade).drop("shade").write_parquet(tmp_path / f"shade={shade}/0.parquet")
    assert cells(tmp_path) == FRAME.sort("shade", maintain_order=True).to_dict(as_series=False)


def test_a_finding_names_its_partition_but_a_model_would_not(tmp_path):
    for town, last in ("Oslo", "7,red"), ("Bergen", "7"):
        (tmp_path / f"town={town}").mkdir()
        (tmp_path / f"town={town}/0.csv").write_text(f"{FRAME.write_csv()}{last}\n8,red\n")
    with muted() as findings:
        load_table(tmp_path)
    (ragged,) = [own for own in findings if own.code == "ragged_rows"]
    assert ragged.message.startswith("in town=Bergen, line 8 of 0.csv") and ragged.private


def test_a_file_with_other_columns_is_named(tmp_path):
    FRAME.write_csv(tmp_path / "a.csv")
    FRAME.rename({"x": "z"}).write_csv(tmp_path / "b.csv")
    with pytest.raises(DensaError, match=r'b\.csv and .*a\.csv have different columns.*"x"'):
        load_table(tmp_path)
    with pytest.raises(DensaError, match="no file matches"):
        load_table(f"{tmp_path}/*.parquet")


def test_a_name_with_brackets_is_no_pattern(tmp_path):
    FRAME.write_parquet(tmp_path / "data[1].parquet")
    assert cells(tmp_path / "data[1].parquet") == FRAME.to_dict(as_series=False)


def test_reading_loads_no_heavy_library():
    script = (
        "import sys; from densa.encoding.table import load_table; load_table('sample:wdbc');"
        "print(*{'sklearn', 'pandas', 'pyarrow', 'llvmlite', 'openpyxl', 'python_calamine',"
        "'densa.io.workbook', 'charset_normalizer'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
