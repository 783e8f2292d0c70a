"""The study that the paper's six classifiers learn from: genera, by its seven variables."""

from paleoml.config.settings import PaperSettings, PrepareSettings
from paleoml.papers.declaration import StudyDeclaration
from paleoml.papers.theropod_teeth.protocol import WORKBOOK_NAME
from paleoml.sources.theropod_teeth import CLASS_COLUMN, CORE_VARIABLES, INDIVIDUAL_COLUMN

_CANDIDATES = (
    "teeth_forest",
    "teeth_boosting",
    "teeth_knn",
    "teeth_svm",
    "teeth_qda",
    "teeth_network",
)
_DIFFERENCES = [
    "Teeth. The model identifies genera from the paper's seven variables, with the three ratios "
    "recomputed. Unlike the paper, it also learns from teeth that lack one measurement, which is "
    "imputed, and it leaves out classes that are not genera.",
    "Selection. The first trials give each classifier the paper's hyperparameters, on logarithms "
    "and on raw values. With `full`, others sample scalers, oversamplers and hyperparameters. The "
    "Brier score on held-out individuals selects the model; the paper compares accuracy on random "
    "folds.",
]


def declare_study(settings: PaperSettings) -> StudyDeclaration:
    prepare = PrepareSettings(
        data=settings.data / WORKBOOK_NAME,
        kind="table",
        adapter="theropod-genus",
        label=CLASS_COLUMN,
        group=INDIVIDUAL_COLUMN,
        id="Specimen",
        parent="Clade",
        features=CORE_VARIABLES,
        derived={"CBR": "CBW / CBL", "CHR": "CH / CBL", "DDL": "5 / DC"},
        citation="Hendrickx et al. 2023, Journal of Vertebrate Paleontology",
        licence="none stated",
    )
    return StudyDeclaration(
        prepare=prepare,
        candidates=_CANDIDATES,
        train={"trials": 60 if settings.full else 2 * len(_CANDIDATES)},
        differences=_DIFFERENCES,
    )
