"""Which rows train and which test, drawn as Weka draws them."""

import math
from typing import NamedTuple

import numpy as np

from densa.errors import DensaError
from densa.weka.generator import JavaRandom
from densa.weka.instances import Instances


class Fold(NamedTuple):
    train: np.ndarray
    test: np.ndarray


def percentage_split(rows: int, percent: float, seed: int | None) -> Fold:
    """With no seed, the rows keep their order."""
    order = np.arange(rows) if seed is None else JavaRandom(seed).shuffled(np.arange(rows))
    cut = math.floor(rows * percent / 100 + 0.5)
    if not 0 < cut < rows:
        raise DensaError(
            f"-split-percentage {percent:g} of {rows} rows leaves none to "
            f"{'test' if cut else 'train'} on. Move it towards 50."
        )
    return Fold(order[:cut], order[cut:])


def cross_validation(data: Instances, count: int, seed: int) -> list[Fold]:
    if count > len(data):
        raise DensaError(
            f"{count} folds need as many rows, and there are {len(data)}. Lower -x, or use -no-cv."
        )
    random = JavaRandom(seed)
    order = random.shuffled(np.arange(len(data)))
    if data.header.classes:
        order = _gathered(order, np.nan_to_num(data.actual, nan=-1).tolist())
        order = np.concatenate([order[offset::count] for offset in range(count)])
    blocks = np.array_split(order, count)
    return [
        Fold(random.shuffled(np.concatenate(blocks[:k] + blocks[k + 1 :])), block)
        for k, block in enumerate(blocks)
    ]


def _gathered(rows: np.ndarray, class_of: list[float]) -> np.ndarray:
    """Each class together. The swaps disturb the rows still to come, so no sort gives this."""
    order, settled = rows.tolist(), 0
    while settled < len(order):
        current = class_of[order[settled]]
        for place in range(settled, len(order)):
            if class_of[order[place]] == current:
                order[settled], order[place] = order[place], order[settled]
                settled += 1
    return np.array(order, np.int64)
