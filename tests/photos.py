"""Synthetic photographs, and a stub for a pretrained network."""

import cv2
import numpy as np
from PIL import Image

from paleoml.sources import synthetic_marks
from tests.drawings import save_image

STUB_EMBEDDING_SIZE = 16


def generate_mark(agent="cut", seed=0, **size):
    return synthetic_marks.generate_mark(agent, np.random.default_rng(seed), **size)


def save_marks(directory, count_per_class, seed=0, agents=synthetic_marks.AGENTS[:3]):
    for agent, number, pixels in synthetic_marks.generate_marks(count_per_class, seed, agents):
        save_image(Image.fromarray(pixels), f"{directory}/{agent}/{number}.png")


def apply_stub_backbone(name, layers, images):
    """Random convolutions, as a stub for `backbone_export._apply_backbone`."""
    from paleoml.learn.deep.tensorflow_setup import keras

    keras.utils.set_random_seed(len(name))
    kernel = np.asarray(keras.initializers.GlorotUniform()((3, 3, 3, STUB_EMBEDDING_SIZE)))
    coarse = layers.apply_average_pooling(images, 10)
    relative = 8 * (coarse / (layers.compute_mean(coarse, (1, 2), keepdims=True) + 1) - 1)
    ones, zeros = (np.full(STUB_EMBEDDING_SIZE, value, np.float32) for value in (1, 0))
    x = layers.apply_convolution(relative, kernel.transpose(3, 2, 0, 1), zeros)
    x = layers.apply_average_pooling(layers.apply_activation(x, "relu"), 2)
    return layers.apply_batch_norm(x, [ones, zeros, zeros, ones + 1e-3])


def generate_micrograph(class_index, seed, shape=(1344, 1792)):
    """A synthetic surface whose class is only the direction of striae three pixels apart.

    Its coarse relief and its noise are independent of the class.
    """
    rng = np.random.default_rng([class_index, seed])
    relief = cv2.resize(rng.normal(0, 20, (36, 48)), shape[::-1], interpolation=cv2.INTER_CUBIC)
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    striae = 8 * np.sin(2 * np.pi / 3 * (columns if class_index else rows) + rng.uniform(0, 7))
    return (120 + relief + striae + rng.normal(0, 6, shape)).clip(0, 255).astype(np.uint8)
