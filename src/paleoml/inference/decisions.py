"""Apply a card's thresholds to probabilities: verdicts, prediction sets, parents and notes."""

from collections.abc import Sequence

import numpy as np

from paleoml.data.samples import Verdict
from paleoml.inference.blending import build_parent_matrix, compute_verdicts
from paleoml.inference.card import ModelCard
from paleoml.inference.prediction_sets import select_sets
from paleoml.inference.predictions import ParentPredictions, PredictionBatch
from paleoml.utils.arrays import FloatArray, IntArray

UNFAMILIAR_NOTE = "unlike the training samples of every class"
UNFAMILIAR_SET_NOTE = "its set holds only if it belongs to a known class"
NO_SETS_NOTE = "no prediction sets until this model is trained again"
_SYNTHETIC_NOTE = "the model was trained on synthetic samples"


def derive_predictions(
    card: ModelCard,
    model_reference: str,
    ids: Sequence[str],
    probabilities: FloatArray,
    input_verdicts: IntArray,
    input_notes: Sequence[str],
) -> PredictionBatch:
    thresholds = card.thresholds
    verdicts = compute_verdicts(probabilities, input_verdicts, thresholds.confident)
    probabilities = np.where((verdicts == Verdict.UNREADABLE)[:, None], np.nan, probabilities)
    parents = None
    if card.parents:
        names, matrix = build_parent_matrix(card.classes, card.parents)
        sums = probabilities @ matrix
        parents = ParentPredictions(names, sums, select_sets(sums, thresholds.parent_set))
    model_notes = [
        "" if thresholds.prediction_set else NO_SETS_NOTE,
        _SYNTHETIC_NOTE if card.data.synthetic else "",
    ]
    reasons = _describe_verdicts(card, probabilities, parents, input_verdicts, verdicts)
    pairs = list(zip(reasons, input_notes, strict=True))
    joined_notes = {pair: "; ".join(filter(None, (*pair, *model_notes))) for pair in set(pairs)}
    notes = [joined_notes[pair] for pair in pairs]
    sets = select_sets(probabilities, thresholds.prediction_set)
    return PredictionBatch(
        ids, card.classes, probabilities, verdicts, notes, sets, parents, model_reference
    )


def _describe_verdicts(
    card: ModelCard,
    probabilities: FloatArray,
    parents: ParentPredictions | None,
    input_verdicts: IntArray,
    verdicts: IntArray,
) -> list[str]:
    """Return the model's reason for each verdict; the reader's are in `SampleBatch.notes`."""
    thresholds = card.thresholds
    reasons = np.full(len(verdicts), "", dtype=object)
    reasons[verdicts == Verdict.UNFAMILIAR] = (
        f"{UNFAMILIAR_NOTE}; {UNFAMILIAR_SET_NOTE}"
        if thresholds.prediction_set
        else UNFAMILIAR_NOTE
    )
    is_ambiguous = verdicts == Verdict.AMBIGUOUS
    model_verdicts = compute_verdicts(
        probabilities, np.zeros_like(input_verdicts), thresholds.confident
    )
    reasons[is_ambiguous & (model_verdicts != Verdict.CONFIDENT)] = (
        f"this model is never right {card.training.confidence:.0%} of the time"
        if thresholds.confident is None
        else f"no class reaches the {thresholds.confident:.0%} needed to be confident"
    )
    if parents:
        parent_verdicts = compute_verdicts(parents.probabilities, input_verdicts, thresholds.parent)
        for row in np.flatnonzero(is_ambiguous & (parent_verdicts == Verdict.CONFIDENT)):
            parent = parents.probabilities[row].argmax()
            probability = parents.probabilities[row, parent]
            reasons[row] += f"; confidently within {parents.classes[parent]} ({probability:.0%})"
    return reasons.tolist()
