"""Novelty scores, against the marginal distribution of each row's observed values."""

import numpy as np

from paleoml.inference.gaussians import TiedGaussians


def test_novelty_score_uses_the_marginal_distance_to_the_nearest_mean():
    rng = np.random.default_rng(0)
    means, scale = rng.normal(100, 3, (4, 6)), rng.uniform(0.5, 2, 6)
    covariance = np.cov(rng.normal(size=(6, 10)))
    values = np.where(rng.random((200, 6)) < 0.3, np.nan, rng.normal(100, 3, (200, 6)))
    values[0] = np.nan
    expected = []
    for row in values:
        is_observed = ~np.isnan(row)
        offsets = ((row - means) / scale)[:, is_observed]
        precision = np.linalg.inv(covariance[np.ix_(is_observed, is_observed)])
        count = max(is_observed.sum(), 1)
        cube_root = np.cbrt((offsets @ precision * offsets).sum(axis=1).min() / count)
        expected.append((cube_root - 1 + 2 / (9 * count)) / np.sqrt(2 / (9 * count)))
    scores = TiedGaussians(means, scale, np.linalg.inv(covariance)).compute_novelty_scores(values)
    np.testing.assert_allclose(scores, expected, atol=1e-4)
