"""The studies that both papers' networks learn from: the entry's own library and backbones."""

from paleoml.config.settings import PaperSettings
from paleoml.papers.bone_marks.carnivores import CarnivoreOptions
from paleoml.papers.bone_marks.library import BoneMarkOptions
from paleoml.papers.bone_marks.reassessment import ReassessmentOptions
from paleoml.papers.declaration import StudyDeclaration

_DIFFERENCES = [
    "Inputs. The networks read paleoml's exposure-normalised images, as `predict` does, and a head "
    "on a frozen backbone learns from the pooled embedding without augmentation. Optuna samples "
    "their hyperparameters, so the options `head`, `views` and `maml` do not apply.",
    "Scope. Without `full`, the default is to tune only the dense head, on the first backbone.",
]
_TUNING_TRIAL_COUNT = 8
"""With `full`, the trials that follow each model's one with its defaults."""


def declare_carnivore_study(settings: PaperSettings) -> StudyDeclaration:
    options = CarnivoreOptions.parse(settings.options, "papers: options.")
    backbones = options.list_backbones(settings.full)
    candidates = ["dense_head"]
    candidates += ["stacking"] if len(backbones) > 1 else []
    candidates += ["fine_tuning"] if options.fine_tuning_epochs else []
    return _declare_study(settings, options, backbones, candidates)


def declare_reassessment_study(settings: PaperSettings) -> StudyDeclaration:
    options = ReassessmentOptions.parse(settings.options, "papers: options.")
    candidates = ["dense_head", "maml"] if options.maml else ["dense_head"]
    return _declare_study(settings, options, [options.backbone], candidates)


def _declare_study(
    settings: PaperSettings, options: BoneMarkOptions, backbones: list[str], candidates: list[str]
) -> StudyDeclaration:
    """The first of `candidates` is `dense_head`, which has one initial trial per backbone."""
    initial_trial_count = len(backbones) + len(candidates[1:])
    train = (
        {"backbones": backbones, "trials": initial_trial_count + _TUNING_TRIAL_COUNT}
        if settings.full
        else {"backbones": backbones[:1], "candidates": candidates[:1], "trials": 3, "folds": 3}
    )
    return StudyDeclaration(
        prepare=options.build_prepare_settings(settings.data / options.folder),
        candidates=candidates,
        train=train,
        differences=_DIFFERENCES,
    )
