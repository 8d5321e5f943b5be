import polars as pl
import pytest

from densa.training.building import infer_task


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (["cat", "dog", "eel"] * 5, "classification"),
        ([2, 4] * 5, "classification"),
        ([0.0, 1.0, 2.0] * 5, "classification"),
        ([10, 20, 30] * 5, "classification"),
        (list(range(10)) * 5, "classification"),
        (list(range(10)), "regression"),
        (list(range(3, 10)) * 5, "regression"),
        (list(range(1, 30)) * 5, "regression"),
        ([0.5, 1.0, 1.5] * 5, "regression"),
    ],
)
def test_codes_are_classes_and_amounts_are_not(values, task):
    assert infer_task(pl.Series(values))[0].task == task
