import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from densa.training.splits import folds, hold_out, member_splits

labels = st.lists(st.integers(0, 4), min_size=2, max_size=200).map(np.array)
seeds = st.integers(0, 99)


@given(labels, st.floats(0.05, 0.6), seeds)
def test_each_class_is_held_out_in_proportion_and_never_wholly(y, share, seed):
    train, held_out = hold_out(y, share, seed, stratify=True)
    assert sorted([*train, *held_out]) == list(range(len(y)))
    assert set(y[train]) == set(y)
    for label in set(y):
        expected = np.mean(y == label) * math.ceil(share * len(y))
        assert abs(np.sum(y[held_out] == label) - expected) <= 1


@given(labels, st.integers(2, 8), seeds)
def test_folds_share_out_every_class_that_has_two_rows(y, count, seed):
    held_out = folds(y, count, np.random.default_rng(seed), stratify=True)
    assert sorted(np.concatenate(held_out)) == list(np.flatnonzero(np.bincount(y)[y] > 1))
    assert np.ptp([np.bincount(y[fold], minlength=5) for fold in held_out], axis=0).max() <= 1


@given(labels.filter(lambda groups: len(set(groups)) > 1), seeds)
def test_a_groups_rows_stay_together(groups, seed):
    y, rng = np.arange(len(groups)) % 2, np.random.default_rng(seed)
    _, test = hold_out(y, 0.2, seed, stratify=True, groups=groups)
    assert 0 < len(test) < len(y)
    for held_out in (test, *folds(y, 3, rng, stratify=True, groups=groups)):
        assert not set(groups[held_out]) & set(np.delete(groups, held_out))


def test_rows_in_time_order_are_held_out_in_stretches_from_the_latest():
    options = {"stratify": False, "groups": None, "in_time_order": True}
    for members, latest in ((1, 85), (5, 80)):
        first, *_ = member_splits(np.arange(100.0), members, np.random.default_rng(0), **options)
        assert_array_equal(first.validation, np.arange(latest, 100))
