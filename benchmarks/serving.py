"""`paleoml serve` against `mlflow models serve`, on loopback, with synthetic tables."""

import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from http.client import HTTPConnection
from itertools import product
from tempfile import TemporaryDirectory
from threading import Event
from time import perf_counter, sleep
from typing import Any

import mlflow.sklearn
import numpy as np
import pandas as pd
import psutil
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from urllib3 import encode_multipart_formdata

import paleoml
from benchmarks.common import measure_time, print_table, time_command
from benchmarks.synthetic_inputs import generate_table
from tests.servers import HOST, start_server

LOAD_TEST_SECONDS = 1.5
PROMOTION_COUNT = 4
MEMORY_REQUEST_COUNT = 5_000
MODEL_NAMES = ("forest", "ensemble")
JSON_TYPE = "application/json"
MLFLOW_SCRIPT = """
import mlflow, pandas as pd
print(mlflow.pyfunc.load_model("pipeline").predict(pd.read_csv("10.csv")))
"""


def main() -> None:
    train_table = generate_table(1000, seed=1)
    test_table = generate_table(1000, seed=2).iloc[:, :12]
    rows = test_table.astype(object).where(test_table.notna(), None).to_dict("records")
    with TemporaryDirectory() as directory, chdir(directory):
        options: dict[str, Any] = {"label": "taxon", "group": "specimen"}
        for _ in range(2):
            paleoml.train(train_table, "forest", candidates=["random_forest"], trials=1, **options)
        paleoml.train(train_table, "ensemble", **options)
        for name in MODEL_NAMES:
            paleoml.promote(name, 1)
            paleoml.export(name, f"{name}-bundle")
        forest = RandomForestClassifier(100, min_samples_leaf=4, random_state=0)
        pipeline = make_pipeline(SimpleImputer(), StandardScaler(), forest)
        mlflow.sklearn.save_model(
            pipeline.fit(train_table[test_table.columns], train_table.taxon),
            "pipeline",
            serialization_format="cloudpickle",
            pyfunc_predict_fn="predict_proba",
            pip_requirements=[],
        )
        test_table.head(10).to_csv("10.csv", index=False)
        measure_cold_starts(directory)
        mlflow_command = ["mlflow", "models", "serve", "-m", "pipeline", "--env-manager", "local"]
        discard_output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with start_server("paleoml", "serve") as paleoml_server:
            with start_server(*mlflow_command, **discard_output) as mlflow_server:
                measure_throughput(paleoml_server.port, mlflow_server.port, rows)
                measure_csv_throughput(paleoml_server.port, mlflow_server.port, test_table)
            measure_promotions(paleoml_server.port, rows)
            measure_memory(paleoml_server.port, paleoml_server.pid, rows)


def measure_cold_starts(directory: str) -> None:
    def time_mlflow_script() -> float:
        with measure_time() as timer:
            subprocess.run([sys.executable, "-c", MLFLOW_SCRIPT], check=True, capture_output=True)
        return timer.seconds

    seconds = {"mlflow": min(time_mlflow_script() for _ in range(2))}
    for name in MODEL_NAMES:
        seconds[name] = min(
            time_command(f"predict {name}-bundle 10.csv", directory) for _ in range(2)
        )
    table = pd.Series(seconds, name="seconds").to_frame()
    print_table("From a cold start", table.assign(speedup=seconds["mlflow"] / table.seconds))


def post_body(
    connection: HTTPConnection, path: str, body: bytes, content_type: str = JSON_TYPE
) -> bytes:
    connection.request("POST", path, body, {"Content-Type": content_type})
    response = connection.getresponse()
    content = response.read()
    if response.status != 200:
        raise RuntimeError(f"POST {path} returned status {response.status}: {content!r}")
    return content


def run_load_test(
    port: int, path: str, bodies: list[bytes], client_count: int, content_type: str = JSON_TYPE
) -> dict[str, float]:
    """Each client sends its next request as soon as it has a response."""

    def run_client(_: int) -> list[float]:
        connection, latencies = HTTPConnection(HOST, port), []
        post_body(connection, path, bodies[0], content_type)
        deadline = perf_counter() + LOAD_TEST_SECONDS
        while (start_time := perf_counter()) < deadline:
            post_body(connection, path, bodies[len(latencies) % len(bodies)], content_type)
            latencies.append(perf_counter() - start_time)
        return latencies

    with ThreadPoolExecutor(client_count) as pool:
        latencies = np.hstack(list(pool.map(run_client, range(client_count))))
    return {
        "requests_per_second": client_count / latencies.mean(),
        "p99_ms": 1000 * np.quantile(latencies, 0.99),
    }


def measure_throughput(paleoml_port: int, mlflow_port: int, rows: list[dict]) -> None:
    routes = {"mlflow": (mlflow_port, "/invocations", "dataframe_records")}
    routes |= {name: (paleoml_port, f"/models/{name}/predict", "rows") for name in MODEL_NAMES}
    for batch_size, client_count in ((1, 1), (1, 4), (1000, 1)):
        results = {}
        for name, (port, path, key) in routes.items():
            bodies = [
                json.dumps({key: rows[start : start + batch_size]}).encode()
                for start in range(0, 1000, batch_size)
            ]
            results[name] = run_load_test(port, path, bodies, client_count)
        print_throughput(
            f"JSON requests of {batch_size} rows, from {client_count} clients", results
        )


def measure_csv_throughput(paleoml_port: int, mlflow_port: int, table: pd.DataFrame) -> None:
    """Both servers take the same CSV text. MLflow responds with JSON only."""
    text = table.to_csv(index=False).encode()
    form, form_type = encode_multipart_formdata({"files": ("finds.csv", text)})
    results = {"mlflow": run_load_test(mlflow_port, "/invocations", [text], 1, "text/csv")}
    for name, output_format in product(MODEL_NAMES, ("json", "csv")):
        path = f"/models/{name}/predict?format={output_format}"
        results[f"{name}, to {output_format}"] = run_load_test(
            paleoml_port, path, [form], 1, form_type
        )
    print_throughput(f"CSV requests of {len(table)} rows, from 1 client", results)


def print_throughput(title: str, results: dict[str, dict[str, float]]) -> None:
    table = pd.DataFrame(results).T
    speedups = table.requests_per_second / table.requests_per_second["mlflow"]
    print_table(title, table.assign(speedup=speedups))


def measure_promotions(port: int, rows: list[dict]) -> None:
    versions, stopped, delays = [], Event(), []

    def run_client() -> None:
        connection, body = HTTPConnection(HOST, port), json.dumps({"rows": rows[:1]}).encode()
        while not stopped.is_set():
            versions.append(
                json.loads(post_body(connection, "/models/forest/predict", body))["version"]
            )

    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(run_client) for _ in range(2)]
        for switch_version in [
            lambda name: paleoml.promote(name, 2),
            paleoml.rollback,
        ] * PROMOTION_COUNT:
            expected_version = int(switch_version("forest").partition("/")[2])
            with measure_time() as timer:
                while versions[-1:] != [expected_version] and not any(
                    future.done() for future in futures
                ):
                    sleep(0.01)
            delays.append(timer.seconds)
        stopped.set()
        failure_count = sum(future.exception() is not None for future in futures)
    print(
        f"{PROMOTION_COUNT} promotions and as many rollbacks: {failure_count} failed; "
        f"responses by version: {dict(Counter(versions))}; "
        f"in use after {max(delays):.2f} s at most\n"
    )


def measure_memory(port: int, pid: int, rows: list[dict]) -> None:
    connection, megabytes = HTTPConnection(HOST, port), {}
    for count in range(MEMORY_REQUEST_COUNT + 1):
        row = rows[count % len(rows)] | {"id": f"find {count}"}
        post_body(connection, "/models/forest/predict", json.dumps({"rows": [row]}).encode())
        if count % 1_000 == 0:
            megabytes[count] = psutil.Process(pid).memory_info().rss / 1e6
    print_table("Resident megabytes, by requests", pd.Series(megabytes).to_frame().T)
