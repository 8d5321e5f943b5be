import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from densa.weka.folds import cross_validation, percentage_split
from densa.weka.instances import Attribute, Header, Instances


@given(st.lists(st.sampled_from([0, 1, 2, np.nan]), min_size=5), st.integers(2, 5), st.integers())
def test_folds_test_each_row_once_and_share_out_each_class(classes, count, seed):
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
