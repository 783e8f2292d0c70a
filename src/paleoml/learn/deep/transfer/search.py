"""An Optuna search over the backbone, and the head's activation and optimizer."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, get_args

import optuna

from paleoml.learn.deep.transfer.heads import Activation, HeadSettings, OptimizerName

_TRIALS_PER_BATCH = 4


class TransferConfig(NamedTuple):
    backbone: str
    head: HeadSettings


def search_transfer_configs(
    backbones: Sequence[str],
    head: HeadSettings,
    compute_losses: Callable[[Sequence[TransferConfig]], Sequence[float]],
    trial_count: int,
) -> list[tuple[TransferConfig, float]]:
    """Return each trial's configuration and loss. A repeated configuration is evaluated once."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=8))
    losses: dict[TransferConfig, float] = {}
    finished_trials = []
    for finished_count in range(0, trial_count, _TRIALS_PER_BATCH):
        trials = [study.ask() for _ in range(min(_TRIALS_PER_BATCH, trial_count - finished_count))]
        configs = [_suggest_config(trial, backbones, head) for trial in trials]
        new_configs = [config for config in dict.fromkeys(configs) if config not in losses]
        losses |= zip(new_configs, compute_losses(new_configs), strict=True)
        for trial, config in zip(trials, configs, strict=True):
            study.tell(trial, losses[config])
            finished_trials.append((config, losses[config]))
    return finished_trials


def _suggest_config(
    trial: optuna.Trial, backbones: Sequence[str], head: HeadSettings
) -> TransferConfig:
    overrides = {
        "activation": trial.suggest_categorical("activation", get_args(Activation)),
        "optimiser": trial.suggest_categorical("optimiser", get_args(OptimizerName)),
    }
    backbone = trial.suggest_categorical("backbone", backbones)
    return TransferConfig(backbone, head.model_copy(update=overrides))
