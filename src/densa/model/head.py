"""A head is all of a model that depends on its task.

A target goes in by three steps: `y` as the user gave it, `values` (class numbers or amounts), and
the `targets` that a network learns. An answer comes out by four: each member's `logits`, its
`outputs`, the `estimates` (probabilities or amounts) made of the members' mean output, and
the prediction itself. A step that a head does not define changes nothing.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import polars as pl

from densa.errors import DensaError
from densa.network.activations import ACTIVATIONS
from densa.network.losses import row_losses
from densa.wording import setting

if TYPE_CHECKING:
    from densa.model.onnx.graph import Graph


class Head(ABC):
    name: str  # of the target
    exposure: str | None = None  # the column that a prediction is in proportion to

    task: ClassVar[str]
    column_kind: ClassVar[Any]  # how the target is read from a file
    stratified: ClassVar[bool]  # whether a split keeps each value's share of the rows
    losses: ClassVar[tuple[str, ...]]  # that it can be trained with; the first is the default
    wrong_loss: ClassVar[str]  # what any other loss is for, and why that is not this target
    is_calibrated: ClassVar[bool]
    has_intervals: ClassVar[bool]
    # Keys of model/metrics.py: METRICS, for its headline and for comparing models.
    metric: ClassVar[str]
    usual_loss: ClassVar[str]

    @property
    @abstractmethod
    def units(self) -> int: ...

    @property
    @abstractmethod
    def activation(self) -> str: ...

    @property
    def labels(self) -> list[Any]:
        """The classes, if there are any."""
        return []

    @property
    def shown_outputs(self) -> list[int]:
        """The estimates that are spoken of: the amount, the positive class of two, or else all."""
        return [0]

    @property
    def is_bounded(self) -> bool:
        """Whether predictions are clipped to the training targets' range."""
        return False

    @property
    def offset(self) -> str | None:
        """Any column that goes past the networks to `with_offsets`, as model/offsets.py says."""
        return None

    def for_loss(self, loss: str | None) -> "Head":
        """The head of this task that a loss needs, which may be of another type."""
        return self

    def with_exposure(self, exposure: str | None, y: np.ndarray) -> Self:
        """With the column that a prediction is in proportion to, if this head can have one."""
        if exposure:
            loss = setting("loss", "poisson")
            raise DensaError(f"{setting('exposure')} is for counts. Add {loss}.")
        return self

    # From a target to what a network learns

    @classmethod
    @abstractmethod
    def check_column(cls, target: pl.Series, where: str) -> None:
        """Refuse a table's column that cannot be this task's target."""

    @classmethod
    @abstractmethod
    def check_y(cls, y: np.ndarray) -> np.ndarray:
        """The same for an estimator's `y`, which is returned in the type to learn from."""

    @classmethod
    @abstractmethod
    def learn(cls, name: str, y: np.ndarray) -> Self: ...

    @abstractmethod
    def values(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def scaled_to(self, values: np.ndarray, post_processed: bool) -> Self:
        """With any scaling learned from the training rows' values, and the recipe's averaging."""

    def limits(self, y: np.ndarray) -> tuple[float | None, float | None]:
        """What targets cannot pass."""
        return None, None

    def widened_to(self, values: np.ndarray) -> Self:
        """With any bounds moved to include more training rows."""
        return self

    def targets(self, values: np.ndarray) -> np.ndarray:
        return values

    def detrended(
        self, values: np.ndarray, weights: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What any trend leaves for the networks to learn, and how much each row then weighs."""
        return values, weights

    def rarest_share(self, targets: np.ndarray) -> float:
        """The rarest class's share of the rows, if there are classes."""
        return 1.0

    # The constant baseline

    def constant_outputs(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The network outputs that do best without looking at a row."""
        return np.array([np.average(targets, weights=weights)])

    def constant_logits(self, outputs: np.ndarray) -> np.ndarray:
        """The inverse of the output activation."""
        return outputs

    def in_units(self, loss: str, value: float) -> tuple[str, float]:
        """A training loss as a user knows it: its name, and its value in the target's unit."""
        return f"{loss}-loss", value

    def constant_losses(self, loss: str, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each row's training loss, if every row gets the same outputs."""
        constant = np.full((len(targets), 1), outputs)
        return row_losses(loss, self.activation, constant, targets[:, None])

    # From logits to predictions

    def calibrated(
        self, mean_outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray | None
    ) -> Self:
        """With any calibration fitted to rows that the networks were not trained on."""
        return self

    def outputs(self, logits: np.ndarray, activation: str) -> np.ndarray:
        return ACTIVATIONS[activation].forward(logits)

    def with_offsets(self, mean_outputs: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """`offsets` are (rows, 1), and scaled as their input is."""
        return mean_outputs

    @abstractmethod
    def estimates(self, mean_outputs: np.ndarray) -> np.ndarray: ...

    def decide(self, estimates: np.ndarray) -> np.ndarray:
        """The predicted `values`."""
        return estimates

    def predictions(self, estimates: np.ndarray) -> np.ndarray:
        return estimates

    def clipped_rows(self, mean_outputs: np.ndarray, is_outside: np.ndarray) -> np.ndarray:
        """Which rows the bounds hold back. `is_outside` marks inputs past their training range."""
        return np.zeros(len(mean_outputs), bool)

    @abstractmethod
    def mean_losses(
        self, mean_outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """The usual loss, in the targets' scale, of many ensembles: (..., rows, units) outputs."""

    # The model file and ONNX

    @abstractmethod
    def check(self, units: int, activation: str) -> None:
        """Raise ValueError if a loaded head is unsound, or does not go with an output layer."""

    def onnx_outputs(self, graph: "Graph", logits: str, units: int, activation: str) -> str:
        return logits

    def onnx_with_offsets(self, graph: "Graph", mean_outputs: str, offsets: str) -> str:
        return mean_outputs

    @abstractmethod
    def onnx_predictions(self, graph: "Graph", mean_outputs: str) -> None:
        """As `estimates` and `predictions`, which become the graph's outputs."""


def require(holds: object, otherwise: str) -> None:
    """For a model that was loaded."""
    if not holds:
        raise ValueError(otherwise)
