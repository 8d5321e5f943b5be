"""A fitted model: from a table's columns, through its networks, to predictions."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from densa.encoding.columns import Column
from densa.encoding.drift import FEWEST_ROWS, Distribution, Drift
from densa.encoding.encoder import Encoded, Encoder, Features, RangeCheck
from densa.engine.kernels.records import CAPACITY
from densa.engine.rows import Rows
from densa.engine.workspace import Ensemble, outputs_of
from densa.errors import DensaError
from densa.findings import Finding
from densa.model.classification import Threshold as Threshold  # Older pickles name it here.
from densa.model.drift import DriftWatch, HeldOutMeans, warn_of_drift
from densa.model.head import Head
from densa.model.intervals import Intervals
from densa.model.marks import Mark, Marker, tell_of
from densa.model.privacy import shareable
from densa.model.recipe import MemberSettings, Provenance, Recipe
from densa.model.usual_row import UsualRow, takes_usual_rows
from densa.network.layers import Dense, Layer
from densa.network.network import Network

# All members' logits for a chunk of rows are about so many, which stay in the cache.
_LOGITS_AT_A_TIME = 1 << 15


@dataclass(frozen=True)
class History:
    """One member's losses by epoch. `best_epoch` counts from 1, and its weights were kept."""

    training_loss: tuple[float, ...] = ()
    validation_loss: tuple[float, ...] = ()
    best_epoch: int = 0
    reason: str = ""


@dataclass(frozen=True, eq=False)
class Member:
    """One network of an ensemble. `settings` is None if no file or recipe recorded them."""

    network: Network
    history: History = History()
    settings: MemberSettings | None = None
    weight: float = 1.0

    @property
    def is_whitened(self) -> bool:
        return self.settings is not None and self.settings.whitened

    @property
    def output_layer(self) -> Dense:
        return self.network.layers[-1]

    @property
    def hidden_layers(self) -> list[Dense]:
        """An embedding is not one of them: it prepares the inputs."""
        return [layer for layer in self.network.layers[:-1] if isinstance(layer, Dense)]

    @property
    def logit_layers(self) -> list[Layer]:
        return [*self.network.layers[:-1], replace(self.output_layer, activation="identity")]

    def logits(self, rows: Rows, order: np.ndarray | None = None) -> np.ndarray:
        return outputs_of(self.logit_layers, rows, order).astype(np.float64)

    def hidden_activations(self, rows: Rows) -> list[np.ndarray]:
        """(rows, units) for each hidden layer."""
        activations, layers = [], []
        for layer, following in pairwise(self.network.layers):
            layers.append(layer)
            if isinstance(layer, Dense):
                activations.append(outputs_of(layers, rows))
                if isinstance(following, Dense):  # Not every kind of layer can be first.
                    layers, rows = [], Rows(activations[-1])
        return activations


@dataclass(frozen=True, eq=False)
class Model:
    """The members' outputs are averaged, by their weights."""

    encoder: Encoder
    head: Head
    members: tuple[Member, ...]
    recipe: Recipe
    # Plain JSON: whatever else the command that made the model needs, to reopen it.
    origin: dict[str, Any] | None = None
    # Made-up rows like the training rows, which reasons are measured from.
    reference: Encoded | None = None
    intervals: Intervals | None = None
    distributions: tuple[Distribution, ...] = ()
    held_out: HeldOutMeans | None = None
    # Those of its training, with no cell of the table in them.
    findings: tuple[Finding, ...] = ()
    # Plain JSON: the evaluation on the test rows, at training.
    scores: dict[str, Any] | None = None
    training: Provenance | None = None

    @property
    def parameters(self) -> int:
        return sum(member.network.parameters for member in self.members)

    @property
    def monotone(self) -> dict[str, int]:
        """The `direction` of each column that has one."""
        return {own.name: own.direction for own in self.encoder.columns if own.direction}

    @property
    def histories(self) -> tuple[History, ...]:
        return tuple(member.history for member in self.members)

    @property
    def training_rows(self) -> int:
        """Those that drift is measured from, or 0 if the model kept nothing of them."""
        known = self.held_out.rows if self.held_out else 0
        return max((own.counts[0] for own in self.distributions), default=known)

    @property
    def group_size(self) -> float:
        """How many of those rows told as much as one independent row."""
        return min((own.group_size for own in self.distributions), default=1.0)

    @property
    def epochs(self) -> int:
        return max(len(history.training_loss) for history in self.histories)

    @property
    def labelled_columns(self) -> tuple[Column, ...]:
        """The columns to read a labelled file by. An estimator's target is not among its own."""
        columns, head = self.encoder.columns, self.head
        if any(column.is_target for column in columns):
            return columns
        labels = tuple(map(str, head.labels))
        return (*columns, Column(head.name, head.column_kind, is_target=True, labels=labels))

    @property
    def shareable(self) -> "Model":
        """As a file, a pickle or a graph holds it. Weka's printout names every level."""
        return replace(self, encoder=shareable(self.encoder, hashes_levels=self.origin is None))

    def member(self, number: int) -> Member:
        if number not in range(len(self.members)):
            raise DensaError(f"member must be from 0 to {len(self.members) - 1}, not {number!r}.")
        return self.members[int(number)]

    def rows(self, frame: pl.DataFrame) -> Rows:
        """A frame as the members take it."""
        numbers, codes = self.encoder.encode(frame)
        return Rows(numbers, codes=codes)

    def ensemble(self, like: Rows, rows: int, threads: int | None = None) -> Ensemble:
        """A copy of the members' weights, for the logits of so many rows at a time."""
        return Ensemble([member.logit_layers for member in self.members], like, rows, threads)

    def mean_outputs(self, rows: Rows, ensemble: Ensemble | None = None) -> np.ndarray:
        ensemble = ensemble or self.ensemble(rows, rows.count)
        if rows.count <= CAPACITY:
            mean = self._mean(ensemble.outputs(rows, np.arange(rows.count)))
        else:
            step = _LOGITS_AT_A_TIME // (len(self.members) * ensemble.units)
            step = max(1, min(step, ensemble.rows_per_prediction) // CAPACITY) * CAPACITY
            orders = np.split(np.arange(rows.count), range(step, rows.count, step))
            mean = np.concatenate([self._mean(ensemble.outputs(rows, own)) for own in orders])
        return self.head.with_offsets(mean, rows.numbers[:, :1])

    def _mean(self, logits: np.ndarray) -> np.ndarray:
        """From the members' (members, rows, units) logits."""
        (members, rows, units), (weights, total) = logits.shape, self._weights
        activation = self.members[0].output_layer.activation
        outputs = self.head.outputs(logits.astype(np.float64).reshape(-1, units), activation)
        terms = outputs.reshape(members, rows, outputs.shape[1]) * weights
        # Not NumPy's sum, whose order of additions, and so its rounding, depends on the shape.
        sums: Any = np.add.accumulate(terms)[-1] if terms.size < CAPACITY else sum(terms)
        return sums / total

    @cached_property
    def _weights(self) -> tuple[np.ndarray, float]:
        weights = [member.weight for member in self.members]
        return np.reshape(weights, (-1, 1, 1)), sum(weights)

    @cached_property
    def marker(self) -> Marker:
        return Marker(self.encoder, self.head, self.intervals)

    @cached_property
    def _idle_ensembles(self) -> list[Ensemble]:
        """Those that no thread is using. Making one takes longer than predicting a few rows."""
        return []

    @cached_property
    def _idle_rows(self) -> list[UsualRow] | None:
        return [] if takes_usual_rows(self.encoder) else None

    def kept_mean_outputs(self, rows: Rows) -> np.ndarray:
        """Copies of the weights are kept, so this is not for a network that a user can change."""
        if rows.count > CAPACITY:
            return self.mean_outputs(rows)
        try:
            ensemble = self._idle_ensembles.pop()
        except IndexError:
            ensemble = self.ensemble(rows, CAPACITY, threads=1)
        outputs = self.mean_outputs(rows, ensemble)
        self._idle_ensembles.append(ensemble)
        return outputs

    def usual_estimates(self, row: dict[Any, Any]) -> np.ndarray | None:
        """As a `Predictor` gives them. None if the row may need parsing, or draw a finding."""
        if self._idle_rows is None:
            return None
        try:
            usual = self._idle_rows.pop()
        except IndexError:
            usual = UsualRow(self)
        estimates = usual.estimates(self, row)
        self._idle_rows.append(usual)
        return estimates

    def offsets(self, frame: pl.DataFrame) -> np.ndarray | None:
        """Each row's, if the head has any."""
        return self.rows(frame).numbers[:, 0].astype(np.float64) if self.head.offset else None

    def exposures(self, frame: pl.DataFrame) -> np.ndarray | None:
        """What a constant guess is multiplied by. A trend's offsets are times, and do not count."""
        return self.offsets(frame) if self.head.exposure else None

    def predict_estimates(self, frame: pl.DataFrame) -> np.ndarray:
        """(rows, classes) probabilities, or an amount for each row."""
        return self.head.estimates(self.mean_outputs(self.rows(frame)))

    def predict(self, frame: pl.DataFrame) -> np.ndarray:
        return self.head.predictions(self.predict_estimates(frame))

    def checked_intervals(self) -> Intervals:
        if self.head.labels:
            raise DensaError(
                "intervals are for a model of a number. This one predicts a class, and its "
                "probabilities say how sure it is. If the classes are scores or amounts, train a "
                "regression (--task regression, or TabularRegressor)."
            )
        if self.intervals is None:
            raise DensaError("this model was saved without intervals. Train it again to get them.")
        return self.intervals

    def bounds(self, frame: pl.DataFrame, predictions: np.ndarray, level: float) -> np.ndarray:
        """(rows, 2): the interval about each row's prediction."""
        return self.checked_intervals().bounds(predictions, self.margins(frame, predictions, level))

    def margins(self, frame: pl.DataFrame, predictions: np.ndarray, level: float) -> np.ndarray:
        """(rows, 2): from each prediction to its bounds, before those are rounded or held back."""
        encoder, intervals = self.encoder, self.checked_intervals()
        features = encoder.read(frame, quietly=True)
        numbers, codes = encoder.encode_features(features)
        inputs = Encoded(numbers[:, 1:] if self.head.offset else numbers, codes)
        margins = intervals.row_margins(inputs, predictions, level)
        if intervals.widening is None:
            return margins
        return intervals.widening.applied_to(margins, level, encoder, features, numbers)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle reveals no more of the table than a file."""
        return vars(self.shareable)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of densa 0.1.0 have no head, and bare networks as members."""
        if "target" in state:
            head = state.pop("target")
            calibration = {name: state.pop(name) for name in ("temperature", "threshold")}
            state["head"] = replace(head, **calibration) if head.labels else head
            state["members"] = tuple(map(Member, state["members"], state.pop("histories")))
        vars(self).update(state)


class Predictor:
    """Predicts for a user's rows, and warns of unusual ones, of drift and of clipping.

    The counts add up over the blocks of a table. This is not for a bare network.
    """

    def __init__(self, model: Model, may_be_what_if: bool = False) -> None:
        self.model, self._ranges = model, RangeCheck(model.encoder)
        self._rows, self._marks = 0, list[Mark]()
        self._drift: DriftWatch | None = None
        self._may_be_what_if = may_be_what_if
        self.drift: tuple[Drift, ...] = ()

    def predict_estimates(self, table: pl.DataFrame | Features) -> np.ndarray:
        encoder, head = self.model.encoder, self.model.head
        features = table if isinstance(table, Features) else encoder.read(table)
        numbers, codes = encoder.encode_features(features, self._ranges)
        outputs = self.model.kept_mean_outputs(Rows(numbers, codes=codes))
        for mark in self.model.marker.marks(features, Encoded(numbers, codes), outputs):
            self._marks.append(mark._replace(rows=mark.rows + self._rows))
        estimates = head.estimates(outputs)
        self._rows += len(outputs)
        if self._rows >= FEWEST_ROWS:
            self._drift = self._drift or DriftWatch(self.model, self._may_be_what_if)
            self._drift.add(features, codes, estimates)
        return estimates

    def saw_training_rows(self) -> bool:
        return self._drift is not None and self._drift.columns.is_as_in_training()

    def unusual_rows(self) -> Counter[tuple[str, str]]:
        """How many there were, by the code of their finding and its column."""
        counts = Counter(self._ranges.counts())
        for mark in self._marks:
            counts[mark.code, mark.column] += len(mark.rows)
        return counts

    def warn(self, lines: np.ndarray | None = None) -> None:
        """It also sets `drift`. With their `lines` in a file, rows are named by those."""
        self._ranges.warn()
        if self._drift and (found := self._drift.found()):
            self.drift = found
            warn_of_drift(found)
        if self._marks:
            tell_of(self._marks, self._rows, lines)
