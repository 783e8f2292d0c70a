"""Label and group a sample table, and fit its modality, to build a `Dataset`."""

from collections import Counter
from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np

from paleoml.config.settings import PrepareSettings
from paleoml.data.findings import Finding, FindingCode, Severity
from paleoml.data.grouping import add_composite_group_column, read_groups, resolve_group_column
from paleoml.data.label_columns import merge_name_variants, read_labels, read_names
from paleoml.data.offenders import CellFinding, Offender, format_row_reference
from paleoml.data.samples import Verdict
from paleoml.data.source_column import report_source
from paleoml.datasets.context_columns import check_context_columns
from paleoml.datasets.dataset import Dataset
from paleoml.exceptions import InputError, SettingsError
from paleoml.modalities.measurements import add_measurements
from paleoml.modalities.protocols import Modality, ModalitySpec
from paleoml.modalities.registry import create_backbone_provider, dump_state, get_modality_spec
from paleoml.tabular.raw_table import (
    FILE_COLUMN,
    RawTable,
    format_cell,
    normalize_key,
    normalize_text,
)
from paleoml.utils.formatting import format_count, format_list

MAX_CLASSES = 1_000
_LABEL_HEADERS = ("label", "class", "taxon", "genus", "species")


def build_dataset(
    table: RawTable, settings: PrepareSettings, modality: Modality | ModalitySpec[Any]
) -> Dataset:
    """Keep the labeled, readable rows of `table`, and report every change as a finding.

    If `modality` is a spec, its state is fitted to the rows; otherwise its state is kept.
    """
    label_column = settings.label or _infer_label_column(table)
    findings = []
    if settings.synthetic:
        message = "The samples are synthetic: these scores say nothing about real fossils."
        findings.append(Finding(code=FindingCode.SYNTHETIC, message=message, severity="note"))

    new_names = {normalize_key(old): normalize_text(new) for old, new in settings.rename.items()}
    labels = read_labels(table, label_column, new_names)
    markers = list(map(normalize_text, table.get_column(label_column))) if "" in labels else []
    unlabeled_rows = {index: markers[index] for index, label in enumerate(labels) if not label}
    offenders = _list_offenders(
        FindingCode.SAMPLES_LEFT_OUT, table, settings.id, label_column, unlabeled_rows
    )
    table, unlabeled_findings = _drop_rows(
        table, unlabeled_rows, f"no label in column {label_column!r}"
    )
    findings += unlabeled_findings
    labels = list(filter(None, labels))

    settings = settings.model_copy(update={"label": label_column})
    check_context_columns(table, settings)
    table = add_composite_group_column(table, settings.group)
    group_column, group_findings = resolve_group_column(table, labels, settings)
    settings = settings.model_copy(update={"group": group_column})
    is_training_table = isinstance(modality, ModalitySpec) and not modality.file_decoder
    if isinstance(modality, ModalitySpec):
        modality, state_findings = _fit_modality(modality, table, settings)
        for finding in state_findings:
            findings.append(Finding.model_validate(finding.model_dump()))
            if isinstance(finding, CellFinding):
                offenders += _list_offenders(
                    finding.code, table, settings.id, finding.column, finding.cells
                )
        group_findings += report_source(
            table, labels, read_groups(table, group_column)[0], settings
        )
    samples = modality.read_samples(table, settings.id)
    findings += [
        Finding(code=FindingCode.READER_WARNING, message=text) for text in samples.warnings
    ]
    is_readable = samples.input_verdicts != Verdict.UNREADABLE
    unreadable_rows = {
        index: samples.notes[index] for index in np.flatnonzero(~is_readable).tolist()
    }
    offenders += _list_offenders(
        FindingCode.SAMPLES_LEFT_OUT, table, settings.id, "", unreadable_rows
    )
    # So many empty rows put every column over `max_missing`, which dropping them would hide.
    is_error = is_training_table and len(unreadable_rows) > settings.max_missing * len(table) + 1e-9
    table, unreadable_findings = _drop_rows(
        table, unreadable_rows, "nothing that can be read", "error" if is_error else "warning"
    )
    findings += unreadable_findings
    labels, label_findings = _rename_labels(list(compress(labels, is_readable)), new_names)
    if len(set(labels)) > MAX_CLASSES:
        raise InputError(
            f"{table.origin}: column {label_column!r} has more than {MAX_CLASSES:,} different "
            "values, the limit on classes. Is it the right column for --label?"
        )
    parent_cells = table.get_column(settings.parent) if settings.parent else []
    parents, parent_findings = merge_name_variants(read_names(parent_cells), "parents")
    groups, group_name_findings = read_groups(table, group_column)
    if group_column:
        ungrouped_rows = {index: "" for index, name in enumerate(groups) if not name}
        offenders += _list_offenders(
            FindingCode.UNGROUPED_SAMPLES, table, settings.id, group_column, ungrouped_rows
        )
    dataset = Dataset(
        modality_name=modality.spec.name,
        inputs=dump_state(modality),
        settings=settings,
        sample_table=table,
        label_names=labels,
        group_names=groups,
        parents=_map_classes_to_parents(labels, parents) if parents else {},
        findings=findings + label_findings + group_findings + group_name_findings + parent_findings,
        offenders=offenders,
    )
    if not unreadable_rows:
        dataset.set_samples(samples)
    return dataset


def _fit_modality(
    spec: ModalitySpec[Any], table: RawTable, settings: PrepareSettings
) -> tuple[Modality, list[Finding]]:
    """For a file modality, `features` and `derived` are measurements beside each sample."""
    measurements, findings = None, list[Finding]()
    if spec.file_decoder and (settings.features or settings.derived or settings.variables):
        _check_measurement_columns(table, settings)
        measurements, findings = _fit_modality(get_modality_spec("table"), table, settings)
    state, state_findings = spec.fit_state(table, settings)
    modality = spec.build_modality(state, create_backbone_provider(spec))
    if measurements:
        modality = add_measurements(modality, measurements)
    return modality, state_findings + findings


def _check_measurement_columns(table: RawTable, settings: PrepareSettings) -> None:
    names = [name for name in settings.features if name not in settings.derived]
    if not names:
        raise SettingsError(
            "For files, derived and variables need --features to name their columns."
        )
    if absent_names := [name for name in names if table.find_column(name) is None]:
        raise SettingsError(
            f"For files, --features names columns of --labels, but there is no column "
            f"{format_list(map(repr, absent_names))}. The columns are: "
            f"{format_list(filter(None, table.header), 30)}."
        )


def _infer_label_column(table: RawTable) -> str:
    matches = [header for header in table.header if normalize_key(header) in _LABEL_HEADERS]
    if len(matches) != 1:
        raise InputError(
            f"{table.origin}: say with --label which column holds the classes. "
            f"Its columns are: {format_list(filter(None, table.header), 30)}."
        )
    return matches[0]


def _drop_rows(
    table: RawTable, notes: Mapping[int, str], reason: str, severity: Severity = "warning"
) -> tuple[RawTable, list[Finding]]:
    """Return the table without the row indices in `notes`, and a finding that lists them."""
    if not notes:
        return table, []
    locations = format_list(
        table.format_row_location(index) + (f" ({note})" if note else "")
        for index, note in notes.items()
    )
    if len(notes) == len(table):
        raise InputError(f"{table.origin}: every {table.sample_noun} has {reason}: {locations}.")
    message = (
        f"Left out {format_count(len(notes), table.sample_noun)} with {reason}: {locations}. "
        "Correct any that should be used."
    )
    finding = Finding(code=FindingCode.SAMPLES_LEFT_OUT, message=message, severity=severity)
    return table.select_rows(index for index in range(len(table)) if index not in notes), [finding]


def _list_offenders(
    code: str, table: RawTable, id_column: str | None, column: str, values: Mapping[int, str]
) -> list[Offender]:
    """`values` is keyed by row index. Unlabelled rows are never read, so ids come from `table`."""
    if not values:
        return []
    id_index = table.find_column(id_column or "id")
    id_cells = [""] * len(table) if id_index is None else table.columns[id_index]
    if table.row_noun == FILE_COLUMN and not id_column:
        id_cells = list(map(table.format_row_location, range(len(table))))
    original_indices = table.get_original_indices()
    return [
        Offender(
            code,
            format_row_reference(table, index),
            format_cell(id_cells[index]) or str(original_indices[index] + 1),
            column,
            value,
        )
        for index, value in values.items()
    ]


def _rename_labels(
    labels: list[str], new_names: Mapping[str, str]
) -> tuple[list[str], list[Finding]]:
    """Apply `new_names`, whose keys are normalized, and then merge spellings."""
    findings = []
    if unused_keys := sorted(new_names.keys() - set(map(normalize_key, set(labels)))):
        message = f"prepare.rename names labels that no sample has: {format_list(unused_keys)}."
        findings.append(Finding(code=FindingCode.NAMES_MERGED, message=message, severity="note"))
    replacements = {name: new_names.get(normalize_key(name), name) for name in set(labels)}
    labels, merge_findings = merge_name_variants([replacements[name] for name in labels], "labels")
    return labels, findings + merge_findings


def _map_classes_to_parents(labels: list[str], parents: list[str]) -> dict[str, str]:
    """Return each class's most frequent parent. A class without one is its own parent."""
    parent_counts = {label: Counter({label: 0}) for label in sorted(set(labels))}
    for label, parent in zip(labels, parents, strict=True):
        parent_counts[label][parent or label] += bool(parent)
    return {label: counts.most_common(1)[0][0] for label, counts in parent_counts.items()}
