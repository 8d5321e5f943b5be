"""Which columns a model leans on, how its prediction moves with them, and which units are idle."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from densa.analysis.outcomes import tell_of_unseen
from densa.analysis.result import Result
from densa.encoding.cells import unnamed
from densa.encoding.frames import fork_guarded
from densa.errors import DensaError
from densa.model.classification import number_labels
from densa.model.metrics import Metric
from densa.model.model import Model
from densa.training.parallel import OnDone

MOST_ROWS, MOST_COLUMNS = 2_000, 2_000
SHUFFLES = 5
TOP_COLUMNS, POINTS, ROWS_PER_POINT = 6, 15, 500

_SILENT = 1e-3
# A unit is saturated if, on this share of the rows, its slope is under 4% of its steepest.
_NEARLY_ALWAYS = 0.95
_IS_FLAT: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sigmoid": lambda outputs: np.abs(outputs - 0.5) > 0.49,
    "tanh": lambda outputs: np.abs(outputs) > 0.98,
}


@dataclass(frozen=True)
class Importance:
    """How much the loss rises when the column is shuffled: the mean and sd over the shuffles."""

    column: str
    mean: float
    sd: float


@dataclass(frozen=True)
class Response:
    """`curves` is (values, outputs): the mean prediction if every row had that value."""

    column: str
    kind: str
    values: tuple[Any, ...]
    curves: np.ndarray


@dataclass(frozen=True)
class LayerHealth:
    """A hidden layer, numbered from 1. Its units are counted over all the members."""

    layer: int
    activation: str
    units: int
    dead: int
    saturated: int


@dataclass(frozen=True)
class Explanation(Result):
    """`baseline` is the `loss` with nothing shuffled, and `outputs` name a response's curves."""

    rows: int
    task: str
    loss: str
    baseline: float
    outputs: tuple[str, ...]
    importances: tuple[Importance, ...]
    responses: tuple[Response, ...]
    layers: tuple[LayerHealth, ...]
    target: str = ""
    source: str = ""

    def __repr__(self) -> str:
        top = ", ".join(f"{own.column} {own.mean:+.3g}" for own in self.importances[:TOP_COLUMNS])
        return f"<Explanation of {self.rows:,} rows, by the rise in {self.loss}: {top}>"


@fork_guarded
def explain_model(
    model: Model, frame: pl.DataFrame, y: np.ndarray, seed: int, on_done: OnDone | None = None
) -> Explanation:
    random, head, classes = np.random.default_rng(seed), model.head, model.head.labels
    frame = model.encoder.features(frame)
    if frame.width > MOST_COLUMNS:
        raise DensaError(
            f"the model uses {frame.width:,} columns, and explain takes at most {MOST_COLUMNS:,}."
        )
    rows = _rows_to_use(y, classes, random)
    frame, y = frame[rows], y[rows]

    def loss_on(table: pl.DataFrame) -> float:
        return Metric(head.usual_loss).of_estimates(head, model.predict_estimates(table), y)

    baseline, importances = loss_on(frame), []
    shuffles = [random.permutation(frame.height) for _ in range(SHUFFLES)]
    for cells in frame.get_columns():
        rises = np.array([loss_on(frame.with_columns(cells[s])) - baseline for s in shuffles])
        sd = np.hypot.reduce(rises - rises.mean()) / np.sqrt(SHUFFLES - 1)  # Squares may overflow.
        importances.append(Importance(cells.name, float(rises.mean()), float(sd)))
        if on_done:
            on_done(len(importances), frame.width)
    importances.sort(key=lambda importance: -importance.mean)

    top = [frame[importance.column] for importance in importances[:TOP_COLUMNS]]
    return Explanation(
        frame.height,
        head.task,
        Metric(head.usual_loss).title,
        baseline,
        tuple(str((classes or [head.name])[k]) for k in head.shown_outputs),
        tuple(importances),
        tuple(_response(model, frame.head(ROWS_PER_POINT), c) for c in top if c.count()),
        _health(model, frame),
        head.name,
    )


def _rows_to_use(y: np.ndarray, classes: list[Any], random: np.random.Generator) -> np.ndarray:
    """A sample of the rows in random order, without those of classes that the model never saw."""
    rows = np.arange(len(y))
    if classes:
        y, labels = number_labels(y.tolist(), classes)
        if len(rows := rows[y < len(classes)]) < len(y):
            tell_of_unseen(labels, len(classes), len(y) - len(rows), len(y), "those are left out")
    if len(rows) < 2:
        raise DensaError("shuffling a column takes at least 2 labelled rows. Give more.")
    return random.permutation(rows)[:MOST_ROWS]


def _response(model: Model, frame: pl.DataFrame, cells: pl.Series) -> Response:
    """At values that occur: the commonest categories, or from the 2nd to the 98th percentile."""
    present, dtype = unnamed(cells).drop_nulls(), cells.dtype
    kind = "number" if dtype.is_numeric() else "date" if dtype.is_temporal() else "category"
    if kind == "category":
        counts = present.cast(pl.String).alias("level").value_counts()
        points = counts.sort(["count", "level"], descending=[True, False])["level"].head(POINTS)
    elif present.n_unique() <= POINTS:
        points = present.unique().sort()
    else:
        places = np.linspace(0.02, 0.98, POINTS) * (len(present) - 1)
        points = present.sort().gather(places.round().astype(int)).unique(maintain_order=True)
    settings = (
        points.new_from_index(n, frame.height).alias(cells.name) for n in range(len(points))
    )
    means = [model.predict_estimates(frame.with_columns(own)).mean(axis=0) for own in settings]
    curves = np.reshape(means, (len(points), -1))
    values = tuple(map(float if kind == "number" else str, points))
    return Response(cells.name, kind, values, curves[:, model.head.shown_outputs])


def _health(model: Model, frame: pl.DataFrame) -> tuple[LayerHealth, ...]:
    """Members may differ, so their layers are summed by depth and activation."""
    rows = model.rows(frame)
    counts: dict[tuple[int, str], np.ndarray] = defaultdict(lambda: np.zeros(3, int))
    for member in model.members:
        pairs = zip(member.hidden_layers, member.hidden_activations(rows), strict=True)
        for depth, (layer, outputs) in enumerate(pairs, 1):
            idle = _idle_units(layer.activation, outputs)
            counts[depth, layer.activation] += outputs.shape[1], *idle
    return tuple(LayerHealth(*key, *counts[key].tolist()) for key in sorted(counts))


def _idle_units(activation: str, outputs: np.ndarray) -> tuple[int, int]:
    """How many are dead, and how many saturated."""
    if activation in _IS_FLAT:
        return 0, int(np.sum(_IS_FLAT[activation](outputs).mean(axis=0) >= _NEARLY_ALWAYS))
    return int(np.sum(np.abs(outputs).max(axis=0) < _SILENT)), 0
