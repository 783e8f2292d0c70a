import numpy as np
import pytest

from paleoml.modalities.landmarks.eigen import decompose_symmetric


@pytest.mark.parametrize("dimension", [2, 3])
def test_decomposition_equals_lapack(dimension):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(2000, dimension, dimension))
    factors *= 10 ** rng.uniform(-4, 0, (2000, 1, dimension))
    factors[:3] = np.reshape([0, 1, 0], (3, 1, 1)) * np.eye(dimension)
    factors[2] = 1
    matrices = factors @ factors.mT
    values, vectors = decompose_symmetric(matrices)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrices), atol=1e-12)
    np.testing.assert_allclose(matrices @ vectors, vectors * values[:, None], atol=1e-12)
    np.testing.assert_allclose(vectors.mT @ vectors - np.eye(dimension), 0, atol=1e-12)
