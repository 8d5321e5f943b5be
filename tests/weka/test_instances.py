import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from densa.weka.instances import (
    Attribute,
    Header,
    Instances,
    JavaRandom,
    cross_validation,
    percentage_split,
)


@given(st.lists(st.sampled_from([0, 1, 2, np.nan]), min_size=5), st.integers(2, 5), st.integers())
def test_folds_test_each_row_once_and_are_stratified(classes, count, seed):
    header = Header((Attribute("class", ("a", "b", "c")),), 0)
    data = Instances(header, np.array(classes, float)[:, None], np.ones(len(classes)))
    folds, every_row = cross_validation(data, count, seed), list(range(len(classes)))
    assert sorted(np.concatenate([fold.test for fold in folds])) == every_row
    assert all(sorted(np.concatenate(fold)) == every_row for fold in folds)
    for label in range(3):
        assert np.ptp([(data.actual[fold.test] == label).sum() for fold in folds]) <= 1


def test_a_split_with_no_seed_keeps_the_order_and_rounds_a_half_up():
    train, test = percentage_split(5, 50, None)
    assert (train.tolist(), test.tolist()) == ([0, 1, 2], [3, 4])


def test_draws_are_those_that_java_prints():
    random = JavaRandom(42)
    bounds = [10, 16, 1, 1000] + [1_500_000_000] * 4  # So large, that some draws are rejected.
    expected = [0, 0, 0, 884, 662969970, 595021505, 1429255519, 196118093]
    assert [random.next_int(bound) for bound in bounds] == expected
    assert random.next_double() == 0.9033722646721782
    assert JavaRandom(-7).next_double() == 0.2691218093260761


@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 50))
def test_a_shuffle_keeps_every_row(seed, rows):
    assert sorted(JavaRandom(seed).shuffled(np.arange(rows))) == list(range(rows))
