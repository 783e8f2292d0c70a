"""Register a closed curve to a template: its mirroring, start point, rotation and warping.

Warping uses the square-root velocity function (SRVF; Srivastava et al. 2011,
doi:10.1109/TPAMI.2010.184), whose inner product is invariant to a shared reparametrization.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BaseModel

from paleoml.modalities.silhouette.curves import (
    POINT_COUNT,
    ComplexArray,
    compute_edges,
    correlate_curves,
    mirror_curve,
    resample_curve,
    smooth_curve,
    standardize_curve,
)
from paleoml.utils.arrays import FloatArray

_STRIDE = 4
"""Every fourth point of the template is a node, and is matched to a point of the curve."""
_NODE_COUNT = POINT_COUNT // _STRIDE
_NODE_INDICES = _STRIDE * np.arange(_NODE_COUNT)
_OFFSETS = np.arange(-28, 29)
"""How far a node's match may be from the node's own index."""
_STEPS = np.arange(1, 11)
"""How far apart the matches of consecutive nodes may be."""
_STEP_PENALTIES = 0.3 * np.square(np.sqrt(_STEPS / _STRIDE) - 1) / _NODE_COUNT
_OVERLAP_NODE_COUNT = 10
"""The path extends this far past both ends of the loop, so that no match is fixed in advance."""
_MEDOID_CANDIDATE_COUNT = 40


class Registration(NamedTuple):
    """Both curves are standardized, and in the template's pose."""

    curve: ComplexArray
    """Points at equal arc lengths."""
    matches: ComplexArray
    """The point that corresponds to each node of the template."""


class OutlineTemplate(BaseModel, frozen=True):
    """An elastic mean of outlines, with its axis of best mirror symmetry vertical."""

    x: Sequence[float]
    y: Sequence[float]

    @classmethod
    def fit(cls, curves: ComplexArray) -> Self:
        """Start from a medoid, then iterate the rigid mean and the elastic mean."""
        curves = standardize_curve(curves)
        candidates = curves[:: -(-len(curves) // _MEDOID_CANDIDATE_COUNT)]
        similarities = np.abs(correlate_curves(candidates[:, None], curves)).max(axis=2)
        mean = candidates[similarities.sum(axis=1).argmax()]
        for _ in range(5):
            mean = standardize_curve(_list_poses(curves, mean)[:, 0].mean(axis=0))
        for _ in range(2):
            matches = [_register_curve(curve, mean).matches for curve in curves]
            mean = standardize_curve(resample_curve(np.mean(matches, axis=0)))
        symmetries = correlate_curves(mean, mirror_curve(mean))
        mean *= 1j * np.exp(-0.5j * np.angle(symmetries[np.abs(symmetries).argmax()]))
        return cls(x=mean.real.round(4).tolist(), y=mean.imag.round(4).tolist())

    def register_curve(self, curve: ComplexArray) -> Registration:
        return _register_curve(standardize_curve(curve), self._points)

    @cached_property
    def _points(self) -> ComplexArray:
        return np.array(self.x) + 1j * np.array(self.y)


def compute_srvf(curve: ComplexArray) -> ComplexArray:
    """Return the SRVF of `curve` scaled to unit length, which has unit norm."""
    velocities = _compute_root(compute_edges(curve))
    return velocities / np.linalg.norm(velocities, axis=-1, keepdims=True)


def _compute_root(vectors: ComplexArray) -> ComplexArray:
    return vectors / np.sqrt(np.abs(vectors) + 1e-12)


def _register_curve(curve: ComplexArray, template: ComplexArray) -> Registration:
    """Warp each candidate pose, since a rigid fit alone confuses nearly symmetric poses."""
    poses, nodes = _list_poses(curve, template), template[::_STRIDE]
    node_srvf = compute_srvf(nodes)
    matches = _warp_curves(poses, node_srvf)
    index = np.abs(compute_srvf(matches) @ node_srvf.conj()).argmax()
    centered = matches[index] - matches[index].mean()
    rotation = np.exp(-1j * np.angle(np.vdot(nodes, centered)))
    return Registration(poses[index] * rotation, centered * rotation)


def _list_poses(curves: ComplexArray, template: ComplexArray) -> ComplexArray:
    """Return four rigid fits of positions and tangents, best first, shaped (..., 4, points).

    For a curve and for its mirror image, they have the best start index, and the best one in the
    opposite half of the curve.
    """
    pairs = np.stack([curves, mirror_curve(curves)], axis=-2)
    tangents = standardize_curve(compute_edges(smooth_curve(pairs, 0.01)))
    correlations = correlate_curves(pairs, template)
    correlations += correlate_curves(tangents, standardize_curve(compute_edges(template)))
    fits, indices = np.abs(correlations), np.arange(POINT_COUNT)
    best = fits.argmax(axis=-1, keepdims=True)
    is_opposite = (indices - best - POINT_COUNT // 4) % POINT_COUNT < POINT_COUNT // 2
    starts = np.concatenate([best, (fits * is_opposite).argmax(axis=-1, keepdims=True)], axis=-2)
    pairs, correlations = (np.concatenate([x, x], axis=-2) for x in (pairs, correlations))
    peaks = np.take_along_axis(correlations, starts, axis=-1)
    poses = np.take_along_axis(pairs, (starts + indices) % POINT_COUNT, axis=-1)
    order = np.argsort(-np.abs(peaks), axis=-2)
    return np.take_along_axis(poses * np.exp(-1j * np.angle(peaks)), order, axis=-2)


def _warp_curves(curves: ComplexArray, node_srvf: ComplexArray) -> ComplexArray:
    """Return each curve's points that maximize the SRVF inner product, by dynamic programming.

    A state is a node's index in `_OFFSETS`, and a transition is an index in `_STEPS`.
    """
    gains = _compute_gains(curves, node_srvf)
    nodes = np.arange(-_OVERLAP_NODE_COUNT, _NODE_COUNT + _OVERLAP_NODE_COUNT) % _NODE_COUNT
    # Padded so that each transition's predecessors are a window, and invalid ones are -inf.
    padded = np.full((len(nodes) + 1, len(_OFFSETS) + len(_STEPS) - 1, len(curves)), -np.inf)
    totals = padded[:, _STEPS[-1] - _STRIDE :][:, : len(_OFFSETS)]
    predecessor_totals = sliding_window_view(padded, len(_OFFSETS), axis=1)[:, ::-1].mT
    totals[0] = 0
    for index, node in enumerate(nodes):
        (predecessor_totals[index] + gains[node]).max(axis=0, out=totals[index + 1])

    curve_indices, path = np.arange(len(curves)), [totals[-1].argmax(axis=0)]
    for index in range(len(nodes) - 1, _OVERLAP_NODE_COUNT - 1, -1):
        cells = slice(None), path[-1], curve_indices
        transitions = (predecessor_totals[index][cells] + gains[nodes[index]][cells]).argmax(axis=0)
        path.append(path[-1] + _STRIDE - _STEPS[transitions])
    offsets = _OFFSETS[np.array(path[::-1][:_NODE_COUNT]).T]
    return np.take_along_axis(curves, (_NODE_INDICES + offsets) % POINT_COUNT, axis=1)


def _compute_gains(curves: ComplexArray, node_srvf: ComplexArray) -> FloatArray:
    """Return each match's term of the inner product, shaped (nodes, steps, offsets, curves)."""
    end_indices = _STRIDE + np.arange(_OFFSETS[0], _NODE_INDICES[-1] + _OFFSETS[-1] + 1)
    points = curves.T / np.abs(compute_edges(curves[0])).sum()
    ends = points[end_indices % POINT_COUNT]
    roots = _compute_root(ends - points[(end_indices - _STEPS[:, None]) % POINT_COUNT])
    # A gain is the dot product of a chord's and a node's vector, whose third term is the penalty.
    penalties = np.broadcast_to(_STEP_PENALTIES[:, None, None], roots.shape)
    terms = np.stack([roots.real, roots.imag, penalties], axis=1).reshape(len(_STEPS), 3, -1)
    windows = sliding_window_view(terms, len(_OFFSETS) * len(curves), axis=2)
    node_windows = windows[:, :, :: _STRIDE * len(curves)].transpose(2, 0, 1, 3)
    weights = np.column_stack([node_srvf.real, node_srvf.imag, -np.ones(_NODE_COUNT)])
    gains = weights[:, None, None] @ node_windows
    return gains.reshape(_NODE_COUNT, len(_STEPS), len(_OFFSETS), len(curves))
