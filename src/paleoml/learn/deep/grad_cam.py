"""Gradient-weighted class activation maps (Selvaraju et al. 2017)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from paleoml.utils.arrays import FloatArray


def compute_grad_cam(maps: Any, compute_logits: Callable[[Any], Any]) -> FloatArray:
    """Return heatmaps in [0, 1], shaped (images, rows, columns).

    `compute_logits` takes the feature `maps`, and returns the logit to explain for each image.
    """
    from paleoml.learn.deep.tensorflow_setup import tf

    features = tf.cast(maps, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(features)
        logits = compute_logits(features)
    return weight_feature_maps(features.numpy(), tape.gradient(logits, features).numpy())


def weight_feature_maps(maps: Any, gradients: Any) -> FloatArray:
    """Return the heatmaps of `maps`, given the logits' `gradients` with respect to them."""
    weights = gradients.mean(axis=(1, 2), keepdims=True)
    heatmaps = np.maximum((weights * maps).sum(axis=3), 0).astype(float)
    return heatmaps / np.maximum(heatmaps.max(axis=(1, 2), keepdims=True), 1e-12)
