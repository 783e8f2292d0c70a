"""The OpenAPI descriptions of the parameters and bodies that are parsed without FastAPI."""

from typing import Any

from paleoml.server import schemas
from paleoml.server.queries import ExplainQuery, InputQuery, PredictQuery

_FILE = {"type": "string", "format": "binary"}


def _describe_form(**tables: str) -> dict[str, Any]:
    properties = {"files": {"type": "array", "items": _FILE}} | {
        name: _FILE | {"description": description} for name, description in tables.items()
    }
    schema = {"type": "object", "properties": properties, "required": ["files"]}
    return {"multipart/form-data": {"schema": schema}}


def _describe_route(content: dict[str, Any], is_required: bool) -> dict[str, Any]:
    refusal = {"model": schemas.Refusal, "description": "Refused, with the reason."}
    return {
        "openapi_extra": {"requestBody": {"required": is_required, "content": content}},
        "responses": {"4XX": refusal},
    }


def _describe_samples_route(query_type: type[InputQuery]) -> dict[str, Any]:
    route = _describe_route(
        {"application/json": {"schema": schemas.Rows.model_json_schema()}}
        | _describe_form(labels="A table with a row per file.", priors="A table of priors."),
        is_required=False,
    )
    route["openapi_extra"]["parameters"] = [
        {
            "name": name,
            "in": "query",
            "required": False,
            "schema": schema,
            "description": schema["description"],
        }
        for name, schema in query_type.model_json_schema()["properties"].items()
    ]
    return route


PREDICT_ROUTE = _describe_samples_route(PredictQuery)
EXPLAIN_ROUTE = _describe_samples_route(ExplainQuery)
UPLOAD_ROUTE = _describe_route(_describe_form(), is_required=True)
