import os
import runpy

import pytest

from paleoml.exceptions import SettingsError
from paleoml.learn.deep import tensorflow_setup


@pytest.fixture
def environment(monkeypatch):
    """An empty replacement of `os.environ`."""
    monkeypatch.setattr(os, "environ", {})
    return os.environ


def test_setup_overwrites_no_environment_variable(environment):
    runpy.run_path(tensorflow_setup.__file__)
    assert environment["KERAS_BACKEND"] == "tensorflow"
    user_values = dict.fromkeys(environment, "2") | {"KERAS_BACKEND": ""}
    environment.update(user_values)
    runpy.run_path(tensorflow_setup.__file__)
    assert environment == user_values


def test_another_keras_backend_is_rejected_and_left_set(environment):
    environment["KERAS_BACKEND"] = "jax"
    with pytest.raises(SettingsError, match=r"KERAS_BACKEND must be 'tensorflow'.* got 'jax'"):
        runpy.run_path(tensorflow_setup.__file__)
    assert environment["KERAS_BACKEND"] == "jax"
