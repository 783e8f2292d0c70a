"""MAML's settings, which can be read without importing TensorFlow."""

from pydantic import Field

from paleoml.config.settings import Settings


class MamlSettings(Settings, frozen=True):
    """An entry of the paper option `maml`. `rate` and `inner_rate` are learning rates."""

    shots: int = Field(10, ge=1)
    tasks: int | None = Field(None, ge=1)
    """Per epoch. By default, an epoch's support sets together are as large as the training set."""
    ways: int | None = Field(None, ge=2)
    """Randomly drawn classes per task. By default all classes, each with a fixed output index."""
    width: int = Field(512, ge=1)
    dropout: float = Field(0.6, ge=0, lt=1)
    inner_steps: int = Field(1, ge=1)
    inner_rate: float = Field(0.01, gt=0)
    rate: float = Field(1e-3, gt=0)
    epochs: int = Field(100, ge=1)
    patience: int = Field(15, ge=1)
