"""The sections of a study's report that show its samples."""

import numpy as np

from paleoml.inference.bundle import Bundle
from paleoml.inference.card import ModelCard
from paleoml.inference.examples import TrainingExamples
from paleoml.inference.explanations import describe_perturbation
from paleoml.inference.history import GlobalImportance, TrainingHistory
from paleoml.reporting import figures
from paleoml.reporting.image_figures import HEATMAP_LABEL, Panel, plot_gallery
from paleoml.reporting.morphospace import compute_principal_axes
from paleoml.reporting.page import Plot, Section, Table
from paleoml.utils.formatting import format_count

_MAX_BAR_COUNT = 20
_MAX_ERROR_COUNT = 12
_MAX_MEAN_SHAPE_COUNT = 24
_MAX_POINT_COUNT = 10_000


def build_importance_section(
    bundle: Bundle, examples: TrainingExamples, importance: GlobalImportance
) -> Section:
    title, perturbation = "What the model relies on", describe_perturbation(bundle.modality)
    if importance.maps:
        panels = [
            Panel(
                f"{examples.ids[index]}\n{bundle.card.classes[examples.labels[index]]}",
                examples.pictures[index],
                np.array(heatmap),
            )
            for index, heatmap in importance.maps.items()
        ]
        caption = "A typical training sample of each large class. Red regions support its class."
        label = HEATMAP_LABEL
        if importance.has_boundary_maps:
            label = "Distance to the decision boundary lost when the region {perturbation}"
            caption += " No one region changes some of their probabilities, so this shows distance."
        colorbar_label = label.format(perturbation=perturbation)
        figure = plot_gallery(panels, colorbar_label=colorbar_label, min_limit=1e-5)
    elif importance.parts:
        largest_drops = sorted(importance.parts.items(), key=lambda item: -item[1])[:_MAX_BAR_COUNT]
        estimates = {name: (drop, drop, drop) for name, drop in largest_drops}
        figure = figures.plot_bars(estimates, f"Probability lost when it {perturbation}")
        caption = (
            "Means over training samples that have the variable. A blank is estimated from the "
            "rest, so a variable that others can stand in for ranks low."
        )
    else:
        return Section(title, ["Train the model again to see this."])
    return Section(title, [Plot("importance", figure, caption)])


def build_mean_shape_sections(bundle: Bundle, examples: TrainingExamples) -> list[Section]:
    """Return one section for the largest classes, or none if the modality draws no mean shapes."""
    if (render_mean_shapes := bundle.modality.render_mean_shapes) is None:
        return []
    counts = np.bincount(examples.labels)
    labels = np.sort(np.argsort(-counts, kind="stable")[:_MAX_MEAN_SHAPE_COUNT])
    images, caption = render_mean_shapes(
        np.array([examples.shapes[examples.labels == label].mean(axis=0) for label in labels])
    )
    panels = [
        Panel(f"{bundle.card.classes[label]} ({counts[label]})", image)
        for label, image in zip(labels, images, strict=True)
    ]
    return [Section("Mean shapes", [Plot("mean-shapes", plot_gallery(panels), caption)])]


def build_morphospace_section(bundle: Bundle, examples: TrainingExamples) -> Section:
    rows = np.random.default_rng(0).permutation(len(examples.labels))[:_MAX_POINT_COUNT]
    scaled = examples.shapes[rows] / bundle.similarity_scale
    centered = np.ma.masked_invalid(scaled).anom(0).filled(0)
    axes, deviations = compute_principal_axes(centered)
    variance_ratios = deviations[:2] ** 2 / (np.square(centered).mean(axis=0).sum() or 1)
    axis_labels = [
        f"Component {number} ({ratio:.0%} of the variance)"
        for number, ratio in enumerate(variance_ratios, 1)
    ]
    figure = figures.plot_class_scatter(
        centered @ axes[:, :2], examples.labels[rows], bundle.card.classes, axis_labels
    )
    feature_set = bundle.modality.spec.get_feature_set_for("similarity")
    caption = (
        f"The first two principal components of the representation {feature_set.name!r}, found "
        "without the labels. Classes that overlap here may still differ in other ways."
    )
    return Section("Morphospace", [Plot("morphospace", figure, caption)])


def build_errors_section(
    card: ModelCard, examples: TrainingExamples, history: TrainingHistory
) -> Section:
    labels, predicted = np.array(history.labels), np.array(history.predicted)
    probabilities, classes = np.array(history.probability), np.array(card.classes)
    is_error = (predicted != labels) & ~np.isin(classes, card.untested)[labels]
    indices = np.flatnonzero(is_error)
    indices = indices[np.argsort(-probabilities[indices], kind="stable")[:_MAX_ERROR_COUNT]]
    title = "The worst errors"
    if not indices.size:
        return Section(title, ["No held-out sample of a tested class was misidentified."])
    columns = {"Row or file": [history.data.rows[i] for i in indices]} if history.data else {}
    columns |= {
        "Id": examples.ids[indices].tolist(),
        "Label": classes[labels[indices]].tolist(),
        "Taken for": classes[predicted[indices]].tolist(),
        "Probability": [f"{probability:.0%}" for probability in probabilities[indices]],
    }
    if history.label_quality:
        columns["Label quality"] = [f"{history.label_quality[i]:.2f}" for i in indices]
    text = (
        f"The {len(indices)} of {format_count(is_error.sum(), 'held-out error')} with the highest "
        "probability. Check their labels first."
    )
    table = Table(list(columns), list(zip(*columns.values(), strict=True)))
    if not examples.pictures.size:
        return Section(title, [text, table])
    fields = (columns[name] for name in ("Id", "Label", "Taken for", "Probability"))
    panels = [
        Panel("{}\n{}\ntaken for {}, {}".format(*values), thumbnail)
        for thumbnail, *values in zip(examples.pictures[indices], *fields, strict=True)
    ]
    plot = Plot("errors", plot_gallery(panels), "The same samples, as the model sees them.")
    return Section(title, [text, table, plot])
