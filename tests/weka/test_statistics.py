import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from densa.weka import statistics
from densa.weka.instances import Attribute, Header, Instances


@given(st.integers(0, 1000))
def test_weighted_figures_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    actual, weights = np.arange(60) % 3, random.uniform(0.1, 3, 60)
    answers = random.dirichlet([1, 1, 1], 60).round(1)  # Rounded, so that the curves have ties.
    data = Instances(Header((Attribute("y", tuple("abc")),), 0), actual[:, None] * 1.0, weights)
    evaluation = statistics.Evaluation([statistics.Tested(data, answers, None)])
    confusion, predicted = evaluation.confusion(), answers.argmax(axis=1)
    rates = evaluation.class_rates(confusion)

    def close_to(metric, *arguments):
        return pytest.approx(metric(*arguments, sample_weight=weights))

    assert statistics.kappa(confusion) == close_to(metrics.cohen_kappa_score, actual, predicted)
    assert rates.f_measure[1] == close_to(metrics.f1_score, actual == 1, predicted == 1)
    assert rates.matthews[1] == close_to(metrics.matthews_corrcoef, actual == 1, predicted == 1)
    assert rates.roc_area[1] == close_to(metrics.roc_auc_score, actual == 1, answers[:, 1])
    assert rates.prc_area[1] == close_to(
        metrics.average_precision_score, actual == 1, answers[:, 1]
    )
