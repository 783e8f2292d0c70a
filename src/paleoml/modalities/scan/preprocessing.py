"""Prepare a scan for the models: repair it, and normalize its pose and face count."""

import numpy as np

from paleoml.data.sample_file import SampleFile
from paleoml.data.samples import Verdict
from paleoml.modalities.protocols import FileInspection
from paleoml.modalities.scan import pose
from paleoml.modalities.scan.formats import read_surface
from paleoml.modalities.scan.mesh import Mesh
from paleoml.modalities.scan.repair import STANDARD_FACE_COUNT, simplify_mesh

CONFOUND_MEASURE_NAMES = (
    *("faces", "size"),
    *(f"{vector} {axis}" for vector in ("up", "centre") for axis in "xyz"),
)
_MAX_FACE_COUNT = 12_000
_MIN_CONFIDENT_FACE_COUNT = 1_000


def preprocess_scan(file: SampleFile) -> tuple[Mesh, FileInspection]:
    original, report = read_surface(file)
    face_count, component_count = len(original.faces), report.component_count
    mesh, warnings = pose.normalize_pose(original), report.list_warnings()
    if face_count > _MAX_FACE_COUNT:
        warnings.append(f"simplified from {face_count:,} faces to {STANDARD_FACE_COUNT:,}")
        mesh = simplify_mesh(mesh, STANDARD_FACE_COUNT)

    openness = pose.compute_openness(original)
    ambiguous_conditions = {
        f"only {face_count:,} faces, too few to show much": face_count < _MIN_CONFIDENT_FACE_COUNT,
        f"its {component_count} separate pieces are taken for one specimen": component_count > 1,
        "a closed surface has no evident top: crop it to the crown": openness < pose.MIN_OPENNESS,
    }
    warnings += [message for message, applies in ambiguous_conditions.items() if applies]
    confounds = (face_count, np.sqrt(original.area), *original.mean_normal, *original.centroid)
    quality = dict(zip(CONFOUND_MEASURE_NAMES, confounds, strict=True))
    quality |= {
        "faces not finite": report.non_finite_face_count,
        "degenerate share": report.degenerate_face_count / report.input_face_count,
        "holes": report.hole_count,
        "pieces": component_count,
        "openness": openness,
    }
    is_ambiguous = report.is_jagged or any(ambiguous_conditions.values())
    verdict = Verdict.AMBIGUOUS if is_ambiguous else Verdict.CONFIDENT
    return mesh, FileInspection(quality=quality, warnings=warnings, input_verdict=verdict)
