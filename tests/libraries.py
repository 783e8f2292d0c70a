"""Simulate another installed version of a library."""

from pathlib import Path


def write_distribution_metadata(site_directory, name, version):
    """With `site_directory` first on `sys.path`, `importlib.metadata` reports `version`."""
    metadata_directory = Path(site_directory, f"{name}-{version}.dist-info")
    metadata_directory.mkdir(parents=True)
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    (metadata_directory / "METADATA").write_text(metadata, encoding="utf-8")
