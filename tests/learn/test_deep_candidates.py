"""The papers' networks as candidates, on synthetic images, with a random stand-in backbone."""

import pickle
from dataclasses import replace
from itertools import product
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnxruntime
import optuna
import pytest

from paleoml.config.settings import Params, TrainSettings
from paleoml.exceptions import BundleError, LimitError, SettingsError
from paleoml.inference.bundle import Bundle
from paleoml.inference.card import PipelineConfig
from paleoml.learn.candidates import ESTIMATOR_SPECS, deep_models, dense_head, maml
from paleoml.learn.candidates.dense_layers import DenseLayers
from paleoml.learn.deep import backbone_export
from paleoml.learn.deep.track_training import TrackNetwork
from paleoml.learn.deep.transfer import fine_tuning
from paleoml.learn.deep.transfer.head_fitting import HeadFitter
from paleoml.learn.deep.transfer.heads import HeadSettings, predict_probabilities
from paleoml.learn.training.member import fit_member
from paleoml.learn.training.training_set import TrainingSet
from paleoml.modalities.backbones import BACKBONES, BackboneVariant
from paleoml.modalities.photo import modality as photo_modality
from paleoml.modalities.registry import get_modality_spec
from paleoml.pipeline.prepare import read_dataset
from tests.drawings import save_tracks
from tests.life_cycle import check_life_cycle
from tests.photos import STUB_EMBEDDING_SIZE, apply_stub_backbone, save_marks

BACKBONE_NAMES = ("resnet50", "vgg16")
FAST_HEAD = {"epochs": 40, "optimizer": "adam", "learning_rate": 0.01}


@pytest.fixture(scope="module")
def shared_workspace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("deep")
    save_marks(directory / "marks", 12, agents=("cut", "tooth pit"))
    save_tracks(directory / "tracks", 40, seed=0)
    return directory


@pytest.fixture(autouse=True)
def use_stand_in_backbones(shared_workspace, empty_workspace, monkeypatch):
    """The tests share one MLflow store, and one cache that no real backbone enters."""
    monkeypatch.chdir(shared_workspace)
    monkeypatch.setenv("PALEOML_CACHE", str(shared_workspace / "cache"))
    monkeypatch.setattr(backbone_export, "_apply_backbone", apply_stub_backbone)
    for name in BACKBONE_NAMES:
        backbone = BACKBONES[name]._replace(embedding_size=STUB_EMBEDDING_SIZE)
        monkeypatch.setitem(BACKBONES, name, backbone)


@pytest.fixture(autouse=True)
def fine_tune_eagerly(monkeypatch):
    """For these few steps, tracing a graph takes longer than running without one."""
    compile_model = fine_tuning.compile_model

    def compile_eagerly(model, *arguments):
        compile_model(model, *arguments)
        model.run_eagerly = True

    monkeypatch.setattr(fine_tuning, "compile_model", compile_eagerly)


def generate_grouped_rows(class_count, feature_count):
    """Return 60 rows in 20 groups, with separable classes."""
    groups = np.arange(60) // 3
    labels, rng = groups % class_count, np.random.default_rng(0)
    centers = rng.normal(size=(class_count, feature_count))
    return rng.normal(centers[labels]), labels, groups


def fit_candidate(name, feature_set, x, labels, groups, **parameters):
    config = PipelineConfig(candidate=name, representation=feature_set, parameters=parameters)
    training_set = TrainingSet.prepare(x, labels, groups, seed=0, allows_missing=False)
    return fit_member(ESTIMATOR_SPECS[name], config, [training_set], TrainSettings())


def check_onnx_parity(member, x):
    (exported,) = onnxruntime.InferenceSession(member.to_onnx()).run(None, {"features": x})
    assert exported == pytest.approx(member.predict_proba(x), abs=1e-5)
    return exported


@pytest.mark.parametrize(
    ("name", "data", "backbone_count", "parameters"),
    [
        ("track_cnn", "tracks", 0, {"width": 8, "epochs": 8, "learning_rate": 3e-3}),
        ("dense_head", "marks", 1, FAST_HEAD),
        ("stacking", "marks", 2, FAST_HEAD | {"inner_fold_count": 2}),
        ("fine_tuning", "marks", 1, {"epochs": 5, "optimizer": "adam", "learning_rate": 3e-3}),
        ("maml", "tracks", 1, {"width": 32, "epochs": 15, "dropout": 0.1}),
    ],
)
def test_candidate_learns_and_completes_the_life_cycle(
    name, data, backbone_count, parameters, monkeypatch
):
    spec = ESTIMATOR_SPECS[name]
    estimator = spec.build_estimator(parameters, seed=0)
    monkeypatch.setitem(ESTIMATOR_SPECS, name, replace(spec, estimator=estimator))
    bundle, history = check_life_cycle(data, name, backbones=BACKBONE_NAMES[:backbone_count])
    assert max(trial.metrics["accuracy"] for trial in history.trials) > 0.75  # chance is 0.5

    backbone_files = sorted(bundle.directory.glob("backbone-*"))
    assert len(backbone_files) == (0 if name == "fine_tuning" else backbone_count)
    for file in backbone_files[-1:]:
        file.unlink()
        with pytest.raises(BundleError, match=f"{file.name} is missing"):
            Bundle(bundle.directory)


@pytest.mark.parametrize("spec", deep_models.SPECS, ids=lambda spec: spec.name)
def test_spec_is_picklable_and_its_defaults_are_in_the_search_space(spec):
    assert not spec.is_default
    assert pickle.loads(pickle.dumps(spec)).compute_fingerprint() == spec.compute_fingerprint()
    defaults = spec.estimator.get_params()
    trial = optuna.trial.FixedTrial({f"{spec.name}.{k}": value for k, value in defaults.items()})
    assert spec.suggest_params(trial).items() <= defaults.items()
    for name, distribution in trial.distributions.items():
        assert distribution._contains(distribution.to_internal_repr(trial.params[name]))


@pytest.mark.parametrize(
    ("name", "backbones"),
    [("dense_head", []), ("maml", []), ("fine_tuning", []), ("stacking", ["vgg16", "vgg16"])],
)
def test_missing_backbones_are_reported_for_images_only(name, backbones):
    select, settings = ESTIMATOR_SPECS[name].select_feature_sets, TrainSettings(backbones=backbones)
    with pytest.raises(SettingsError, match=rf"{name} needs . or more backbones in train\.backb"):
        select(get_modality_spec("photo"), settings)
    assert select(get_modality_spec("table"), settings) == []


def test_too_many_images_for_fine_tuning_are_refused(monkeypatch):
    monkeypatch.setattr(photo_modality, "_MAX_INPUT_IMAGE_COUNT", 23)
    dataset = read_dataset(Params().create_study("marks").prepare, Path("marks"))
    with pytest.raises(LimitError, match="more than 23 images, the limit for fine_tuning"):
        dataset.get_features("resnet50-input")


def test_fine_tuning_fingerprint_depends_on_local_weights(monkeypatch, tmp_path):
    fingerprint = ESTIMATOR_SPECS["fine_tuning"].compute_fingerprint()
    (tmp_path / "resnet50").mkdir()
    monkeypatch.setenv("PALEOML_WEIGHTS", str(tmp_path))
    assert ESTIMATOR_SPECS["fine_tuning"].compute_fingerprint() != fingerprint


@pytest.mark.parametrize(("tuned_fraction", "expected_count"), [(1, 2), (0.5, 0)])
def test_tuned_fraction_freezes_the_first_layers(tuned_fraction, expected_count, monkeypatch):
    """The stand-in's first weighted layer is a convolution, and its second is always frozen."""
    monkeypatch.setattr(fine_tuning, "_fit_with_augmentation", lambda *_: {})
    backbone = BackboneVariant("resnet50", (40, 40), outputs_feature_maps=True)
    task = fine_tuning.FineTuningTask(HeadSettings(), backbone, [], [], [], 2, [])
    model, _ = fine_tuning.fit_fine_tuned_model(replace(task, tuned_fraction=tuned_fraction))
    assert len(model.layers[0].trainable_weights) == expected_count


def test_track_cnn_stops_on_whole_groups_and_exports_three_classes(monkeypatch):
    fit_spy = Mock()
    monkeypatch.setattr(TrackNetwork, "fit", fit_spy)
    x, labels, groups = generate_grouped_rows(2, 48 * 48)
    labels[groups == 0], x[:, 0] = 2, groups
    member = fit_candidate("track_cnn", "pixels", x, labels, groups, width=2)

    training, validation = fit_spy.call_args.args
    training_groups, validation_groups = (set(s[0][:, 0, 0]) for s in (training, validation))
    assert sorted([*training_groups, *validation_groups]) == list(range(20))
    assert validation_groups
    mirrored = x.reshape(-1, 48, 48)[..., ::-1].reshape(x.shape)
    assert check_onnx_parity(member, x) == pytest.approx(member.predict_proba(mirrored), abs=1e-5)


def test_early_stopping_never_holds_out_a_whole_class():
    labels = np.array([0, 0, 0, 1, 1, 2, 3, 4, 5])
    for seed in range(5):
        estimator = maml.Maml(random_state=seed)
        estimator.groups_ = np.arange(len(labels))
        is_validation = estimator._select_validation_rows(labels, 3)
        assert is_validation.any()
        assert set(labels[~is_validation]) == set(labels)
    estimator.groups_ = np.zeros_like(labels)
    with pytest.raises(ValueError, match="at least 2 groups"):
        estimator._select_validation_rows(labels, 3)


@pytest.mark.parametrize(
    ("meta_learner", "class_count"), list(product(("random forest", "boosted trees"), (2, 3)))
)
def test_stacking_holds_out_whole_groups_and_matches_onnx(meta_learner, class_count, monkeypatch):
    """Nearest-centroid heads replace the Keras ones, which the life cycle covers."""
    x, labels, groups = generate_grouped_rows(class_count, 2 * STUB_EMBEDDING_SIZE)
    training_counts = np.zeros(len(x))

    def fit_centroids(self, embedding, labels, weights, indices):
        assert set(groups[indices]).isdisjoint(np.delete(groups, indices))
        training_counts[indices] += 1
        means = [embedding[indices][labels[indices] == k].mean(0) for k in range(class_count)]
        return DenseLayers([(np.transpose(means) / 10, -np.square(means).sum(axis=1) / 20)])

    monkeypatch.setattr(dense_head.HeadClassifier, "_fit_head", fit_centroids)
    feature_set = "+".join(BACKBONE_NAMES)
    member = fit_candidate("stacking", feature_set, x, labels, groups, meta_learner=meta_learner)
    assert set(training_counts) == {2 * (3 + 1)}  # per backbone: 3 of 4 inner folds, and the refit
    assert np.mean(check_onnx_parity(member, x).argmax(axis=1) == labels) > 0.9


def test_swish_head_matches_its_training_network_and_onnx():
    x, labels, groups = generate_grouped_rows(3, 8)
    member = fit_candidate("dense_head", "vgg16", x, labels, groups, activation="swish", epochs=2)
    fitter = HeadFitter(HeadSettings(activation="swish", epochs=2), x[:, None], seed=0)
    expected = predict_probabilities(fitter.fit_head(labels, np.arange(60), 3).compute_logits, x)
    assert check_onnx_parity(member, x) == pytest.approx(np.array(expected), abs=1e-5)


def test_maml_dense_layers_match_the_adapted_learner_of_the_best_epoch():
    from paleoml.learn.deep.transfer.maml import MamlSettings, MamlTask, fit_maml

    x, labels, _ = generate_grouped_rows(3, 8)
    views, split = x[:, None, None, None], np.split(np.arange(60), [36, 48])
    settings = MamlSettings(shots=3, width=8, inner_rate=0.3, rate=0.1, patience=2)
    learner, support, result = fit_maml(MamlTask(settings, views, labels, split))
    assert np.argmin(result.curves["val_loss"]) < len(result.curves["val_loss"]) - 1
    layers = DenseLayers(learner.build_dense_layers(views[support, 0], labels[support]))
    assert layers.predict_proba(x[48:]) == pytest.approx(result.get_probabilities(), abs=1e-4)
