import numpy as np
import polars as pl
import pytest

from densa.encoding.checks import warn_of_leaks
from densa.encoding.columns import Column
from densa.errors import DensaWarning

pytestmark = pytest.mark.filterwarnings("error")

A, B, NOISE = np.random.default_rng(1).normal(size=(3, 500))
CLASSES = np.where(A > 0.5, "left", "stayed")


def check(target, **features):
    frame = pl.DataFrame({"noise": NOISE, **features, "y": target})
    columns = [
        Column(name, "category" if dtype == pl.String else "number", is_target=name == "y")
        for name, dtype in frame.schema.items()
    ]
    classify = frame["y"].dtype == pl.String
    y = np.unique(target, return_inverse=True)[1] if classify else frame["y"].to_numpy()
    warn_of_leaks(frame, columns[:-1], "y", y, classify)


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        (CLASSES, np.where(A > 0.5, np.where(B > 0, "price", "moved"), "none")),
        (CLASSES, (A > 0.5).astype(float)),
        (CLASSES, np.where(A > 0.5, B, np.nan)),
        (A, A * 1.2 + 7),
        (np.exp(2 * A), A),
    ],
)
def test_a_column_that_gives_the_target_away_is_named(target, leak):
    with pytest.warns(DensaWarning, match='^"leak" alone gives away the target "y"'):
        check(target, leak=leak)


def test_the_parts_of_a_sum_are_named():
    with pytest.warns(DensaWarning, match='^"a", "b" together'):
        check(A + B, a=A, b=B)


def test_a_good_predictor_is_no_leak():
    check(CLASSES, good=A + 0.2 * B, nearly_unique=np.arange(500).astype(str))
    check(A, good=A + 0.2 * B)
    check(np.sort(CLASSES), tied=np.zeros(500))
