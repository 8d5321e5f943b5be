"""The tables to try densa on: sample:wdbc, sample:churn, and toys with a shape to see."""

from collections.abc import Callable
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
POINTS = 500  # of a toy


def open_sample(source: str) -> RawTable:
    if source == "sample:wdbc":
        return _table(source, _wdbc())
    if source == "sample:churn":
        note("synthetic", f"{source} is synthetic: its customers are generated, not real")
        return _table(source, _churn())
    raise DensaError(f'there is no "{source}". Try sample:wdbc or sample:churn.')


def open_toy(name: str, seed: int) -> RawTable:
    """The rows are in random order."""
    return _table(name, pl.DataFrame(TOYS[name](np.random.default_rng(seed))))


def _table(name: str, frame: pl.DataFrame) -> RawTable:
    block = CellBlock(frame, np.arange(1, frame.height + 1))
    return RawTable(name, frame.columns, lambda _: iter([block]), target=frame.columns[-1])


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


def _labelled(points: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    return {"x1": points[0].round(2), "x2": points[1].round(2), "label": labels.astype(int)}


def _polar(radius: np.ndarray | float, angle: np.ndarray) -> np.ndarray:
    return radius * np.array([np.cos(angle), np.sin(angle)])


def _line(random: np.random.Generator) -> dict[str, np.ndarray]:
    """A line off the origin parts the classes. Rows 1 and 2 are those of examples/by_hand.py."""
    points = random.uniform(-2, 2, (2, POINTS))
    labels = points[0] - points[1] > 1
    points[0] += np.where(labels, 0.15, -0.15)
    points[:, :2], labels[:2] = [[1.0, -0.8], [-0.5, 1.2]], [True, False]
    return _labelled(points, labels)


def _xor(random: np.random.Generator) -> dict[str, np.ndarray]:
    signs = random.choice([-1, 1], (2, POINTS))
    return _labelled(signs * random.uniform(0.15, 2, signs.shape), signs[0] != signs[1])


def _circles(random: np.random.Generator) -> dict[str, np.ndarray]:
    labels = random.integers(2, size=POINTS)
    radius = np.where(labels, np.sqrt(random.random(POINTS)), random.uniform(1.3, 2, POINTS))
    return _labelled(_polar(radius, random.uniform(0, 2 * np.pi, POINTS)), labels)


def _moons(random: np.random.Generator) -> dict[str, np.ndarray]:
    """They overlap, so a large network has noise to memorise."""
    labels = random.integers(2, size=POINTS)
    arcs = (_polar(1, random.uniform(0, np.pi, POINTS)) - [[0.5], [0.25]]) * (1 - 2 * labels)
    return _labelled(arcs + random.normal(0, 0.3, arcs.shape), labels)


def _spiral(random: np.random.Generator) -> dict[str, np.ndarray]:
    labels, along = random.integers(2, size=POINTS), np.sqrt(random.uniform(0.01, 1, POINTS))
    arms = _polar(2 * along, np.pi * (3.2 * along + labels))
    return _labelled(arms + random.normal(0, 0.05, arms.shape), labels)


def _curve(random: np.random.Generator) -> dict[str, np.ndarray]:
    x = random.uniform(-3, 3, POINTS).round(2)
    return {"x": x, "y": (np.sin(2 * x) + x / 3 + random.normal(0, 0.15, POINTS)).round(2)}


TOYS: dict[str, Callable[[np.random.Generator], dict[str, np.ndarray]]] = {
    "line": _line,
    "xor": _xor,
    "circles": _circles,
    "moons": _moons,
    "spiral": _spiral,
    "curve": _curve,
}
