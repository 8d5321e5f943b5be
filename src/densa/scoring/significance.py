"""Whether two models differ by more than the luck of the folds."""

import numpy as np
from scipy.special import stdtr


def corrected_p_value(differences: np.ndarray, test_to_training: float) -> float:
    """Two-sided, by Nadeau and Bengio's corrected resampled t-test.

    Folds share training rows, so their scores are not independent. The variance of the mean is
    therefore widened by the ratio of test rows to training rows.
    """
    if np.ptp(differences) == 0:
        return 0.0 if differences[0] else 1.0
    differences = differences / np.abs(differences).max()
    variance = differences.var(ddof=1) * (1 / len(differences) + test_to_training)
    return float(2 * stdtr(len(differences) - 1, -abs(differences.mean()) / np.sqrt(variance)))
