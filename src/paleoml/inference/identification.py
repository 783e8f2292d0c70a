"""From samples and the options of `predict` to result columns, for every interface."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from paleoml.data.label_columns import read_names
from paleoml.data.samples import SampleBatch, Verdict
from paleoml.exceptions import SettingsError
from paleoml.inference.bundle import Bundle
from paleoml.inference.class_weights import ClassWeights
from paleoml.inference.context import compute_context_weights
from paleoml.inference.evidence import Evidence
from paleoml.inference.pooling import assign_group_indices, compute_copy_weights
from paleoml.inference.predictions import Columns, PredictionBatch, ResultCell
from paleoml.inference.priors import AGE_COLUMN, PriorTable, select_classes
from paleoml.inference.result_tables import (
    CONFLICT_COLUMN,
    POOLED_COLUMNS,
    SHAPE_COLUMNS,
    SUMMARY_POOLED_COLUMNS,
    name_kept_column,
)
from paleoml.inference.summaries import merge_cells, summarize_assemblages, summarize_by_group
from paleoml.tabular.raw_table import Cell, RawTable
from paleoml.utils.arrays import FloatArray, IntArray
from paleoml.utils.formatting import format_count, format_list


@dataclass(frozen=True, kw_only=True)
class IdentifyOptions:
    keep: Sequence[str] = ()
    """The input's columns to copy into the result."""
    classes: Sequence[str] = ()
    """The only classes that are possible."""
    priors: RawTable | None = None
    group: str | None = None
    """The column whose equal values mark the samples of one find, which are pooled."""
    by: str | None = None
    """The column by which to summarize."""
    assemblage: bool = False
    """Whether to return the share of each class instead of one row per sample."""

    def __post_init__(self) -> None:
        if self.keep and self.assemblage:
            raise SettingsError("keep does not apply to an assemblage; name its column with by.")
        if self.group and self.by and not self.assemblage:
            raise SettingsError("by already pools each of its groups; omit either by or group.")

    @property
    def required_columns(self) -> list[str]:
        return [name for name in (*self.keep, self.group, self.by) if name]


@dataclass(frozen=True)
class InputBatch:
    """`table` is what `samples` was read from: one row per sample, with the user's columns."""

    table: RawTable
    samples: SampleBatch


@dataclass(frozen=True)
class UnreadableInput:
    """A source that could not be read at all. It becomes one unreadable sample."""

    name: str
    reason: str


type _Inputs = Sequence[InputBatch | UnreadableInput]


@dataclass(frozen=True)
class Identifications:
    predictions: PredictionBatch
    """One entry per sample, after priors and context."""
    columns: Columns
    """The result table: a row per sample, unless `by` or `assemblage` was given."""
    warnings: Sequence[str]
    """About the options and the context; the readers' are in `SampleBatch.warnings`."""


def identify_samples(bundle: Bundle, inputs: _Inputs, options: IdentifyOptions) -> Identifications:
    """Raise InputError if `options` names a column or a class that does not exist."""
    card = bundle.card
    priors = None if options.priors is None else PriorTable.from_table(options.priors, card)
    required_names = options.required_columns + [AGE_COLUMN] * bool(priors and priors.has_ages)
    optional_names = card.context_columns + (priors.condition_columns if priors else [])
    table = _join_tables(inputs, required_names, optional_names)
    evidence = _gather_evidence(bundle, inputs, table, options.classes, priors)
    warnings = _list_warnings(bundle, table, evidence, options, priors)
    is_weighted = bool(card.context or priors or options.classes)
    predictions = evidence.predict(bundle) if is_weighted else evidence.predict_from_shape(bundle)
    if options.assemblage:
        find_indices = assign_group_indices(_read_group_names(table, options.group))
        site_names = _read_group_names(table, options.by)
        columns = summarize_assemblages(bundle, evidence, site_names, find_indices)
        return Identifications(predictions, columns, warnings)

    def build_columns(evidence: Evidence, predictions: PredictionBatch) -> Columns:
        columns = predictions.to_columns()
        return _add_shape_columns(bundle, evidence, columns) if is_weighted else columns

    kept_columns = {name_kept_column(name): _copy_cells(table, name) for name in options.keep}
    if options.by or options.group:
        group_names = _read_group_names(table, options.by or options.group)
        find_indices = assign_group_indices(group_names)
        finds = evidence.pool_by_find(
            bundle, find_indices, _weigh_copies(bundle, inputs, find_indices)
        )
        find_columns = build_columns(finds, finds.predict(bundle))
    if options.by:
        columns = summarize_by_group(predictions, group_names)
        columns |= _rename_columns(find_columns, SUMMARY_POOLED_COLUMNS)
        kept_columns = {name: merge_cells(c, find_indices) for name, c in kept_columns.items()}
    else:
        columns = build_columns(evidence, predictions)
    if options.group:
        pooled = _rename_columns(find_columns, POOLED_COLUMNS)
        pooled = {name: [cells[i] for i in find_indices] for name, cells in pooled.items()}
        columns = _insert_columns(columns, pooled, -len(card.classes))
    return Identifications(predictions, _insert_columns(columns, kept_columns, 1), warnings)


def _join_tables(inputs: _Inputs, required_names: list[str], optional_names: list[str]) -> RawTable:
    """Return these columns of all inputs. An optional one that no input has is omitted."""
    tables = [batch.table for batch in inputs if isinstance(batch, InputBatch)]
    for table, name in product(tables, required_names):
        table.require_column(name)
    if len(tables) == len(inputs) == 1:
        return tables[0]

    def get_cells(batch: InputBatch | UnreadableInput, name: str) -> Sequence[Cell]:
        if isinstance(batch, UnreadableInput):
            return [""]
        index = batch.table.find_column(name)
        return [""] * len(batch.table) if index is None else batch.table.columns[index]

    present_names = (n for n in optional_names if any(t.find_column(n) is not None for t in tables))
    header = list(dict.fromkeys([*required_names, *present_names]))
    columns = [[cell for batch in inputs for cell in get_cells(batch, name)] for name in header]
    row_count = sum(map(len, tables)) + len(inputs) - len(tables)
    return RawTable("The input", header, columns, list(range(1, row_count + 1)))


def _gather_evidence(
    bundle: Bundle,
    inputs: _Inputs,
    table: RawTable,
    class_names: Sequence[str],
    priors: PriorTable | None,
) -> Evidence:
    card = bundle.card
    is_selected = select_classes(card, class_names)
    context_weights = ClassWeights.create_uniform(len(table), np.ones_like(is_selected))
    if card.context:
        context_weights = compute_context_weights(
            card.context.columns, card.classes, card.parents, table
        )
    prior_weights = (
        priors.compute_weights(table, is_selected)
        if priors
        else ClassWeights.create_uniform(len(table), is_selected)
    )
    ids, notes, probabilities, verdicts = list[str](), list[str](), [], []
    for batch in inputs:
        if isinstance(batch, InputBatch):
            ids += batch.samples.ids
            notes += batch.samples.notes
            batch_probabilities, input_verdicts = bundle.score_samples(batch.samples)
            probabilities.append(batch_probabilities)
            verdicts.append(input_verdicts)
        else:
            ids.append(batch.name)
            notes.append(batch.reason)
            probabilities.append(np.full((1, len(card.classes)), np.nan))
            verdicts.append(np.array([Verdict.UNREADABLE]))
    return Evidence(
        ids, np.vstack(probabilities), np.hstack(verdicts), notes, context_weights, prior_weights
    )


def _list_warnings(
    bundle: Bundle,
    table: RawTable,
    evidence: Evidence,
    options: IdentifyOptions,
    priors: PriorTable | None,
) -> list[str]:
    warnings = [*priors.warnings] if priors else []
    for names, subject in (
        (bundle.card.context_columns, "The model's context"),
        (priors.condition_columns if priors else [], "The priors' column"),
    ):
        if absent_names := [repr(name) for name in names if table.find_column(name) is None]:
            warnings.append(
                f"{subject} {format_list(absent_names)} is not used: the input has no such column."
            )
    for column in filter(None, (options.group, options.by)):
        if empty_count := _read_group_names(table, column).count(""):
            is_site = options.assemblage and column == options.by
            outcome = "they form one assemblage" if is_site else "each stands alone"
            warnings.append(
                f"{format_count(empty_count, 'sample')} had no {column}, and {outcome}."
            )
    if conflict_count := int(evidence.detect_conflicts(bundle).sum()):
        subject = format_count(conflict_count, "sample")
        warnings.append(f"The shape contradicts the context of {subject}: see {CONFLICT_COLUMN}.")
    return warnings


def _read_group_names(table: RawTable, column: str | None) -> list[str]:
    return read_names(table.get_column(column)) if column else [""] * len(table)


def _weigh_copies(bundle: Bundle, inputs: _Inputs, find_indices: IntArray) -> FloatArray:
    scale = bundle.similarity_scale
    features = [
        bundle.modality.extract_features_for(batch.samples, "similarity")
        if isinstance(batch, InputBatch)
        else np.full((1, len(scale)), np.nan)
        for batch in inputs
    ]
    return compute_copy_weights(np.vstack(features) / scale, find_indices)


def _add_shape_columns(bundle: Bundle, evidence: Evidence, columns: Columns) -> Columns:
    added = _rename_columns(evidence.predict_from_shape(bundle).to_columns(), SHAPE_COLUMNS)
    added[CONFLICT_COLUMN] = np.where(evidence.detect_conflicts(bundle), "yes", "no").tolist()
    return _insert_columns(columns, added, -len(bundle.card.classes))


def _copy_cells(table: RawTable, name: str) -> list[ResultCell]:
    return [None if cell == "" else cell for cell in table.get_column(name)]


def _rename_columns(columns: Columns, old_names: Mapping[str, str]) -> Columns:
    """Select the columns in `old_names`, whose keys are their new names."""
    return {name: columns[old] for name, old in old_names.items() if old in columns}


def _insert_columns(columns: Columns, added: Columns, index: int) -> Columns:
    items = list(columns.items())
    return dict([*items[:index], *added.items(), *items[index:]])
