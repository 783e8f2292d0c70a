"""Run the methods whose results are missing, and print the tables of all that exist."""

import argparse
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.autogluon_process import AutoGluonProcess
from benchmarks.common import ROOT_DIRECTORY, SEEDS, measure_time
from benchmarks.sections import add_list_option, record_failure
from benchmarks.suite.methods import METHODS, Experiment
from benchmarks.suite.results import FOLDS, ResultStore
from benchmarks.suite.sets import SETS, load_set
from benchmarks.suite.tables import print_tables
from paleoml.config.settings import Params, StudyConfig, TrainSettings, parse_params_text
from paleoml.datasets.dataset import Dataset
from paleoml.exceptions import InputError
from paleoml.execution.parallel import use_workers
from paleoml.learn.training.splitting import assign_folds

FOLD_COUNT = 5
_FIRST_SEED_METHODS = ("validation", "shuffled")
_TRAINING_METHODS = ("paleoml", "equalised", "shuffled")


def main(options: argparse.Namespace) -> None:
    store = ResultStore(options.results)
    with use_workers(options.workers), AutoGluonProcess(options.workers) as autogluon:
        for name in [] if options.no_run else options.sets:
            with record_failure(name):
                run_set(name, options, store, autogluon)
    print_tables(store, options.sets, options.seeds)


def add_options(parser: argparse.ArgumentParser) -> None:
    add_list_option(parser, "--sets", SETS, choices=SETS | Params.load().studies)
    add_list_option(parser, "--seeds", SEEDS, item_type=int)
    add_list_option(parser, "--methods", METHODS, choices=METHODS)
    default_directory = ROOT_DIRECTORY / "artifacts" / "_benchmarks" / "suite"
    parser.add_argument("--results", type=Path, default=default_directory, metavar="DIRECTORY")
    parser.add_argument("--workers", type=int, help="default: one per core")
    parser.add_argument(
        "--train", type=parse_params_text, default={}, help="other settings, such as '{trials: 4}'"
    )
    parser.add_argument("--no-run", action="store_true", help="only print the tables")


def run_set(
    name: str, options: argparse.Namespace, store: ResultStore, autogluon: AutoGluonProcess
) -> None:
    load_cached_set = cache(partial(load_set, name))
    for seed in options.seeds:
        load_result = partial(store.load, name, seed)
        for method in list_methods(name, options.methods, seed == options.seeds[0]):
            overrides = options.train if method in _TRAINING_METHODS else {}
            if (result := load_result(method)) and result["overrides"] == overrides:
                continue
            study, dataset = load_cached_set()
            study = _override_training(study, overrides | {"seed": seed})
            folds = load_folds(store, study, dataset)
            with measure_time() as timer:
                result = METHODS[method](Experiment(study, dataset, folds, autogluon, load_result))
            store.save(name, seed, method, result | {"overrides": overrides})
            print(f"{name}, seed {seed}, {method}: {timer.seconds:.0f} s", flush=True)


def list_methods(set_name: str, requested_methods: list[str], is_first_seed: bool) -> list[str]:
    """Return those that apply. Photographs and the shipped studies have no textbook features."""
    study = None if set_name in SETS else Params.load().get_study(set_name)
    is_photo = (study.prepare if study else SETS[set_name]).kind == "photo"
    excluded = set() if is_first_seed else set(_FIRST_SEED_METHODS)
    if not is_photo:
        excluded.add("equalised")
    if is_photo or study:
        excluded |= {"textbook", "autogluon"}
    return [name for name in METHODS if name in requested_methods and name not in excluded]


def load_folds(store: ResultStore, study: StudyConfig, dataset: Dataset) -> np.ndarray:
    """The first method to run stores the folds, so that all methods have the same."""
    seed = study.train.seed
    if (stored := store.load(study.name, seed, FOLDS)) is None:
        stored = {
            "metric": study.train.metric,
            "labels": dataset.label_names,
            "groups": dataset.groups.tolist(),
            "folds": assign_folds(dataset.labels, dataset.groups, FOLD_COUNT, seed).tolist(),
        }
        store.save(study.name, seed, FOLDS, stored)
    groups = dataset.groups.tolist()
    if stored["labels"] != dataset.label_names or len(set(groups)) < len(
        set(zip(groups, stored["folds"], strict=True))
    ):
        raise InputError(
            f"The samples or groups of {study.name} no longer match its stored folds. "
            f"Delete {store.directory / study.name}."
        )
    return np.array(stored["folds"])


def _override_training(study: StudyConfig, overrides: dict[str, Any]) -> StudyConfig:
    values = study.train.model_dump(exclude_unset=True) | {"adaptive": study.train.adaptive}
    settings = TrainSettings.parse(values | overrides, "--train: ")
    return replace(study, train=Params.load().add_estimator_definitions(settings, study.name))
