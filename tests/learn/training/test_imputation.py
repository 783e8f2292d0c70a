import numpy as np
import pytest

from paleoml.learn.training.imputation import fit_gaussians


def test_a_missing_value_is_imputed_with_its_conditional_expectation():
    rng = np.random.default_rng(0)
    values = rng.multivariate_normal([10, 0], [[4, 1.6], [1.6, 1]], 4000)
    values[values[:, 0] > 11, 1] = np.nan  # the column's observed mean is biased
    imputed = fit_gaussians(values).impute(np.array([[14, np.nan], [np.nan, np.nan]]))
    assert imputed == pytest.approx(np.array([[14, 1.6], [10, 0]]), abs=0.1)
