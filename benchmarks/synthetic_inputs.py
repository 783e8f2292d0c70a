"""Synthetic inputs of any size. The benchmarks use seeds and sizes that nothing was tuned on."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from paleoml.execution.parallel import map_parallel, use_workers
from paleoml.sources import synthetic_crowns, synthetic_landmarks, synthetic_marks, synthetic_tracks

SEED, TEST_SEED = 41, 42
SAMPLE_COUNTS = {
    "table": (1_500, 15_000, 150_000),
    "landmarks": (600, 6_000),
    "silhouette": (200, 20_000),
    "photo": (100, 1_000),
    "scan": (120, 1_200),
}
"""The usual size of a data set, and then larger ones."""
PHOTO_SHAPE = (2592, 1944)
"""Five megapixels."""


def generate_table(row_count: int, seed: int) -> pd.DataFrame:
    """20 overlapping classes, five rows per specimen, 12 variables with four half missing."""
    class_means = np.random.default_rng(0).normal(2, 0.3, (20, 12))
    rng = np.random.default_rng(seed)
    specimens = np.arange(row_count) // 5
    taxa = rng.integers(20, size=row_count)[specimens]
    log_values = (
        class_means[taxa]
        + rng.normal(0, 0.2, (row_count, 12))[specimens]
        + rng.normal(0, 0.15, (row_count, 12))
    )
    log_values[:, 8:][rng.random((row_count, 4)) < 0.5] = np.nan
    frame = pd.DataFrame(np.exp(log_values).round(2), columns=[f"m{index}" for index in range(12)])
    return frame.assign(
        taxon=[f"synthetic {taxon}" for taxon in taxa],
        specimen=[f"S{specimen}" for specimen in specimens],
    )


def write_named_inputs(modality: str, sample_count: int, seed: int, directory: Path) -> str:
    """Write inputs into `directory`, and return the name of their file or directory."""
    name = f"{modality}-{seed}{'.csv' if modality == 'table' else ''}"
    write_inputs(modality, sample_count, seed, directory / name)
    return name


def get_data_options(modality: str) -> str:
    """Return the command-line options that name the labels and groups of the inputs."""
    options = {"table": "--label taxon --group specimen", "landmarks": "--group none"}
    return options.get(modality, "--group file")


def write_inputs(modality: str, sample_count: int, seed: int, output_path: Path) -> None:
    """Write a CSV file, or a directory with one subdirectory per class."""
    if modality == "table":
        generate_table(sample_count, seed).to_csv(output_path, index=False)
        return
    if modality == "landmarks":
        count_per_class = -(-sample_count // len(synthetic_landmarks.CLASSES))
        synthetic_landmarks.save_landmarks(output_path, count_per_class, seed, dimension=3)
        return
    with use_workers(None):
        jobs = ((modality, index, seed, output_path) for index in range(sample_count))
        list(map_parallel(_write_file, jobs, batch_size=8))


def _write_file(modality: str, index: int, seed: int, directory: Path) -> None:
    rng = np.random.default_rng([seed, index])
    classes, write_sample = {
        "silhouette": (synthetic_tracks.MAKERS, _write_silhouette),
        "photo": (synthetic_marks.AGENTS[:3], _write_photo),
        "scan": (synthetic_crowns.DENTAL_TYPES, _write_scan),
    }[modality]
    name = classes[index % len(classes)]
    (directory / name).mkdir(parents=True, exist_ok=True)
    write_sample(name, rng, directory / name / str(index))


def _write_silhouette(maker: str, rng: np.random.Generator, stem: Path) -> None:
    """Add noise to the edge, since a large set would otherwise contain near duplicates."""
    noise = cv2.resize(rng.normal(0, 0.045, (12, 12)), (128, 128), interpolation=cv2.INTER_CUBIC)
    is_background = synthetic_tracks.generate_depth_map(maker, rng) + noise < 0
    Image.fromarray(is_background).save(stem.with_suffix(".png"))


def _write_photo(agent: str, rng: np.random.Generator, stem: Path) -> None:
    image = synthetic_marks.generate_mark(agent, rng, aspect=4 / 3)
    noisy_image = cv2.resize(image, (486, 648)) + rng.normal(0, 6, (648, 486))
    color_image = (noisy_image[..., None] * [0.8, 0.95, 1]).clip(0, 255).astype(np.uint8)
    cv2.imwrite(str(stem.with_suffix(".jpg")), cv2.resize(color_image, PHOTO_SHAPE[::-1]))


def _write_scan(dental_type: str, rng: np.random.Generator, stem: Path) -> None:
    """About 10,000 faces."""
    crown = synthetic_crowns.generate_crown(dental_type, rng, resolution=70)
    synthetic_crowns.write_off(crown, stem.with_suffix(".off"))
