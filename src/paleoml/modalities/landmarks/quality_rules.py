"""The quality rules for landmarks."""

from collections import Counter

import numpy as np
from scipy.spatial import KDTree
from scipy.special import bdtrc, ndtri

from paleoml.data.findings import FindingCode, Severity
from paleoml.data.record_columns import RECORD_ID_COLUMN
from paleoml.data.rules import FindingRule, RangeRule, RuleSet
from paleoml.data.samples import SampleBatch
from paleoml.tabular.raw_table import FILE_COLUMN, RawTable, format_cell
from paleoml.utils.arrays import FloatArray, IntArray

_MAX_OUTLIER_SCORE = 4.5
_MIN_CLASS_SIZE = 5
_POSE_NEIGHBOR_COUNT = 5
_MIN_POSE_GAIN = 0.1
_SIGNIFICANCE_LEVEL = 1e-3


def build_quality_rules(
    batch: SampleBatch, labels: IntArray, shape_features: FloatArray, poses: FloatArray
) -> RuleSet:
    samples = batch.content
    scores = _compute_outlier_scores(shape_features, labels)
    outliers = [
        f"{score:.1f} standard deviations"
        * (score > _MAX_OUTLIER_SCORE and not sample.swapped_pair)
        for sample, score in zip(samples, scores.tolist(), strict=True)
    ]
    missing_counts = [int(np.isnan(sample.points[:, 0]).sum()) for sample in samples]
    rule_sets = [
        _build_rule(
            FindingCode.SWAPPED_LANDMARKS,
            "Two landmarks look swapped in some records",
            [sample.swapped_pair for sample in samples],
        ),
        _build_rule(
            FindingCode.SHAPE_OUTLIER,
            "Some shapes are far from the others of their class",
            outliers,
        ),
        _build_rule(
            FindingCode.MIXED_SCALES,
            "Some records are not on the scale of the others",
            [sample.size_note for sample in samples],
        ),
        _build_rule(
            FindingCode.MISSING_LANDMARKS,
            "Some records lack landmarks, which are estimated from the others",
            [f"{count} missing" if count else "" for count in missing_counts],
            "note",
        ),
        _build_rule(
            FindingCode.MIRRORED,
            "Some records are from the other side, and are reflected",
            ["mirrored" * sample.is_mirrored for sample in samples],
            "note",
        ),
        _build_pose_rule(poses, labels),
    ]
    doubtful_samples = [
        (index, f"{sample.swapped_pair} swapped" if sample.swapped_pair else "outlier")
        for index, sample in enumerate(samples)
        if sample.swapped_pair or outliers[index]
    ]
    return sum(rule_sets, RuleSet(lowest_quality_samples=doubtful_samples))


def build_id_rules(table: RawTable) -> RuleSet:
    """Flag an id that recurs in a file. Ids that mostly recur are counters that restart."""
    if RECORD_ID_COLUMN not in table.header:
        return RuleSet()
    ids = list(map(format_cell, table.get_column(RECORD_ID_COLUMN)))
    keys = list(zip(table.get_column(FILE_COLUMN), ids, strict=True))
    counts = Counter(keys)
    problems = [f"id {key[1]}" if key[1] and counts[key] > 1 else "" for key in keys]
    if 2 * sum(map(bool, problems)) > len(problems):
        return RuleSet()
    return _build_rule(FindingCode.REPEATED_IDS, "Some records of one file share an id", problems)


def _build_rule(
    code: FindingCode, message: str, problems: list[str], severity: Severity = "warning"
) -> RuleSet:
    """A sample fails if its entry of `problems` is not empty."""
    measure = f"record: {code.replace('-', ' ')}"
    rule = RangeRule(code, severity, measure, message, high=0, display_values=problems, column="")
    return RuleSet({measure: [int(bool(problem)) for problem in problems]}, [rule])


def _compute_outlier_scores(features: FloatArray, labels: IntArray) -> FloatArray:
    """Return robust z-scores of the log distance from the class median; 0 in a small class."""
    medians = np.array([np.median(features[labels == c], axis=0) for c in range(labels.max() + 1)])
    log_distances = np.log(np.linalg.norm(features - medians[labels], axis=1) + 1e-9)
    is_tested = np.bincount(labels)[labels] >= _MIN_CLASS_SIZE
    if not is_tested.any():
        return np.zeros(len(labels))
    deviations = log_distances - np.median(log_distances[is_tested])
    spread = np.median(np.abs(deviations[is_tested])) / ndtri(0.75)
    return is_tested * deviations / max(spread, 0.15)


def _build_pose_rule(poses: FloatArray, labels: IntArray) -> RuleSet:
    """Test the leave-one-out accuracy of nearest neighbors in pose against the majority class."""
    if len(labels) <= _POSE_NEIGHBOR_COUNT:
        return RuleSet()
    scaled = poses / (poses.std(axis=0) + 1e-6)
    # Without this jitter, equal poses are resolved by record order, which follows the class.
    scaled += np.random.default_rng(0).normal(0, 0.01, scaled.shape)
    neighbors = KDTree(scaled).query(scaled, range(2, _POSE_NEIGHBOR_COUNT + 2))[1]
    accuracy = np.mean([np.bincount(row).argmax() for row in labels[neighbors]] == labels)
    majority = np.bincount(labels).max() / len(labels)
    p_value = bdtrc(round(accuracy * len(labels)) - 1, len(labels), majority)
    is_predictive = accuracy > majority + _MIN_POSE_GAIN and p_value < _SIGNIFICANCE_LEVEL
    message = (
        f"The records' position, orientation, side and missing points predict the class: "
        f"{accuracy:.0%}, against {majority:.0%} for the largest class. The model does not see "
        "them, but the classes were digitized differently, which may also affect their shapes."
    )
    rule = FindingRule(FindingCode.POSE_PREDICTS_CLASS, "warning", "pose: predicts class", message)
    return RuleSet({rule.measure: int(is_predictive)}, [rule] if is_predictive else [])
