"""The reassessment's five stages, and its experiment with mismatched preprocessing."""

from functools import partial
from pathlib import Path

import numpy as np

from paleoml.config.settings import PaperSettings
from paleoml.learn.deep.backbone_export import check_backbone_names
from paleoml.learn.deep.transfer.augmentation import (
    FeatureMaps,
    compute_feature_maps,
    list_view_modes,
)
from paleoml.learn.deep.transfer.head_tasks import HeadTask, train_heads
from paleoml.learn.deep.transfer.heads import run_training_tasks
from paleoml.learn.deep.transfer.maml_settings import MamlSettings
from paleoml.papers.bone_marks import results
from paleoml.papers.bone_marks.library import BoneMarkOptions, ImageLibrary, get_feature_map_variant
from paleoml.papers.bone_marks.results import Experiment, build_parameters, compute_accuracy
from paleoml.papers.reproduction import Reproduction
from paleoml.reporting.page import Section, Table
from paleoml.utils.arrays import FloatArray

TITLE = "Marks on bone: the reassessment's five stages"
IMAGE_SHAPE = (400, 80)
_MISMATCHED_SET, _EXTERNAL_SET = 1, 2
"""Indices into the baseline's test sets, after the test split itself."""
_DIFFERENCES = [
    results.AUGMENTATION_NOTE,
    "Assumed, where the paper is silent: splits keep the classes in proportion; a channel is "
    "sharpened half the time; MAML takes one inner step at a rate of 0.01, and answers once "
    "adapted to one support set of training images.",
    "Weights. These are timm's, which take levels less their mean, over their spread. Keras's, "
    "which the paper used, take levels less their mean. So dividing by 255 alone is a milder "
    "mismatch here than there.",
    "Stage 2 asks whether image quality biased the model. A network that ignores a fifth more or "
    "less brightness may still use larger differences. The study's own report scores a model on "
    "quality alone, and both again on equalised images.",
]


class ReassessmentOptions(BoneMarkOptions, frozen=True):
    backbone: str = "resnet50"
    external: Path | None = None
    """The directory of external test images, relative to `data`. Labels are optional."""
    maml: tuple[MamlSettings, ...] = (MamlSettings(shots=10), MamlSettings(shots=5))


def run_protocol(
    settings: PaperSettings, output_directory: Path
) -> tuple[Reproduction, list[Section]]:
    options = ReassessmentOptions.parse(settings.options, "papers: options.")
    check_backbone_names([options.backbone])
    library = ImageLibrary.from_directory(settings.data, options)
    backbone, external = get_feature_map_variant(options.backbone, IMAGE_SHAPE), None
    if options.external:
        external = library.load_external_images(settings.data / options.external, options)
    images, labels = library.resize_images(backbone), library.labels
    affine_maps = compute_feature_maps(images, backbone, list_view_modes("moved", options.views))
    original_maps = affine_maps[:, :1]
    train_indices, test_indices = library.split_stratified(0.7)
    color_jitter_maps = np.zeros_like(affine_maps)  # no head trains on the test images' views
    color_jitter_maps[train_indices] = compute_feature_maps(
        [images[index] for index in train_indices],
        backbone,
        list_view_modes("relit", options.views),
    )
    test_sets = [
        original_maps[test_indices],
        compute_feature_maps([images[index] for index in test_indices], backbone, ["mismatched"]),
    ]
    if external:
        test_sets.append(
            compute_feature_maps(external.resize_images(backbone), backbone, ["plain"])
        )

    random_folds = library.build_folds(4, by_group=False)
    group_folds = library.build_folds(5, by_group=True)
    jobs = [
        (color_jitter_maps, train_indices, test_sets[:1]),
        (affine_maps, train_indices, test_sets),
        *(
            (affine_maps, train, [original_maps[test]])
            for train, test in (*random_folds, *group_folds)
        ),
    ]
    tasks = [
        HeadTask(options.head, maps, labels, indices, len(library.classes), test_maps)
        for maps, indices, test_maps in jobs
    ]
    color_jitter, baseline, *fold_outputs = train_heads(tasks, "Training heads")
    predictions = [output.get_probabilities() for output in fold_outputs]
    random_probabilities = library.pool_predictions(random_folds, predictions[: len(random_folds)])
    group_probabilities = library.pool_predictions(group_folds, predictions[len(random_folds) :])
    group_accuracy = compute_accuracy(group_probabilities, labels)
    test_labels = labels[test_indices]
    get_parameters = partial(build_parameters, backbone.name, options.head, options.views)
    experiments = [
        Experiment(
            "baseline",
            "1. Baseline, 70/30",
            get_parameters("70/30"),
            baseline.get_probabilities(),
            test_labels,
            baseline.curves,
            group_accuracy,
        ),
        Experiment(
            "relit",
            "2. Each channel relit, 70/30",
            get_parameters("70/30", augmentation="relit"),
            color_jitter.get_probabilities(),
            test_labels,
            color_jitter.curves,
        ),
        Experiment(
            "four_folds",
            "3. Stratified 4-fold",
            get_parameters("stratified 4-fold"),
            random_probabilities,
            labels,
            group_accuracy=group_accuracy,
        ),
        *(_run_maml(library, options, affine_maps) if settings.full else ()),
    ]
    if external and (is_labeled := external.labels >= 0).any():
        experiments.append(
            Experiment(
                "external",
                "5. The baseline on external images",
                get_parameters("70/30") | {"test_images": str(options.external)},
                baseline.get_probabilities(_EXTERNAL_SET)[is_labeled],
                external.labels[is_labeled],
            )
        )
    experiments.append(
        Experiment(
            "mismatched",
            "The baseline, on images that are only divided by 255",
            get_parameters("70/30") | {"test_preprocessing": "divided by 255"},
            baseline.get_probabilities(_MISMATCHED_SET),
            test_labels,
        )
    )

    reproduction = results.build_reproduction(TITLE, settings.full, experiments, library, options)
    citation = f"The method, with {backbone.name}, of the paper behind doi:10.7910/DVN/WUSGSW."
    return reproduction, [
        results.build_summary_section(citation, reproduction, library, options),
        Section("How this differs from the paper", _DIFFERENCES),
        results.build_detail_section(experiments, library.classes),
        *(
            [_build_external_section(external, baseline.get_probabilities(_EXTERNAL_SET))]
            if external
            else ()
        ),
        results.build_loss_section(experiments),
        results.build_grad_cam_section(library, test_indices, baseline),
    ]


def _run_maml(
    library: ImageLibrary, options: ReassessmentOptions, maps: FeatureMaps
) -> list[Experiment]:
    from paleoml.learn.deep.transfer.maml import MamlTask, train_maml  # imports TensorFlow

    train_indices, validation_indices, test_indices = library.split_stratified(0.7, 0.15)
    split = (train_indices, validation_indices, test_indices)
    tasks = [MamlTask(config, maps, library.labels, split) for config in options.maml]
    return [
        Experiment(
            f"maml_{config.shots}",
            f"4. MAML, {config.shots} shots, 70/15/15",
            build_parameters(options.backbone, config, options.views, "70/15/15"),
            output.get_probabilities(),
            library.labels[test_indices],
            output.curves,
        )
        for config, output in zip(
            options.maml, run_training_tasks(train_maml, tasks, "MAML"), strict=True
        )
    ]


def _build_external_section(external: ImageLibrary, probabilities: FloatArray) -> Section:
    class_names = [*external.classes, "–"]  # the last is for label −1
    rows = [
        [sample_id, class_names[label], class_names[row.argmax()], f"{row.max():.0%}"]
        for sample_id, label, row in zip(external.ids, external.labels, probabilities, strict=True)
    ]
    text = "The baseline's answers. Only images labelled with one of its classes are scored."
    table = Table(["", "Label", "Answer", "Probability"], rows)
    return Section("5. External images", [text, table])
