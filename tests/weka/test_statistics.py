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
    probabilities = random.dirichlet([1, 1, 1], 60).round(
        1
    )  # Rounded, so that the curves have ties.
    data = Instances(Header((Attribute("y", tuple("abc")),), 0), actual[:, None] * 1.0, weights)
    pooled = statistics.Statistics([statistics.FoldResult(data, probabilities, None)])
    rates, predicted = pooled.class_rates(), probabilities.argmax(axis=1)

    def close_to(metric, *arguments):
        return pytest.approx(metric(*arguments, sample_weight=weights))

    assert pooled.kappa() == close_to(metrics.cohen_kappa_score, actual, predicted)
    assert rates["F-Measure"][1] == close_to(metrics.f1_score, actual == 1, predicted == 1)
    assert rates["MCC"][1] == close_to(metrics.matthews_corrcoef, actual == 1, predicted == 1)
    assert rates["ROC Area"][1] == close_to(metrics.roc_auc_score, actual == 1, probabilities[:, 1])
    assert rates["PRC Area"][1] == close_to(
        metrics.average_precision_score, actual == 1, probabilities[:, 1]
    )


def test_a_roc_area_on_a_rounding_boundary_is_exact():
    # 19.5 of 24 pairs. An error in the last bit would print 0.812 for 0.813.
    actual, scores = np.repeat([0.0, 1.0], [4, 6]), np.array([1, 1, 1, 2, 1, 2, 2, 2, 2, 3]) / 4
    data = Instances(Header((Attribute("y", ("a", "b")),), 0), actual[:, None], np.ones(10))
    pooled = statistics.Statistics([statistics.FoldResult(data, np.c_[1 - scores, scores], None)])
    assert pooled.class_rates()["ROC Area"].tolist() == [0.8125, 0.8125]
