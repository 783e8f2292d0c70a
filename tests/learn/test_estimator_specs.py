"""Third-party estimators, failing fits, callbacks, and the parameter names of older model cards."""

import os
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import create_autospec

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from paleoml.config.settings import TrainSettings
from paleoml.exceptions import ClusterError, InputError, SettingsError
from paleoml.inference.card import ModelCard
from paleoml.learn.candidates import ESTIMATOR_SPECS, EstimatorSpec
from paleoml.learn.candidates import spec as spec_module
from paleoml.learn.candidates.legacy_parameters import translate_legacy_parameters
from paleoml.learn.training import subsampled_search
from paleoml.learn.training.baselines import score_members
from paleoml.learn.training.callbacks import TrainingCallback
from paleoml.learn.training.cross_validation import FitError
from paleoml.learn.training.trainer import train_bundle
from tests.tables import (
    build_table_dataset,
    generate_blobs,
    get_messages_by_code,
    predict_frame,
    train_quick_bundle,
)

FORMAT_1_BUNDLE = Path(__file__).parents[1] / "formats/1/table/bundle"


class FailingClassifier(DummyClassifier):
    def __init__(self, error_type=ValueError):
        self.error_type = error_type

    def fit(self, X, y):
        raise self.error_type("singular matrix")


def convert_linear_model(estimator, graph, x):
    return graph.add_op("Softmax", graph.add_affine(x, estimator.coef_.T, estimator.intercept_))


def create_spec(name, estimator, **fields):
    return EstimatorSpec(
        name=name, estimator=estimator, convert_to_onnx=convert_linear_model, **fields
    )


@pytest.fixture
def register_spec(monkeypatch):
    def register(name, estimator, **fields):
        monkeypatch.setitem(ESTIMATOR_SPECS, name, create_spec(name, estimator, **fields))

    return register


def suggest_logistic_params(trial):
    return {"alpha": trial.suggest_float("logistic.alpha", 1e-4, 0.1, log=True)}


def train_with_callback(callback, **settings):
    settings, directory = TrainSettings(**settings), Path(mkdtemp(dir="."))
    return train_bundle(
        "test", build_table_dataset(generate_blobs()), settings, [], directory, callbacks=[callback]
    )


def test_scikit_learn_classifier_trains_on_two_workers_and_exports(register_spec):
    register_spec(
        "logistic", LogisticRegression(alpha=0.01), suggest_params=suggest_logistic_params
    )
    bundle, history = train_quick_bundle(
        build_table_dataset(generate_blobs()), workers=2, candidates=("logistic",)
    )

    alphas = [trial.recipe.parameters["alpha"] for trial in history.trials]
    assert (alphas[0], len(set(alphas))) == (0.01, 4)
    assert history.export_difference < 1e-5
    new_samples = generate_blobs(seed=1)
    assert predict_frame(bundle, new_samples).prediction.tolist() == new_samples.label.tolist()


def test_failing_converter_is_reported_before_the_search(register_spec):
    register_spec("dummy", DummyClassifier())
    callback = create_autospec(TrainingCallback, instance=True)
    with pytest.raises(SettingsError, match="dummy cannot be converted to ONNX"):
        train_with_callback(callback, candidates=("dummy",))
    assert callback.method_calls == []


@pytest.mark.parametrize(("worker_count", "max_search_samples"), [(2, 5_000), (1, 60)])
def test_failing_estimator_gives_failed_trials_and_a_finding(
    register_spec, monkeypatch, worker_count, max_search_samples
):
    monkeypatch.setattr(subsampled_search, "MAX_SEARCH_SAMPLES", max_search_samples)
    register_spec("failing", FailingClassifier())
    settings = {"candidates": ("failing", "discriminant"), "trials": 10, "adaptive": True}
    bundle, history = train_quick_bundle(
        build_table_dataset(generate_blobs()), worker_count, **settings
    )

    failed_trials = [trial for trial in history.trials if trial.recipe.candidate == "failing"]
    assert [trial.metrics for trial in failed_trials] == [{}] * len(failed_trials)
    assert {trial.state for trial in failed_trials} == {"failed"}
    assert get_messages_by_code(bundle.card.findings)["trial-failed"] == (
        f"{len(failed_trials)} of {len(failed_trials)} trials of failing failed. "
        "In trial 0, failing raised ValueError: singular matrix."
    )
    assert {member.recipe.candidate for member in bundle.card.members} == {"discriminant"}
    assert bundle.card.scores.accuracy == 1


@pytest.mark.parametrize(
    ("error_type", "candidates", "expected_type"),
    [
        (ValueError, ("failing",), FitError),
        (MemoryError, ("failing", "knn"), MemoryError),
        (ClusterError, ("failing", "knn"), ClusterError),
    ],
)
def test_search_aborts_if_all_trials_or_the_environment_fail(
    register_spec, error_type, candidates, expected_type
):
    register_spec("failing", FailingClassifier(error_type))
    callback = create_autospec(TrainingCallback, instance=True)
    with pytest.raises(expected_type, match="singular matrix") as raised:
        train_with_callback(callback, candidates=candidates, trials=2)
    callback.on_training_error.assert_called_once_with(raised.value)
    callback.on_training_end.assert_not_called()


class RowCountFailure(LogisticRegression):
    failing_row_count = None

    def fit(self, X, y):
        if len(X) == self.failing_row_count:
            raise ValueError("singular matrix")
        return super().fit(X, y)


@pytest.mark.parametrize("row_count", [120, 60], ids=["export", "random folds"])
def test_fit_that_fails_after_the_search_is_replaced(register_spec, monkeypatch, row_count):
    monkeypatch.setattr(RowCountFailure, "failing_row_count", row_count)
    for name, estimator in {"late": RowCountFailure(), "other": LogisticRegression()}.items():
        register_spec(name, estimator, select_feature_sets=lambda *_: ["log"])
    frame = generate_blobs().assign(individual=np.arange(120) // 24)  # folds of 48 and 72 rows
    bundle, history = train_quick_bundle(
        build_table_dataset(frame, group="individual"),
        candidates=("late", "other"),
        trials=2,
        folds=2,
    )
    assert [trial.failed for trial in history.trials] == [True, False]
    assert [member.recipe.candidate for member in bundle.card.members] == ["other"]
    message = get_messages_by_code(bundle.card.findings)["trial-failed"]
    assert "after the search, late raised ValueError: singular matrix" in message


def test_keyboard_interrupt_in_a_fit_aborts_the_search(register_spec):
    register_spec("failing", FailingClassifier(KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        train_quick_bundle(build_table_dataset(generate_blobs()), candidates=("failing", "knn"))


def test_callback_receives_events_in_order():
    callback = create_autospec(TrainingCallback, instance=True)
    history = train_with_callback(callback, candidates=("knn",), trials=2, folds=3)

    assert [name for name, *_ in callback.method_calls] == [
        "on_training_start",
        *(["on_fold_end"] * 3 + ["on_trial_end"]) * 2,
        "on_training_end",
    ]
    (context,) = callback.on_training_start.call_args.args
    assert (context.model_name, context.fold_count) == ("test", 3)
    assert [call.args[0] for call in callback.on_trial_end.call_args_list] == history.trials
    card, final_history = callback.on_training_end.call_args.args
    assert (card.name, final_history) == ("test", history)


def test_fingerprint_depends_on_parameters_source_and_library_version(monkeypatch):
    def write_old_file(path, text):
        path.write_text(text)
        os.utime(path, (0, 0))

    source_path, helper_path = Path("custom_estimator.py"), Path("custom_helper.py")
    source = """
from sklearn.dummy import DummyClassifier
class Custom(DummyClassifier):
    def predict(self, X):
        import custom_helper
"""
    write_old_file(source_path, source)
    write_old_file(helper_path, "")
    monkeypatch.syspath_prepend(Path.cwd())
    estimator_class = import_module(source_path.stem).Custom
    monkeypatch.setitem(sys.modules, source_path.stem, sys.modules.pop(source_path.stem))
    spec = create_spec("custom", make_pipeline(estimator_class()))

    fingerprints = [spec.compute_fingerprint()]
    spec = replace(spec, estimator=make_pipeline(estimator_class(strategy="uniform")))
    fingerprints.append(spec.compute_fingerprint())
    for path in (source_path, helper_path):
        write_old_file(path, path.read_text() + "# edited\n")
        fingerprints.append(spec.compute_fingerprint())
    monkeypatch.setattr(spec_module, "get_library_version", lambda library: "0.0")
    fingerprints.append(spec.compute_fingerprint())
    assert len(set(fingerprints)) == 5
    assert spec.compute_fingerprint() == fingerprints[-1]
    source_path.touch()  # the imported module may now be older than its file
    assert spec.compute_fingerprint() != spec.compute_fingerprint()


@pytest.mark.parametrize(
    ("name", "legacy_names"),
    [
        ("extra_trees", "trees feature_share leaf"),
        ("random_forest", "trees feature_share leaf"),
        ("boosting", "rounds rate depth feature_share l2"),
        ("svm", "cost sharpness"),
        ("knn", "neighbours"),
        ("discriminant", "pooling ridge tails"),
        ("network", "layers steps batch rate l2 anneal"),
        ("convolution", "width epochs rate dropout turn"),
    ],
)
def test_legacy_parameter_names_set_the_same_positional_arguments(name, legacy_names):
    parameters = {key: index for index, key in enumerate(legacy_names.split(), start=100)}
    spec = ESTIMATOR_SPECS[name]
    expected = type(spec.estimator)(*parameters.values())
    assert spec.build_estimator(parameters, seed=0).get_params() == expected.get_params()


def test_legacy_name_is_kept_if_the_estimator_accepts_it():
    assert translate_legacy_parameters({"depth": 3}, accepted_names={"depth"}) == {"depth": 3}


def test_format_1_member_is_refitted_unless_its_estimator_is_unregistered(monkeypatch):
    card, folds = ModelCard.load(FORMAT_1_BUNDLE), np.arange(120) % 2
    assert "tails" in card.members[0].recipe.parameters
    assert (
        score_members(
            card.members, build_table_dataset(generate_blobs()), folds, card.training
        ).accuracy
        == 1
    )

    monkeypatch.delitem(ESTIMATOR_SPECS, "discriminant")
    with pytest.raises(InputError, match="'discriminant' is neither built in nor defined"):
        score_members(card.members, build_table_dataset(generate_blobs()), folds, card.training)
