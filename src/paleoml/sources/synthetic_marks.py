"""Synthetic photographs of marks on bone, for the demo and the tests."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

from paleoml.utils.arrays import FloatArray, UInt8Array

# As fractions of the image width: the groove's half width, lateral amplitude and half length.
_GROOVE_PARAMETERS = {
    "cut": (0.05, 0.004, 9),
    "trampling": (0.09, 0.1, 9),
    "tooth score": (0.24, 0.015, 9),
    "tooth pit": (0.25, 0.015, 0.3),
}
AGENTS = tuple(_GROOVE_PARAMETERS)


def generate_mark(
    agent: str, rng: np.random.Generator, width: int = 128, aspect: float = 2.5
) -> UInt8Array:
    """A groove lit from the side. Exposure and grain are independent of `agent`."""
    half_width, amplitude, half_length = _GROOVE_PARAMETERS[agent] * rng.lognormal(0, 0.12, 3)
    shape = (round(width * aspect), width)

    def generate_noise(*sigmas: float) -> FloatArray:
        field = gaussian_filter(rng.normal(size=shape), np.multiply(sigmas, width))
        return field / field.std()

    y, x = np.indices(shape) / width
    lateral_offset = (
        x - rng.normal(0.5, 0.03) - amplitude * np.sin(rng.uniform(4, 7) * y + rng.uniform(0, 7))
    )
    depth = np.exp(-((lateral_offset / half_width) ** 2) - ((y - aspect / 2) / half_length) ** 2)
    relief = -0.5 * depth * (1 + 0.03 * generate_noise(0.5, 0.006) * (agent == "cut"))
    slope = np.gradient(relief, axis=1) * width * half_width
    surface = 0.05 * generate_noise(0.005, 0.005) + 0.04 * generate_noise(0.03, 0.03)
    light = 1 + relief / 2 + slope / 2 + rng.uniform(0.7, 1.3) * surface
    return (rng.uniform(90, 170) * light).clip(0, 255).astype(np.uint8)


def generate_marks(
    count_per_class: int, seed: int, agents: Sequence[str] = AGENTS[:3]
) -> Iterator[tuple[str, int, UInt8Array]]:
    rng = np.random.default_rng(seed)
    return (
        (agent, n, generate_mark(agent, rng))
        for agent in agents
        for n in range(1, count_per_class + 1)
    )
