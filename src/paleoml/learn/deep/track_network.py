"""The hyperparameters of the network of Lallensack et al. (2022). The defaults are the paper's.

It has four blocks of convolution, pooling and dropout, and a dense layer. `track_training.py`
implements it, and is imported on first use because it imports Numba.
"""

from typing import NamedTuple

MAX_EPOCHS = 120
EARLY_STOPPING_PATIENCE = 20
BATCH_SIZE = 30
MAX_SHIFT_FRACTION = 0.05


class TrackSettings(NamedTuple):
    seed: int
    width: int = 32
    """The first convolution's channel count, which scales every hidden layer."""
    max_epochs: int = MAX_EPOCHS
    learning_rate: float = 1e-3
    dropout: float = 0.2
    max_rotation_degrees: float = 30
