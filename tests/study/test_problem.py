import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densa.model.classification import number_labels
from densa.training.dataset import infer_task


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
    assert infer_task(pl.Series(values))[0] == task


@given(st.lists(st.text(), unique=True, min_size=1), st.randoms())
def test_a_label_spelt_as_in_training_keeps_its_class(classes, random):
    labels = random.choices(classes, k=20)
    places, known = number_labels(labels, classes)
    assert known == classes
    assert [classes[place] for place in places] == labels


def test_a_label_spelt_another_way_finds_its_class():
    places, known = number_labels(["1", 2.0, " TRUE", "new", "New"], [1, 2, "true"])
    assert (places.tolist(), known) == ([0, 1, 2, 3, 3], [1, 2, "true", "new"])
