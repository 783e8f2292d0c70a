"""The track paper's network against the same in Keras, on random images."""

import numpy as np
import pytest

from benchmarks.track_keras import build_keras_network
from paleoml.learn.deep.grad_cam import weight_feature_maps
from paleoml.learn.deep.tensorflow_setup import keras, tf
from paleoml.learn.deep.track_network import EARLY_STOPPING_PATIENCE, TrackSettings
from paleoml.learn.deep.track_training import LabeledImages, TrackNetwork, transform_image


def generate_batch(image_size, class_count):
    rng = np.random.default_rng(0)
    images = rng.uniform(-1, 1, (5, image_size, image_size)).clip(0).astype(np.float32)
    return LabeledImages(images, np.arange(5) % class_count, rng.uniform(0.5, 2, 5))


def build_equal_networks(image_size, class_count, width):
    settings = TrackSettings(seed=0, width=width)
    network = TrackNetwork(image_size, class_count, settings)
    for layer in network.layers:
        layer[0, -1] = np.random.default_rng(1).normal(0, 0.02, layer.shape[2])
    model = build_keras_network(image_size, class_count, settings)
    arrays = [array for parameters in network.get_parameters() for array in parameters]
    for variable, array in zip(model.weights, arrays, strict=True):
        variable.assign(array.reshape(variable.shape))
    return network, model


@pytest.mark.parametrize(("image_size", "class_count", "width"), [(100, 2, 32), (51, 3, 5)])
def test_outputs_and_gradients_match_keras(image_size, class_count, width, monkeypatch):
    network, model = build_equal_networks(image_size, class_count, width)
    batch, masks, draw_mask = generate_batch(image_size, class_count), [], network._draw_mask
    monkeypatch.setattr(network, "_draw_mask", lambda *a: masks.append(draw_mask(*a)) or masks[-1])
    probabilities = np.exp(network.train_on_batch(batch, learning_rate=0.0))
    assert masks[0].mean() == pytest.approx(0.8, abs=0.02)

    with tf.GradientTape() as tape:
        values = batch.images[..., None]
        for layer in model.layers[1].layers:
            if not isinstance(layer, keras.layers.Dropout):
                values = layer(values)
                continue
            mask = masks.pop(0)  # smaller by the rows and columns that the next pooling drops
            mask = np.pad(mask, [(0, n) for n in np.subtract(values.shape, mask.shape)])
            values = values * (mask / (1 - layer.rate))
        loss = model.compute_loss(None, batch.labels, values, batch.weights)
    assert probabilities[:, -values.shape[1] :] == pytest.approx(values.numpy(), abs=1e-5)
    gradients = [part for layer in network.layers for part in (layer[1, :-1], layer[1, -1])]
    for actual, expected in zip(gradients, tape.gradient(loss, model.weights), strict=True):
        difference = actual.ravel() - expected.numpy().ravel()
        assert np.linalg.norm(difference) < 1e-3 * np.linalg.norm(expected)


def test_heatmaps_match_keras():
    network, model = build_equal_networks(100, 2, 4)
    images, (*layers, output_layer) = generate_batch(100, 2).images, model.layers[1].layers
    network.layers[-1][0, -1] -= np.median(np.diff(network.predict_log_proba(images))[:4])
    maps = keras.Sequential(layers[:10])(images[..., None])
    with tf.GradientTape() as tape:
        tape.watch(maps)
        hidden = keras.Sequential(layers[10:])(maps)
        logits = abs(hidden @ output_layer.kernel + network.layers[-1][0, -1])
    expected = weight_feature_maps(maps.numpy(), tape.gradient(logits, maps).numpy())
    assert expected.any()
    assert network.compute_heatmaps(images) == pytest.approx(expected, abs=1e-3)


def test_transform_matches_keras():
    image = generate_batch(50, 2).images[0]
    rotation = keras.layers.RandomRotation((20 / 360,) * 2, fill_mode="constant")
    translation = keras.layers.RandomTranslation((0.03,) * 2, (-0.05,) * 2, fill_mode="constant")
    expected = translation(rotation(image[:, ::-1, None])).numpy()[..., 0]
    actual = transform_image(image, True, 20, np.array([-2.5, 1.5]))
    assert actual == pytest.approx(expected, abs=1e-4)


def test_early_stopping_restores_the_weights_of_the_lowest_validation_loss():
    training = generate_batch(46, 2)
    validation = training._replace(labels=1 - training.labels)
    network = TrackNetwork(46, 2, TrackSettings(seed=0, width=4))
    losses = network.fit(training, validation)["val_loss"]
    assert len(losses) == np.argmin(losses) + 1 + EARLY_STOPPING_PATIENCE
    outputs = network.predict_log_proba(validation.images)[range(5), validation.labels]
    assert -np.mean(outputs * validation.weights) == pytest.approx(min(losses))


def test_small_images_are_rejected():
    with pytest.raises(ValueError, match="46 or more pixels a side, got 45"):
        TrackNetwork(45, 2, TrackSettings(seed=0))
