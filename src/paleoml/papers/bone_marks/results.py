"""Turn each experiment's predictions into metrics, MLflow runs and report sections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from sklearn.metrics import f1_score

from paleoml.config.settings import Settings
from paleoml.inference.card import Scores
from paleoml.learn.deep.transfer.heads import NetworkResult
from paleoml.learn.training.metrics import compute_scores
from paleoml.modalities.photo.transforms import convert_to_gray, resize_image
from paleoml.papers.bone_marks.library import BoneMarkOptions, ImageLibrary
from paleoml.papers.reproduction import Comparison, ExperimentResult, Reproduction
from paleoml.reporting import figures
from paleoml.reporting.image_figures import Panel, plot_gallery
from paleoml.reporting.page import Plot, Section, Table
from paleoml.utils.arrays import FloatArray, IntArray

AUGMENTATION_NOTE = (
    "Views. The paper augments every image anew in each epoch. Here the backbone runs once on each "
    "of a few augmented views, which take turns with the image itself. The option `views` sets how "
    "many."
)
_RELIABLE_THRESHOLD = 0.7
"""The carnivore paper calls a prediction reliable if its probability exceeds this."""


@dataclass(frozen=True)
class Experiment:
    """One method's predictions for its test images."""

    key: str
    description: str
    parameters: Mapping[str, str]
    probabilities: FloatArray
    labels: IntArray
    curves: dict[str, list[float]] = field(default_factory=dict)
    group_accuracy: float | None = None
    """The same method's accuracy in five-fold group cross-validation."""

    def to_result(self) -> ExperimentResult:
        is_reliable = self.probabilities.max(axis=1) > _RELIABLE_THRESHOLD
        metrics = self.score_predictions().get_point_estimates()
        metrics |= {"images": len(self.labels), "reliable_share": is_reliable.mean()}
        if is_reliable.any():
            metrics["reliable_accuracy"] = compute_accuracy(
                self.probabilities[is_reliable], self.labels[is_reliable]
            )
        return ExperimentResult(
            name=self.key, parameters=dict(self.parameters), metrics=metrics, curves=self.curves
        )

    def score_predictions(self) -> Scores:
        return compute_scores(self.probabilities, self.labels, np.arange(len(self.labels)))


def build_parameters(
    backbone: str, network: Settings, view_count: int, split: str, augmentation: str = "moved"
) -> dict[str, str]:
    """Return a run's MLflow parameters. `network` is a head's settings, or MAML's."""
    values = {"backbone": backbone, "split": split, "augmentation": augmentation}
    values |= {"views": str(view_count)}
    return values | {name: str(value) for name, value in network if value is not None}


def compute_accuracy(probabilities: FloatArray, labels: IntArray) -> float:
    return float(np.mean(probabilities.argmax(axis=1) == labels))


def build_reproduction(
    title: str,
    full: bool,
    experiments: Sequence[Experiment],
    library: ImageLibrary,
    options: BoneMarkOptions,
    trials: Sequence[ExperimentResult] = (),
) -> Reproduction:
    suffix = "" if options.same_images else " (published: on other images)"
    comparisons = [
        Comparison(
            key=experiment.key,
            description=experiment.description + suffix * (experiment.key in options.published),
            published=options.published.get(experiment.key),
            same_protocol=compute_accuracy(experiment.probabilities, experiment.labels),
            groups_held_out=experiment.group_accuracy,
        )
        for experiment in experiments
    ]
    return Reproduction(
        title=title,
        full=full,
        comparisons=comparisons,
        results=[experiment.to_result() for experiment in experiments],
        trials=list(trials),
        data_sha256=library.sha256,
    )


def build_summary_section(
    citation: str, reproduction: Reproduction, library: ImageLibrary, options: BoneMarkOptions
) -> Section:
    class_sizes = zip(np.bincount(library.labels), library.classes, strict=True)
    counts = " and ".join(f"{size} {name}" for size, name in class_sizes)
    text = f"{citation} Run on {counts} images."
    if not options.same_images:
        text += " They are not the paper's, so its figures are not rechecked."
    if not reproduction.full:
        text += " The slow methods run only if the entry's `full` is true in params.yaml."
    return Section("Side by side", [text, Table(*reproduction.build_comparison_table())])


def build_detail_section(experiments: Sequence[Experiment], classes: Sequence[str]) -> Section:
    rows = []
    for experiment in experiments:
        metrics, predicted = experiment.to_result().metrics, experiment.probabilities.argmax(axis=1)
        accuracy = experiment.score_predictions().describe("accuracy")
        reliable = f"{metrics['reliable_share']:.0%}"
        if "reliable_accuracy" in metrics:
            reliable += f", {metrics['reliable_accuracy']:.0%} right"
        class_f1 = f1_score(
            experiment.labels,
            predicted,
            labels=np.arange(len(classes)),
            average=None,
            zero_division=np.nan,
        )
        f1_cells = ("–" if np.isnan(value) else f"{value:.2f}" for value in class_f1)
        rows.append([experiment.description, len(predicted), accuracy, reliable, *f1_cells])
    header = ["", "Images", "Accuracy", "Reliable", *(f"F1: {name}" for name in classes)]
    text = (
        "An identification is called reliable if its probability is over "
        f"{_RELIABLE_THRESHOLD:.0%}. These probabilities are not calibrated. Intervals are 95% "
        "Clopper-Pearson, over images."
    )
    return Section("In detail", [text, Table(header, rows)])


def build_loss_section(experiments: Sequence[Experiment]) -> Section:
    losses = {each.key: each.curves["loss"] for each in experiments if each.curves}
    epochs = range(1, max(map(len, losses.values())) + 1)
    figure = figures.plot_lines(epochs, losses, "Epoch", "Training loss")
    figure.axes[0].set_yscale("log")
    return Section("Learning", [Plot("loss", figure, "Each is also a run in MLflow.")])


def build_grad_cam_section(
    library: ImageLibrary, indices: IntArray, output: NetworkResult
) -> Section:
    """`output` has heatmaps for only the first few of `indices`."""
    panels = []
    for index, heatmap, probabilities in zip(
        indices, output.heatmaps, output.get_probabilities(), strict=False
    ):
        prediction = f"{library.classes[probabilities.argmax()]}, {probabilities.max():.0%}"
        image = resize_image(convert_to_gray(library.images[index]), 320, 100).T
        panels.append(Panel(f"{library.ids[index]}\n{prediction}", image, np.transpose(heatmap)))
    caption = (
        "Held-out images, on their sides, with the network's answers. Red marks where its last "
        "feature maps speak for the answer. The maps are coarse, and show no single striation."
    )
    return Section("Grad-CAM", [Plot("grad-cam", plot_gallery(panels), caption)])
