"""The handler of `predict`, which may run in a worker process."""

import io
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from paleoml.data.samples import Verdict
from paleoml.inference.identification import IdentifyOptions, identify_samples
from paleoml.inference.output import build_json_records, encode_json, write_csv
from paleoml.server.inputs import list_user_columns, read_inputs
from paleoml.server.model_pool import LoadedModel
from paleoml.server.payload import RequestPayload
from paleoml.server.queries import PredictQuery


def handle_predict(
    model: LoadedModel, payload: RequestPayload, query: PredictQuery
) -> tuple[bytes, list[int]]:
    """Return the response body, and the sample count per verdict."""
    bundle = model.bundle
    inputs = read_inputs(bundle.modality, payload, query)
    column_names = {name: None for b in inputs.batches for name in list_user_columns(b.table)}
    options = IdentifyOptions(
        keep=_split_names(query.keep, column_names),
        classes=_split_names(query.classes, bundle.card.classes),
        priors=inputs.priors,
        group=query.group,
        by=query.by,
        assemblage=query.assemblage,
    )
    result = identify_samples(bundle, inputs.entries, options)
    verdict_counts = np.bincount(result.predictions.verdicts, minlength=len(Verdict)).tolist()
    warnings = list(map(payload.translate_message, (*inputs.warnings, *result.warnings)))

    if query.format == "html":
        from paleoml.reporting.finds import render_finds_report

        page = render_finds_report(bundle, inputs.entries, replace(result, warnings=warnings))
        return page.encode(), verdict_counts
    if query.format == "csv":
        write_csv(result.columns, text := io.StringIO())
        return text.getvalue().encode(), verdict_counts
    body = {
        "model": model.name,
        "version": model.version,
        "predictions": build_json_records(result.columns),
    }
    optional_fields = {
        "remarks": [*warnings, *payload.describe_suggested_models()],
        "suggested_models": payload.suggested_models,
        "columns": payload.files and list(column_names),
        "id_column": payload.files and inputs.id_column,
    }
    present_fields = {name: value for name, value in optional_fields.items() if value}
    return encode_json(body | present_fields), verdict_counts


def _split_names(values: Sequence[str], known_names: Collection[str]) -> list[str]:
    """Split each value at commas, as the CLI does, unless it is one of `known_names`."""
    parts = ([value] if value in known_names else value.split(",") for value in values)
    return [name.strip() for names in parts for name in names if name.strip()]
