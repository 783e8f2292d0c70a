"""The track paper's network in plain Keras: the baseline of `TrackNetwork`'s speed and results."""

from typing import Any

from paleoml.learn.deep.tensorflow_setup import keras
from paleoml.learn.deep.track_network import MAX_SHIFT_FRACTION, TrackSettings


def build_keras_network(image_size: int, class_count: int, settings: TrackSettings) -> Any:
    """Return a compiled model, whose first layer is the augmentation and whose second the rest."""
    layers, width, dropout = keras.layers, settings.width, settings.dropout
    augmentation = [
        layers.RandomFlip("horizontal"),
        layers.RandomRotation(settings.max_rotation_degrees / 360, fill_mode="constant"),
        layers.RandomTranslation(MAX_SHIFT_FRACTION, MAX_SHIFT_FRACTION, fill_mode="constant"),
    ]
    blocks = [
        (layers.Conv2D(filters, 3, activation="relu"), layers.MaxPool2D(), layers.Dropout(dropout))
        for filters in (width, 2 * width, 4 * width, 4 * width)
    ]
    network = [
        *(layer for block in blocks for layer in block),
        layers.Flatten(),
        layers.Dense(8 * width, activation="relu"),
        layers.Dropout(dropout),
        layers.Dense(1, "sigmoid") if class_count == 2 else layers.Dense(class_count, "softmax"),
    ]
    parts = keras.Sequential(augmentation), keras.Sequential(network)
    model = keras.Sequential([keras.Input((image_size, image_size, 1)), *parts])
    loss = "binary_crossentropy" if class_count == 2 else "sparse_categorical_crossentropy"
    model.compile(keras.optimizers.Adam(settings.learning_rate), loss, metrics=["accuracy"])
    return model
