"""The cache of augmented feature maps, dense heads, and MAML."""

from unittest.mock import Mock

import numpy as np
import pytest

from paleoml.learn.deep import backbone_export
from paleoml.learn.deep.grad_cam import compute_grad_cam, weight_feature_maps
from paleoml.learn.deep.tensorflow_setup import keras
from paleoml.learn.deep.transfer import augmentation
from paleoml.learn.deep.transfer.fine_tuning import build_head_layers, compile_model
from paleoml.learn.deep.transfer.head_fitting import HeadFitter
from paleoml.learn.deep.transfer.head_tasks import HeadTask, train_heads
from paleoml.learn.deep.transfer.heads import HeadSettings, run_epochs
from paleoml.learn.deep.transfer.maml import MamlLearner, MamlSettings, train_epoch
from paleoml.modalities.backbones import BackboneVariant, compute_embeddings
from tests.photos import apply_stub_backbone, generate_mark


def test_feature_maps_are_computed_only_for_uncached_images(monkeypatch):
    monkeypatch.setenv("PALEOML_CACHE", "cache")
    monkeypatch.setattr(backbone_export, "_apply_backbone", apply_stub_backbone)
    spy = Mock(wraps=compute_embeddings)
    monkeypatch.setattr(augmentation, "compute_embeddings", spy)
    images = [generate_mark(seed=seed, width=40)[..., None].repeat(3, axis=2) for seed in range(7)]
    backbone = BackboneVariant("resnet50", (100, 40), outputs_feature_maps=True)
    modes = augmentation.list_view_modes("relit", 2)
    first_maps = augmentation.compute_feature_maps(images[:5], backbone, modes)
    reversed_maps = augmentation.compute_feature_maps(images[::-1], backbone, modes)
    assert spy.call_count == 7 * 3
    assert np.array_equal(reversed_maps[::-1][:5], first_maps)
    assert len({view.tobytes() for view in first_maps[0]}) == 3


@pytest.mark.parametrize(
    ("optimizer", "activation", "channel_count"),
    [("sgd", "relu", 1100), ("sgd", "swish", 2), ("adam", "relu", 2), ("adagrad", "swish", 2)],
)
def test_head_weights_and_heatmaps_match_keras(optimizer, activation, channel_count):
    """With more features than rows, SGD runs in its dual form."""
    rng, labels, train_indices = np.random.default_rng(0), np.arange(12) % 3, np.arange(2, 12)
    views = rng.normal(size=(12, 2, 2, 2, channel_count)).astype(np.float16)
    weights = rng.uniform(0.5, 2, 12)
    head = HeadSettings(
        activation=activation, optimiser=optimizer, rate=0.01, units=8, dropout=0, batch=4, epochs=3
    )
    initial, actual = (
        HeadFitter(settings, views, seed=0).fit_head(labels, train_indices, 3, weights)
        for settings in (head.model_copy(update={"epochs": 0}), head)
    )
    model = keras.Sequential([keras.Input(views.shape[2:]), *build_head_layers(head, 3)])
    model.set_weights([array for layer in initial.layers for array in layer])
    compile_model(model, head)
    model.run_eagerly = True

    def train_batch(indices, epoch):
        model.reset_metrics()
        x = views[indices, (epoch + indices) % 2].astype(np.float32)
        return model.train_on_batch(x, labels[indices], weights[indices], return_dict=True)

    for name, values in run_epochs(head, train_batch, train_indices, seed=0).items():
        np.testing.assert_allclose(actual.curves[name], values, atol=1e-4)
    arrays = (array for layer in actual.layers for array in layer)
    for array, expected in zip(arrays, model.get_weights(), strict=True):
        np.testing.assert_allclose(array, expected, atol=1e-5)
    maps = views[:, 0].astype(np.float32)
    np.testing.assert_allclose(
        weight_feature_maps(maps, actual.compute_input_gradients(maps)),
        compute_grad_cam(maps, lambda x: keras.ops.max(model(x), axis=1)),
        atol=1e-3,
    )


def test_heads_that_share_views_equal_heads_trained_alone():
    views = np.random.default_rng(0).normal(size=(12, 2, 2, 2, 20)).astype(np.float16)
    tasks = [
        HeadTask(HeadSettings(epochs=2), views, np.arange(12) % 2, indices, 2, [views[:3]])
        for indices in (np.arange(3, 9), np.arange(6, 12))
    ]
    results = train_heads(tasks, "")
    assert results == [train_heads([task], "")[0] for task in tasks]
    assert results[0] != results[1]


def test_maml_learns_to_adapt_to_unseen_classes():
    """Classes differ in 3 of 24 channels, so meta-training must learn to ignore the others."""
    rng = np.random.default_rng(0)
    centers = np.pad(rng.normal(0, 1.5, (60, 3)), ((0, 0), (0, 21)))
    noise = rng.normal(size=(60, 20, 24)) * np.where(np.arange(24) < 3, 0.3, 2)
    maps = (centers[:, None] + noise).reshape(60, 20, 1, 1, 1, 24).astype(np.float16)
    settings = MamlSettings(
        shots=5, ways=2, width=24, dropout=0, inner_steps=2, inner_rate=0.3, rate=0.01
    )
    learner = MamlLearner(settings, 24, 2, seed=0)

    def score_unseen_classes(adapt):
        is_correct = []
        for pair in maps[40:, :, 0].reshape(10, 2, 20, 1, 1, 24):
            support, queries = np.vstack(pair[:, :5]), np.vstack(pair[:, 5:])
            probabilities = learner.predict_proba(support, np.arange(10) // 5, queries, adapt)
            is_correct.append(probabilities.argmax(axis=1) == np.arange(30) // 15)
        return np.mean(is_correct)

    untrained_accuracy = score_unseen_classes(adapt=True)
    train_epoch(learner, np.vstack(maps[:40]), np.arange(800) // 20, rng, task_count=600)
    baseline_accuracy = max(untrained_accuracy, score_unseen_classes(adapt=False))
    assert score_unseen_classes(adapt=True) > baseline_accuracy + 0.2
