"""Frozen-backbone training against the papers' method, and prediction against Keras."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks import transfer_keras
from benchmarks.common import (
    PALEOML_EXECUTABLE,
    ROOT_DIRECTORY,
    SEEDS,
    compute_paired_gain,
    create_cross_validation,
    measure_time,
    print_table,
    set_tensorflow_threads_to_cpu_count,
    use_empty_cache,
    write_bundle_without_search,
)
from benchmarks.sections import add_list_option
from paleoml.config.settings import Params, TrainSettings
from paleoml.datasets.dataset import Dataset
from paleoml.execution.parallel import map_parallel, use_workers
from paleoml.inference.card import PipelineConfig
from paleoml.learn.deep.backbone_export import build_backbone_model, ensure_backbone_exported
from paleoml.learn.deep.transfer.augmentation import (
    AugmentationMode,
    compute_feature_maps,
    list_view_modes,
)
from paleoml.learn.deep.transfer.fine_tuning import FineTuningTask, train_with_frozen_backbone
from paleoml.learn.deep.transfer.head_tasks import HeadTask, train_heads
from paleoml.learn.deep.transfer.heads import HeadSettings
from paleoml.learn.training.cross_validation import CrossValidation
from paleoml.learn.training.splitting import assign_folds
from paleoml.modalities.backbones import BackboneVariant, compute_embeddings
from paleoml.papers.bone_marks.library import BoneMarkOptions, ImageLibrary, get_feature_map_variant
from paleoml.papers.bone_marks.reassessment import IMAGE_SHAPE
from paleoml.pipeline.prepare import read_dataset

MARK_DIRECTORY = ROOT_DIRECTORY / "data" / "bone-marks"
TIMED_EPOCH_COUNT = 3
TIMED_BATCH_COUNT = 2 * (os.cpu_count() or 1)
TIMED_BACKBONES = ("dinov2", "dinov2_int8", "resnet50", "densenet201", "efficientnet_b0")
SETTINGS = TrainSettings(backbones=("resnet50",))
UNTUNED_CONFIG = PipelineConfig(
    candidate="discriminant", representation="resnet50", scaler="shared", components=32
)
EMBEDDING_BACKBONE = BackboneVariant("resnet50", (224, 224))
PAPER_BACKBONE = get_feature_map_variant("resnet50", IMAGE_SHAPE)


def add_options(parser: argparse.ArgumentParser) -> None:
    add_list_option(parser, "--parts", PARTS, PARTS)


def main(options: argparse.Namespace) -> None:
    # Each part needs a process in which TensorFlow has not been configured yet.
    for name in options.parts:
        subprocess.run([sys.executable, "-m", __name__, name], check=True)


def load_mark_dataset() -> Dataset:
    return read_dataset(Params.load().get_study("bone-marks").prepare)


def load_mark_library() -> ImageLibrary:
    settings = Params.load().get_study("bone-marks").prepare
    options = BoneMarkOptions(prepare={"pattern": settings.pattern, "group": settings.group})
    return ImageLibrary.from_directory(MARK_DIRECTORY / "labelled", options)


def predict_with_embedding(seeds: Sequence[int]) -> list[np.ndarray]:
    """Return each seed's out-of-fold probabilities from `UNTUNED_CONFIG`."""
    dataset = load_mark_dataset()
    folds_by_seed = (assign_folds(dataset.labels, dataset.groups, 5, seed) for seed in seeds)
    return [
        CrossValidation(dataset, folds, SETTINGS).predict_all_folds([UNTUNED_CONFIG])[0][0]
        for folds in folds_by_seed
    ]


@use_workers(None)
def compare_accuracy() -> None:
    """With one augmented view for each of its 100 epochs, a head trains as it would in Keras."""
    library = load_mark_library()
    labels, images = library.labels, library.resize_images(PAPER_BACKBONE)
    original_maps = compute_feature_maps(images, PAPER_BACKBONE, ["plain"])
    augmentations: dict[str, list[AugmentationMode]] = {
        "papers": ["moved"] * 100,
        "cached views": list_view_modes("moved", BoneMarkOptions().views),
    }
    predictions = {"paleoml": predict_with_embedding(SEEDS)}
    for name, modes in augmentations.items():
        maps, predictions[name] = compute_feature_maps(images, PAPER_BACKBONE, modes), []
        for seed in SEEDS:
            folds = library.build_folds(5, by_group=True, seed=seed)
            tasks = [
                HeadTask(
                    HeadSettings(),
                    maps,
                    labels,
                    train_indices,
                    2,
                    [original_maps[test_indices]],
                    seed,
                )
                for train_indices, test_indices in folds
            ]
            outputs = train_heads(tasks, name)
            predictions[name].append(
                library.pool_predictions(folds, [each.get_probabilities() for each in outputs])
            )
    hits = {
        name: np.mean(np.argmax(by_seed, axis=2) == labels, axis=0)
        for name, by_seed in predictions.items()
    }
    gains = {name: compute_paired_gain(hits[name], hits["papers"], library.groups) for name in hits}
    print_table("Accuracy, and its gain over the papers' method", pd.DataFrame(gains).T)


def time_training() -> None:
    """Both start from the image files and local weights; paleoml's cache is otherwise empty."""
    exported_path = ensure_backbone_exported(EMBEDDING_BACKBONE)
    with use_empty_cache(), use_workers(None):
        (link := EMBEDDING_BACKBONE.get_path()).parent.mkdir(parents=True)
        link.symlink_to(exported_path)
        with measure_time() as paleoml_timer:
            predict_with_embedding([0])

    import_default_tensorflow()
    library = load_mark_library()
    images, labels = library.resize_images(PAPER_BACKBONE), library.labels
    indices, seconds = np.arange(len(labels)), []
    for epochs in (1, 1, 1 + TIMED_EPOCH_COUNT):  # the first is a warm-up
        task = FineTuningTask(
            HeadSettings(epochs=epochs), PAPER_BACKBONE, images, labels, indices, 2, indices[:0]
        )
        with measure_time() as timer:
            train_with_frozen_backbone(task)
        seconds.append(timer.seconds)
    keras_seconds = seconds[1] + 99 * (seconds[2] - seconds[1]) / TIMED_EPOCH_COUNT
    print(
        f"paleoml, five folds: {paleoml_timer.seconds:.1f} s. One fit by the papers' method, "
        f"extrapolated from {TIMED_EPOCH_COUNT} epochs: {keras_seconds:.0f} s, or "
        f"{keras_seconds / paleoml_timer.seconds:.1f} times as long.\n"
    )


@use_workers(None)
def time_inference() -> None:
    """Each uses all cores in its usual way: Keras by threads, and paleoml by worker processes."""
    import_default_tensorflow()
    shape = (TIMED_BATCH_COUNT, 4, 224, 224, 3)
    batches, rows = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), {}
    for name in TIMED_BACKBONES:
        variant = BackboneVariant(name, (224, 224))
        path, model = ensure_backbone_exported(variant), build_backbone_model(variant)
        jobs = [(path, batch) for batch in batches]
        rows[name] = {
            "keras": time_warm(partial(map, model.predict_on_batch, batches.astype(np.float32))),
            "paleoml": time_warm(partial(map_parallel, compute_embeddings, jobs)),
        }
    table = pd.DataFrame(rows).T * 1000 / np.prod(shape[:2])
    print_table(
        "Milliseconds per view of 224 pixels", table.assign(speedup=table.keras / table.paleoml)
    )


def time_cold_start() -> None:
    """Predict the six unlabeled marks. Keras gets the same tiles, and runs no head."""
    image_directory, dataset = MARK_DIRECTORY / "unlabelled", load_mark_dataset()
    with TemporaryDirectory() as directory:
        bundle_directory = Path(directory, "bundle")
        with use_workers(None):
            validation = create_cross_validation(dataset, SETTINGS)
            write_bundle_without_search({0: UNTUNED_CONFIG}, validation, bundle_directory)
        build_backbone_model(EMBEDDING_BACKBONE).save(Path(directory, "network.keras"))
        environment = {key: value for key, value in os.environ.items() if not key.startswith("TF_")}
        with measure_time() as keras_timer:
            command = [sys.executable, "-P", transfer_keras.__file__, image_directory]
            subprocess.run(command, cwd=directory, env=environment, check=True, capture_output=True)
        with use_empty_cache(), measure_time() as timer:
            command = [PALEOML_EXECUTABLE, "predict", bundle_directory, image_directory]
            subprocess.run(command, check=True, capture_output=True)
    print(f"From a cold start: Keras {keras_timer.seconds:.1f} s, paleoml {timer.seconds:.1f} s\n")


def time_warm(generate_outputs: Callable[[], Iterable[object]]) -> float:
    """Return the seconds of the second run. The first is a warm-up."""
    list(generate_outputs())
    with measure_time() as timer:
        list(generate_outputs())
    return timer.seconds


def import_default_tensorflow() -> None:
    """Import it before paleoml configures it: on all cores, and with its own oneDNN default."""
    set_tensorflow_threads_to_cpu_count()
    import tensorflow  # noqa: F401


PARTS = {
    "inference": time_inference,
    "cold_start": time_cold_start,
    "training": time_training,
    "accuracy": compare_accuracy,
}

if __name__ == "__main__":
    PARTS[sys.argv[1]]()
