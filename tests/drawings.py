"""Synthetic tracks, as users draw and save them."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from paleoml.sources import synthetic_tracks


def generate_track_mask(maker="sharp-toed", seed=0, size=200):
    """A mask, toes up."""
    return synthetic_tracks.generate_depth_map(maker, np.random.default_rng(seed), size) > 0


def render_on_white(mask):
    return Image.fromarray(np.uint8(255) * ~mask)


def extract_outline(mask, width=2):
    return mask & ~ndimage.binary_erosion(mask, iterations=width)


def save_image(image, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return Path(path)


def save_tracks(directory, count_per_class, seed):
    for maker, number, pixels in synthetic_tracks.generate_tracks(count_per_class, seed):
        save_image(Image.fromarray(pixels), f"{directory}/{maker}/{number}.png")


def generate_rock_image(seed=0, size=300):
    """Synthetic rock, as noise at three scales."""
    rng = np.random.default_rng(seed)
    intensities = sum(
        s * ndimage.gaussian_filter(rng.normal(size=(size, size)), s) for s in (1, 4, 16)
    )
    return Image.fromarray((128 + 70 * intensities).clip(0, 255).astype(np.uint8))
