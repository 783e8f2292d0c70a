"""Synthetic three-toed tracks, for the demo and the tests."""

from collections.abc import Iterator

import numpy as np

from paleoml.utils.arrays import FloatArray, UInt8Array

# A toe's half width at the heel and at its tip, the outer toes' angle in degrees, and their length.
_TOE_PARAMETERS = {"blunt-toed": (0.26, 0.15, 34, 0.85), "sharp-toed": (0.2, 0.03, 27, 0.75)}
MAKERS = tuple(_TOE_PARAMETERS)


def generate_depth_map(maker: str, rng: np.random.Generator, image_size: int = 128) -> FloatArray:
    """Return the signed distance into the track (toes up), in units of half the image size."""
    base_width, tip_width, angle, side_length = _TOE_PARAMETERS[maker] * rng.lognormal(0, 0.1, 4)
    y, x = np.indices((image_size, image_size)) * 2 / (image_size - 1) - 1
    positions = x - 1j * (y - 0.55)
    toes = []
    for toe_angle, length in ((-angle, side_length), (0, 1), (angle, side_length)):
        toe = 1.2j * length * rng.lognormal(0, 0.03)
        toe *= np.exp(1j * np.radians(rng.normal(toe_angle, 3)))
        axial_fraction = (positions / toe).real.clip(0, 1)
        half_width = base_width + (tip_width - base_width) * axial_fraction
        toes.append(half_width - np.abs(positions - axial_fraction * toe))
    return np.max(toes, axis=0)


def generate_track(maker: str, rng: np.random.Generator, image_size: int = 128) -> UInt8Array:
    """Black on white."""
    return np.uint8(255) * (generate_depth_map(maker, rng, image_size) < 0)


def generate_tracks(count_per_class: int, seed: int) -> Iterator[tuple[str, int, UInt8Array]]:
    rng = np.random.default_rng(seed)
    return (
        (maker, n, generate_track(maker, rng))
        for maker in MAKERS
        for n in range(1, count_per_class + 1)
    )
