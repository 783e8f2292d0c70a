"""Cached results depend on the code and the library versions that compute them."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import paleoml
from paleoml.execution import fingerprints
from paleoml.execution.fingerprints import get_dependency_versions
from paleoml.utils.libraries import get_library_version, list_pinned_requirements
from tests.drawings import save_tracks
from tests.libraries import write_distribution_metadata

COUNT_DECODED_FILES = """
from pathlib import Path

from paleoml.data.discovery import build_file_table
from paleoml.modalities import file_decoding
from paleoml.modalities.silhouette.modality import DECODER

serialize_arrays, calls = file_decoding.serialize_arrays, []
file_decoding.serialize_arrays = lambda arrays: calls.append(1) or serialize_arrays(arrays)
file_decoding.inspect_files(DECODER, build_file_table([Path("tracks")], [".png"]))
print(len(calls))
"""


def test_files_are_decoded_again_only_after_a_relevant_change():
    def count_decoded_files():
        environment = os.environ | {"PYTHONPATH": "site", "PALEOML_CACHE": "cache"}
        command = [sys.executable, "-c", COUNT_DECODED_FILES]
        return int(subprocess.check_output(command, env=environment))

    def edit_module(path):
        with Path("site/paleoml", path).open("a", encoding="utf-8") as source:
            source.write("EDITED = True\n")

    save_tracks("tracks", 1, 0)
    shutil.copytree(Path(paleoml.__file__).parent, "site/paleoml")
    file_count = count_decoded_files()
    assert file_count > 0
    write_distribution_metadata("site", "mlflow", "99.0")
    edit_module("tracking/runs.py")
    assert count_decoded_files() == 0
    write_distribution_metadata("site", "pillow", "99.0")
    assert count_decoded_files() == file_count
    edit_module("data/sample_file.py")
    assert count_decoded_files() == file_count


@pytest.mark.parametrize(
    ("module_name", "expected_libraries"),
    [
        ("modalities.photo.modality", {"PIL", "cv2", "numpy", "onnxruntime", "scipy"}),
        ("modalities.scan.modality", {"ezdxf", "fast_simplification", "numpy", "scipy"}),
        (
            "learn.training.cross_validation",
            {"imblearn", "keras", "numba", "sklearn", "tensorflow"},
        ),
        ("learn.deep.transfer.augmentation", {"cv2", "numpy", "onnxruntime"}),
        ("papers.dinosaur_tracks.splits", {"cv2", "numba", "numpy"}),
    ],
)
def test_indirect_and_deferred_imports_are_found(module_name, expected_libraries):
    versions = get_dependency_versions([f"paleoml.{module_name}"])
    assert all(versions[library][0].isdigit() for library in expected_libraries)


def test_every_installed_import_resolves_to_a_version():
    imported_libraries = get_dependency_versions(fingerprints._index_sources())
    installed_libraries = imported_libraries.keys() & packages_distributions().keys()
    assert len(installed_libraries) > 30
    assert [name for name in installed_libraries if not list_pinned_requirements(name)] == []


def test_tensorflow_version_is_independent_of_its_distribution_name(monkeypatch):
    expected_version = get_library_version("tensorflow")
    for distribution_name in ("tensorflow", "tensorflow_cpu"):
        write_distribution_metadata(distribution_name, distribution_name, expected_version)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "path", [distribution_name])
            list_pinned_requirements.cache_clear()
            version = get_library_version("tensorflow")
        list_pinned_requirements.cache_clear()
        assert version == expected_version
