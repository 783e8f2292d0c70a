"""The bone-mark study on outer folds, with and without equalization; and the sharpness check."""

import io
from collections import defaultdict

import numpy as np
import pandas as pd
from PIL import Image
from scipy.ndimage import gaussian_filter

from benchmarks.common import SEEDS, compute_paired_gain, create_cross_validation, print_table
from paleoml.config.settings import Params, TrainSettings
from paleoml.datasets.dataset import Dataset
from paleoml.execution.parallel import use_workers
from paleoml.learn.training.baselines import predict_shortcut, predict_with_fold_ensembles
from paleoml.learn.training.cross_fitting import CrossFitResult, cross_fit
from paleoml.learn.training.intervals import estimate_mean_interval
from paleoml.learn.training.search import run_search, select_complete_trials
from paleoml.learn.training.search_space import select_estimator_specs
from paleoml.learn.training.splitting import assign_folds
from paleoml.modalities.photo import quality
from paleoml.modalities.photo.quality_rules import MIN_SHARPNESS
from paleoml.pipeline.prepare import read_dataset


@use_workers(None)
def main() -> None:
    study = Params.load().get_study("bone-marks")
    dataset = read_dataset(study.prepare)
    labels, groups = dataset.labels, dataset.groups
    compare_blur_measures([np.asarray(Image.open(path)) for path in dataset.sample_table.paths])
    variants = {"original": dataset} | {
        ablation.name: dataset.with_state(ablation.state)
        for ablation in dataset.list_ablations()
        if ablation.state
    }
    hits = defaultdict(list)
    for seed in SEEDS:
        settings = study.train.model_copy(update={"seed": seed})
        folds = assign_folds(labels, groups, 5, seed)
        ensembles = [select_model(dataset, folds != fold, settings).ensemble for fold in range(5)]
        for name, variant in variants.items():
            predictions = {
                "paleoml": predict_with_fold_ensembles(ensembles, variant, folds, settings),
                "shortcut": predict_shortcut(variant, folds, settings),
            }
            for model, probabilities in predictions.items():
                hits[name, model].append(probabilities.argmax(axis=1) == labels)
        (card_probabilities,) = select_model(dataset, folds >= 0, settings).probabilities
        hits["original", "model card"].append(card_probabilities.argmax(axis=1) == labels)
        print(seed, {key: round(by_seed[-1].mean().item(), 3) for key, by_seed in hits.items()})
    mean_hits = {key: np.mean(by_seed, axis=0) for key, by_seed in hits.items()}
    accuracies = {
        key: (values.mean(), *estimate_mean_interval(values, groups))
        for key, values in mean_hits.items()
    }
    print_table("Accuracy on outer folds", pd.DataFrame(accuracies, ["accuracy", "low", "high"]).T)
    gains = {
        name: compute_paired_gain(mean_hits[name, "paleoml"], mean_hits[name, "shortcut"], groups)
        for name in variants
    }
    print_table("The gain over the shortcut", pd.DataFrame(gains).T)


def select_model(
    dataset: Dataset, is_training: np.ndarray, settings: TrainSettings
) -> CrossFitResult:
    """Run the whole search and ensemble selection on the training samples only."""
    subset = dataset.select(np.flatnonzero(is_training))
    validation = create_cross_validation(subset, settings)
    trials = run_search(validation, select_estimator_specs(settings, subset)[0])
    return cross_fit(select_complete_trials(trials), validation)


def compare_blur_measures(originals: list[np.ndarray]) -> None:
    """The published `focus` has no threshold, so it gets the one that passes 95% of `originals`."""
    rng = np.random.default_rng(1)

    def add_noise(image: np.ndarray, std: float) -> np.ndarray:
        return (image + rng.normal(0, std, image.shape)).round().clip(0, 255).astype(np.uint8)

    def compress_jpeg(image: np.ndarray, jpeg_quality: int) -> np.ndarray:
        Image.fromarray(image).save(stream := io.BytesIO(), "JPEG", quality=jpeg_quality)
        return np.asarray(Image.open(stream))

    blurred = [gaussian_filter(image, 4) for image in originals]
    variants = {
        "originals": originals,
        "at half brightness": [image // 2 for image in originals],
        "blurred": blurred,
        "blurred, JPEG 75": [compress_jpeg(image, 75) for image in blurred],
        "blurred, JPEG 50": [compress_jpeg(image, 50) for image in blurred],
        "blurred, noise 2": [add_noise(image, 2) for image in blurred],
        "blurred, noise 5": [add_noise(image, 5) for image in blurred],
        "blurred, noise 3, JPEG 85": [compress_jpeg(add_noise(image, 3), 85) for image in blurred],
    }
    tables = {
        name: pd.DataFrame(map(quality.compute_quality_measures, images))
        for name, images in variants.items()
    }
    thresholds = {"sharpness": MIN_SHARPNESS, "focus": tables["originals"].focus.quantile(0.05)}
    pass_rates = {
        name: (table[list(thresholds)] >= pd.Series(thresholds)).mean()
        for name, table in tables.items()
    }
    print_table(f"The fraction that passes {thresholds}", pd.DataFrame(pass_rates).T)
