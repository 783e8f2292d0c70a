"""Stage `prepare`: read a study's data, and resolve its labels, groups and inputs."""

import logging
from pathlib import Path

from paleoml.config.settings import Params, PrepareSettings
from paleoml.data.discovery import check_path_exists
from paleoml.data.samples import Source
from paleoml.datasets.building import build_dataset
from paleoml.datasets.coordinate_tables import resolve_coordinate_table
from paleoml.datasets.dataset import Dataset
from paleoml.datasets.sample_tables import load_labeled_table
from paleoml.exceptions import SettingsError
from paleoml.modalities.detection import detect_modality
from paleoml.modalities.registry import get_modality_spec
from paleoml.pipeline.experiments import resolve_study
from paleoml.pipeline.locks import lock_study
from paleoml.pipeline.outputs import StudyPaths, save_json
from paleoml.sources import apply_adapter

log = logging.getLogger(__name__)


def run_prepare_stage(params: Params, name: str) -> None:
    settings = resolve_study(params, name).prepare
    data = settings.data
    for key, path in settings.auxiliary_paths.items():
        if data and not path.resolve().is_relative_to(data.resolve()):
            target = (
                f"a directory with {data}, and make that prepare.data" if data.is_file() else data
            )
            raise SettingsError(
                f"prepare.{key}: move {path} into {target}, or DVC will not notice when it changes."
            )
    with lock_study(name):
        save_json(read_dataset(settings), Dataset, StudyPaths.for_study(name).dataset)


def read_dataset(settings: PrepareSettings, source: Source | None = None) -> Dataset:
    """Read `source`, which defaults to `settings.data`."""
    source = source if source is not None else settings.data
    if source is None:
        raise SettingsError("prepare.data is required: the study's file or directory.")
    if isinstance(source, Path):
        check_path_exists(source)
    source, adapter_findings = apply_adapter(settings.adapter, source)
    spec = get_modality_spec(settings.kind) if settings.kind else detect_modality(source)
    sample_table, listing_findings = load_labeled_table(spec, source, settings)
    if spec.file_decoder is None:
        settings, coordinate_findings = resolve_coordinate_table(sample_table, settings)
        if settings.kind == "landmarks":
            spec = get_modality_spec(settings.kind)
            sample_table, listing_findings = load_labeled_table(spec, source, settings)
        listing_findings += coordinate_findings
    if settings.sliders and spec.name != "landmarks":
        raise SettingsError(f"sliders is for kind landmarks, and the data is of kind {spec.name}.")
    dataset = build_dataset(sample_table, settings, spec)
    log.info(
        "Read %s as kind %s: %d samples in %d classes%s, with %s.",
        sample_table.origin,
        spec.name,
        len(dataset.sample_table),
        len(dataset.classes),
        f", grouped by {dataset.settings.group!r}" if dataset.settings.group else "",
        dataset.modality.input_schema.description,
    )
    dataset.findings[:0] = adapter_findings + listing_findings  # a copy would reread its samples
    return dataset
