"""A trained network with Weka's inputs: indicators for labels, and everything within -1 to 1."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densa.engine.rows import Rows
from densa.engine.workspace import outputs_of
from densa.network.network import Network
from densa.weka.instances import Attribute, Header, Instances

# Weka's sigmoid is exactly 0 below -45.
_LEAST_OUTPUT = 1 / (1 + math.exp(45))


class Scaling(NamedTuple):
    """For each column: (value - centre) / half_range. A constant one is only centred."""

    centres: np.ndarray
    half_ranges: np.ndarray

    @property
    def spreads(self) -> np.ndarray:
        return np.where(self.half_ranges > 0, self.half_ranges, 1)

    def apply(self, columns: np.ndarray) -> np.ndarray:
        """What is missing becomes 0."""
        return np.where(np.isnan(columns), 0, (columns - self.centres) / self.spreads)


def learn_scaling(columns: np.ndarray, wanted: bool) -> Scaling:
    if not wanted:
        return Scaling(np.zeros(columns.shape[1]), np.ones(columns.shape[1]))
    low, high = (np.nan_to_num(end.reduce(columns)) / 2 for end in (np.fmin, np.fmax))
    return Scaling(high + low, high - low)


def names_of(attribute: Attribute, one_hot: bool) -> list[str]:
    """The inputs that an attribute feeds. Of two labels, only the second gets one."""
    labels = attribute.labels
    if not labels or len(labels) == 1 or not one_hot:
        return [attribute.name]
    return [f"{attribute.name}={label}" for label in (labels if len(labels) > 2 else labels[-1:])]


def input_names(header: Header, one_hot: bool) -> list[str]:
    return [name for _, attribute in header.features for name in names_of(attribute, one_hot)]


def inputs_of(attribute: Attribute, cells: np.ndarray, one_hot: bool) -> np.ndarray:
    """(rows,) cells -> (rows, inputs), not yet scaled."""
    count, column = len(names_of(attribute, one_hot)), cells[:, None]
    return column if count == 1 else np.where(np.isnan(column), np.nan, column == np.arange(count))


def unscaled_inputs(data: Instances, one_hot: bool) -> np.ndarray:
    features = data.header.features
    return np.hstack([inputs_of(each, data.values[:, at], one_hot) for at, each in features])


@dataclass(frozen=True, eq=False)
class Perceptron:
    """`prior` is the answer where every output is 0."""

    header: Header
    one_hot: bool
    input_scaling: Scaling
    target_scaling: Scaling
    network: Network
    prior: np.ndarray

    def answers(self, data: Instances) -> np.ndarray:
        """A probability for each class, or one column of predicted values."""
        inputs = self.input_scaling.apply(unscaled_inputs(data, self.one_hot))
        outputs = outputs_of(self.network.layers, Rows(inputs), threads=1)
        if not self.header.classes:
            return outputs * self.target_scaling.half_ranges + self.target_scaling.centres
        outputs[outputs < _LEAST_OUTPUT] = 0
        outputs[~outputs.any(axis=1)] = self.prior
        return outputs / outputs.sum(axis=1, keepdims=True)
