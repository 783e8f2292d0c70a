"""The result type, size limits and errors that all readers share."""

from typing import NamedTuple

from paleoml.exceptions import InputError
from paleoml.modalities.scan.mesh import Mesh
from paleoml.utils.limits import check_limit

MAX_FACES = 10_000_000
MAX_POINTS = 5_000_000


class ParsedMesh(NamedTuple):
    mesh: Mesh
    warnings: tuple[str, ...] = ()
    """What the reader omitted or inferred."""


def check_face_count(face_count: int) -> None:
    check_limit("it", "faces", face_count, MAX_FACES, error_hint="; simplify it first")


def check_point_count(point_count: int) -> None:
    check_limit("it", "points", point_count, MAX_POINTS, error_hint="; thin it first")


def build_truncation_error(detail: str) -> InputError:
    return InputError(f"it is cut short: {detail}")
