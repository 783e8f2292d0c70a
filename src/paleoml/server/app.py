"""The FastAPI application and its routes."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from threading import Event, Thread

import prometheus_client as prometheus
from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.routing import APIRoute
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.requests import ClientDisconnect
from starlette.types import Scope

from paleoml.exceptions import InputError, LimitError, PaleomlError, SettingsError
from paleoml.server import limits, openapi, schemas
from paleoml.server.access_control import BEARER_SCHEME, AccessControlMiddleware, limit_body_size
from paleoml.server.explaining import handle_explain
from paleoml.server.metrics import Metrics, MetricsMiddleware
from paleoml.server.model_pool import LoadedModel, ModelPool
from paleoml.server.payload import RequestPayload
from paleoml.server.predicting import handle_predict
from paleoml.server.queries import ExplainQuery, InputQuery, PredictQuery
from paleoml.server.receiving import receive_form, receive_payload
from paleoml.server.uploads import UploadStore
from paleoml.server.workers import Dispatcher
from paleoml.tabular.reading import list_sheet_names
from paleoml.utils.formatting import format_list

log = logging.getLogger(__name__)

_PAGE_DIRECTORY = Path(__file__).with_name("page")
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'"
)
_MEDIA_TYPES = {"json": "application/json", "csv": "text/csv", "html": "text/html"}


class _DirectRoute(APIRoute):
    """Skips FastAPI's dependency solving, which takes 5% of a one-row request.

    The endpoint takes the request and the path parameters as strings, and returns a `Response`.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[None, None, Response]]:
        async def call_endpoint(request: Request) -> Response:
            return await self.endpoint(request, **request.path_params)

        return call_endpoint


model_router = APIRouter(route_class=_DirectRoute)
router = APIRouter()
"""A route's `name` determines its OpenAPI operation ID."""


class _RefusalError(PaleomlError):
    def __init__(self, cause: Exception, detail: str, suggested_models: Sequence[str]) -> None:
        self.status_code = 413 if isinstance(cause, LimitError) else 422
        self.body = schemas.Refusal(detail=detail, suggested_models=list(suggested_models))


class _RevalidatedFiles(StaticFiles):
    """Without `no-cache`, a browser could mix the page's modules of two releases."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


def create_app(pool: ModelPool, token: str | None = None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        Thread(target=pool.poll_registry, args=(stop_event := Event(),), daemon=True).start()
        yield
        stop_event.set()
        app.state.dispatcher.close()
        app.state.uploads.close()

    app = FastAPIOffline(
        title="paleoml", version=version("paleoml"), redoc_url=None, lifespan=lifespan
    )
    app.state.pool, app.state.dispatcher, app.state.metrics = pool, Dispatcher(), Metrics(pool)
    app.state.uploads = UploadStore()
    app.router.routes += model_router.routes  # `include_router` would match each path twice
    app.include_router(router)
    app.mount("/page", _RevalidatedFiles(directory=_PAGE_DIRECTORY))
    app.add_exception_handler(PaleomlError, _build_error_response)
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=400))
    app.add_middleware(AccessControlMiddleware, token=token)
    app.add_middleware(MetricsMiddleware, metrics=app.state.metrics)
    if token:
        scheme = BEARER_SCHEME.model.model_dump(mode="json", by_alias=True, exclude_none=True)
        app.openapi()["components"]["securitySchemes"] = {"token": scheme}
        app.openapi()["security"] = [{"token": []}]
    return app


@model_router.post(
    "/models/{name}/predict",
    name="predict",
    response_model=schemas.Predictions,
    **openapi.PREDICT_ROUTE,
)
async def post_predict(request: Request, name: str) -> Response:
    """Identify rows or files. A sample that cannot be read gets the verdict `unreadable`."""
    model, query = _get_model(request, name), PredictQuery.parse_parameters(request.query_params)
    body, verdict_counts = await _run_handler(handle_predict, request, model, query)
    request.app.state.metrics.count_verdicts(name, verdict_counts)
    headers = {"Model-Version": str(model.version)}
    if query.format == "html":
        headers["Content-Disposition"] = 'attachment; filename="finds.html"'
    return Response(body, media_type=_MEDIA_TYPES[query.format], headers=headers)


@model_router.post(
    "/models/{name}/explain",
    name="explain",
    response_model=schemas.Explanation,
    **openapi.EXPLAIN_ROUTE,
)
async def post_explain(request: Request, name: str) -> Response:
    """What the model saw of one sample, the nearest known samples, and what mattered."""
    model, query = _get_model(request, name), ExplainQuery.parse_parameters(request.query_params)
    body = await _run_handler(handle_explain, request, model, query)
    return Response(body, media_type="application/json")


@router.post("/uploads", name="upload", **openapi.UPLOAD_ROUTE)
async def post_upload(request: Request) -> schemas.Upload:
    """Store files, so that several requests can use them."""
    store = request.app.state.uploads
    async with receive_form(limit_body_size(request, limits.MAX_BODY_BYTES)) as form:
        if len(form) > 1:
            raise InputError("An upload has only the form field `files`.")
        upload_id = await store.add_files(form["files"])
    paths = store.get_files(upload_id)
    sheets = await asyncio.to_thread(lambda: [n for path in paths for n in list_sheet_names(path)])
    return schemas.Upload(id=upload_id, sheets=list(dict.fromkeys(sheets)))


@router.get("/models", name="models")
async def get_models(request: Request) -> list[schemas.Model]:
    """What is served, and how good each model is."""
    models = request.app.state.pool.models
    return [schemas.Model.from_loaded_model(models[name]) for name in sorted(models)]


@router.get("/health", name="health")
async def get_health(request: Request) -> schemas.Health:
    pool = request.app.state.pool
    return schemas.Health(status="degraded" if pool.errors else "ok", models=len(pool.models))


@router.get("/metrics", name="metrics", response_class=Response)
async def get_metrics(request: Request) -> Response:
    """For Prometheus."""
    text = prometheus.generate_latest(request.app.state.metrics.registry)
    return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)


@router.get("/", include_in_schema=False)
async def get_page() -> FileResponse:
    headers = {"Content-Security-Policy": _CONTENT_SECURITY_POLICY, "Cache-Control": "no-cache"}
    return FileResponse(_PAGE_DIRECTORY / "index.html", headers=headers)


def _get_model(request: Request, name: str) -> LoadedModel:
    models = request.app.state.pool.models
    if name not in models:
        raise HTTPException(
            404, f"There is no model {name!r}. The models are: {format_list(models, 20)}."
        )
    return models[name]


async def _run_handler[Parameters: InputQuery, Result](
    handler: Callable[[LoadedModel, RequestPayload, Parameters], Result],
    request: Request,
    model: LoadedModel,
    query: Parameters,
) -> Result:
    if query.version not in (None, str(model.version)):
        raise HTTPException(
            409, f"{model.name} is now served in version {model.version}, not {query.version}."
        )
    async with receive_payload(request, model, query) as payload:
        try:
            return await request.app.state.dispatcher.run_handler(handler, model, payload, query)
        except (InputError, SettingsError) as error:
            messages = [payload.translate_message(str(error)), *payload.describe_suggested_models()]
            raise _RefusalError(error, " ".join(messages), payload.suggested_models) from None


async def _build_error_response(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, InputError):
        error = _RefusalError(error, str(error), ())
    if isinstance(error, _RefusalError):
        return JSONResponse(error.body.model_dump(exclude_defaults=True), error.status_code)
    log.error("%s", error)
    return JSONResponse({"detail": "The model cannot be used; the server's log says why."}, 503)
