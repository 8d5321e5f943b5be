"""`TabularClassifier` and `TabularRegressor`: a raw table in, predictions out."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from densa.encoding.categories import warn_of_spellings
from densa.encoding.leaks import warn_of_copies
from densa.errors import DensaError
from densa.estimators.inputs import (
    as_rows,
    as_seed,
    as_target,
    has_names,
    rows_to_predict,
    target_name,
)
from densa.model.features import hidden_outputs, member_of
from densa.model.fitting import fit_model
from densa.model.model import Model
from densa.model.recipe import RECIPE_SETTINGS, choose_recipe
from densa.model.targets import Classes


class _Tabular(BaseEstimator):
    _task: ClassVar[str]

    def __init__(
        self,
        recipe: Literal["tuned", "plain"] | None = None,
        hidden: int | Sequence[int] | None = None,
        activation: str | None = None,
        optimizer: Literal["sgd", "momentum", "nesterov", "adam"] | None = None,
        learning_rate: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        patience: int | None = None,
        loss: Literal["log", "squared"] | None = None,
        members: int | None = None,
        time_limit: float | None = None,
        class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.recipe = recipe
        self.hidden = hidden
        self.activation = activation
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.batch_size = batch_size
        self.patience = patience
        self.loss = loss
        self.members = members
        self.time_limit = time_limit
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Learn the encoding and the weights from a pandas or Polars frame, or an array.

        `X_val` and `y_val` are your own validation rows, used in place of a share of `X`.
        Ctrl-C leaves the best model so far in the estimator, and is then raised again.
        """
        settings = {name: getattr(self, name) for name in RECIPE_SETTINGS}
        recipe = choose_recipe(self.recipe, **settings)
        frame = as_rows(X)
        if (X_val is None) != (y_val is None):
            raise DensaError("X_val and y_val go together. Give both or neither.")
        validation = None
        if X_val is not None:
            held = as_rows(X_val)
            validation = held, as_target(y_val, held.height, self._task)
        targets = as_target(y, frame.height, self._task)
        warn_of_copies(frame, targets)
        if targets.dtype.kind in "OU":
            warn_of_spellings(set(targets.tolist()))
        fit = fit_model(
            frame,
            targets,
            self._task,
            recipe,
            target_name=target_name(y, frame.columns),
            seed=as_seed(self.random_state),
            sample_weight=sample_weight,
            class_weight=self.class_weight,
            validation=validation,
            time_limit=self.time_limit,
            n_jobs=self.n_jobs,
            on_progress=_progress_printer() if self.verbose else None,
        )
        self._adopt(fit.model)
        if fit.interrupted:
            raise KeyboardInterrupt
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A label or a value for each row. A frame's columns are matched by name."""
        frame = rows_to_predict(self, X)
        return self._model.predict(frame)

    def hidden_activations(self, X: Any, member: int = 0) -> list[np.ndarray]:
        """The outputs of each hidden layer of one member, as a list of (rows, units) arrays."""
        frame = rows_to_predict(self, X)
        return hidden_outputs(member_of(self._model.members, member), self._model.rows(frame))

    def _adopt(self, model: Model) -> None:
        names = [column.name for column in model.encoder.columns if not column.is_target]
        self._model = model
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if has_names(names):
            self.feature_names_in_ = np.array(names, dtype=object)
        self.n_parameters_ = model.parameters
        self.n_epochs_ = model.epochs
        self.history_ = model.histories

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class TabularClassifier(ClassifierMixin, _Tabular):
    """A neural network that predicts a class from a table of numbers, categories and dates.

    A setting left at None is the recipe's choice. The recipe is "tuned", unless `hidden`,
    `activation`, `optimizer`, `learning_rate` or `loss` is given: then it is "plain", and you get
    just that network. `members` networks are averaged, on `n_jobs` threads, within about
    `time_limit` seconds. `class_weight` is "balanced" or a weight for each label.
    """

    _task = "classification"

    @property
    def classes_(self) -> np.ndarray:
        return cast(Classes, self._model.target).classes

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes), in the order of `classes_`."""
        frame = rows_to_predict(self, X)
        return self._model.probabilities(frame)


class TabularRegressor(RegressorMixin, _Tabular):
    """A neural network that predicts a number, in any unit, from a table.

    It takes `TabularClassifier`'s settings, of which `class_weight` must stay None.
    """

    _task = "regression"


def wrap_model(model: Model) -> TabularClassifier | TabularRegressor:
    """A fitted estimator around a model from a file."""
    kind = TabularClassifier if model.task == "classification" else TabularRegressor
    settings = {name: getattr(model.recipe, name) for name in RECIPE_SETTINGS}
    estimator = kind().set_params(recipe=model.recipe.name, **settings)
    estimator._adopt(model)
    return estimator


def _progress_printer() -> Callable[[float, int, float], None]:
    """Prints a line for each tenth of the work."""
    shown = set()

    def report(fraction: float, epoch: int, loss: float) -> None:
        if epoch and (tenth := int(fraction * 10)) not in shown:
            shown.add(tenth)
            print(f"{fraction:4.0%}  epoch {epoch}, validation loss {loss:.4f}", file=sys.stderr)

    return report
