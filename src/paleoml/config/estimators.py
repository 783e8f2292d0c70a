"""The schema of a user's own entry in `train.candidates`. See docs/candidates.md."""

from typing import Annotated, Any

from pydantic import BaseModel, Discriminator, Field, JsonValue, StrictFloat, StrictInt, Tag

from paleoml.exceptions import SettingsError


class Range(BaseModel, frozen=True, extra="forbid"):
    """An inclusive range: of integers, if its bounds and step are integers."""

    low: StrictInt | StrictFloat
    high: StrictInt | StrictFloat
    log: bool = False
    step: StrictInt | StrictFloat | None = None


type _Distribution = Annotated[
    Annotated[list[JsonValue], Field(min_length=1), Tag("choices")]
    | Annotated[Range, Tag("range")],
    Discriminator(lambda value: "choices" if isinstance(value, list | tuple) else "range"),
]


class EstimatorDefinition(BaseModel, frozen=True, extra="forbid"):
    estimator: Any
    """An import path. From Python, also a classifier, its class, or an `EstimatorSpec`."""
    name: str = Field(pattern=r"^\w[\w.-]*$", max_length=150)
    parameters: dict[str, JsonValue] = {}
    search: dict[str, _Distribution] = {}
    preprocess: bool = False
    """Whether the search also chooses a scaler, an oversampler and discriminant axes for it."""


def parse_candidates(
    entries: Any, error_prefix: str
) -> tuple[list[str], dict[str, EstimatorDefinition]]:
    """Return the name of each of `entries`, and the definitions of those that are not built in."""
    names: list[str] = []
    definitions: dict[str, EstimatorDefinition] = {}
    for entry in entries if isinstance(entries, list | tuple) else [entries]:
        if isinstance(entry, str) and "." not in entry:
            names.append(entry)
            continue
        fields = entry if isinstance(entry, dict) else {"estimator": entry}
        name = _get_default_name(fields.get("estimator"))
        definition = EstimatorDefinition.model_validate({"name": name} | fields)
        if definition.name in definitions:
            raise SettingsError(
                f"{error_prefix}candidates: two entries have the name {definition.name!r}. Give "
                "each a `name`; see docs/candidates.md."
            )
        names.append(definition.name)
        definitions[definition.name] = definition
    return names, definitions


def _get_default_name(estimator: Any) -> str:
    """Return an import path as it is, a spec's name, or else the name of the class."""
    if isinstance(estimator, str):
        return estimator
    if isinstance(estimator, type):
        return estimator.__name__
    is_spec = hasattr(estimator, "suggest_params")
    return estimator.name if is_spec else type(estimator).__name__
