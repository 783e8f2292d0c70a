"""Mirror-invariant descriptors of an upright shape's mask."""

import numpy as np

from paleoml.utils.arrays import FloatArray, UInt8Array

MASK_SIZE = 64
_GRID_SIZE = 6
_SIGMAS = (0.9, 1.7, 3.4)
"""Of the Gaussian blurs, in pixels."""
_DIRECTION_BINS = np.arange(12) * np.pi / 6
"""In radians, clockwise from up."""
_DIRECTION_VECTORS = np.column_stack([np.cos(_DIRECTION_BINS), np.sin(_DIRECTION_BINS)])
_CURVATURE_BINS = np.linspace(0.15, 0.75, 6)
"""The blurred mask's value on the edge: low at a convex tip, 0.5 if straight, high in a notch."""
_PIXEL_CENTERS = np.linspace(0.5, MASK_SIZE - 0.5, MASK_SIZE)


def _build_gaussian_matrix(centers: FloatArray, sigma: float) -> FloatArray:
    """Return G, shaped (centers, MASK_SIZE). `G @ image @ G.T` blurs and samples an image."""
    weights = np.exp(-0.5 * ((_PIXEL_CENTERS - centers[:, None]) / sigma) ** 2)
    return weights / (sigma * (2 * np.pi) ** 0.5)


_BLUR_MATRICES = np.array([_build_gaussian_matrix(_PIXEL_CENTERS, sigma) for sigma in _SIGMAS])
_POOLING_MATRIX = _build_gaussian_matrix(
    np.linspace(0, MASK_SIZE, 2 * _GRID_SIZE + 1)[1::2], 0.55 * MASK_SIZE / _GRID_SIZE
)


def compute_edge_histograms(mask: UInt8Array) -> FloatArray:
    """Return histograms of edge direction and curvature, on a grid of overlapping cells.

    Each cell and its mirror cell are reduced to their sum and their absolute difference.
    """
    blurred, dy, dx = _compute_gradients(mask)
    gradients = np.stack([dy[:2], -dx[:2]])
    magnitudes = np.sqrt((gradients * gradients).sum(axis=0))
    normals = (gradients / (magnitudes + 1e-9)).reshape(2, -1)
    exponents = (5 * _DIRECTION_VECTORS @ normals).reshape(-1, *magnitudes.shape)
    exponents -= 5
    pooled = _pool_cells(magnitudes, exponents)
    directions = np.stack([pooled[:, 0], pooled[:, 1]])
    exponents = blurred[:, None] - _CURVATURE_BINS[:, None, None]
    exponents *= exponents
    exponents *= -0.5 / 0.06**2
    curvatures = _pool_cells(magnitudes[0], exponents)
    mirrored_directions = directions[:, -np.arange(len(_DIRECTION_BINS))]
    left = np.vstack([*directions, *curvatures])[..., : _GRID_SIZE // 2]
    right = np.vstack([*mirrored_directions, *curvatures])[..., ::-1][..., : _GRID_SIZE // 2]
    return np.append(left + right, np.abs(left - right))


def compute_proportions(mask: UInt8Array) -> FloatArray:
    """Return nine global measures, transformed to be approximately normal within a class."""
    blurred, dy, dx = _compute_gradients(mask)
    area = blurred[0].sum()
    density = blurred[0] / area
    y_density, x_density = density.sum(axis=1), density.sum(axis=0)
    positions = np.arange(MASK_SIZE) / MASK_SIZE
    y_centroid = y_density @ positions
    y, x = positions - y_centroid, positions - x_density @ positions
    y_variance, x_variance = y_density @ y**2, x_density @ x**2
    abs_correlation = abs(y @ density @ x) / np.sqrt(x_variance * y_variance)
    fine_perimeter, coarse_perimeter = np.sqrt(dy[:2] ** 2 + dx[:2] ** 2).sum(axis=(1, 2))
    return np.array(
        [
            np.log(x_variance / y_variance),
            np.log(area),
            np.log(x_variance + y_variance),
            np.sqrt(abs_correlation + 0.01),
            y_centroid,
            y_density @ y**3 / y_variance**1.5,  # skewness
            np.log(coarse_perimeter / np.sqrt(area)),
            np.log(np.log(fine_perimeter / coarse_perimeter + 0.02).clip(0.01)),  # edge roughness
            (density * blurred[2]).sum(),  # thickness
        ]
    )


def _compute_gradients(mask: UInt8Array) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the blurred mask and its y and x derivatives, each shaped (sigmas, size, size)."""
    blurred = _BLUR_MATRICES @ (mask / 255) @ _BLUR_MATRICES.mT
    dy, dx = np.gradient(blurred, axis=(1, 2))
    return blurred, dy, dx


def _pool_cells(magnitudes: FloatArray, exponents: FloatArray) -> FloatArray:
    """Pool `magnitudes * exp(exponents)`. It overwrites `exponents`, to save two allocations."""
    maps = np.exp(exponents, out=exponents)
    maps *= magnitudes
    return np.sqrt(_POOLING_MATRIX @ (maps @ _POOLING_MATRIX.T))
