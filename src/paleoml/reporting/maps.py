"""Color a scan by a measure's per-face values, as a top view (PNG) and as a mesh (PLY)."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, Normalize, SymLogNorm
from trimesh import Trimesh
from trimesh.exchange.ply import export_ply

from paleoml.inference.output import check_replaceable
from paleoml.inference.result_images import SOFTWARE_TAG, is_result_image
from paleoml.modalities.scan.measurement import MeasurementResult
from paleoml.modalities.scan.mesh import normalize_vectors
from paleoml.modalities.scan.raster import rasterize_mesh
from paleoml.reporting.figures import create_figure, format_label, save_figure
from paleoml.utils.arrays import FloatArray
from paleoml.utils.files import write_atomically

_PIXEL_COUNT = 250_000
_PLY_COMMENT = f"comment {SOFTWARE_TAG}\n".encode()
_LIGHT_DIRECTION = normalize_vectors(np.array([-0.4, 0.4, 1]))
_LABELS_BY_MEASURE = {
    "dne": ("DNE", "Energy density × area of the crown (convex +, concave −)"),
    "rfi": ("RFI", "Height"),
    "opcr": ("OPCR", "Direction faced, in degrees from +x"),
    "slope": ("Slope", "Slope in degrees"),
    "ariadne": ("ariaDNE", "Curvature"),
}


def check_map_paths(stem: Path, measures: Iterable[str]) -> None:
    """Raise InputError if `write_maps` would overwrite a user's file."""
    for measure in (measure for measure in measures if measure in _LABELS_BY_MEASURE):
        check_replaceable(Path(f"{stem}.{measure}.ply"), _is_result_mesh)
        check_replaceable(Path(f"{stem}.{measure}.png"), is_result_image)


def _is_result_mesh(path: Path) -> bool:
    with path.open("rb") as stream:
        return _PLY_COMMENT in stream.read(256)


def write_maps(result: MeasurementResult, name: str, stem: Path) -> None:
    """Write `STEM.MEASURE.png` and `.ply` for each measure."""
    check_map_paths(stem, result.maps)
    mesh = result.mesh
    view = rasterize_mesh(mesh, _PIXEL_COUNT)
    shading = 0.55 + 0.45 * np.abs(mesh.normals @ _LIGHT_DIRECTION)
    for measure, values in result.maps.items():
        face_values = values * mesh.area if measure == "dne" else values
        color_scale = _create_color_scale(measure, face_values)
        colors = color_scale.to_rgba(face_values, bytes=True)
        colors[np.isnan(face_values)] = (200, 200, 200, 255)
        colored_mesh = Trimesh(mesh.vertices, mesh.faces, face_colors=colors, process=False)
        content = export_ply(colored_mesh).replace(b"element ", _PLY_COMMENT + b"element ", 1)
        with write_atomically(Path(f"{stem}.{measure}.ply")) as temporary_path:
            temporary_path.write_bytes(content)

        shaded_colors = np.vstack([colors[:, :3] * shading[:, None] / 255, [1, 1, 1]])
        figure, axes = create_figure(6, 5)
        axes.imshow(shaded_colors[view.face_indices], origin="lower")
        axes.set_axis_off()
        title, colorbar_label = _LABELS_BY_MEASURE[measure]
        axes.set_title(f"{format_label(name)}: {title} {result.values[measure]:.4g}")
        figure.colorbar(color_scale, ax=axes, label=colorbar_label, shrink=0.9)
        save_figure(figure, Path(f"{stem}.{measure}.png"))


def _create_color_scale(measure: str, values: FloatArray) -> ScalarMappable:
    """The limits are fixed where possible, so that maps of different teeth are comparable."""
    match measure:
        case "dne":
            return ScalarMappable(SymLogNorm(100, vmin=-10_000, vmax=10_000), "RdBu_r")
        case "opcr":
            return ScalarMappable(BoundaryNorm(np.arange(0, 361, 45), 8), "Set2")
        case "slope":
            return ScalarMappable(Normalize(0, 90), "viridis")
        case "ariadne":
            return ScalarMappable(Normalize(0, 0.3), "magma")
    return ScalarMappable(Normalize(0, values.max() or 1), "turbo")
