"""Synthetic crowns of five dental types (Plyusnin et al. 2008), for the demo and the tests."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from paleoml.modalities.scan.mesh import Mesh, encode_off
from paleoml.utils.files import write_atomically

_W_SHAPED_CREST = [-0.7, 0.5, -0.35, -0.2, 0, 0.5, 0.35, -0.2, 0.7, 0.5]
_CRESCENTS = [[x - 0.3, y, x, y - 0.3, x + 0.3, y] for x in (-0.4, 0.4) for y in (-0.2, 0.5)]
# Width over length, relief, crest width, and each crest's or cusp's polyline as x, y, x, y, ...
# in [-1, 1].
_SHAPE_PARAMETERS: dict[str, tuple[float, float, float, list[list[float]]]] = {
    "bunodont": (0.9, 0.35, 0.34, [[-0.45, -0.4], [-0.45, 0.4], [0.4, -0.42], [0.42, 0.38]]),
    "carnassial": (0.45, 0.9, 0.3, [[-0.6, 0.1, -0.25, -0.1], [0.15, -0.1, 0.6, 0.15]]),
    "dilambdodont": (0.85, 0.55, 0.15, [_W_SHAPED_CREST, [0, -0.65]]),
    "lophodont": (0.7, 0.3, 0.13, [[x, -0.6, x, 0.6] for x in (-0.52, 0, 0.52)]),
    "selenodont": (0.8, 0.4, 0.12, _CRESCENTS),
}
DENTAL_TYPES = tuple(_SHAPE_PARAMETERS)


def generate_crown(dental_type: str, rng: np.random.Generator, resolution: int = 36) -> Mesh:
    """Return about 2 × resolution² faces, pointing to +z."""
    from scipy.spatial import Delaunay

    width, relief, crest_width, crests = _SHAPE_PARAMETERS[dental_type]
    # A Fermat spiral samples the disc uniformly; a ring gives it a smooth rim.
    indices = np.arange(resolution**2) + 0.5
    disc = np.sqrt(indices / resolution**2) * np.exp(2.399963j * indices)
    rim = (1 + 1 / resolution) * np.exp(2j * np.pi * np.arange(3 * resolution) / (3 * resolution))
    xy = np.concatenate([disc, rim]) / (1 + 1 / resolution)

    heights = np.zeros(len(xy))
    for crest in crests:
        corners = (crest + rng.normal(0, 0.04, len(crest))).view(complex)
        polyline = np.interp(np.linspace(0, len(corners) - 1, 40), np.arange(len(corners)), corners)
        distances = np.abs(xy[:, None] - polyline).min(axis=1)
        heights = np.maximum(
            heights, rng.normal(1, 0.08) * np.exp(-((distances / crest_width) ** 2))
        )
    heights = (0.4 + relief * rng.normal(1, 0.1) * heights) * (1 - np.abs(xy) ** 8)
    vertices = np.column_stack([xy.real, xy.imag * width * rng.normal(1, 0.05), heights])
    faces = Delaunay(np.column_stack([xy.real, xy.imag])).simplices.astype(np.int64)
    return Mesh(vertices * rng.lognormal(1, 0.2), faces)


def generate_crowns(
    count_per_class: int, seed: int, resolution: int = 36
) -> Iterator[tuple[str, int, Mesh]]:
    """Yield (type, number, mesh) in random poses, about half of them mirrored."""
    rng = np.random.default_rng(seed)
    for dental_type in DENTAL_TYPES:
        for number in range(1, count_per_class + 1):
            pose = np.linalg.qr(rng.normal(size=(3, 3)))[0] * rng.choice([-1, 1], 3)
            yield (
                dental_type,
                number,
                generate_crown(dental_type, rng, resolution).apply_transform(pose),
            )


def write_off(mesh: Mesh, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(encode_off(mesh))
