"""Request and response bodies. Class and field names are published in the OpenAPI document."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field

from paleoml.config.settings import VariableDescription
from paleoml.data.findings import Finding
from paleoml.inference.card import ContextColumn, Scores
from paleoml.modalities.protocols import InputSchema
from paleoml.reporting import summary
from paleoml.server.model_pool import LoadedModel

JsonCell = float | Annotated[int, Field(gt=-(10**30), lt=10**30)] | str | bool | None
"""The first exact match ends the validation, so the most frequent type is first."""


class Rows(BaseModel, strict=True, extra="forbid"):
    """One object a sample. A model of files takes `file`, a name, and `content`, in base64.

    Measurements beside a file are further keys of its object.
    """

    rows: list[dict[str, JsonCell]] = Field(min_length=1)
    priors: list[dict[str, JsonCell]] = Field([], description="The rows of a table of priors.")


class Refusal(BaseModel):
    detail: str
    suggested_models: list[str] = []
    """The served models that take a file which this model does not; omitted if there are none."""


class Upload(BaseModel):
    id: str
    """The value for the query parameter `files`, `labels` or `priors`."""
    sheets: list[str]
    """The visible sheets of its workbooks."""


class Health(BaseModel):
    status: Literal["ok", "degraded"]
    """`degraded` while a promoted version or the registry cannot be read; the log says why."""
    models: int


class Variable(BaseModel):
    description: str
    unit: str
    required: bool
    range: tuple[float, float] | None
    """The minimum and maximum in the training data; None for a categorical variable."""

    @classmethod
    def from_schema(cls, schema: InputSchema, name: str) -> Self:
        declared = schema.descriptions.get(name, VariableDescription())
        return cls(
            description=declared.description,
            unit=declared.unit,
            required=schema.columns[name],
            range=schema.ranges.get(name),
        )

    @classmethod
    def from_context_column(cls, column: ContextColumn) -> Self:
        edges = column.bin_edges
        value_range = (edges[0], edges[-1]) if edges else None
        return cls(description="", unit="", required=False, range=value_range)


class Model(BaseModel):
    name: str
    version: int | str
    kind: str
    classes: list[str]
    confidence: float
    """The target for the accuracy of `confident`, and for the coverage of prediction sets."""
    metric: str
    scores: Scores
    synthetic: bool
    summary: list[str]
    findings: list[Finding]
    variables: dict[str, str]
    """The input columns, each with a hint."""
    measurements: dict[str, str]
    """For a model of files, the columns that it takes beside each sample, each with a hint."""
    context: list[str]
    """The columns from which the model learned priors, such as an epoch."""
    fields: dict[str, Variable]
    """The details of each column in `variables`, `measurements` and `context`."""
    levels: dict[str, list[str]]
    """The values that each categorical column may have."""
    suffixes: list[str]

    @classmethod
    def from_loaded_model(cls, model: LoadedModel) -> Self:
        card, modality = model.bundle.card, model.bundle.modality
        measurements = modality.measurements
        schema = (measurements or modality).input_schema
        context_columns = card.context.columns if card.context else []
        levels = {**schema.levels} | {
            c.name: [*c.group_counts] for c in context_columns if not c.bin_edges
        }
        citation = [f"Data: {card.data.citation}."] if card.data.citation else []
        return cls(
            name=model.name,
            version=model.version,
            kind=card.kind,
            classes=card.classes,
            confidence=card.training.confidence,
            metric=card.metric,
            scores=card.scores,
            synthetic=card.data.synthetic,
            summary=[
                " ".join([summary.describe_data(card), *citation]),
                f"{summary.describe_score(card)} {summary.describe_confidence(card)}",
            ],
            findings=card.findings,
            variables=dict(modality.input_schema.form_fields),
            measurements=dict(measurements.input_schema.form_fields) if measurements else {},
            context=[column.name for column in context_columns],
            fields={name: Variable.from_schema(schema, name) for name in schema.form_fields}
            | {c.name: Variable.from_context_column(c) for c in context_columns},
            levels={name: list(values) for name, values in levels.items()},
            suffixes=list(modality.spec.suffixes),
        )


class ModelResponse(BaseModel):
    model: str
    version: int | str


class Predictions(ModelResponse):
    predictions: list[dict[str, str | float | None]]
    """One per sample, in order, with the columns of `paleoml predict`."""
    remarks: list[str] = []
    """Warnings about the input as a whole; omitted if there are none."""
    suggested_models: list[str] = []
    """The served models that take a file which this model does not; omitted if there are none."""
    columns: list[str] = []
    """For uploads, the input's columns, which `id`, `keep`, `group` and `by` may name."""
    id_column: str | None = None
    """For uploads, the column that the ids came from, if any."""


class Neighbour(BaseModel):
    id: str
    label: str
    distance: float
    picture: str | None


class Explanation(ModelResponse):
    """Pictures are PNG files, as data URLs."""

    prediction: str
    """The likeliest class from shape alone, whose probability the losses refer to."""
    cells: dict[str, str | int | float]
    """The sample's row of the input."""
    picture: str | None = None
    nearest: list[Neighbour] = []
    spoiling: str
    """Describes the perturbation."""
    parts: dict[str, float] = {}
    """The probability lost when each variable is perturbed."""
    measurements: dict[str, float] = {}
    """The probability lost when each measurement beside a file is left blank."""
    heat: str | None = None
    """A heatmap of that loss over `picture`: red is positive, and blue negative."""
    most_lost: float = 0
    """The largest loss."""
