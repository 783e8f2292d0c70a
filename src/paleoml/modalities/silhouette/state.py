"""What is fitted to the training silhouettes, without their labels."""

import numpy as np
from pydantic import BaseModel

from paleoml.config.settings import PrepareSettings
from paleoml.data.findings import Finding
from paleoml.data.samples import Verdict
from paleoml.modalities.file_decoding import (
    InspectedFile,
    inspect_files,
    list_quality_measures,
    load_arrays,
    select_reference_samples,
)
from paleoml.modalities.silhouette.decoding import DECODER, extract_outline
from paleoml.modalities.silhouette.orientation import OrientationModel
from paleoml.modalities.silhouette.rasterization import is_connected
from paleoml.modalities.silhouette.registration import OutlineTemplate
from paleoml.modalities.silhouette.size import SizeModel, has_coordinates
from paleoml.tabular.raw_table import RawTable

_MAX_ORIENTATION_SAMPLE_COUNT = 400
_MAX_TEMPLATE_SAMPLE_COUNT = 100
_MIN_CONNECTED_FRACTION = 0.9
"""With fewer drawings in one piece, their outer contours are not described."""


class SilhouetteState(BaseModel, frozen=True):
    upright: OrientationModel | None
    """Rotates the masks. None if most samples are coordinates, whose pose is the template's."""
    template: OutlineTemplate | None = None
    """None if the contour's feature sets are not used."""
    size: SizeModel | None = None
    """None if most samples are drawings."""
    embeds_one_side: bool = False
    """If False, a backbone embeds every shape's mirror image too, at nearly twice the cost."""


def fit_state(table: RawTable, settings: PrepareSettings) -> tuple[SilhouetteState, list[Finding]]:
    samples = [sample for sample in inspect_files(DECODER, table) if sample.is_readable]
    if not samples:
        return SilhouetteState(upright=None), []
    records = list(filter(has_coordinates, list_quality_measures(samples)))
    if 2 * len(records) > len(samples):
        size = SizeModel.fit(records)
        return SilhouetteState(upright=None, template=_fit_template(samples), size=size), []
    references = select_reference_samples(DECODER, table, _MAX_ORIENTATION_SAMPLE_COUNT)
    shapes = [arrays["shape"] for arrays in load_arrays(DECODER, references)]
    are_connected = np.mean(list(map(is_connected, shapes))) >= _MIN_CONNECTED_FRACTION
    template = _fit_template(references) if are_connected else None
    upright = OrientationModel.fit(shapes)
    return SilhouetteState(upright=upright, template=template, embeds_one_side=True), []


def _fit_template(samples: list[InspectedFile]) -> OutlineTemplate:
    """Use evenly spaced quantiles of compactness, which depend on neither file order nor pose."""
    samples = [s for s in samples if s.inspection.input_verdict == Verdict.CONFIDENT] or samples
    samples = sorted(samples, key=lambda sample: sample.inspection.quality["area"])
    selected = samples[:: -(-len(samples) // _MAX_TEMPLATE_SAMPLE_COUNT)]
    return OutlineTemplate.fit(np.array(list(map(extract_outline, load_arrays(DECODER, selected)))))
