"""`TabularClassifier` and `TabularRegressor`: a raw table in, predictions out."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from time import monotonic
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from densa.encoding.columns import has_names, positional_layouts
from densa.encoding.encoder import Encoder, RangeCheck
from densa.encoding.frames import check_fork, plain_row
from densa.encoding.kinds import warn_of_left_out
from densa.encoding.text import SAYS_NOTHING
from densa.errors import DensaError
from densa.estimators.inputs import as_rows, as_seed, as_target, dataset_of_inputs
from densa.findings import Finding, collected, without_cells
from densa.model.classification import Classification, Threshold, find_class, number_labels
from densa.model.head import Head
from densa.model.intervals import USUAL_LEVEL, checked_level
from densa.model.model import Model, Predictor
from densa.model.recipe import RECIPE_SETTINGS, USER_SETTINGS, ThresholdGoal, threshold_goal
from densa.model.regression import Regression
from densa.model.thresholds import SET_BY_HAND
from densa.training.constraints import for_second_class
from densa.training.dataset import Examples
from densa.training.ensemble import OnProgress
from densa.training.fit import FitOptions
from densa.training.new_rows import fit_for_new_rows
from densa.training.recipes import chosen_recipe
from densa.wording import quoted


# A dataclass writes the `__init__` that scikit-learn asks for, and gives an older pickle the
# default of each setting that it lacks.
@dataclass(eq=False, repr=False)
class TabularEstimator(BaseEstimator):
    _head_type: ClassVar[type[Head]]
    _exposure = cast(str | None, None)  # A loaded model's, which refits and clones keep.

    recipe: Literal["tuned", "plain", "best"] | None = None
    hidden: int | Sequence[int] | None = None
    activation: str | None = None
    optimizer: Literal["sgd", "momentum", "nesterov", "adam"] | None = None
    learning_rate: float | None = None
    epochs: int | None = None
    batch_size: int | None = None
    patience: int | None = None
    loss: str | None = None
    members: int | None = None
    time_limit: float | None = None
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: bool = False
    monotonic_cst: Mapping[str, int] | Sequence[int] | None = field(default=None, kw_only=True)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        time: str | None = None,
        exposure: str | None = None,
    ) -> Self:
        """Learn the encoding and the weights from a pandas or Polars frame, or an array.

        `X_val` and `y_val` are your own validation rows, used in place of a share of `X`. Without
        them, rows with the same value in `groups` are held out together. `time` names the column
        that orders the rows, if densa is not to find it. With `loss="poisson"`, `exposure` names
        the column that each count is in proportion to, such as the years insured.
        Ctrl-C leaves the best model so far in the estimator, and is then raised again.
        """
        options = FitOptions(self.time_limit, self.n_jobs, self._threshold_goal())
        began = monotonic()
        with collected() as findings:
            recipe, notes = chosen_recipe({name: getattr(self, name) for name in USER_SETTINGS})
            dataset = dataset_of_inputs(
                X,
                y,
                self._head_type,
                sample_weight=sample_weight,
                groups=groups,
                time=time,
                exposure=exposure or (self._exposure if self.loss == "poisson" else None),
                validation=self._validation_rows(X_val, y_val),
                loss=self.loss,
                class_weight=self.class_weight,
                monotonic_cst=self.monotonic_cst,
                positive=options.goal and options.goal.positive,
                seed=as_seed(self.random_state),
            )
            on_progress = _progress_printer() if self.verbose else None
            options = options._replace(seconds_spent=monotonic() - began)
            result = fit_for_new_rows(dataset, recipe, options, on_progress)
            columns = result.model.encoder.columns
            warn_of_left_out([own for own in columns if own.left_out == SAYS_NOTHING])
        self._adopt(replace(result.model, findings=without_cells([*notes, *findings])))
        if self.verbose and result.portfolio:
            print(result.portfolio, file=sys.stderr)
        if result.interrupted:
            raise KeyboardInterrupt
        return self

    @property
    def findings_(self) -> list[Finding]:
        """What densa noticed in training, with no cell of the table in it."""
        return list(fitted_model(self).findings)

    def predict(self, X: Any) -> np.ndarray:
        """A label or a value for each row. A frame's columns are matched by name."""
        estimates = predict_estimates(self, X)
        return self._model.head.predictions(estimates)

    def hidden_activations(self, X: Any, member: int = 0) -> list[np.ndarray]:
        """The outputs of each hidden layer of one member, as a list of (rows, units) arrays."""
        model, frame = fitted_model(self), rows_to_predict(self, X)
        RangeCheck(model.encoder).add(frame).warn()
        return model.member(member).hidden_activations(model.rows(frame))

    def _threshold_goal(self) -> ThresholdGoal | None:
        return None

    def _validation_rows(self, X: Any, y: Any) -> Examples | None:
        if (X is None) != (y is None):
            raise DensaError("X_val and y_val go together. Give both or neither.")
        if X is None:
            return None
        if (rows := as_rows(X)).is_empty():
            raise DensaError("X_val has 0 sample(s). Give at least 1, or leave it out.")
        return Examples(rows, as_target(y, rows.height, self._head_type))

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

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        if self._exposure:
            twin._exposure = self._exposure
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


@dataclass(eq=False, repr=False)
class TabularClassifier(ClassifierMixin, TabularEstimator):
    """A neural network that predicts a class from a table of numbers, categories and dates.

    A setting left at None is the recipe's choice. The recipe is "tuned", unless `hidden`,
    `activation`, `optimizer`, `learning_rate` or `loss` is given: then it is "plain", and you get
    just that network. `members` networks are averaged, on `n_jobs` threads, within about
    `time_limit` seconds. `class_weight` is "balanced" or a weight for each label. The recipe
    "best" spends `time_limit`, or a minute, on other settings too; `verbose` lists them.

    `monotonic_cst` has 1 for a column with which the second of two classes, or else the class
    `positive`, may only grow likelier, and -1 for the reverse: by name, or in a list with 0s.

    `positive` is the class that pages and reasons speak of. To miss fewer of it, give the share to
    catch as `min_recall`, or the false alarms that a miss is worth as `miss_cost`. `predict` then
    goes by `threshold_`.
    """

    _head_type = Classification

    positive: Any = None
    min_recall: float | None = None
    miss_cost: float | None = None

    @property
    def classes_(self) -> np.ndarray:
        return cast(Classification, self._model.head).classes

    @property
    def threshold_(self) -> float | None:
        """The probability from which the positive class is predicted, if there is such a class."""
        threshold = cast(Classification, self._model.head).threshold
        return None if threshold is None else threshold.cut

    @threshold_.setter
    def threshold_(self, cut: float | None) -> None:
        """Of the class `positive`; of two, by default the one that pages speak of."""
        model = fitted_model(self)
        head, threshold = cast(Classification, model.head), None
        if cut is not None:
            if not (isinstance(cut, Real) and 0 <= cut <= 1):
                raise DensaError(f"threshold_ is a probability from 0 to 1, or None, not {cut!r}.")
            if self.positive is not None:
                named = find_class(self.positive, head.labels, "positive")
                head = replace(head, named_positive=named, threshold=None)
            elif len(head.labels) > 2 and head.threshold is None:
                raise DensaError(
                    "say which class threshold_ is for, with set_params(positive=...)."
                )
            threshold = Threshold(head.positive, float(cut))
        findings = tuple(dict.fromkeys([*model.findings, SET_BY_HAND]))
        self._model = replace(model, head=replace(head, threshold=threshold), findings=findings)

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes), in the order of `classes_`."""
        return predict_estimates(self, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. Labels can be of any type, which scikit-learn's own metric refuses."""
        predictions, labels = self.predict(X), self._model.head.labels
        truth = as_target(y, len(predictions), Classification)
        actual, classes = number_labels(truth.tolist(), labels)
        if len(actual) and actual.min() >= len(labels) and type(classes[-1]) is not type(labels[0]):
            raise DensaError(
                f"y holds {quoted(classes[len(labels) :])}, but the model's classes are "
                f"{quoted(labels)}. Spell the labels as in training."
            )
        predicted = number_labels(predictions.tolist(), labels)[0]
        return float(accuracy_score(actual, predicted, sample_weight=sample_weight))

    def _threshold_goal(self) -> ThresholdGoal | None:
        return threshold_goal(self.positive, self.min_recall, self.miss_cost)


class TabularRegressor(RegressorMixin, TabularEstimator):
    """A neural network that predicts a number, in any unit, from a table.

    It takes `TabularClassifier`'s settings, but for `class_weight` and those of a threshold.
    It predicts the mean; with `loss="absolute"` the median, and with "poisson" an expected count.
    """

    _head_type = Regression

    def predict_interval(self, X: Any, confidence_level: float = USUAL_LEVEL) -> np.ndarray:
        """(rows, 2): low and high bounds, between which that share of new rows' targets fall."""
        model, level = fitted_model(self), checked_level(confidence_level, "confidence_level")
        model.checked_intervals().warn_if_unsupported(level)
        return model.bounds(rows_to_predict(self, X), predict_estimates(self, X), level)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², with `y` read as `fit` reads it."""
        truth = as_target(y, len(predictions := self.predict(X)), Regression)
        return float(r2_score(truth, predictions, sample_weight=sample_weight))


def wrap_model(model: Model, settings: Mapping[str, Any] | None = None) -> TabularEstimator:
    """A fitted estimator around a model, with its recipe's settings and these others."""
    kinds = TabularClassifier, TabularRegressor
    estimator = next(kind() for kind in kinds if isinstance(model.head, kind._head_type))
    resolved = {name: getattr(model.recipe, name) for name in RECIPE_SETTINGS}
    estimator.set_params(recipe=model.recipe.name, **resolved, **(settings or {}))
    positive = getattr(estimator, "positive", None)
    estimator.monotonic_cst = for_second_class(model.monotone, model.head, positive) or None
    estimator._exposure = model.head.exposure
    estimator._adopt(model)
    return estimator


def fitted_model(estimator: object, otherwise: str = "") -> Model:
    """`otherwise` says what to do with any other kind of estimator."""
    if not isinstance(estimator, TabularEstimator):
        if isinstance(getattr(estimator, "best_estimator_", None), TabularEstimator):
            otherwise = "Pass its best_estimator_."
        raise DensaError(
            f"expected a TabularClassifier or TabularRegressor, not {type(estimator).__name__}."
            + (otherwise and f" {otherwise}")
        )
    if not hasattr(estimator, "_model"):  # scikit-learn's own test is slow beside one prediction.
        check_is_fitted(estimator, "_model")
    return estimator._model


def predict_estimates(estimator: TabularEstimator, X: Any) -> np.ndarray:
    """Probabilities or amounts, with any warnings about the rows."""
    model = fitted_model(estimator)
    if type(X) is dict and (usual := model.usual_estimates(X)) is not None:
        return usual
    X = _as_table(estimator, X)
    predictor, row, features = Predictor(model, may_be_what_if=True), plain_row(X), None
    if row is not None:
        _check_width(estimator, list(row))
        features = model.encoder.read_row(row)
    rows = rows_to_predict(estimator, X) if features is None else features
    estimates = predictor.predict_estimates(rows)
    predictor.warn()
    return estimates


def rows_to_predict(estimator: TabularEstimator, X: Any) -> pl.DataFrame:
    columns = estimator._model.encoder.columns
    if any(own.is_feature and own.holds != "numbers" for own in columns):
        check_fork()
    frame = as_rows(_as_table(estimator, X))
    _check_width(estimator, frame.columns)
    return frame


def _as_table(estimator: TabularEstimator, X: Any) -> Any:
    """Settle what only the model can: whether a Series is a row, and what pandas' 0, 1, 2 name."""
    encoder = estimator._model.encoder
    if isinstance(X, list) and X and all(isinstance(row, dict) for row in X):
        return [_by_name(row, encoder) for row in X]
    if isinstance(X, dict):
        # A list in a column that is not used must not pass for a column of rows.
        used = {name: cells for name, cells in X.items() if name not in encoder.unused_names}
        return _by_name(used or X, encoder)
    if not hasattr(X, "iloc"):
        return X
    if X.ndim == 1:
        if X.index.dtype.kind in "iu" and len(X) != estimator.n_features_in_:
            return X
        return [_by_name(dict(X.items()), encoder)] if X.index.is_unique else X.to_frame().T
    return X.rename(columns=str) if _are_names(X.columns, encoder) else X


def _by_name(row: dict[Any, Any], encoder: Encoder) -> dict[Any, Any]:
    return {str(name): x for name, x in row.items()} if _are_names(list(row), encoder) else row


def _are_names(labels: Sequence[Any], encoder: Encoder) -> bool:
    """Whether these are whole numbers that name the model's columns, rather than count them."""
    if not (len(labels) and isinstance(labels[0], int | np.integer)):
        return False
    return {column.name for column in encoder.columns if column.is_feature} <= set(map(str, labels))


def _check_width(estimator: TabularEstimator, names: list[str]) -> None:
    columns = estimator._model.encoder.columns
    if not has_names(names) and len(names) not in positional_layouts(columns):
        raise DensaError(
            f"X has {len(names)} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )


def _progress_printer() -> OnProgress:
    """Prints a line for each tenth of the work."""
    shown = set()

    def report(fraction: float, epoch: int, loss: float) -> None:
        if epoch and (tenth := int(fraction * 10)) not in shown:
            shown.add(tenth)
            print(f"{fraction:4.0%}  epoch {epoch}, validation loss {loss:.4f}", file=sys.stderr)

    return report
