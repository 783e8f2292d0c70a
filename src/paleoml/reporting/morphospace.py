"""Project similarity features onto two principal components and two linear discriminants."""

from dataclasses import dataclass

import numpy as np

from paleoml.utils.arrays import FloatArray, IntArray

_MAX_COMPONENT_COUNT = 30
_SAMPLES_PER_COMPONENT = 5
"""The discriminants get at most one principal component per this many samples, or they overfit."""
_SHRINKAGE = 0.05


@dataclass(frozen=True)
class Projection:
    title: str
    axis_labels: tuple[str, str]
    weights: FloatArray
    """Shaped (features, 2)."""


@dataclass(frozen=True)
class Morphospace:
    mean: FloatArray
    loadings: FloatArray
    """The principal axes, scaled by their standard deviations: (features, components)."""
    pca: Projection
    lda: Projection

    def project_features(self, features: FloatArray, projection: Projection) -> FloatArray:
        """Return points shaped (samples, 2). Missing features are imputed by probabilistic PCA."""
        return _impute_features(features - self.mean, self.loadings) @ projection.weights


def fit_morphospace(features: FloatArray, labels: IntArray) -> Morphospace:
    """`features` may have NaN, and is not standardized here."""
    masked = np.ma.masked_invalid(features)
    mean, mean_imputed = masked.mean(axis=0).filled(0), masked.anom(0).filled(0)
    axes, deviations = compute_principal_axes(mean_imputed)
    loadings = axes * deviations
    centered = _impute_features(features - mean, loadings)
    if np.isnan(features).any():
        axes, deviations = compute_principal_axes(centered)

    ratios = deviations**2 / (np.square(centered).mean(axis=0).sum() or 1)
    first_label, second_label = (f"PC{i + 1} ({ratios[i]:.0%} of the variance)" for i in (0, 1))
    pca = Projection("Principal components", (first_label, second_label), axes[:, :2])

    basis = axes[:, : max(len(labels) // _SAMPLES_PER_COMPONENT, 2)]
    weights = basis @ _compute_discriminant_axes(centered @ basis, labels)
    has_second_axis = len(np.unique(labels)) > 2
    if not has_second_axis:
        weights[:, 1] = axes[:, 0]
    lda = Projection("Linear discriminants", ("LD1", "LD2" if has_second_axis else "PC1"), weights)
    return Morphospace(mean, loadings, pca, lda)


def compute_principal_axes(centered: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the axes, shaped (features, components), and the standard deviation along each.

    This is a randomized SVD: its cost is linear in both dimensions, and it needs only NumPy.
    """
    sample_count, feature_count = centered.shape
    basis = np.random.default_rng(0).normal(size=(feature_count, 2 * _MAX_COMPONENT_COUNT))
    for _ in range(4):
        basis = np.linalg.qr(centered.T @ (centered @ basis)).Q
    _, singular_values, rotation = np.linalg.svd(centered @ basis, full_matrices=False)
    axes = _orient_axes(basis @ rotation[:_MAX_COMPONENT_COUNT].T)
    deviations = singular_values[:_MAX_COMPONENT_COUNT] / np.sqrt(sample_count)
    padding = (0, max(2 - len(deviations), 0))  # a single feature gets a null second component
    return np.pad(axes, ((0, 0), padding)), np.pad(deviations, padding)


def _compute_discriminant_axes(scores: FloatArray, labels: IntArray) -> FloatArray:
    """Return the first two axes of Fisher's discriminant analysis of the centered `scores`."""
    classes, indices = np.unique(labels, return_inverse=True)
    means = np.array([scores[labels == label].mean(axis=0) for label in classes])[indices]
    variances, vectors = np.linalg.eigh(np.cov(scores - means, rowvar=False))
    whitening = vectors / np.sqrt(variances.clip(0) + (_SHRINKAGE * variances.mean() or 1))
    _, directions = np.linalg.eigh(np.cov(means @ whitening, rowvar=False))
    return _orient_axes(whitening @ directions[:, :-3:-1])


def _orient_axes(axes: FloatArray) -> FloatArray:
    """Make each column's largest weight positive, since LAPACK's signs differ between systems."""
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])


def _impute_features(centered: FloatArray, loadings: FloatArray) -> FloatArray:
    imputed, is_missing = centered.copy(), np.isnan(centered)
    noise_variance = _SHRINKAGE * np.square(loadings).sum() / len(loadings) or 1
    ridge = noise_variance * np.eye(loadings.shape[1])
    for row in np.flatnonzero(is_missing.any(axis=1)):
        observed, values = loadings[~is_missing[row]], centered[row, ~is_missing[row]]
        scores = np.linalg.solve(observed.T @ observed + ridge, observed.T @ values)
        imputed[row, is_missing[row]] = loadings[is_missing[row]] @ scores
    return imputed
