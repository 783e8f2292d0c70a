"""The query parameters of the routes that take samples."""

from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError
from starlette.datastructures import QueryParams

from paleoml.exceptions import InputError
from paleoml.utils.formatting import format_list


class InputQuery(BaseModel, frozen=True):
    files: str | None = Field(None, description="An upload's ID, instead of a body.")
    labels: str | None = Field(None, description="The upload ID of a table with a row per file.")
    sheet: str | None = Field(None, description="The sheet of each workbook; by default its first.")
    id: str | None = Field(None, description="The column that names the samples.")
    version: str | None = Field(None, description="Status 409 unless this version is served.")

    @classmethod
    def parse_parameters(cls, parameters: QueryParams) -> Self:
        """FastAPI's `Query()` ignores unknown names, and takes a fifth of a one-row request."""
        fields = cls.model_fields
        if unknown_names := sorted(parameters.keys() - fields.keys()):
            raise InputError(
                f"There is no query parameter {unknown_names[0][:100]!r}. This route takes: "
                f"{format_list(fields)}."
            )
        values = {
            name: parameters.getlist(name) if fields[name].annotation == list[str] else value
            for name, value in parameters.items()
        }
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            messages = (f"{details['loc'][-1]}: {details['msg']}" for details in error.errors())
            raise InputError("; ".join(messages)) from None

    @property
    def is_slow(self) -> bool:
        """Whether even a request with one row would block the event loop."""
        return False


class PredictQuery(InputQuery, frozen=True):
    format: Literal["json", "csv", "html"] = Field("json", description="`html`: the finds report.")
    keep: list[str] = Field([], description="The input's columns to copy into the result.")
    classes: list[str] = Field([], description="The only classes that are possible.")
    priors: str | None = Field(None, description="The upload ID of a table of priors.")
    group: str | None = Field(None, description="The column that marks the samples of one find.")
    by: str | None = Field(None, description="The column by which to summarize.")
    assemblage: bool = Field(False, description="Estimate the share of each class.")

    @property
    def is_slow(self) -> bool:
        return self.assemblage or self.format == "html"


class ExplainQuery(InputQuery, frozen=True):
    sample: int = Field(0, ge=0, description="Which one, from 0.")
    parts: bool = Field(True, description="Find what mattered, which takes longer.")
