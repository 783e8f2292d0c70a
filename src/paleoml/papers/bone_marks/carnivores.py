"""The carnivore tooth-mark paper: frozen backbones under a dense head, alone and stacked."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import Field

from paleoml.config.settings import PaperSettings
from paleoml.learn.deep.backbone_export import check_backbone_names
from paleoml.learn.deep.transfer.augmentation import (
    FeatureMaps,
    compute_feature_maps,
    list_view_modes,
)
from paleoml.learn.deep.transfer.fine_tuning import FineTuningTask, fine_tune
from paleoml.learn.deep.transfer.head_tasks import HeadTask, train_heads
from paleoml.learn.deep.transfer.heads import NetworkResult, run_training_tasks
from paleoml.learn.deep.transfer.search import TransferConfig, search_transfer_configs
from paleoml.learn.deep.transfer.stacking import META_LEARNERS, predict_stacked
from paleoml.papers.bone_marks import results
from paleoml.papers.bone_marks.library import (
    BoneMarkOptions,
    Folds,
    ImageLibrary,
    get_feature_map_variant,
)
from paleoml.papers.bone_marks.results import Experiment, build_parameters, compute_accuracy
from paleoml.papers.reproduction import ExperimentResult, Reproduction
from paleoml.reporting.page import Section, Table
from paleoml.utils.arrays import FloatArray, IntArray

TITLE = "Carnivore tooth marks: transfer learning and stacking"
_IMAGE_SHAPE = (250, 200)
_TRAIN_FRACTION, _SPLIT_NAME = 0.75, "75/25"
_DIFFERENCES = [
    results.AUGMENTATION_NOTE,
    "Assumed, where the paper is silent: the head is that of the same authors' reassessment (128 "
    "units on the flattened maps); the split keeps the classes in proportion; the meta-learners "
    "learn from out-of-fold answers within the training images.",
    "Weights. These are timm's, trained on ImageNet as Keras's were, but by other recipes.",
    "Groups. The last column pools five folds that keep each group whole. There a meta-learner "
    "learns from the other folds' answers.",
]


class CarnivoreOptions(BoneMarkOptions, frozen=True):
    backbones: tuple[str, ...] = Field(("resnet50", "efficientnet_b0"), min_length=1)
    more_backbones: tuple[str, ...] = ()
    """These backbones, the search and fine-tuning run only with `full`."""
    trials: int = Field(12, ge=1)
    fine_tuning_epochs: int = Field(3, ge=0)

    def list_backbones(self, full: bool) -> list[str]:
        return list(dict.fromkeys([*self.backbones, *(self.more_backbones if full else ())]))


class HeadTrainer:
    """Trains heads on a library's feature maps, which are computed on first use."""

    def __init__(self, library: ImageLibrary, view_count: int) -> None:
        self.library, self.view_count = library, view_count
        self._get_maps = cache(self._compute_maps)

    def train_heads(
        self, jobs: Sequence[tuple[TransferConfig, IntArray, IntArray]]
    ) -> list[NetworkResult]:
        """Each job is a network configuration, training indices and test indices."""
        labels, class_count = self.library.labels, len(self.library.classes)
        tasks = []
        for (backbone_name, head), train_indices, test_indices in jobs:
            maps = self._get_maps(backbone_name)
            test_sets = [maps[test_indices, :1]]
            tasks.append(HeadTask(head, maps, labels, train_indices, class_count, test_sets))
        return train_heads(tasks, "Training heads")

    def predict_out_of_fold(
        self, configs: Sequence[TransferConfig], folds: Folds
    ) -> list[FloatArray]:
        outputs = iter(self.train_heads([(config, *fold) for config in configs for fold in folds]))
        return [
            self.library.pool_predictions(folds, [next(outputs).get_probabilities() for _ in folds])
            for _ in configs
        ]

    def run_experiment(
        self, key: str, description: str, config: TransferConfig, split: Sequence[IntArray]
    ) -> Experiment:
        train_indices, test_indices = split
        (output,) = self.train_heads([(config, train_indices, test_indices)])
        test_labels = self.library.labels[test_indices]
        parameters, probabilities = self.get_parameters(config), output.get_probabilities()
        return Experiment(key, description, parameters, probabilities, test_labels, output.curves)

    def get_parameters(self, config: TransferConfig) -> dict[str, str]:
        return build_parameters(config.backbone, config.head, self.view_count, _SPLIT_NAME)

    def _compute_maps(self, backbone_name: str) -> FeatureMaps:
        backbone = get_feature_map_variant(backbone_name, _IMAGE_SHAPE)
        images = self.library.resize_images(backbone)
        return compute_feature_maps(images, backbone, list_view_modes("moved", self.view_count))


def run_protocol(
    settings: PaperSettings, output_directory: Path
) -> tuple[Reproduction, list[Section]]:
    options = CarnivoreOptions.parse(settings.options, "papers: options.")
    backbone_names = options.list_backbones(settings.full)
    check_backbone_names(backbone_names)
    library = ImageLibrary.from_directory(settings.data, options)
    trainer, labels = HeadTrainer(library, options.views), library.labels
    configs = [TransferConfig(name, options.head) for name in backbone_names]
    train_indices, test_indices = split = library.split_stratified(_TRAIN_FRACTION)

    outputs = trainer.train_heads([(config, train_indices, test_indices) for config in configs])
    group_folds = library.build_folds(5, by_group=True)
    group_predictions = trainer.predict_out_of_fold(configs, group_folds)
    experiments = [
        Experiment(
            config.backbone,
            f"{config.backbone}, 75/25",
            trainer.get_parameters(config),
            output.get_probabilities(),
            labels[test_indices],
            output.curves,
            compute_accuracy(probabilities, labels),
        )
        for config, output, probabilities in zip(configs, outputs, group_predictions, strict=True)
    ]
    inner_folds = library.build_folds(4, by_group=False, indices=train_indices)
    meta_features = _select_rows(trainer.predict_out_of_fold(configs, inner_folds), train_indices)
    experiments += [
        Experiment(
            name.replace(" ", "_"),
            f"Stacked by {name}, 75/25",
            trainer.get_parameters(TransferConfig(", ".join(backbone_names), options.head))
            | {"meta_learner": name},
            predict_stacked(
                name,
                meta_features,
                labels[train_indices],
                [each.get_probabilities() for each in outputs],
            ),
            labels[test_indices],
            group_accuracy=_cross_validate_stack(name, library, group_predictions, group_folds),
        )
        for name in META_LEARNERS
    ]
    if len(library.classes) > 2:
        experiments.append(_run_without_smallest_class(trainer, configs[0], split))
    trials: list[ExperimentResult] = []
    if settings.full:
        best_config, trials = _search_configs(trainer, backbone_names, options, train_indices)
        experiments.append(
            trainer.run_experiment("searched", "Optuna's choice, 75/25", best_config, split)
        )
        if options.fine_tuning_epochs:
            experiments.append(_run_fine_tuning(library, options, split))

    reproduction = results.build_reproduction(
        TITLE, settings.full, experiments, library, options, trials
    )
    citation = "The method of the paper whose images and code are at doi:10.7910/DVN/MLDCIC."
    return reproduction, [
        results.build_summary_section(citation, reproduction, library, options),
        Section("How this differs from the paper", _DIFFERENCES),
        results.build_detail_section(experiments, library.classes),
        *([_build_search_section(trials)] if trials else ()),
        results.build_loss_section(experiments),
        results.build_grad_cam_section(library, test_indices, outputs[0]),
    ]


def _select_rows(arrays: Sequence[FloatArray], indices: IntArray) -> list[FloatArray]:
    return [array[indices] for array in arrays]


def _cross_validate_stack(
    meta_learner: str, library: ImageLibrary, predictions: Sequence[FloatArray], folds: Folds
) -> float:
    """Return the accuracy of stacking `predictions`, which are out-of-fold for `folds`."""
    stacked_predictions = [
        predict_stacked(
            meta_learner,
            _select_rows(predictions, train_indices),
            library.labels[train_indices],
            _select_rows(predictions, test_indices),
        )
        for train_indices, test_indices in folds
    ]
    return compute_accuracy(library.pool_predictions(folds, stacked_predictions), library.labels)


def _run_without_smallest_class(
    trainer: HeadTrainer, config: TransferConfig, split: Sequence[IntArray]
) -> Experiment:
    labels = trainer.library.labels
    smallest_class = int(np.bincount(labels).argmin())
    class_name = trainer.library.classes[smallest_class]
    description = f"{config.backbone} without {class_name}, 75/25"
    split = [indices[labels[indices] != smallest_class] for indices in split]
    experiment = trainer.run_experiment("without_smallest", description, config, split)
    return replace(experiment, parameters={**experiment.parameters, "excluded_class": class_name})


def _search_configs(
    trainer: HeadTrainer, backbones: Sequence[str], options: CarnivoreOptions, indices: IntArray
) -> tuple[TransferConfig, list[ExperimentResult]]:
    """Search within the training `indices`, so that test images do not affect the selection."""
    library = trainer.library
    train_indices, validation_indices = library.split_stratified(_TRAIN_FRACTION, indices=indices)
    one_hot_labels = np.eye(len(library.classes))[library.labels[validation_indices]]

    def compute_brier_scores(configs: Sequence[TransferConfig]) -> list[float]:
        jobs = [(config, train_indices, validation_indices) for config in configs]
        errors = (
            output.get_probabilities() - one_hot_labels for output in trainer.train_heads(jobs)
        )
        return [float(np.square(error).sum(axis=1).mean()) for error in errors]

    trials = search_transfer_configs(backbones, options.head, compute_brier_scores, options.trials)
    records = [
        ExperimentResult(
            name=f"trial {number:02}",
            parameters=trainer.get_parameters(config) | {"split": "75/25 of the training images"},
            metrics={"brier": loss, "images": len(validation_indices)},
        )
        for number, (config, loss) in enumerate(trials)
    ]
    best_config, _ = min(trials, key=lambda trial: trial[1])
    return best_config, records


def _build_search_section(trials: Sequence[ExperimentResult]) -> Section:
    keys = ("backbone", "activation", "optimiser")
    rows = [
        [trial.name, *(trial.parameters[key] for key in keys), f"{trial.metrics['brier']:.3f}"]
        for trial in sorted(trials, key=lambda trial: trial.metrics["brier"])
    ]
    text = (
        f"Each was scored on {trials[0].metrics['images']:.0f} of the training images. "
        "The first was chosen."
    )
    table = Table(["", *map(str.capitalize, keys), "Brier score"], rows)
    return Section("The paper's Optuna search", [text, table])


def _run_fine_tuning(
    library: ImageLibrary, options: CarnivoreOptions, split: Sequence[IntArray]
) -> Experiment:
    train_indices, test_indices = split
    backbone = get_feature_map_variant(options.backbones[0], _IMAGE_SHAPE)
    # Gradients through a whole backbone take about 150 MB per image, hence the small batch.
    head = options.head.model_copy(update={"epochs": options.fine_tuning_epochs, "batch": 8})
    images, labels = library.resize_images(backbone), library.labels
    class_count = len(library.classes)
    task = FineTuningTask(head, backbone, images, labels, train_indices, class_count, test_indices)
    (output,) = run_training_tasks(fine_tune, [task], "Fine-tuning")
    return Experiment(
        "fine_tuned",
        f"{backbone.name}, fine-tuned, 75/25",
        # Every epoch has a new view of each image.
        build_parameters(backbone.name, head, head.epochs, _SPLIT_NAME) | {"fine_tuning": "true"},
        output.get_probabilities(),
        labels[test_indices],
        output.curves,
    )
