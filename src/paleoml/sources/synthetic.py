"""Synthetic teeth for the demo, with size variation, groups, missing values and markers."""

import numpy as np

from paleoml.inference.predictions import Columns, build_columns

# Base length in mm, width and height as multiples of it, and denticles in 5 mm.
_TAXA = {
    "Synthetic blade": (18, 0.45, 2.3, 13),
    "Synthetic cone": (14, 0.85, 2.4, 0),
    "Synthetic dagger": (15, 0.55, 2.6, 15),
    "Synthetic hook": (5, 0.50, 1.6, 12),
    "Synthetic needle": (4, 0.45, 2.2, 30),
    "Synthetic peg": (30, 0.72, 2.0, 10),
}
_BETWEEN_INDIVIDUAL_LOG_STD = np.array([0.25, 0.08, 0.08, 0.10])
_WITHIN_INDIVIDUAL_LOG_STD = np.array([0.10, 0.04, 0.04, 0.04])


def teeth(individuals: int = 14, seed: int = 0) -> Columns:
    """A few teeth from each of `individuals` animals of each taxon."""
    rng = np.random.default_rng(seed)
    rows: list[list[str | float]] = []
    for taxon, taxon_means in _TAXA.items():
        for _ in range(individuals):
            individual = f"SYN-{seed}-{len(rows):04}"
            means = np.multiply(taxon_means, rng.lognormal(0, _BETWEEN_INDIVIDUAL_LOG_STD))
            has_apical_length = rng.random() < 0.6
            for tooth in range(rng.integers(2, 9)):
                factors = rng.lognormal(0, _WITHIN_INDIVIDUAL_LOG_STD)
                base, width, height, denticles = means * factors
                apical_length = np.hypot(base * height, base * rng.uniform(0.7, 1))
                rows.append(
                    [
                        f"{individual}.{tooth + 1}",
                        taxon,
                        individual,
                        round(base, 2),
                        round(base * width, 2),
                        round(base * height, 2),
                        round(denticles, 1) or "/",
                        round(apical_length, 2) if has_apical_length else "?",
                    ]
                )
    return build_columns(("tooth", "taxon", "individual", "CBL", "CBW", "CH", "DC", "AL"), rows)


def finds() -> Columns:
    """Unlabelled teeth: three intact, one worn, one broken, and one typed in tenths of a mm."""
    return {
        "tooth": ["find-1", "find-2", "find-3", "worn", "broken", "unit-slip"],
        "CBL": [4.1, 13.2, 16.4, 31.0, 5.2, 180],
        "CBW": [1.8, 11.5, 8.2, 22.6, "?", 81],
        "CH": [9.3, 31.0, 40.1, ">58", 8.1, 414],
        "DC": [31, "/", 14, 9.5, 12, 13],
    }
