"""The study that the paper's feature searches learn from: diets, with genera as groups."""

from paleoml.config.settings import PaperSettings, PrepareSettings
from paleoml.papers.declaration import StudyDeclaration

_CANDIDATES = ("best_first_search", "rank_search", "restarted_search")
_DIFFERENCES = [
    "Selection. The model identifies diets. Optuna samples the search and its classifier, each "
    "search sees only its training fold, and the Brier score on held-out genera selects the model."
]


def declare_study(settings: PaperSettings) -> StudyDeclaration:
    prepare = PrepareSettings(
        data=settings.data,
        kind="scan",
        adapter="molar-diet",
        label="diet",
        group="genus",
        citation="Boyer et al. 2011, PNAS 108:18221",
        licence="none stated",
    )
    train = {"trials": 21} if settings.full else {"trials": 8, "candidates": _CANDIDATES[:2]}
    return StudyDeclaration(
        prepare=prepare, candidates=_CANDIDATES, train=train, differences=_DIFFERENCES
    )
