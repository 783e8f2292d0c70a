"""The training rows of one feature set, with what all members that use them can share."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import eigh
from sklearn.preprocessing import RobustScaler, StandardScaler

from paleoml.inference.gaussians import TiedGaussians
from paleoml.learn.training.imputation import fit_gaussians, shuffle_missing_values
from paleoml.utils.arrays import FloatArray, IntArray
from paleoml.utils.batching import split_into_batches

MAX_UNREDUCED_FEATURES = 128
"""A feature set with more features is reduced to principal components."""
MAX_COMPONENT_COUNT = 256
_MAX_DECOMPOSED_ROWS = 5_000
"""Enough to estimate the principal axes; more rows are subsampled to about this count."""
_COPY_COUNT = 3
"""A small data set with missing values is repeated, so that shuffled masks rarely hide a value."""


class PrincipalAxes(NamedTuple):
    axes: FloatArray
    """(features, components), by descending variance."""
    stds: FloatArray
    scores: FloatArray
    """(rows, components): the scaled training rows' coordinates on the axes."""


@dataclass(frozen=True)
class TrainingSet:
    observed_features: FloatArray
    """(samples, features), with NaN for missing values."""
    imputed_features: FloatArray
    """(copies × samples, features), imputed after shuffling the missing-value masks among rows."""
    classes: IntArray
    """The data set's class indices that occur in these rows."""
    labels: IntArray
    """Indices into `classes`."""
    groups: IntArray
    imputer: TiedGaussians | None
    """None for a feature set that allows no missing values."""
    has_shared_scale: bool = False
    _scalers: dict[str, tuple[FloatArray, FloatArray]] = field(default_factory=dict)
    _principal_axes: dict[str, PrincipalAxes] = field(default_factory=dict)

    @classmethod
    def prepare(
        cls,
        features: FloatArray,
        labels: IntArray,
        groups: IntArray,
        seed: int,
        allows_missing: bool = True,
        has_shared_scale: bool = False,
    ) -> Self:
        classes, labels = np.unique(labels, return_inverse=True)
        if not allows_missing:
            return cls(features, features, classes, labels, groups, None, has_shared_scale)
        is_repeated = np.isnan(features).mean() > 0.02 and len(features) <= 3000
        copy_count = _COPY_COUNT if is_repeated else 1
        imputer = fit_gaussians(features)
        shuffled = shuffle_missing_values(features, labels, copy_count, np.random.default_rng(seed))
        imputed = imputer.impute(shuffled)
        return cls(features, imputed, classes, labels, groups, imputer, has_shared_scale)

    @property
    def default_scaler(self) -> str:
        return "shared" if self.has_shared_scale else "standard"

    def reduce_to_principal_axes(self) -> Self:
        """Drop the rows' features, and keep only `fit_principal_axes` of the default scaler."""
        self.fit_principal_axes(self.default_scaler)
        no_rows = self.observed_features[:0].copy()
        return replace(self, observed_features=no_rows, imputed_features=no_rows)

    def impute_features(self, features: FloatArray) -> FloatArray:
        return self.imputer.impute(features) if self.imputer else features

    def fit_scaler(self, scaler: str) -> tuple[FloatArray, FloatArray]:
        """Return centers and divisors from observed values only, since imputed ones vary less."""
        if scaler not in self._scalers:
            self._scalers[scaler] = _fit_scaler(self.observed_features, scaler)
        return self._scalers[scaler]

    def fit_principal_axes(self, scaler: str) -> PrincipalAxes:
        """Return the axes of the scaled features. Each scaler's are computed once."""
        if scaler not in self._principal_axes:
            center, std = self.fit_scaler(scaler)
            x = self.imputed_features
            axes, stds = _compute_principal_axes(
                (x[:: len(x) // _MAX_DECOMPOSED_ROWS + 1] - center) / std
            )
            scores = [(batch - center) / std @ axes for batch in split_into_batches(x, len(std))]
            self._principal_axes[scaler] = PrincipalAxes(
                axes, stds, np.vstack(scores, dtype=np.float32)
            )
        return self._principal_axes[scaler]


def _fit_scaler(features: FloatArray, scaler: str) -> tuple[FloatArray, FloatArray]:
    is_empty, standard_scaler = np.isnan(features).all(axis=0), StandardScaler()
    if is_empty.any():
        features = np.where(is_empty, 0, features)
    for batch in split_into_batches(features, features.shape[1]):
        standard_scaler.partial_fit(batch)
    center, std = standard_scaler.mean_, standard_scaler.scale_
    if scaler == "shared":
        return center, np.full_like(std, np.sqrt(standard_scaler.var_.mean()) or 1)
    if scaler == "robust":
        robust_scaler = RobustScaler(unit_variance=True).fit(features)
        return robust_scaler.center_, np.clip(robust_scaler.scale_, std / 3, std * 3)
    return center, std


def _compute_principal_axes(x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Use the smaller of the two Gram matrices, which is several times faster than an SVD."""
    is_wide = x.shape[1] > len(x)
    eigenvalues, eigenvectors = eigh(x @ x.T if is_wide else x.T @ x, driver="evd")
    rank = int(np.count_nonzero(eigenvalues > 1e-10 * eigenvalues[-1])) or 1
    indices = -1 - np.arange(min(rank, MAX_COMPONENT_COUNT))
    singular_values = np.sqrt(np.maximum(eigenvalues[indices], 1e-24))
    axes = x.T @ eigenvectors[:, indices] / singular_values if is_wide else eigenvectors[:, indices]
    return axes, singular_values / np.sqrt(len(x))
