"""Prune a trial that would not improve the blend of the earlier ones.

Ranking trials by their own loss would keep many near copies of the best, and prune the weaker
trials whose different errors make a blend better.
"""

import numpy as np

from paleoml.learn.training.ensemble import select_greedily
from paleoml.utils.arrays import FloatArray

_TRIAL_WEIGHT = 0.1
_MAX_MEMBER_COUNT = 6
"""Fixed, so that `train.max_members` changes no trial."""


class BlendRace:
    """Compares trials on one set of folds, in trial order, so later trials change no decision."""

    def __init__(self) -> None:
        self._trial_errors: list[FloatArray] = []
        self._blend_errors: FloatArray | None = None

    def is_improvement(self, errors: FloatArray) -> bool:
        """`errors` are those of `compute_errors`."""
        if (blend := self._blend_errors) is None:
            return True
        new_blend = blend + _TRIAL_WEIGHT * (errors - blend)
        return bool(np.square(new_blend).sum() < np.square(blend).sum())

    def add_trial(self, errors: FloatArray) -> None:
        self._trial_errors.append(errors)
        all_errors = np.array(self._trial_errors)
        self._blend_errors = all_errors[select_greedily(all_errors, _MAX_MEMBER_COUNT)].mean(axis=0)
