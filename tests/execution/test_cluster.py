"""Real Dask scheduler and worker processes, each worker with a cache directory of its own."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import paleoml
from paleoml.data.sample_file import SampleFile
from paleoml.exceptions import ClusterError
from paleoml.execution.parallel import map_parallel, use_workers
from paleoml.learn.deep import backbone_export
from paleoml.utils import libraries
from tests.estimators import write_workspace_estimator
from tests.libraries import write_distribution_metadata
from tests.photos import save_marks
from tests.servers import HOST, find_free_port, start_process, start_server, wait_until
from tests.tables import build_table_dataset, generate_blobs, generate_teeth, train_quick_bundle


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        scheduler = stack.enter_context(
            start_server(
                "dask",
                "scheduler",
                "--host",
                HOST,
                "--no-dashboard",
                "--dashboard-address",
                f"{HOST}:0",
            )
        )
        scheduler.address = f"tcp://{HOST}:{scheduler.port}"

        def start_worker():
            home = tmp_path_factory.mktemp("worker")
            options = (
                f"--host {HOST} --nthreads 1 --no-nanny --no-dashboard --dashboard-address {HOST}:0"
            )
            variables = os.environ | {"PALEOML_CACHE": str(home)}
            command = ("dask", "worker", scheduler.address, *options.split())
            worker = stack.enter_context(start_process(*command, cwd=home, env=variables))
            worker.home = home
            return worker

        scheduler.workers = [start_worker(), start_worker()]
        yield scheduler


def test_file_and_companion_are_sent_with_the_job(cluster):
    Path("a.xyz").write_text("cloud")
    Path("a.rim").write_text("outline")
    file = SampleFile("a.xyz", Path("a.xyz"), {".rim": None})  # not a path on any worker
    with use_workers(None, cluster.address):
        assert list(map_parallel(SampleFile.read_bytes, [(file,)])) == [b"cloud"]
        assert list(map_parallel(SampleFile.read_companion, [(file, ".rim")])) == [b"outline"]
        assert set(map_parallel(os.getpid, [()] * 9)) <= {worker.pid for worker in cluster.workers}


def test_worker_with_another_library_version_is_refused(cluster, monkeypatch, request):
    def read_on_worker():
        libraries.list_pinned_requirements.cache_clear()
        with use_workers(None, cluster.address):
            return list(
                map_parallel(SampleFile.read_bytes, [(SampleFile("a.xyz", Path("a.xyz")),)])
            )

    request.addfinalizer(libraries.list_pinned_requirements.cache_clear)
    Path("a.xyz").write_text("cloud")
    write_distribution_metadata("unused", "mlflow", "99.0")
    monkeypatch.syspath_prepend("unused")
    assert read_on_worker() == [b"cloud"]
    write_distribution_metadata("used", "pandas", "99.0")
    monkeypatch.syspath_prepend("used")
    with pytest.raises(ClusterError, match=r"pandas [\d.]+ \(client: 99.0\)"):
        read_on_worker()


def test_a_backbone_is_sent_to_the_workers(cluster, monkeypatch):
    def build_small_network(name, layers, images):
        kernel = np.random.default_rng(0).standard_normal((512, 3, 14, 14), np.float32) / 255
        return layers.apply_activation(layers.apply_convolution(images, kernel, None, 32), "relu")

    monkeypatch.setattr(backbone_export, "_apply_backbone", build_small_network)
    monkeypatch.setenv("PALEOML_CACHE", "cache")
    save_marks("marks", 6)
    options = {"backbones": ["vgg16"], "candidates": ["discriminant"], "trials": 1}
    cluster_card = paleoml.train("marks", "m", scheduler=cluster.address, **options).card
    assert all(list(worker.home.glob("backbones/*/*vgg16*")) for worker in cluster.workers)
    shutil.move("cache/backbones", "empty cache/backbones")
    monkeypatch.setenv("PALEOML_CACHE", "empty cache")
    local_card = paleoml.train("marks", "m", workers=1, **options).card
    assert (cluster_card.scores, cluster_card.comparisons) == (
        local_card.scores,
        local_card.comparisons,
    )


def test_workspace_estimator_is_sent_to_the_workers(cluster):
    data = build_table_dataset(generate_blobs(noise_scale=0.4))
    settings = {"candidates": [write_workspace_estimator()], "folds": 2}
    actual, _ = train_quick_bundle(data, scheduler=cluster.address, **settings)
    assert actual.card == train_quick_bundle(data, **settings)[0].card


def test_a_worker_that_is_killed_changes_no_result(cluster):
    data = build_table_dataset(generate_teeth(), label="taxon", group="individual")
    expected, _ = train_quick_bundle(data, trials=6)
    with ThreadPoolExecutor() as pool:
        before = set(Path().glob("*/cache.db"))
        kill_future = pool.submit(
            lambda: (
                wait_until(lambda: set(Path().glob("*/cache.db")) - before)
                and cluster.workers[0].send_signal(signal.SIGKILL)
            )
        )
        actual, _ = train_quick_bundle(data, scheduler=cluster.address, trials=6)
        kill_future.result()
    assert cluster.workers[0].wait(5) == -signal.SIGKILL
    assert actual.card == expected.card
    assert np.array_equal(actual.predict_proba(data.samples), expected.predict_proba(data.samples))


def test_unreachable_scheduler_is_one_message(cli, monkeypatch):
    monkeypatch.setattr("paleoml.execution.cluster._CONNECT_TIMEOUT_SECONDS", 1)
    generate_blobs().to_csv("a.csv")
    result = cli("train", "a.csv", "--name", "m", "--scheduler", f"{HOST}:{find_free_port()}")
    assert (result.exit_code, "no Dask scheduler" in result.stderr) == (1, True)
