"""The tables to try densa on: sample:wdbc and sample:churn."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

from densa.errors import DensaError
from densa.findings import note
from densa.io.raw_table import CellBlock, RawTable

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
CUSTOMERS = 800


def open_sample(source: str) -> RawTable:
    if source == "sample:wdbc":
        frame, target = _wdbc(), "diagnosis"
    elif source == "sample:churn":
        frame, target = _churn(), "churned"
        note("synthetic", f"{source} is synthetic: its customers are generated, not real")
    else:
        raise DensaError(f'there is no "{source}". Try sample:wdbc or sample:churn.')
    block = CellBlock(frame, np.arange(1, frame.height + 1))
    return RawTable(source, frame.columns, lambda _: iter([block]), target=target)


def _wdbc() -> pl.DataFrame:
    """Read from scikit-learn's folder, without its slow import."""
    package = find_spec("sklearn")
    if package is None or package.origin is None:
        raise DensaError("the samples come with scikit-learn: pip install scikit-learn")
    path = Path(package.origin).parent / "datasets" / "data" / "breast_cancer.csv"
    names = [f"{name}_{part}" for part in ("mean", "se", "worst") for name in _WDBC_MEASURES]
    frame = pl.read_csv(
        path.read_bytes().partition(b"\n")[2],
        has_header=False,
        schema=dict.fromkeys([*names, "diagnosis"], pl.Float64),
    )
    return frame.with_columns(pl.col("diagnosis").replace_strict({0.0: "M", 1.0: "B"}))


def _churn() -> pl.DataFrame:
    """Customers of a grocery shop that does not exist. Every figure is generated here."""
    # Unlike the newer generators, RandomState promises the same draws in every NumPy version.
    random = np.random.RandomState(0)
    visits = random.gamma(3, 1.5, CUSTOMERS) + 0.5
    household = random.poisson(1.5, CUSTOMERS) + 1
    basket = random.lognormal(2.9, 0.35, CUSTOMERS) * np.sqrt(household)
    table: dict[str, np.ndarray] = {
        "days_since_visit": random.exponential(45 / visits).round().astype(np.int64),
        "visits_per_month": visits.round(1),
        "basket_value": basket.round(2),
        "yearly_spend": (12 * visits * basket * random.lognormal(0, 0.15, CUSTOMERS)).round(),
        "spending_trend": random.normal(0, 0.2, CUSTOMERS).round(3),
        "months_as_customer": random.randint(1, 97, CUSTOMERS),
        "discount_share": random.beta(2, 4, CUSTOMERS).round(2),
        "complaints": random.poisson(0.5, CUSTOMERS),
        "distance_km": (random.gamma(2, 2, CUSTOMERS) + 0.1).round(1),
        "household_size": household,
        "card": random.choice(["none", "basic", "plus"], CUSTOMERS, p=[0.35, 0.45, 0.2]),
        "channel": random.choice(["shop", "online", "both"], CUSTOMERS, p=[0.5, 0.25, 0.25]),
    }
    # Three terms are interactions of two columns, which a linear model cannot fit.
    visits_missed = table["days_since_visit"] * table["visits_per_month"] / 30
    log_odds = (
        -4.5
        + 1.2 * visits_missed
        - 5 * table["spending_trend"]
        + 0.7 * table["complaints"]
        - 0.015 * table["months_as_customer"]
        + 6 * table["discount_share"] * (table["card"] == "none")
        + 0.4 * table["distance_km"] * (table["channel"] == "shop")
    )
    left = log_odds + random.logistic(size=CUSTOMERS) > 0
    return pl.DataFrame(table | {"churned": np.where(left, "yes", "no")})
