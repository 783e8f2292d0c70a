"""The study that the paper's network learns from: two makers, with publications as groups."""

from dataclasses import replace
from typing import Any

from paleoml.config.settings import PaperSettings, PrepareSettings
from paleoml.learn.candidates import get_estimator_spec
from paleoml.learn.candidates.spec import Hyperparameters
from paleoml.papers.declaration import StudyDeclaration

_CANDIDATE, _NARROW_CANDIDATE = "track_cnn", "narrow_track_cnn"
_NARROW_WIDTH, _NARROW_MAX_EPOCHS = 8, 30
_DIFFERENCES = [
    "Training. Early stopping monitors publications held out of the training fold, whereas the "
    "paper's monitors the scored tracks. The input is paleoml's normalised silhouette, of 64 "
    "pixels a side instead of 100.",
    f"Size. Without `full`, the default candidate is {_NARROW_CANDIDATE}: the paper's network with "
    f"{_NARROW_WIDTH} channels instead of 32 in its first convolution, every layer scaled alike, "
    f"and at most {_NARROW_MAX_EPOCHS} epochs. On two folds, each scored fit learns from half of "
    "the tracks, so the score understates the registered model's.",
]


def declare_study(settings: PaperSettings) -> StudyDeclaration:
    prepare = PrepareSettings(
        data=settings.data,
        kind="silhouette",
        adapter="tracks",
        label="maker",
        group="publication",
        citation="Hartmann et al. 2026, doi:10.1073/pnas.2527222122",
        licence="GPL-3.0",
    )
    train: dict[str, object] = {"metric": "balanced_accuracy", "trials": 4}
    if not settings.full:
        spec = get_estimator_spec(_CANDIDATE)
        narrow_spec = replace(spec, name=_NARROW_CANDIDATE, suggest_params=_suggest_narrow_params)
        train |= {"candidates": [narrow_spec], "trials": 2, "folds": 2}
    return StudyDeclaration(
        prepare=prepare, candidates=[_CANDIDATE], train=train, differences=_DIFFERENCES
    )


def _suggest_narrow_params(trial: Any) -> Hyperparameters:
    prefix = f"{_NARROW_CANDIDATE}."
    return {
        "width": _NARROW_WIDTH,
        "epochs": _NARROW_MAX_EPOCHS,
        "learning_rate": trial.suggest_float(f"{prefix}learning_rate", 3e-4, 3e-3, log=True),
        "dropout": trial.suggest_float(f"{prefix}dropout", 0, 0.4),
    }
