"""Import TensorFlow and Keras without log output, and with one thread per worker process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from paleoml.exceptions import SettingsError

# Keras ignores an empty value.
if (_backend := os.environ.setdefault("KERAS_BACKEND", "tensorflow")) not in ("tensorflow", ""):
    raise SettingsError(
        "KERAS_BACKEND must be 'tensorflow' to train or export a neural network, got "
        f"{_backend!r}. Unset it, or set it to 'tensorflow' for this program."
    )
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


@contextmanager
def suppress_stderr() -> Iterator[None]:
    """Discard what TensorFlow's C++ code writes to file descriptor 2 at any log level."""
    stderr_descriptor = os.dup(2)
    with Path(os.devnull).open("w") as null_file:
        os.dup2(null_file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(stderr_descriptor, 2)
        os.close(stderr_descriptor)


with suppress_stderr():
    import keras
    import tensorflow as tf

    tf.config.list_physical_devices()
    tf.get_logger().setLevel("ERROR")

__all__ = ["keras", "suppress_stderr", "tf"]
