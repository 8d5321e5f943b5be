"""A workspace that also learns: gradients, an optimiser and its moments."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from densa.engine.kernels.losses import LOSS_CODES
from densa.engine.kernels.optimisers import OPTIMISER_CODES
from densa.engine.kernels.records import job_fields
from densa.engine.rows import Rows
from densa.engine.simd.cpu import VECTOR_BYTES
from densa.engine.workspace import WEIGHTS_PER_CALL, Workspace, machine_code, shape_of
from densa.network.activations import Array
from densa.network.checks import check_choice
from densa.network.layers import Dense
from densa.network.network import Network
from densa.network.optimisers import UPDATE_RULES, Optimiser

_GRADIENT, _FIRST_MOMENT, _AVERAGE, _LOW_BOUND = 1, 2, 4, 5
# An update costs about as much as taking this many rows through the network.
_ROWS_PER_UPDATE = 8
# Validation rows share the buffers, so these hold a fair chunk even when batches are tiny.
_LEAST_CAPACITY = 32
_CHOICES, _SETTINGS = job_fields("online", "seed"), job_fields("momentum", "smoothing")
_EPOCH, _STATISTICS = job_fields("steps", "dropout"), job_fields("steps", "penalty_sum")
_SUMS = job_fields("loss_sum", "penalty_sum")


class EpochSettings(NamedTuple):
    """One epoch's settings. The rate moves by `rate_change` at each step, the first included."""

    rate: float
    rate_change: float = 0.0
    dropout: float = 0.0


class EpochStatistics(NamedTuple):
    """An epoch so far, in whole batches. The sums are of batch means times batch rows."""

    rows: int = 0
    steps: int = 0
    loss_sum: float = 0.0
    penalty_sum: float = 0.0


def compile_for(dtype: np.dtype) -> None:
    """Compile now what training will need, while Ctrl-C still works at once."""
    machine_code(dtype.itemsize, VECTOR_BYTES // dtype.itemsize)


class Learner(Workspace):
    """Learns from rows shaped `like` these. `seed` picks the units that dropout zeroes."""

    def __init__(
        self,
        network: Network,
        like: Rows,
        optimiser: Optimiser,
        *,
        dropout: bool = False,
        seed: int = 0,
        threads: int | None = None,
        lanes: int | None = None,
    ) -> None:
        layers, batch = network.layers, optimiser.batch_size
        if batch < 1:
            raise ValueError("a batch needs at least one row")
        check_choice("loss", network.loss_name, LOSS_CODES)
        check_choice("optimiser", optimiser.name, OPTIMISER_CODES)
        all_dense = all(type(layer) is Dense for layer in layers)
        bounded = optimiser.bounds is not None
        online = batch == 1 and like.columns == layers[0].fan_in and all_dense and not bounded
        shape = shape_of(layers, like, max(batch, _LEAST_CAPACITY), 1 if online else threads, lanes)
        shape = shape._replace(learns=True, bounded=bounded, dropout=dropout, online=online)
        super().__init__(layers, shape)
        for side, arrays in enumerate(zip(*optimiser.bounds or (), strict=True)):
            self._write(_LOW_BOUND + side, arrays)
        self._moments = UPDATE_RULES[optimiser.name].moments
        self._has_average = False
        groups = self._layout.groups
        if optimiser.parameter_groups is not None:
            groups = groups.copy()
            groups[["rate", "decay"]] = list(optimiser.parameter_groups)
        self._prepare_to_learn(groups)
        codes = LOSS_CODES[network.loss_name], OPTIMISER_CODES[optimiser.name]
        self._set_fields(_CHOICES, online, *codes, batch, optimiser.weights_scale_steps, seed)
        self._set_fields(
            _SETTINGS,
            optimiser.momentum,
            optimiser.beta_2,
            max(optimiser.epsilon, 1e-37),  # Or padding would become 0 / 0.
            optimiser.l2,
            optimiser.label_smoothing,
        )
        work_per_row = self._weights_per_row * (1 + _ROWS_PER_UPDATE / batch)
        # Whole batches, or whole chunks of a long one: where calls are cut then changes no sum.
        unit = min(batch, shape.capacity)
        self._rows_per_call = max(1, int(WEIGHTS_PER_CALL / work_per_row / unit)) * unit

    def moments(self) -> list[list[Array]]:
        """For each moment that the optimiser keeps, an array per parameter array."""
        return [self._read(_FIRST_MOMENT + moment) for moment in range(self._moments)]

    def set_moments(self, moments: Sequence[Sequence[Array]]) -> None:
        for moment, arrays in enumerate(moments[: self._moments]):
            self._write(_FIRST_MOMENT + moment, arrays)

    def average(self) -> list[Array] | None:
        """The moving average of the parameters, if there is one."""
        return self._read(_AVERAGE) if self._has_average else None

    def set_average(self, arrays: Sequence[Array] | None) -> None:
        self._has_average = arrays is not None
        if arrays is not None:
            self._write(_AVERAGE, arrays)

    @contextmanager
    def averaged(self, step: float) -> Iterator[None]:
        """Move the average a share of the way to the parameters, and let it stand in for them."""
        weights, average = self._block(0), self._block(_AVERAGE)
        current = weights.copy()
        average += (step if self._has_average else 1) * (current - average)
        self._has_average, weights[:] = True, average
        try:
            yield
        finally:
            weights[:] = current

    def _block(self, number: int) -> Array:
        return self._memory[number * self._layout.block : (number + 1) * self._layout.block]

    def begin_epoch(
        self, settings: EpochSettings, steps_before: int, statistics: EpochStatistics
    ) -> None:
        """Start an epoch, or with statistics that are not empty, resume it."""
        if not 0 <= settings.dropout < 1 or (settings.dropout and not self.shape.dropout):
            raise ValueError(f"this learner cannot drop {settings.dropout} of its units")
        rows, steps, losses, penalties = statistics
        self._set_fields(_EPOCH, steps_before + steps, steps_before, rows, 0, 0, 0, 0, 0, *settings)
        if rows:  # Each thread adds up its own share, so the first takes over the sums so far.
            _SUMS.form.pack_into(self._job_bytes, _SUMS.offset, losses, penalties)

    def statistics(self) -> EpochStatistics:
        loss_sum = penalty_sum = 0.0
        for start in self._job_starts:
            fields = _STATISTICS.form.unpack_from(self._job_bytes, start + _STATISTICS.offset)
            steps, first_step, rows, _, losses, penalties = fields
            loss_sum, penalty_sum = loss_sum + losses, penalty_sum + penalties
        return EpochStatistics(rows, steps - first_step, loss_sum, penalty_sum)

    def learn(self, rows: Rows, order: Array, ends_epoch: bool) -> Iterator[int]:
        """Train on the rows in `order`, pausing about every 100 ms to say how many are done."""
        rows.check_targets(self._units)
        count = len(order)
        for start in range(0, count, self._rows_per_call):
            stop = min(start + self._rows_per_call, count)
            self._use(rows)
            self._run("learn", order[start:stop], ends_epoch and stop == count)
            yield stop

    def loss(self, rows: Rows, order: Array) -> float:
        """The weighted mean loss of the rows in `order`, with no penalty, dropout or smoothing."""
        rows.check_targets(self._units)
        weight = len(order) if rows.weights is None else rows.weights[order].sum(dtype=float)
        loss = 0.0
        for _, piece in self._pieces(rows, order):
            self._run("predict", piece, 0)
            loss += sum(self._jobs["forward_loss"].tolist())
        return float(loss / weight)


class Differentiator(Learner):
    """The loss and its gradient over all rows, for a solver that takes its own steps."""

    def __init__(
        self, network: Network, like: Rows, *, threads: int | None = None, lanes: int | None = None
    ) -> None:
        super().__init__(network, like, Optimiser("sgd", sys.maxsize), threads=threads, lanes=lanes)

    def loss_and_gradients(self, rows: Rows) -> tuple[float, list[Array]]:
        """The weighted mean loss, with no penalty, and its gradient for each parameter array."""
        self._block(_GRADIENT)[:] = 0
        self.begin_epoch(EpochSettings(0.0), 0, EpochStatistics())
        for _ in self.learn(rows, np.arange(rows.count), ends_epoch=False):
            pass
        weight = float(self._jobs["batch_weight"][0])
        gradients = [gradient / weight for gradient in self._read(_GRADIENT)]
        return float(self._jobs["batch_loss"].sum()) / weight, gradients
