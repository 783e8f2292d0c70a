"""A user's own estimator, in a module of the workspace."""

import importlib
from pathlib import Path
from uuid import uuid4

SOURCE = """
from sklearn.linear_model import LogisticRegression

from .constants import SCALE


class Scaled(LogisticRegression):
    def fit(self, X, y):
        super().fit(X * SCALE, y)
        self.coef_ *= SCALE
        return self
"""


def write_workspace_estimator():
    """Return its import path. The package's name is unique, since Python caches modules by name."""
    directory = Path(f"lab_{uuid4().hex}")
    directory.mkdir()
    (directory / "models.py").write_text(SOURCE)
    (directory / "constants.py").write_text("SCALE = 10\n")
    importlib.invalidate_caches()
    return f"{directory}.models.Scaled"
