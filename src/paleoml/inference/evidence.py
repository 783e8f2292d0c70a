"""Combine what the shape, the context and a user's priors say into predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paleoml.data.samples import Verdict
from paleoml.inference.bundle import Bundle
from paleoml.inference.class_weights import ClassWeights
from paleoml.inference.context import apply_context
from paleoml.inference.pooling import pool_probabilities
from paleoml.inference.predictions import PredictionBatch
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray, normalize_rows, sum_by_index

_MIN_CONFLICT_PROBABILITY = 0.8
"""A shape that conflicts with its context gives the excluded classes this much probability."""
_MIN_DISSENT_FRACTION = 0.25
"""A find is mixed if this fraction of its samples is confidently of other classes."""


@dataclass(frozen=True)
class Evidence:
    """Every field has one entry per sample or, once pooled, per find."""

    ids: Sequence[str]
    probabilities: FloatArray
    """From shape alone."""
    input_verdicts: IntArray
    notes: Sequence[str]
    context: ClassWeights
    priors: ClassWeights

    def predict_from_shape(self, bundle: Bundle) -> PredictionBatch:
        return bundle.build_predictions(
            self.ids, self.probabilities, self.input_verdicts, self.notes
        )

    def predict(self, bundle: Bundle) -> PredictionBatch:
        """A sample whose shape conflicts with its context is never confident."""
        context_model, probabilities = bundle.card.context, self.probabilities
        if context_model:
            probabilities = apply_context(probabilities, self.context, context_model.calibration)
        if self.priors.is_applied.any():
            probabilities = normalize_rows(probabilities * self.priors.values)
        has_conflict = self.detect_conflicts(bundle)
        changes = self._describe_changes(bundle.card.classes, probabilities, has_conflict)
        texts = zip(changes, self.context.notes, self.priors.notes, self.notes, strict=True)
        notes = ["; ".join(filter(None, row)) for row in texts]
        verdicts = np.maximum(self.input_verdicts, has_conflict * Verdict.AMBIGUOUS)
        predictions = bundle.build_predictions(self.ids, probabilities, verdicts, notes)
        if not context_model:
            return predictions
        with_context = bundle.build_predictions(
            self.ids, probabilities, verdicts, notes, context_model.thresholds
        )
        rows = np.arange(len(self.ids)) + self.context.is_applied * len(self.ids)
        return PredictionBatch.concatenate([predictions, with_context]).select(rows)

    def detect_conflicts(self, bundle: Bundle) -> BoolArray:
        """An uncertain shape favors the excluded classes merely because they are many.

        So it conflicts only if its prediction set has no allowed class, which under a true context
        is as rare as a set that misses the true class.
        """
        is_excluded = self.context.is_excluded | self.priors.is_excluded
        excluded_probabilities = self.probabilities.sum(axis=1, where=is_excluded)
        is_readable = self.input_verdicts != Verdict.UNREADABLE
        has_conflict = is_readable & (excluded_probabilities >= _MIN_CONFLICT_PROBABILITY)
        if has_conflict.any():
            shape = self.predict_from_shape(bundle)
            has_allowed_class = (shape.sets & ~is_excluded).any(axis=1)
            has_conflict &= (shape.verdicts == Verdict.CONFIDENT) | ~has_allowed_class
        return has_conflict

    def pool_by_find(
        self, bundle: Bundle, find_indices: IntArray, copy_weights: FloatArray
    ) -> Evidence:
        """Return one entry per find. Unfamiliar samples are omitted, unless they are most of it."""
        verdicts = self.input_verdicts
        is_familiar, is_readable = verdicts < Verdict.UNFAMILIAR, verdicts < Verdict.UNREADABLE
        counts = sum_by_index(np.column_stack([is_familiar, is_readable]), find_indices)
        is_unfamiliar_find = 2 * counts[:, 0] < counts[:, 1]
        is_used = np.where(is_unfamiliar_find[find_indices], is_readable, is_familiar)
        probabilities = pool_probabilities(
            self.probabilities, copy_weights * is_used, find_indices, bundle.card.pooling
        )
        shape = self.predict_from_shape(bundle)
        is_dissenting = (shape.verdicts == Verdict.CONFIDENT) & (
            self.probabilities.argmax(axis=1) != probabilities.argmax(axis=1)[find_indices]
        )
        used_counts, dissent_counts = sum_by_index(
            np.column_stack([is_used, is_dissenting]), find_indices
        ).T.astype(int)
        is_mixed = dissent_counts >= np.maximum(_MIN_DISSENT_FRACTION * used_counts, 1)
        find_verdicts = np.full(len(counts), Verdict.UNREADABLE.value)
        np.minimum.at(find_verdicts, find_indices, verdicts)
        find_verdicts = np.max(
            [find_verdicts, is_unfamiliar_find * Verdict.UNFAMILIAR, is_mixed * Verdict.AMBIGUOUS],
            axis=0,
        )
        omitted_counts = np.bincount(find_indices) - used_counts
        return Evidence(
            [""] * len(counts),
            probabilities,
            find_verdicts,
            list(map(_describe_pooling, is_mixed * dissent_counts, omitted_counts, strict=True)),
            self.context.average_by_find(find_indices),
            self.priors.average_by_find(find_indices),
        )

    def _describe_changes(
        self, classes: Sequence[str], probabilities: FloatArray, has_conflict: BoolArray
    ) -> list[str]:
        shape_classes, notes = self.probabilities.argmax(axis=1), [""] * len(self.ids)
        is_changed = shape_classes != probabilities.argmax(axis=1)
        is_readable = self.input_verdicts != Verdict.UNREADABLE
        for row in np.flatnonzero(has_conflict | is_changed & is_readable):
            index = shape_classes[row]
            notes[row] = (
                f"shape alone gives {classes[index]} ({self.probabilities[row, index]:.0%})"
            )
            if has_conflict[row]:
                notes[row] += ", which contradicts its context: a range extension, or an error"
        return notes


def _describe_pooling(dissent_count: int, omitted_count: int) -> str:
    counts = {
        "may be mixed, with samples confidently of another class": dissent_count,
        "unreadable or unfamiliar samples not pooled": omitted_count,
    }
    return "; ".join(f"{text}: {count}" for text, count in counts.items() if count)
