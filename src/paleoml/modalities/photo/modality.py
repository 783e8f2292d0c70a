"""The `photo` modality. Only its confounds depend on exposure, mirroring or 90° rotations."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from paleoml.config.settings import PrepareSettings
from paleoml.data.findings import Finding
from paleoml.data.rules import RuleSet
from paleoml.data.sample_file import SampleFile, build_in_memory_table
from paleoml.data.samples import PerturbedSamples, SampleBatch, Verdict
from paleoml.exceptions import InputError
from paleoml.modalities import images
from paleoml.modalities.backbones import INPUT_SUFFIX, BackboneProvider
from paleoml.modalities.file_decoding import (
    inspect_files,
    list_quality_measures,
    load_arrays,
    read_file_samples,
)
from paleoml.modalities.file_features import FILE_MODALITY_DISTRIBUTIONS, FileFeatureExtractor
from paleoml.modalities.photo import (
    decoding,
    duplicates,
    perturbation,
    quality,
    quality_rules,
    tiles,
    transforms,
)
from paleoml.modalities.photo.features import TILE_TEXTURE_NAME, PhotoState, compute_features
from paleoml.modalities.photo.quality_rules import MIN_SHARPNESS, PhotoValidationSettings
from paleoml.modalities.protocols import (
    Ablation,
    Arrays,
    BackboneInput,
    FeatureSetSpec,
    FileDecoder,
    FileInspection,
    Modality,
    ModalitySpec,
    SamplePerturber,
)
from paleoml.tabular.raw_table import RawTable
from paleoml.utils.arrays import FloatArray, IntArray
from paleoml.utils.limits import check_limit

_MIN_INTENSITY_RANGE = 4
_TILE_STEP = 3
_VIEW_SIZE = 154
"""11 × 11 of DINOv2's patches, which take under half the time of 16 × 16.

Convolutional backbones keep `IMAGE_WIDTH`, since they lose accuracy at this size.
"""
_MAX_INPUT_IMAGE_COUNT = 1_500
"""As float64 features each image takes 1.2 MB, and each worker holds copies of them all."""


def decode_sample(file: SampleFile, record_index: int = 0) -> tuple[Arrays, FileInspection]:
    """Record 0 is the photograph. Record `n` is its copy with region `n - 1` blurred."""
    pixels, warnings = decoding.read_first_page(file)
    pixels = transforms.normalize_orientation(pixels)
    if np.ptp(grayscale := transforms.convert_to_gray(pixels)) < _MIN_INTENSITY_RANGE:
        raise InputError("it is blank")
    if record_index:
        pixels = perturbation.blur_region(pixels, record_index - 1)
    measures = {} if record_index else quality.compute_quality_measures(grayscale)
    arrays = {"image": transforms.resize_to_width(pixels)}
    if pixels.shape[1] > transforms.IMAGE_WIDTH:
        arrays["tiles"] = tiles.sample_tiles(pixels)
    return arrays, FileInspection(quality=measures, warnings=warnings)


DECODER = FileDecoder(decode_sample=decode_sample, min_parallel_file_count=8)


def fit_state(table: RawTable, settings: PrepareSettings) -> tuple[PhotoState, list[Finding]]:
    samples = [sample for sample in inspect_files(DECODER, table) if sample.is_readable]
    records = list_quality_measures(samples)
    low_sharpness = round(float(np.quantile([r["sharpness"] for r in records] or [0], 0.1)), 1)
    median_width = float(np.median([record["short side"] for record in records] or [0]))
    state = PhotoState(
        least_sharpness=min(MIN_SHARPNESS, low_sharpness),
        augment=True,
        tile=median_width >= tiles.MIN_TILED_WIDTH,
        tile_step=_TILE_STEP,
        view_size=_VIEW_SIZE,
    )
    return state, []


def read_samples(state: PhotoState, table: RawTable, id_column: str | None = None) -> SampleBatch:
    samples = read_file_samples(DECODER, table, id_column)
    records = list_quality_measures(samples.content)
    sharpness = np.array([record.get("sharpness", np.inf) for record in records])
    is_blurred = sharpness < state.least_sharpness
    input_verdicts = np.maximum(samples.input_verdicts, is_blurred * Verdict.AMBIGUOUS)
    return replace(samples, input_verdicts=input_verdicts).with_notes(
        f"it is blurred, or very noisy: its sharpness is {value:.1f}, under {MIN_SHARPNESS:g}"
        if value < MIN_SHARPNESS
        else ""
        for value in sharpness
    )


def build_modality(state: PhotoState, backbones: BackboneProvider) -> Modality:
    backbones = replace(backbones, transformer_image_size=state.view_size)
    noise = np.random.default_rng(0).integers(256, size=(32, 16), dtype=np.uint8)
    extractor = FileFeatureExtractor(
        decoder=DECODER,
        # The state is part of the cache key, and no feature depends on `least_sharpness`.
        state=state.model_copy(update={"least_sharpness": 0.0}),
        compute_features=partial(compute_features, backbones),
        input_description="each photograph, whatever its exposure, size, side and quarter turn",
        example_file=("synthetic-noise.png", images.encode_png(noise)),
        primary_array_names={"signature": "texture", "quality": "texture"},
        quality_feature_sets={} if state.equalise else {"quality": quality.MEASURE_NAMES},
        backbone_provider=backbones,
    )

    def extract_features(samples: SampleBatch, name: str) -> FloatArray:
        if name.endswith(INPUT_SUFFIX):
            hint = " for fine_tuning. Use fewer at a time, or the candidate dense_head."
            check_limit("The input", "images", len(samples), _MAX_INPUT_IMAGE_COUNT, hint)
        return extractor.extract_features(samples, name)

    def find_duplicate_pairs(samples: SampleBatch) -> IntArray:
        return duplicates.find_duplicate_pairs(extractor.extract_features(samples, "signature"))

    def build_ablations(samples: SampleBatch) -> Sequence[Ablation]:
        return [Ablation("equalised", samples, state.model_copy(update={"equalise": True}))]

    return Modality(
        spec=_build_spec(state),
        state=state,
        input_schema=extractor.build_input_schema(),
        read_samples=partial(read_samples, state),
        extract_features=extract_features,
        find_duplicate_pairs=find_duplicate_pairs,
        build_quality_rules=_build_quality_rules,
        render_samples=partial(extractor.compute_arrays, name="thumbnail", dtype=np.uint8),
        perturber=SamplePerturber("is blurred away", partial(_perturb_sample, state)),
        build_ablations=build_ablations,
    )


def _build_spec(state: PhotoState) -> ModalitySpec[PhotoState]:
    return replace(
        SPEC,
        feature_sets=(_TILE_TEXTURE, *SPEC.feature_sets) if state.tile else SPEC.feature_sets,
        backbone=replace(
            _BACKBONE_INPUT, transformer_image_size=state.view_size, has_tiles=state.tile
        ),
    )


def _build_quality_rules(
    table: RawTable, labels: IntArray, settings: PhotoValidationSettings
) -> RuleSet:
    records = list_quality_measures(inspect_files(DECODER, table))
    return quality_rules.build_quality_rules(records, labels, settings)


def _perturb_sample(state: PhotoState, sample: SampleBatch) -> PerturbedSamples:
    overview = next(load_arrays(DECODER, sample.content))["image"]
    if not state.tile:  # no feature needs the full resolution
        files = {"overview.png": images.encode_png(overview)}
        sample = replace(sample, content=read_samples(state, build_in_memory_table(files)).content)
    masks = perturbation.render_regions(overview)
    copies = sample.select(np.zeros(1 + len(masks), int))
    copies.content[:] = [replace(x, record_index=index) for index, x in enumerate(copies.content)]
    list(load_arrays(DECODER, copies.content))  # features would decode them one at a time
    return PerturbedSamples(copies, masks)


_BACKBONE_INPUT = BackboneInput(
    image_size=transforms.IMAGE_WIDTH, has_image_features=True, is_recommended=True
)
SPEC = ModalitySpec(
    name="photo",
    suffixes=images.RASTER_SUFFIXES,
    feature_sets=(
        FeatureSetSpec(
            name="texture",
            description="multiscale texture statistics",
            roles={"search", "novelty", "similarity"},
        ),
        FeatureSetSpec(name="quality", roles={"confound"}, description="image quality and size"),
    ),
    state_type=PhotoState,
    fit_state=fit_state,
    build_modality=build_modality,
    validation_settings_type=PhotoValidationSettings,
    file_decoder=DECODER,
    backbone=_BACKBONE_INPUT,
    requirements=(
        *FILE_MODALITY_DISTRIBUTIONS,
        *images.RASTER_DISTRIBUTIONS,
        "opencv-python-headless",
    ),
)
_TILE_TEXTURE = FeatureSetSpec(
    name=TILE_TEXTURE_NAME,
    description="texture statistics of tiles at native resolution",
    roles={"search"},
)
