"""scikit-learn's own tests and checks, run on our classes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn.neural_network
from sklearn.utils.estimator_checks import parametrize_with_checks

from densa.estimators.mlp import MLPClassifier, MLPRegressor

RUN_SWAPPED = """
import sys, pytest, sklearn.neural_network as theirs, densa.estimators.mlp as ours
theirs.MLPClassifier, theirs.MLPRegressor = ours.MLPClassifier, ours.MLPRegressor
status = pytest.main(sys.argv[1:])
assert sys.modules["sklearn.neural_network.tests.test_mlp"].MLPClassifier is ours.MLPClassifier
sys.exit(status)
"""


def test_scikit_learns_test_mlp_passes_with_our_classes(tmp_path):
    tests = Path(sklearn.neural_network.__file__).parent / "tests" / "test_mlp.py"
    # test_gradient calls a private method of theirs. Ours keeps the regressor's partial_fit under
    # L-BFGS, which scikit-learn 1.10 removed.
    left_out = "test_gradient or test_partial_fit_available[lbfgs-MLPRegressor]"
    options = ["-q", "-p", "no:cacheprovider", "-k", f"not ({left_out})"]
    options += ["--confcutdir", str(tests.parents[2])]  # Wherever scikit-learn is installed.
    run = subprocess.run(
        [sys.executable, "-c", RUN_SWAPPED, str(tests), *options],
        cwd=tmp_path,
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([MLPClassifier(), MLPRegressor()])
def test_estimator_checks_pass(estimator, check):
    check(estimator)
