"""Tables to try densa on. wdbc is read from scikit-learn's folder without its slow import."""

from importlib.util import find_spec
from pathlib import Path

import polars as pl

from densa.errors import DensaError
from densa.files.churn import churn_table
from densa.files.raw import RawTable, whole_table

_WDBC_MEASURES = (
    "radius",
    "texture",
    "perimeter",
    "area",
    "smoothness",
    "compactness",
    "concavity",
    "concave_points",
    "symmetry",
    "fractal_dimension",
)


def open_sample(source: str) -> RawTable:
    if source == "sample:churn":
        table = whole_table(source, churn_table(), target="churned")
        table.remarks.said.append(f"{source} is synthetic: its customers are generated, not real")
        return table
    if source != "sample:wdbc":
        raise DensaError(f'there is no "{source}". Try sample:wdbc or sample:churn.')
    names = [f"{name}_{part}" for part in ("mean", "se", "worst") for name in _WDBC_MEASURES]
    frame = pl.read_csv(
        (_data_folder() / "breast_cancer.csv").read_bytes().partition(b"\n")[2],
        has_header=False,
        schema=dict.fromkeys([*names, "diagnosis"], pl.Float64),
    )
    labels = pl.col("diagnosis").replace_strict({0.0: "M", 1.0: "B"})
    return whole_table(source, frame.with_columns(labels), target="diagnosis")


def _data_folder() -> Path:
    package = find_spec("sklearn")
    if package is None or package.origin is None:
        raise DensaError("the samples come with scikit-learn: pip install scikit-learn")
    return Path(package.origin).parent / "datasets" / "data"
