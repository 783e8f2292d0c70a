"""Aggregate predictions by trackway, author or any other group."""

from collections.abc import Sequence

import numpy as np

from paleoml.data.samples import Verdict
from paleoml.exceptions import InputError
from paleoml.inference.assemblages import MAX_CLASSES, estimate_shares
from paleoml.inference.bundle import Bundle
from paleoml.inference.evidence import Evidence
from paleoml.inference.pooling import assign_group_indices, list_group_members
from paleoml.inference.predictions import Columns, PredictionBatch, ResultCell, build_columns
from paleoml.inference.result_tables import ASSEMBLAGE_COLUMNS, SUMMARY_COLUMNS
from paleoml.utils.arrays import IntArray
from paleoml.utils.limits import check_limit
from paleoml.utils.progress import create_progress_bar

MAX_ASSEMBLAGES = 200
_MIN_PROGRESS_SITE_COUNT = 15
_WHOLE_ASSEMBLAGE = "all"


def summarize_by_group(predictions: PredictionBatch, group_names: Sequence[str]) -> Columns:
    """Return one row per group: the mean and std of its probabilities, and its verdict counts.

    Unreadable and unfamiliar samples are counted, but excluded from the means. A sample with an
    empty group name forms a group of its own.
    """
    classes, rows = predictions.classes, []
    blanks = [None] * len(classes)
    for indices in list_group_members(assign_group_indices(group_names)):
        verdicts = predictions.verdicts[indices]
        probabilities = predictions.probabilities[indices][verdicts < Verdict.UNFAMILIAR]
        usable_count = len(probabilities)
        means = probabilities.mean(axis=0).round(9).tolist() if usable_count else blanks
        stds = probabilities.std(axis=0, ddof=1).round(9).tolist() if usable_count > 1 else blanks
        top_class = int(probabilities.sum(axis=0).argmax())
        prediction = classes[top_class] if usable_count else None, means[top_class], stds[top_class]
        agreeing_count = int((probabilities.argmax(axis=1) == top_class).sum())
        verdict_counts = np.bincount(verdicts, minlength=len(Verdict)).tolist()
        name = group_names[indices[0]] or predictions.ids[indices[0]]
        rows.append(
            (name, len(indices), *prediction, agreeing_count, *verdict_counts, *means, *stds)
        )
    class_columns = [f"{prefix}_{name}" for prefix in ("p", "sd") for name in classes]
    return build_columns([*SUMMARY_COLUMNS, *class_columns], rows)


def merge_cells(cells: Sequence[ResultCell], group_indices: IntArray) -> list[ResultCell]:
    """Return each group's value, or its distinct values joined if they differ."""
    merged: list[ResultCell] = []
    for indices in list_group_members(group_indices):
        values = list(dict.fromkeys(cells[i] for i in indices if cells[i] is not None)) or [None]
        merged.append(" | ".join(map(str, values)) if len(values) > 1 else values[0])
    return merged


def summarize_assemblages(
    bundle: Bundle, evidence: Evidence, site_names: Sequence[str], find_indices: IntArray
) -> Columns:
    """Return one row per site and class, largest share first. Samples without a site form one.

    Shares come from shape alone, since that is what the confusions were measured on. Priors only
    rule out classes.
    """
    held_out, classes = bundle.held_out, bundle.card.classes
    if held_out is None:
        raise InputError(
            f"An assemblage needs held-out predictions, which {bundle.card.name} predates. "
            "Train it again."
        )
    check_limit("For an assemblage, the model", "classes", len(classes), MAX_CLASSES, ".")
    default_name = "(none)" if any(site_names) else _WHOLE_ASSEMBLAGE
    site_names = [name or default_name for name in site_names]
    sites = list_group_members(assign_group_indices(site_names))
    check_limit("The input", "assemblages", len(sites), MAX_ASSEMBLAGES)

    def summarize_site(indices: IntArray) -> list[Sequence[ResultCell]]:
        used = indices[evidence.input_verdicts[indices] < Verdict.UNFAMILIAR]
        name, totals = site_names[indices[0]], (len(used), len(indices) - len(used))
        if not len(used):
            return [(name, None, None, None, None, None, *totals, bundle.reference)]
        probabilities = evidence.probabilities[used]
        is_possible = ~evidence.priors.is_excluded[used].all(axis=0)
        estimates = estimate_shares(held_out, probabilities, find_indices[used], is_possible)
        values = np.column_stack(estimates).round(6).tolist()
        predicted = (probabilities * is_possible).argmax(axis=1)
        counts = np.bincount(predicted, minlength=len(classes)).tolist()
        return [
            (name, classes[index], *values[index], counts[index], *totals, bundle.reference)
            for index in np.argsort(-estimates.shares, kind="stable")
            if is_possible[index]
        ]

    rows: list[Sequence[ResultCell]] = []
    is_quick = len(sites) < _MIN_PROGRESS_SITE_COUNT
    with create_progress_bar("Estimating shares", len(sites), is_quick, unit="site") as bar:
        for indices in sites:
            rows += summarize_site(indices)
            bar.update()
    return build_columns(ASSEMBLAGE_COLUMNS, rows)
