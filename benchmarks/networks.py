"""paleoml's networks against the track paper's in plain Keras: training and prediction."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

from benchmarks.common import (
    TRACK_DIRECTORY,
    load_study_bundle,
    load_study_dataset,
    measure_time,
    print_table,
    set_tensorflow_threads_to_cpu_count,
    time_command,
    use_empty_cache,
    write_bundle_without_search,
)
from paleoml.config.settings import TrainSettings
from paleoml.datasets.dataset import Dataset
from paleoml.execution.parallel import use_workers
from paleoml.inference.card import PipelineConfig
from paleoml.learn.candidates import Convolution, get_estimator_spec
from paleoml.learn.deep.track_network import BATCH_SIZE, TrackSettings
from paleoml.learn.deep.track_training import LabeledImages, TrackNetwork
from paleoml.learn.training.cross_validation import CrossValidation
from paleoml.learn.training.member import fit_member
from paleoml.learn.training.training_set import TrainingSet
from paleoml.modalities.images import encode_png
from paleoml.papers.dinosaur_tracks.network import undersample_classes
from paleoml.papers.dinosaur_tracks.splits import SplitResult, compute_outcome_rates, run_splits
from paleoml.sources.dinosaur_tracks import FOUR_CLASSES, TWO_CLASSES

TIMED_EPOCH_COUNT = 3
CONFIG = PipelineConfig(candidate="convolution", representation="pixels")
KERAS_SCRIPT = """
import sys, pathlib, keras, numpy as np
from PIL import Image, ImageOps
def load_image(path):
    image = ImageOps.invert(Image.open(path).convert("L"))
    return np.pad(ImageOps.pad(image.crop(image.getbbox()), (58, 58)), 3) / 255
paths = sorted(pathlib.Path(sys.argv[1]).iterdir())
images = np.array([load_image(path) for path in paths])[..., None]
model = keras.saving.load_model("network.keras")
print(model.predict(images, verbose=0) + model.predict(images[:, :, ::-1], verbose=0))
"""


def main() -> None:
    settings, dataset = load_study_bundle("tracks").card.training, load_study_dataset("tracks")
    tracks = TWO_CLASSES.read_tracks(TRACK_DIRECTORY)
    with use_workers(None):
        paper_split = run_splits(tracks, 1)[0]
    labels, is_test, pixels = dataset.labels, paper_split.is_test, dataset.get_features("pixels")

    set_tensorflow_threads_to_cpu_count()
    epoch_seconds = time_epochs(tracks.images, labels, is_test)
    print_table("Seconds per epoch of the paper's network", epoch_seconds.to_frame().T)
    with measure_time() as timer:
        training_set = TrainingSet.prepare(
            pixels[~is_test], labels[~is_test], dataset.groups[~is_test], 0, False
        )
        member = fit_member(get_estimator_spec(CONFIG.candidate), CONFIG, [training_set], settings)
    for name, scores in (
        ("convolution", member.predict_proba(pixels[is_test])[:, 1]),
        ("paper", np.array(paper_split.output.scores)),
    ):
        accuracy = compute_outcome_rates(scores, labels[is_test], margin=0)["correct"]
        print(f"{name}: balanced accuracy {accuracy:.4f}")
    print_training_times(paper_split, epoch_seconds["keras"], timer.seconds)

    assert isinstance(member.estimator, Convolution)
    model = member.estimator.model_
    rows = {
        f"the network alone, {len(pixels)} tracks": time_inference(model, member.to_onnx(), pixels)
    }
    with TemporaryDirectory() as directory:
        model.save(Path(directory, "network.keras"))
        write_one_epoch_bundle(dataset, settings, Path(directory, "bundle"))
        masks = FOUR_CLASSES.read_tracks(TRACK_DIRECTORY).images[::-1]
        for count in (20, 200, len(masks)):
            rows[f"{count} files, from a cold start"] = time_cold_start(masks[:count], directory)
    table = pd.DataFrame(rows, index=["keras", "paleoml"]).T
    print_table("Seconds to predict", table.assign(speedup=table.keras / table.paleoml))


def time_epochs(images: np.ndarray, labels: np.ndarray, is_test: np.ndarray) -> pd.Series:
    """Time the epochs that follow a first one, which compiles."""
    from benchmarks.track_keras import build_keras_network  # after the thread count is set

    subsets = (undersample_classes(labels, np.flatnonzero(m), 0) for m in (~is_test, is_test))
    training, validation = (
        LabeledImages(images[rows].astype(np.float32), labels[rows], np.ones(len(rows)))
        for rows in subsets
    )
    settings = TrackSettings(seed=0, max_epochs=1)
    model = build_keras_network(images.shape[1], 2, settings)
    network = TrackNetwork(images.shape[1], 2, settings)
    fits = {
        "keras": lambda: model.fit(
            training.images[..., None],
            training.labels,
            BATCH_SIZE,
            validation_data=(validation.images[..., None], validation.labels),
            verbose=0,
        ),
        "paleoml": lambda: network.fit(training, validation),
    }
    seconds = {}
    for name, fit_epoch in fits.items():
        fit_epoch()
        with measure_time() as timer:
            for _ in range(TIMED_EPOCH_COUNT):
                fit_epoch()
        seconds[name] = timer.seconds / TIMED_EPOCH_COUNT
    return pd.Series(seconds, name="seconds")


def print_training_times(split: SplitResult, epoch_seconds: float, paleoml_seconds: float) -> None:
    accuracies = np.array(split.output.curves["val_accuracy"])
    final_accuracy = split.get_best_epoch_value("val_accuracy")
    epochs = {
        "first at the final accuracy": np.argmax(accuracies >= final_accuracy) + 1,
        "best": split.best_epoch_index + 1,
        "last": len(accuracies),
    }
    table = pd.Series(epochs).to_frame("epoch")
    table["seconds"] = table.epoch * epoch_seconds
    table["speedup"] = table.seconds / paleoml_seconds
    title = f"The paper's fit in Keras; the convolution's takes {paleoml_seconds:.1f} s"
    print_table(title, table)


def time_inference(model: Any, onnx_model: bytes, pixels: np.ndarray) -> tuple[float, float]:
    """Return the seconds of Keras and of ONNX Runtime, whose graph also mirrors each image."""
    session = onnxruntime.InferenceSession(onnx_model)
    images = pixels.reshape(-1, 64, 64, 1).astype(np.float32)
    images = np.vstack([images, images[:, :, ::-1]])
    model.predict(images, verbose=0)
    with measure_time() as keras_timer:
        model.predict(images, verbose=0)
    with measure_time() as onnx_timer:
        for batch in np.array_split(pixels, 8):
            session.run(None, {"features": batch})
    return keras_timer.seconds, onnx_timer.seconds


def time_cold_start(masks: np.ndarray, working_directory: str) -> tuple[float, float]:
    """Return the seconds that a Keras script and `paleoml predict` take on `masks` as files."""
    image_directory = Path(working_directory, str(len(masks)))
    image_directory.mkdir()
    for index, mask in enumerate(masks):
        (image_directory / f"{index}.png").write_bytes(encode_png(np.uint8(255) * ~mask))
    with measure_time() as keras_timer:
        command = [sys.executable, "-c", KERAS_SCRIPT, image_directory.name]
        subprocess.run(command, cwd=working_directory, check=True, capture_output=True)
    with use_empty_cache():
        seconds = time_command(f"predict bundle {image_directory.name}", working_directory)
    return keras_timer.seconds, seconds


@use_workers(None)
def write_one_epoch_bundle(
    dataset: Dataset, settings: TrainSettings, output_directory: Path
) -> None:
    """Only the bundle's prediction time is measured, so one epoch is enough."""
    config = CONFIG.model_copy(update={"parameters": {"epochs": 1}})
    settings = settings.model_copy(update={"folds": 2})
    validation = CrossValidation(dataset, dataset.groups % 2, settings)
    write_bundle_without_search({0: config}, validation, output_directory)
