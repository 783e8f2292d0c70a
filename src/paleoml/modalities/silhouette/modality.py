"""The `silhouette` modality: drawings and coordinate outlines, in any pose and style."""

from dataclasses import replace
from functools import partial

import numpy as np

from paleoml.data.rules import RuleSet
from paleoml.data.sample_file import build_in_memory_table
from paleoml.data.samples import PerturbedSamples, SampleBatch, Verdict
from paleoml.modalities import images
from paleoml.modalities.backbones import BackboneProvider
from paleoml.modalities.file_decoding import (
    inspect_files,
    list_quality_measures,
    load_arrays,
    read_file_samples,
)
from paleoml.modalities.file_features import FILE_MODALITY_DISTRIBUTIONS, FileFeatureExtractor
from paleoml.modalities.protocols import (
    BackboneInput,
    FeatureSetSpec,
    Modality,
    ModalitySpec,
    SamplePerturber,
)
from paleoml.modalities.silhouette import (
    coordinate_outlines,
    duplicates,
    features,
    perturbation,
    preprocessing,
    quality_rules,
)
from paleoml.modalities.silhouette.decoding import DECODER, SUFFIXES
from paleoml.modalities.silhouette.descriptors import MASK_SIZE
from paleoml.modalities.silhouette.quality_rules import SilhouetteValidationSettings
from paleoml.modalities.silhouette.rasterization import rasterize_curve
from paleoml.modalities.silhouette.size import Measures, SizeModel, get_log_size, has_coordinates
from paleoml.modalities.silhouette.state import SilhouetteState, fit_state
from paleoml.tabular.raw_table import RawTable
from paleoml.utils.arrays import FloatArray, IntArray

_MIN_REPORTED_ROTATION_DEGREES = 30
_EXAMPLE_POLYGON = np.array([5 + 1j, 1 + 7j, 4 + 5j, 5 + 9j, 6 + 5j, 9 + 7j])
_PIXEL_SET = FeatureSetSpec(name="pixels", description="the shape's pixels", layout="image")
_CONTOUR_SETS = (
    FeatureSetSpec(
        name="contour",
        description="the outline's elastic (Srivastava et al. 2011), invariant and tangent "
        "descriptors",
        roles={"search"},
        has_shared_scale=True,
    ),
    FeatureSetSpec(
        name="invariants",
        description="the outline's curvature, Fourier amplitudes, concavity, widths and symmetry",
        roles={"search"},
    ),
    FeatureSetSpec(
        name="elastic",
        description="the outline's square-root velocity function (Srivastava et al. 2011)",
        roles={"search"},
        has_shared_scale=True,
    ),
    FeatureSetSpec(
        name="fourier",
        description="elliptic Fourier coefficients (Kuhl and Giardina 1982)",
        roles={"search"},
        has_shared_scale=True,
    ),
)
_DRAWING_SETS = (
    FeatureSetSpec(
        name="edges",
        description="histograms of edge direction and curvature",
        roles={"search", "similarity"},
        has_shared_scale=True,
    ),
    FeatureSetSpec(
        name="proportions",
        description="measures of width, area and edge length",
        roles={"search", "novelty"},
    ),
    _PIXEL_SET,
    FeatureSetSpec(
        name="size_and_style", roles={"confound"}, description="image size and sharpness"
    ),
)
_COORDINATE_SETS = (
    FeatureSetSpec(
        name="size",
        description="log area, length and width",
        roles={"covariate"},
        allows_missing=True,
    ),
    FeatureSetSpec(name="edges", roles={"similarity"}, has_shared_scale=True),
    FeatureSetSpec(name="proportions", roles={"novelty"}),
    _PIXEL_SET,
    FeatureSetSpec(
        name="digitizing",
        roles={"confound"},
        description="point count, pose and missing scales",
    ),
)


def build_modality(state: SilhouetteState, backbones: BackboneProvider) -> Modality:
    extractor = FileFeatureExtractor(
        decoder=DECODER,
        state=state,
        compute_features=partial(features.compute_features, backbones),
        input_description="each outline's shape and size, whatever its start point, pose and side"
        if state.size
        else "each drawing's filled shape, whatever its size, style, turn and side",
        example_file=(
            "synthetic-trident.png",
            images.encode_png(rasterize_curve(_EXAMPLE_POLYGON)),
        ),
        primary_array_names=features.get_primary_array_names(state),
        quality_feature_sets={
            "size_and_style": preprocessing.CONFOUND_MEASURE_NAMES,
            "digitizing": coordinate_outlines.CONFOUND_MEASURE_NAMES,
        },
        backbone_provider=backbones,
    )

    def extract_features(samples: SampleBatch, name: str) -> FloatArray:
        if name == "size" and state.size:
            return state.size.extract_features(list_quality_measures(samples.content))
        values = extractor.extract_features(samples, name)
        if name == "pixels":
            values /= 255  # in place, since 20,000 masks take 650 MB
        return values

    def read_samples(table: RawTable, id_column: str | None = None) -> SampleBatch:
        samples = read_file_samples(DECODER, table, id_column)
        if state.size:
            return _check_sizes(state.size, samples)
        records = list_quality_measures(samples.content)
        rotations = extract_features(samples, "rotation")[:, 0]
        return samples.with_notes(map(_describe_rotation, records, rotations, strict=True))

    def find_duplicate_pairs(samples: SampleBatch) -> IntArray:
        if state.size:
            log_sizes = np.array(list(map(get_log_size, list_quality_measures(samples.content))))
            return duplicates.find_repeated_outlines(
                extract_features(samples, "fourier"), log_sizes
            )
        masks = extractor.compute_arrays(samples, "pixels", np.uint8)
        return duplicates.find_duplicate_pairs(masks, extract_features(samples, "proportions"))

    def build_quality_rules(
        table: RawTable, labels: IntArray, settings: SilhouetteValidationSettings
    ) -> RuleSet:
        records = list_quality_measures(inspect_files(DECODER, table))
        return quality_rules.build_quality_rules(records, labels, state.size, settings)

    def perturb_sample(sample: SampleBatch) -> PerturbedSamples:
        (arrays,) = load_arrays(DECODER, sample.content)
        mask = features.render_upright_mask(state, arrays, 2 * MASK_SIZE)
        perturbed, masks = perturbation.generate_perturbations(mask)
        log_size = extract_features(sample, "size")[0, 0] if state.size else np.nan
        files = perturbation.encode_shapes(perturbed, log_size)
        return PerturbedSamples(read_samples(build_in_memory_table(files)), masks)

    contour_sets = _CONTOUR_SETS if state.template else ()
    other_sets = _COORDINATE_SETS if state.size else _DRAWING_SETS
    return Modality(
        spec=replace(SPEC, feature_sets=(*contour_sets, *other_sets)),
        state=state,
        input_schema=extractor.build_input_schema(),
        preprocessing_description="Shapes were aligned to a template that was fitted without "
        "labels, before the data were split into folds.",
        read_samples=read_samples,
        extract_features=extract_features,
        find_duplicate_pairs=find_duplicate_pairs,
        build_quality_rules=build_quality_rules,
        render_samples=lambda samples: 255 - extractor.compute_arrays(samples, "pixels", np.uint8),
        perturber=SamplePerturber("is rounded off", perturb_sample),
    )


def _check_sizes(size_model: SizeModel, samples: SampleBatch) -> SampleBatch:
    """A sample of unknown size is never confident, since the thresholds assume a known size."""
    records = list_quality_measures(samples.content)
    is_unknown = np.isnan(list(map(size_model.find_unit_factor, records)))
    verdicts = np.maximum(samples.input_verdicts, is_unknown * int(Verdict.AMBIGUOUS))
    notes = (size_model.describe_unit(record) if record else "" for record in records)
    return replace(samples, input_verdicts=verdicts).with_notes(notes)


def _describe_rotation(measures: Measures, degrees: float) -> str:
    if has_coordinates(measures) or abs(degrees) < _MIN_REPORTED_ROTATION_DEGREES:
        return ""
    direction = "anticlockwise" if degrees > 0 else "clockwise"
    return f"turned {abs(degrees):.0f}° {direction} to be upright"


SPEC = ModalitySpec(
    name="silhouette",
    suffixes=SUFFIXES,
    feature_sets=_DRAWING_SETS,
    state_type=SilhouetteState,
    fit_state=fit_state,
    build_modality=build_modality,
    validation_settings_type=SilhouetteValidationSettings,
    file_decoder=DECODER,
    backbone=BackboneInput(image_size=168, has_shared_scale=True),
    requirements=(*FILE_MODALITY_DISTRIBUTIONS, *images.DRAWING_DISTRIBUTIONS),
)
