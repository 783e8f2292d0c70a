"""The quality rules for scans."""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import Field

from paleoml.config.settings import Settings, SlipFactor, UnitInterval
from paleoml.data.findings import FindingCode
from paleoml.data.rules import QualityMeasures, RuleSet
from paleoml.modalities.scan.pose import MIN_OPENNESS
from paleoml.utils.arrays import IntArray


class ScanValidationSettings(Settings, frozen=True):
    slip_factor: SlipFactor = 5
    min_faces: int = Field(2_000, ge=1)
    max_degenerate: UnitInterval = 0.01


def build_quality_rules(
    records: Sequence[Mapping[str, float]], labels: IntArray, settings: ScanValidationSettings
) -> RuleSet:
    measures = QualityMeasures.from_records(records)
    sizes = measures["size"]
    # A class of fewer than 3 samples is compared with the median of all samples.
    median_sizes = [
        np.median(sizes[labels == label] if count > 2 else sizes)
        for label, count in enumerate(np.bincount(labels))
    ]
    measures["size over the usual"] = sizes / np.take(median_sizes, labels)

    max_ratio = settings.slip_factor
    return measures.build_rule_set(
        measures.build_range_rule(
            FindingCode.NOT_FINITE,
            "faces not finite",
            "Some scans have faces whose coordinates are not finite numbers",
            high=0,
            severity="error",
        ),
        measures.build_range_rule(
            FindingCode.FEW_FACES,
            "faces",
            f"Some scans have under {settings.min_faces:,} faces, and so lack detail",
            low=settings.min_faces,
        ),
        measures.build_range_rule(
            FindingCode.DEGENERATE_FACES,
            "degenerate share",
            f"Over {settings.max_degenerate:.0%} of some scans' faces had no area or were "
            "repeated, and were left out",
            high=settings.max_degenerate,
        ),
        measures.build_range_rule(
            FindingCode.HOLES, "holes", "Some scans have holes, which are not filled", high=0
        ),
        measures.build_range_rule(
            FindingCode.PIECES, "pieces", "Some scans are in several large pieces, all kept", high=1
        ),
        measures.build_range_rule(
            FindingCode.SCALE_OUTLIER,
            "size over the usual",
            f"Some scans are over {max_ratio:g} times larger or smaller than is usual in their "
            "class, as if in another unit; no model sees size",
            low=1 / max_ratio,
            high=max_ratio,
        ),
        measures.build_range_rule(
            FindingCode.DOUBTFUL_ORIENTATION,
            "openness",
            "Some scans are closed, or nearly, so their top is a guess; crop them to the crown",
            low=MIN_OPENNESS,
        ),
    )
