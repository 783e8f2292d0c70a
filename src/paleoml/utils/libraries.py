"""Versions of installed libraries, read from their metadata without importing them."""

from functools import cache
from importlib.metadata import distributions

_DISTRIBUTION_NAMES = {
    "PIL": ("pillow",),
    "cv2": ("opencv-python-headless", "opencv-python"),
    "google": ("protobuf",),
    "imblearn": ("imbalanced-learn",),
    "psycopg2": ("psycopg2-binary", "psycopg2"),
    "ruamel": ("ruamel-yaml",),
    "skimage": ("scikit-image",),
    "sklearn": ("scikit-learn",),
    "tensorflow": ("tensorflow", "tensorflow-cpu"),
}
"""By import name, the distributions that can provide it, where their names differ from it."""


def get_distribution_name(library: str) -> str:
    return _DISTRIBUTION_NAMES.get(library, [library.replace("_", "-")])[0]


@cache
def list_pinned_requirements(*libraries: str) -> tuple[str, ...]:
    """`name==version` for each installed distribution of `libraries`, sorted by name.

    Each library is an import name or a distribution name.
    """
    names = {name for library in libraries for name in _DISTRIBUTION_NAMES.get(library, [library])}
    installed = ((name, next(iter(distributions(name=name)), None)) for name in sorted(names))
    return tuple(f"{name}=={metadata.version}" for name, metadata in installed if metadata)


def get_library_version(library: str) -> str:
    """The version without the distribution name, which can differ between platforms."""
    versions = {pin.partition("==")[2] for pin in list_pinned_requirements(library)}
    return ", ".join(sorted(versions)) or "not installed"
