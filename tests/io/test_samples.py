import numpy as np

from densa.encoding.table import load_table
from densa.findings import muted


def test_the_churn_sample_says_that_it_is_synthetic_and_knows_its_target():
    with muted() as findings:
        table = load_table("sample:churn", labelled=True)
    assert (table.frame.height, table.target) == (800, "churned")
    assert "synthetic" in findings[0].message
    kinds = [column.kind for column in table.columns if column.is_feature]
    assert kinds == ["number"] * 10 + ["category"] * 2


def test_the_churn_sample_is_the_same_each_time_and_a_minority_leaves():
    first, second = (load_table("sample:churn").frame for _ in range(2))
    assert first.equals(second)
    assert 0.15 < (first["churned"] == "yes").mean() < 0.4


def test_the_sample_is_scikit_learns_table():
    from sklearn.datasets import load_breast_cancer

    table, theirs = load_table("sample:wdbc", labelled=True), load_breast_cancer()
    assert table.target == "diagnosis"
    np.testing.assert_array_equal(table.frame.drop("diagnosis").to_numpy(), theirs.data)
    assert table.frame["diagnosis"].to_list() == ["MB"[label] for label in theirs.target]
