"""A silhouette's feature sets in ONNX, from its upright, cropped shape."""

from functools import partial

import numpy as np

from paleoml.data.samples import SampleBatch
from paleoml.modalities.backbones import BACKBONES, BackboneProvider
from paleoml.modalities.file_decoding import load_arrays
from paleoml.modalities.onnx_features import FeatureGraph, ModelInput, trace_embeddings
from paleoml.modalities.protocols import Modality
from paleoml.modalities.silhouette.decoding import DECODER
from paleoml.modalities.silhouette.descriptors import (
    MASK_SIZE,
    compute_edge_histograms,
    compute_proportions,
)
from paleoml.modalities.silhouette.features import compute_side_weights, render_backbone_image
from paleoml.modalities.silhouette.state import SilhouetteState
from paleoml.utils.arrays import UInt8Array
from paleoml.utils.onnx_tracing import Traced

_MASK_FEATURES = {
    "edges": lambda masks: masks.map_rows(compute_edge_histograms),
    "proportions": lambda masks: masks.map_rows(lambda x: np.stack(list(compute_proportions(x)))),
    "pixels": lambda masks: masks.reshape(-1, MASK_SIZE**2) / 255,
}


def build_feature_graph(
    modality: Modality, backbones: BackboneProvider, name: str
) -> FeatureGraph | None:
    if name in _MASK_FEATURES:
        mask = ModelInput(
            name="mask",
            description="the upright, cropped shape: 255 inside, 0 outside",
            dtype=np.uint8,
            sample_shape=[MASK_SIZE, MASK_SIZE],
            compute_values=partial(_render_masks, modality),
        )
        return FeatureGraph(mask, _MASK_FEATURES[name])
    if name in BACKBONES:
        state = SilhouetteState.model_validate(modality.state)
        image = ModelInput(
            name="image",
            description="the upright, cropped shape with smoothed edges: 0 inside, 255 outside",
            dtype=np.uint8,
            sample_shape=[backbones.image_size, backbones.image_size],
            compute_values=partial(_render_images, state, backbones.image_size),
        )
        return FeatureGraph(image, partial(_trace_embedding, state, backbones, name))
    return None


def _render_images(state: SilhouetteState, size: int, samples: SampleBatch) -> UInt8Array:
    decoded = load_arrays(DECODER, samples.content)
    return np.array([render_backbone_image(state, arrays, size) for arrays in decoded])


def _render_masks(modality: Modality, samples: SampleBatch) -> UInt8Array:
    assert modality.render_samples
    return 255 - modality.render_samples(samples)


def _trace_embedding(
    state: SilhouetteState, backbones: BackboneProvider, name: str, images: Traced
) -> Traced:
    rgb = np.concatenate([images[:, None, :, :, None]] * 3, axis=4)
    mirrored_pairs = np.concatenate([rgb, rgb[..., ::-1, :]], axis=1)
    weights = compute_side_weights(state, images)[..., None]
    embeddings = (weights * trace_embeddings(backbones, name, mirrored_pairs)).sum(axis=1)
    return embeddings.astype(np.float32).astype(np.float64)
