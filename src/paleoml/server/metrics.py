"""Prometheus metrics."""

from collections.abc import Iterator, Sequence
from time import perf_counter

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from paleoml.data.samples import Verdict
from paleoml.server.model_pool import ModelPool


class Metrics:
    def __init__(self, pool: ModelPool) -> None:
        self._pool = pool
        self.registry = registry = prometheus.CollectorRegistry()
        self.request_counter = prometheus.Counter(
            "paleoml_requests", "Requests answered.", ("route", "status"), registry=registry
        )
        self.duration_histogram = prometheus.Histogram(
            "paleoml_request_seconds", "The time to answer.", ("route",), registry=registry
        )
        self._sample_counter = prometheus.Counter(
            "paleoml_samples", "Samples identified.", ("model", "verdict"), registry=registry
        )
        prometheus.ProcessCollector(registry=registry)
        registry.register(self)

    def count_verdicts(self, model_name: str, counts: Sequence[int]) -> None:
        for verdict, count in zip(Verdict, counts, strict=True):
            if count:
                self._sample_counter.labels(model_name, verdict.name.lower()).inc(count)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        gauge = GaugeMetricFamily("paleoml_model", "What is served.", labels=("model", "version"))
        for model in self._pool.models.values():
            gauge.add_metric((model.name, str(model.version)), 1)
        yield gauge
        description = (
            "Promoted versions that cannot be loaded, and the registry if it cannot be read."
        )
        yield GaugeMetricFamily("paleoml_problems", description, len(self._pool.errors))


class MetricsMiddleware:
    """Labels requests by route template, so that clients cannot raise label cardinality."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time, status = perf_counter(), 500

        async def send_and_record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, send_and_record_status)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.request_counter.labels(route, status).inc()
            self._metrics.duration_histogram.labels(route).observe(perf_counter() - start_time)
