"""The `scan` modality. Only its confounds depend on position, pose, size or mirroring.

Modules that import Numba or SciPy are imported on use, since cached features need neither.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from pydantic import BaseModel

from paleoml.config.settings import PrepareSettings
from paleoml.data.findings import Finding
from paleoml.data.rules import RuleSet
from paleoml.data.sample_file import SampleFile, build_in_memory_table
from paleoml.data.samples import PerturbedSamples, SampleBatch
from paleoml.execution.cache import hash_parts, map_cached, unwrap_result
from paleoml.modalities.backbones import BackboneProvider
from paleoml.modalities.file_decoding import (
    InspectedFile,
    inspect_files,
    list_quality_measures,
    load_arrays,
    read_file_samples,
    select_reference_samples,
)
from paleoml.modalities.file_features import FILE_MODALITY_DISTRIBUTIONS, FileFeatureExtractor
from paleoml.modalities.protocols import (
    Arrays,
    FeatureSetSpec,
    FileDecoder,
    FileInspection,
    Modality,
    ModalitySpec,
    SamplePerturber,
)
from paleoml.modalities.scan import (
    clouds,
    features,
    formats,
    preprocessing,
    quality_rules,
    topography,
)
from paleoml.modalities.scan.mesh import Mesh
from paleoml.modalities.scan.quality_rules import ScanValidationSettings
from paleoml.tabular.raw_table import RawTable
from paleoml.utils.arrays import IntArray
from paleoml.utils.neighbors import find_close_pairs

_TEMPLATE_SCAN_COUNT = 32
_MAX_DUPLICATE_DISTANCE = 0.07
"""The root mean square difference between the normals of two duplicate scans. Simplifying a real
molar changes them by about 0.04, and the closest two of 116 different molars are 0.1 apart."""
_EXAMPLE_OFF = (
    b"OFF\n5 4 0\n0 0 0\n2 0 0\n2 1 0\n0 1 0\n1 0.4 1\n3 0 1 4\n3 1 2 4\n3 2 3 4\n3 3 0 4\n"
)


class ScanState(BaseModel, frozen=True):
    template: Sequence[tuple[float, float, float]]
    """The mean shape of some training scans, selected without their labels."""


def decode_sample(file: SampleFile, record_index: int = 0) -> tuple[Arrays, FileInspection]:
    mesh, inspection = preprocessing.preprocess_scan(file)
    return {"vertices": mesh.vertices, "faces": mesh.faces.astype(np.int32)}, inspection


DECODER = FileDecoder(
    decode_sample=decode_sample, companion_suffixes=(clouds.OUTLINE_SUFFIX,), has_texture_files=True
)


def fit_state(table: RawTable, settings: PrepareSettings) -> tuple[ScanState, list[Finding]]:
    samples = select_reference_samples(DECODER, table, _TEMPLATE_SCAN_COUNT)
    if not samples:
        return ScanState(template=[]), []
    key = hash_parts("template", *(sample.digest for sample in samples))
    (template,) = map_cached("Averaging", [key], _compute_template, lambda _: (samples,))
    return ScanState(template=np.frombuffer(unwrap_result(template)).reshape(-1, 3).tolist()), []


def compute_features(state: ScanState, arrays: Arrays, name: str) -> Arrays:
    mesh = _build_mesh(arrays)
    match name:
        case "measures":
            return {name: topography.compute_log_measures(mesh)}
        case "features":
            return {name: features.compute_elevation_features(mesh)}
        case "thumbnail":
            from paleoml.modalities.scan.thumbnail import render_thumbnail

            return {name: render_thumbnail(mesh)}
    from paleoml.modalities.scan.registration import compute_pseudo_landmarks

    points, normals = compute_pseudo_landmarks(np.array(state.template), mesh)
    return {"points": points, "normals": normals}


def build_modality(state: ScanState, backbones: BackboneProvider) -> Modality:
    extractor = FileFeatureExtractor(
        decoder=DECODER,
        state=state,
        compute_features=compute_features,
        input_description="each surface's shape, whatever its pose, size and side",
        example_file=("synthetic-pyramid.off", _EXAMPLE_OFF),
        primary_array_names={"points": "landmarks", "normals": "landmarks"},
        quality_feature_sets={"size_and_pose": preprocessing.CONFOUND_MEASURE_NAMES},
    )

    def find_duplicate_pairs(samples: SampleBatch) -> IntArray:
        normals = extractor.extract_features(samples, "normals")
        radius = _MAX_DUPLICATE_DISTANCE * np.sqrt(len(state.template))
        return find_close_pairs(normals, normals, radius)

    return Modality(
        spec=SPEC,
        state=state,
        input_schema=extractor.build_input_schema(),
        preprocessing_description="Scans were oriented automatically. Pseudo-landmarks came from "
        "deforming a template that was fitted without labels, before the data were split into "
        "folds.",
        read_samples=partial(read_file_samples, DECODER),
        extract_features=extractor.extract_features,
        find_duplicate_pairs=find_duplicate_pairs,
        build_quality_rules=_build_quality_rules,
        render_samples=partial(extractor.compute_arrays, name="thumbnail", dtype=np.uint8),
        perturber=SamplePerturber("is worn smooth", _perturb_sample),
    )


def _build_mesh(arrays: Arrays) -> Mesh:
    return Mesh(arrays["vertices"], arrays["faces"].astype(np.int64))


def _compute_template(samples: Sequence[InspectedFile]) -> bytes:
    from paleoml.modalities.scan.registration import compute_template

    meshes = list(map(_build_mesh, load_arrays(DECODER, samples)))
    return compute_template(meshes).round(5).tobytes()


def _build_quality_rules(
    table: RawTable, labels: IntArray, settings: ScanValidationSettings
) -> RuleSet:
    records = list_quality_measures(inspect_files(DECODER, table))
    return quality_rules.build_quality_rules(records, labels, settings)


def _perturb_sample(sample: SampleBatch) -> PerturbedSamples:
    from paleoml.modalities.scan.perturbation import encode_ply, generate_perturbations

    (arrays,) = load_arrays(DECODER, sample.content)
    meshes, masks = generate_perturbations(_build_mesh(arrays))
    files = {f"{index}.ply": encode_ply(mesh) for index, mesh in enumerate(meshes)}
    return PerturbedSamples(read_file_samples(DECODER, build_in_memory_table(files)), masks)


SPEC = ModalitySpec(
    name="scan",
    suffixes=formats.SUFFIXES,
    feature_sets=(
        FeatureSetSpec(
            name="normals",
            description="surface normals at the pseudo-landmarks",
            roles={"search", "similarity", "centroid_novelty"},
            has_shared_scale=True,
        ),
        FeatureSetSpec(
            name="points",
            description="the pseudo-landmarks' coordinates",
            roles={"search"},
            has_shared_scale=True,
        ),
        FeatureSetSpec(
            name="features",
            description="the 100 topographic features of Plyusnin et al. (2008)",
            roles={"search"},
        ),
        FeatureSetSpec(
            name="measures",
            description="the topographic measures DNE, ariaDNE, RFI, OPCR and slope",
            roles={"search", "novelty"},
        ),
        FeatureSetSpec(name="size_and_pose", roles={"confound"}, description="mesh size and pose"),
    ),
    state_type=ScanState,
    fit_state=fit_state,
    build_modality=build_modality,
    validation_settings_type=ScanValidationSettings,
    file_decoder=DECODER,
    requirements=(
        *FILE_MODALITY_DISTRIBUTIONS,
        "ezdxf",
        "fast-simplification",
        "numba",
        "opencv-python-headless",
    ),
)
