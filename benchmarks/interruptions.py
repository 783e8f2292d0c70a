"""Kill training, registration and promotion at random times, and check the workspace."""

import os
import shutil
import sys
from collections import Counter
from contextlib import chdir
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory
from time import sleep

import numpy as np

import paleoml
from benchmarks import interruptions_job
from benchmarks.interruptions_job import MODEL_NAME
from benchmarks.synthetic_inputs import generate_table
from paleoml.commands.model_loading import load_model
from paleoml.inference.bundle import Bundle
from paleoml.inference.card import ModelCard

KILL_COUNT = 20
STEP_SECONDS = {"train": 3.0, "register": 0.7, "promote": 0.12}
"""The approximate duration of each step."""


def main() -> None:
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as directory, chdir(directory):
        Path("initial").mkdir()
        with chdir("initial"):
            generate_table(400, seed=3).to_csv("known.csv", index=False)
            interruptions_job.train_model(["knn"], trial_count=1)
            paleoml.promote(MODEL_NAME, force=True)
        with chdir(shutil.copytree("initial", "uninterrupted")):
            fit_count, expected_card = run_job().count("fit"), load_production_card()
        kill_counts = Counter()
        for index in range(KILL_COUNT):
            with chdir(shutil.copytree("initial", f"killed {index}")):
                step = list(STEP_SECONDS)[index % len(STEP_SECONDS)]
                events = run_job(step, rng.uniform(0, STEP_SECONDS[step]))
                kill_counts[next(event for event in reversed(events) if event != "fit")] += 1
                # Only the fit that was in progress may be repeated.
                check_recovery(events, fit_count + 1, expected_card)
                print(index, dict(kill_counts), file=sys.stderr, flush=True)
        print(f"{KILL_COUNT} kills, by last started step: {dict(kill_counts)}. All checks passed.")
        if small_disk := os.environ.get("PALEOML_SMALL_DISK"):
            check_full_disk(Path(small_disk), 2 * fit_count, expected_card)


def run_job(kill_step: str | None = None, kill_delay: float = 0) -> list[str]:
    """Run the job, and send SIGKILL `kill_delay` seconds after it starts `kill_step`.

    Return the events that it printed, followed by the last line of stderr if it failed.
    """
    command = [sys.executable, "-P", interruptions_job.__file__]
    environment, events = os.environ | {"PALEOML_CACHE": "cache"}, []
    with Popen(command, env=environment, stdout=PIPE, stderr=PIPE, text=True) as process:
        assert process.stdout
        assert process.stderr
        for line in process.stdout:
            events.append(line.strip())
            if events[-1] == kill_step:
                sleep(kill_delay)
                process.kill()
        error_lines = process.stderr.read().splitlines()
    return events + error_lines[-1:] if process.returncode > 0 else events


def load_production_card() -> ModelCard:
    return load_model(f"{MODEL_NAME}@production").card


def check_recovery(events: list[str], max_fit_count: int, expected_card: ModelCard) -> None:
    """Check that every stored model loads, and that a rerun reuses the fits and gives the card."""
    load_production_card()
    if (bundle_directory := Path("artifacts", MODEL_NAME, "bundle")).exists():
        assert Bundle(bundle_directory).examples
    for version in paleoml.models().version:
        paleoml.predict(f"{MODEL_NAME}/{version}", generate_table(5, seed=5))
    fit_count = events.count("fit") + run_job().count("fit")
    if load_production_card() != expected_card:
        raise RuntimeError(f"The rerun after {events} gave a different model card.")
    if fit_count > max_fit_count:
        raise RuntimeError(f"Expected at most {max_fit_count} fits, got {fit_count}: {events}.")


def check_full_disk(small_disk: Path, max_fit_count: int, expected_card: ModelCard) -> None:
    """`small_disk` is an empty directory on a file system of about 80 MB, which this fills."""
    for free_bytes in (300_000, 3_500_000):
        workspace = shutil.copytree("initial", small_disk / str(free_bytes))
        padding_file = small_disk / "padding"
        padding_file.write_bytes(bytes(shutil.disk_usage(small_disk).free - free_bytes))
        with chdir(workspace):
            events = run_job()
            padding_file.unlink()
            check_recovery(events, max_fit_count, expected_card)
        shutil.rmtree(workspace)
        print(f"With {free_bytes:,} bytes free it ended: {events[-1][:120]}. All checks passed.")
