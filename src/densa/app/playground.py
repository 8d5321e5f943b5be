"""The Playground: from a tab's settings to a live network, and from that to a frame to draw."""

import csv
import io
from base64 import b64encode
from copy import copy
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from densa.analysis.live import LARGEST_WEIGHT, LiveNetwork, LivePerceptron
from densa.app import code
from densa.app.files import Files
from densa.app.messages import for_page
from densa.app.plane import Axis, best_axes, grid
from densa.app.tables import Reading, place_of, read, row_numbers
from densa.encoding.columns import check_usable
from densa.encoding.reader import ReadOptions
from densa.encoding.table import Table, load_table, sample_table
from densa.errors import DensaError
from densa.findings import Finding, muted, warn
from densa.io.samples import TOYS, open_toy
from densa.model.classification import Classification
from densa.model.metrics import Metric
from densa.model.recipe import MemberSettings
from densa.training.building import dataset_of_table
from densa.training.dataset import Dataset

MAX_LAYERS, MAX_UNITS, MAX_INPUTS, MAX_CLASSES = 6, 128, 1_000, 10
MAX_ROWS, MAX_EPOCHS = 2_000, 100_000
_TEST_SHARE, _SECONDS_PER_FRAME = 0.3, 0.008
_UNITS_DRAWN, _PLOT_SIDE, _UNIT_SIDE, _CURVE_POINTS = 16, 80, 20, 200
# The column that follows each row's position in its table through the split.
_POSITION = "\0position"
# A network is stuck if, after so many epochs, its latest losses are this near a constant guess's.
_PATIENCE, _LATEST, _NO_BETTER = 100, 20, 0.98

Weight = Annotated[float, Field(ge=-LARGEST_WEIGHT, le=LARGEST_WEIGHT)]

RULES = {
    "seed": f"The seed must be a whole number from 0 to {2**32 - 1:,}.",
    "hidden": f"A layer has a whole number of units, from 1 to {MAX_UNITS}.",
    "activation": "The playground has no such activation. Choose one from its menu.",
    "optimizer": "The playground has no such optimiser. Choose one from its menu.",
    "loss": "The loss must be log or squared.",
    "rate": "The rate must be a number above 0, and at most 1,000.",
    "batch": f"A batch has a whole number of rows, from 1 to {MAX_ROWS:,}.",
    "decay": "The weight decay must be a number from 0 to 1.",
    "dropout": "The dropout must be a number from 0 to 0.9.",
    "weights": f"A weight must be a number within {LARGEST_WEIGHT:,.0f} of 0.",
}


class Settings(BaseModel, frozen=True):
    """What the address holds, and the user's `table`."""

    data: str
    table: Reading | None = None
    drop: tuple[str, ...] = ()
    seed: int = Field(ge=0, lt=2**32)
    hidden: tuple[PositiveInt, ...]
    activation: Literal["relu", "tanh", "sigmoid", "silu", "identity", "step"]
    loss: Literal["log", "squared"]
    scaled: bool
    bias: bool
    optimizer: Literal["sgd", "momentum", "nesterov", "adam"]
    rate: float = Field(gt=0, le=1_000)
    batch: int = Field(ge=1, le=MAX_ROWS)
    decay: float = Field(ge=0, le=1)
    dropout: float = Field(ge=0, le=0.9)
    weights: dict[NonNegativeInt, Weight] = {}
    x: str = ""
    y: str = ""

    def differs(self, other: "Settings", *names: str) -> bool:
        return any(getattr(self, name) != getattr(other, name) for name in names)

    def for_member(self, dataset: Dataset) -> MemberSettings:
        if len(self.hidden) > MAX_LAYERS or max(self.hidden, default=0) > MAX_UNITS:
            raise DensaError(
                f"the playground takes at most {MAX_LAYERS} hidden layers of {MAX_UNITS} units. "
                "densa train takes more."
            )
        is_step = self.activation == "step"
        hidden, activation = ((), "identity") if is_step else (self.hidden, self.activation)
        loss = self.loss if dataset.head.labels else "squared"
        given = hidden, activation, self.optimizer, self.rate, MAX_EPOCHS, self.batch, loss
        return MemberSettings(*given, dropout=self.dropout, weight_decay=self.decay)


class Playground:
    """One tab's. Settings that are refused leave it as it was."""

    settings: Settings
    table: Table
    findings: list[Finding]
    dataset: Dataset
    live: LiveNetwork

    def changed(self, settings: Settings, files: Files, reset: bool) -> Self:
        """Only as much is made anew as the settings need."""
        new, old = copy(self), getattr(self, "settings", None)
        new.settings = settings
        if old is None or settings.differs(old, "data", "table", "drop", "seed"):
            with muted() as new.findings:
                new.table = _table(settings, files)
                new.dataset, reset = _dataset(new.table, settings), True
        member = settings.for_member(new.dataset)
        shape = "hidden", "activation", "loss", "scaled", "bias"
        if reset or settings.differs(self.settings, *shape):
            new.live = _live(new.dataset, member, settings)
        if old is None or new.live is not self.live or settings.differs(old, "x", "y"):
            new._lay_out()
        new.live.change(member)
        return new

    def train(self, epochs: int) -> dict[str, Any]:
        """`stopped` is why it had to stop, if it did."""
        if epochs and not (epochs := min(epochs, MAX_EPOCHS - self.live.state.epochs)):
            return {"stopped": f"The playground stops at {MAX_EPOCHS:,} epochs. Reset it."}
        is_sound = not epochs or self.live.train(epochs, _SECONDS_PER_FRAME)
        return {"stopped": None if is_sound else self._divergence()}

    def step(self, number: int) -> dict[str, Any]:
        """Learn from the training row that is nearest to this number."""
        row = int(np.abs(self._numbers[: len(self.live.split.train)] - number).argmin())
        trace = self.live.trace(row)
        if not self.live.step(trace):
            return {"stopped": self._divergence()}
        stepped = {"row": self._numbers[row], "loss": trace.loss, "loss_after": trace.loss_after}
        stepped["was_right"] = trace.prediction == trace.label
        return {"stopped": None, "stepped": stepped}

    def frame(self) -> dict[str, Any]:
        live, head, model = self.live, self.live.head, self.live.model
        drawn = [self._inputs, *[slice(_UNITS_DRAWN)] * len(layers := live.state.network.layers)]
        estimates = live.predict_estimates(self._unit_rows)
        outputs = estimates.reshape(_UNIT_SIDE**2, -1)[:, -head.units :]
        units = model.members[0].hidden_activations(self._unit_rows)
        units.append(2 * outputs - 1 if head.labels else head.targets(outputs))
        spaced = np.geomspace(1, live.state.epochs or 1, _CURVE_POINTS).round().astype(int)
        epochs = np.union1d(spaced, [live.best_epoch or 1])[: live.state.epochs].tolist()
        losses = live.state.training_loss, live.state.validation_loss
        return {
            "epoch": live.state.epochs,
            "best": live.best_epoch,
            "losses": [[epoch, *(own[epoch - 1] for own in losses)] for epoch in epochs],
            "weights": [
                layer.weights[drawn[n]][:, drawn[n + 1]].astype(float).round(3)
                for n, layer in enumerate(layers)
            ],
            "responses": [_responses(own[:, :_UNITS_DRAWN]) for own in units],
            "stuck": self._stuck(units[:-1]),
            **self._surface(),
            **self._scores(),
        }

    def trace(self, number: int) -> dict[str, Any]:
        live, row = self.live, int(np.abs(self._numbers - number).argmin())
        trace, cells, typed = live.trace(row), live.frame.row(row, named=True), io.StringIO()
        csv.writer(typed, lineterminator="").writerow(
            f"{name}={'' if cells[name] is None else cells[name]}" for name in self._features
        )
        flags = ["--input", typed.getvalue(), "--label", trace.label]
        flags += ["--learning-rate", f"{trace.learning_rate:g}"]
        command = code.command("trace", "playground.densa", *map(str, flags))
        place, is_test = place_of(self.table, cells[_POSITION]), row >= len(live.split.train)
        where = {"row": self._numbers[row], "place": place, "is_test": is_test}
        return trace.to_dict() | where | {"command": command}

    def _lay_out(self) -> None:
        """The axes, the grids over them, and the `scene`: what stays the same as it learns."""
        live, head, encoder = self.live, self.live.head, self.live.encoder
        self._features = names = [column.name for column in encoder.columns if column.is_feature]
        self._numbers = row_numbers(self.table)[live.frame[_POSITION].to_numpy()]
        frame = live.frame[[*names, head.name]]
        choices = best_axes(frame[names])
        across = self.settings.x if self.settings.x in names else choices[0]
        others = [name for name in [*choices, head.name] if name != across]
        up = self.settings.y if self.settings.y in others else others[0]
        x, y, self._target = Axis(frame[across]), Axis(frame[up]), Axis(frame[head.name])
        self._is_curve = up == head.name and not head.labels
        self._plot_rows, self._unit_rows = (
            live.model.rows(grid(frame, x, y, side)) for side in (_PLOT_SIDE, _UNIT_SIDE)
        )
        is_other = [column not in (across, up) for column in encoder.input_columns]
        self._inputs = np.sort(np.argsort(is_other, kind="stable")[:_UNITS_DRAWN])
        rows, count = self._unit_rows, encoder.numbers
        inputs = [
            rows.numbers[:, n] if n < count else (np.asarray(rows.codes) == n - count).any(axis=1)
            for n in self._inputs
        ]
        self.scene = {
            "x": x.to_dict(),
            "y": y.to_dict(),
            "names": [column.name for column in self.table.columns],
            "choices": sorted({*names, *self.settings.drop}),
            "findings": for_page(own for own in self.findings if own.level == "warning"),
            "columns": names,
            "numbers": self._numbers,
            "is_perceptron": isinstance(live, LivePerceptron),
            "target": self._target.to_dict(),
            "classes": list(map(str, head.labels)),
            "values": head.values(live.y) if head.labels else self._target.places.round(3),
            "training_rows": len(live.split.train),
            "constant_loss": live.constant_loss,
            "inputs": [encoder.input_names[n] for n in self._inputs],
            "drawn_inputs": self._inputs,
            "input_responses": _responses(np.stack(inputs, axis=1).astype(float)),
            "sizes": [len(is_other), *(layer.fan_out for layer in live.state.network.layers)],
            "parameters": live.state.network.parameters,
        }

    def _surface(self) -> dict[str, Any]:
        """For each pixel a class and its lead over the next, or an amount; or else a curve."""
        estimates = self.live.predict_estimates(self._plot_rows)
        if self._is_curve:
            return {"curve": self._target.place(estimates[:_PLOT_SIDE]).round(4)}
        if estimates.ndim == 1:
            return {"shades": _bytes(self._target.place(estimates))}
        second, first = np.sort(estimates)[:, -2:].T
        return {"classes": _bytes(estimates.argmax(axis=1) / 255), "shades": _bytes(first - second)}

    def _scores(self) -> dict[str, Any]:
        live, head, (train, test) = self.live, self.live.head, self.live.split
        estimates = live.predict_estimates(live.rows)
        metric = Metric(head.metric)
        scores = [metric.of_estimates(head, estimates[own], live.y[own]) for own in (train, test)]
        if not isinstance(head, Classification):
            return {"scores": scores}
        confusion = np.zeros((len(head.labels),) * 2, int)
        np.add.at(confusion, (head.values(live.y[test]), head.decide(estimates[test])), 1)
        return {"scores": scores, "confusion": confusion}

    def _stuck(self, hidden_outputs: list[np.ndarray]) -> dict[str, Any] | None:
        """If it has learned nothing: the likeliest reason, and the settings that would mend it."""
        live, settings = self.live, self.settings
        latest = live.state.training_loss[-_LATEST:]
        is_flat = any(np.ptp(outputs, axis=0).max() < 1e-6 for outputs in hidden_outputs)
        is_due = live.state.epochs >= (_LATEST if is_flat else _PATIENCE)
        if settings.activation == "step" or not is_due:
            return None
        if min(latest) < _NO_BETTER * live.constant_loss:
            return None
        rate = 0.01 if settings.optimizer == "adam" else 0.1
        changes: dict[str, Any]
        if settings.rate > 3 * rate:
            why = f"Steps at rate {settings.rate:g} are too large"
            why += ": they pushed every unit of a layer to where it has no gradient" * is_flat
            cure, changes = f"Start again at rate {rate:g}", {"rate": rate}
        elif not settings.scaled and np.abs(live.rows.numbers).max(initial=0) > 10:
            why = "Large inputs push the units to where they have no gradient"
            cure, changes = "Start again with scaled inputs", {"scaled": True}
        elif settings.rate < rate / 5:
            why = f"Steps at rate {settings.rate:g} are very small"
            cure, changes = f"Start again at rate {rate:g}", {"rate": rate}
        else:
            why = "The network may be too simple or too restrained, or the columns may say nothing"
            cure = "Start again with two layers of 16 tanh units"
            changes = {"hidden": [16, 16], "activation": "tanh", "decay": 0, "dropout": 0}
        message = f"It is no better than a constant guess. {why}."
        return {"message": message, "cure": cure, "changes": changes}

    def _divergence(self) -> str:
        best, settings = self.live.best_epoch, self.settings
        return (
            f"Training diverged: at rate {settings.rate:g}, a step overshoots so far that the loss "
            f"grows. The {f'weights of epoch {best}, the best,' if best else 'first weights'} are "
            f"back. {'Lower the rate' if settings.scaled else 'Scale the inputs or lower the rate'}"
            ", and play on."
        )


def _table(settings: Settings, files: Files) -> Table:
    """With its rows that have no target, so that the others keep their numbers."""
    data, drop = settings.data, settings.drop
    if data in TOYS:
        return load_table(open_toy(data, settings.seed))
    if data in ("wdbc", "churn"):
        return sample_table(f"sample:{data}", ReadOptions(drop=drop))
    if data != "table" or not (reading := settings.table):
        raise DensaError(f'there is no data called "{data}" here. Choose some, or open a table.')
    file = files[reading.file]
    target = reading.target or _likely_target(read(file, reading, labelled=False))
    return read(file, replace(reading, target=target, drop=reading.drop + drop), labelled=False)


def _likely_target(table: Table) -> str:
    """The last column that can be drawn."""
    drawable = [
        own.name
        for own in table.columns
        if own.is_feature
        if own.holds == "numbers" or table.frame[own.name].drop_nulls().n_unique() <= MAX_CLASSES
    ]
    return table.target or (drawable or table.frame.columns)[-1]


def _dataset(table: Table, settings: Settings) -> Dataset:
    check_usable(table.columns, table.name)
    seed, frame = settings.seed, table.frame.with_row_index(_POSITION)
    frame = frame.filter(frame[str(table.target)].is_not_null())
    if frame.height > MAX_ROWS:
        message = f"the playground uses {MAX_ROWS:,} of the {table.rows:,} rows, drawn at random."
        warn("sampled", message)
        frame = frame.sample(MAX_ROWS, seed=seed)
    parts, share = [frame], _TEST_SHARE
    if settings.data in TOYS:
        parts, share = [frame.head(cut := round((1 - share) * table.rows)), frame[cut:]], 0
    tables = (Table(table.name, own, table.columns) for own in parts)
    task = settings.table.task if settings.table and settings.data not in TOYS else None
    return dataset_of_table(*tables, task=task, test_size=share, seed=seed, split="random")


def _live(dataset: Dataset, member: MemberSettings, settings: Settings) -> LiveNetwork:
    if (classes := len(dataset.head.labels)) > MAX_CLASSES:
        raise DensaError(
            f'"{dataset.target}" has {classes:,} classes, and the playground draws {MAX_CLASSES}. '
            "Choose another target, or use the Predict room."
        )
    kind = LivePerceptron if settings.activation == "step" else LiveNetwork
    live = kind(dataset, member, settings.scaled)
    if (inputs := live.state.network.layers[0].fan_in) > MAX_INPUTS:
        raise DensaError(
            f"these columns make {inputs:,} inputs, and the playground takes {MAX_INPUTS:,}. "
            "Leave some out in the Predict room."
        )
    if isinstance(live, LivePerceptron):
        live.has_bias = settings.bias
    if settings.weights:
        live.assign(settings.weights)
    return live


def _responses(outputs: np.ndarray) -> str:
    """An image for each unit, from 0 for its most negative output to 255 for its most positive."""
    outputs = np.nan_to_num(outputs.T)
    return _bytes(0.5 + outputs / np.maximum(np.abs(outputs).max(axis=1, keepdims=True), 1) / 2)


def _bytes(shares: np.ndarray) -> str:
    pixels = (np.nan_to_num(shares).clip(0, 1) * 255).round().astype(np.uint8)
    return b64encode(pixels.tobytes()).decode()
