"""The table of DVC stages, from which each is run and every `dvc.yaml` is rendered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

from paleoml.config.settings import Params
from paleoml.execution.parallel import preload_workers, use_workers
from paleoml.inference.card import ModelCard

type _Output = str | Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True, kw_only=True)
class StageSpec:
    """Paths and params are in DVC's syntax: `${key}` and `${item}` are an entry of `foreach`."""

    description: str
    foreach: Literal["studies", "finds", "papers"] | None
    """The section of `params.yaml` that has one entry per instance of the stage."""
    function: str
    """`module:name` of a function of `(params, name)`. It is imported only to run the stage."""
    inputs: Sequence[str]
    params: Sequence[str] = ()
    outputs: Sequence[_Output]
    metrics: Sequence[str] = ()
    plots: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    uses_scheduler: bool = True
    worker_module: str | None = None
    """What its jobs need. The workers import it while this process imports `function`."""

    @property
    def entry_modules(self) -> Sequence[str]:
        return [self.function.partition(":")[0]]


def _mark_persistent(path: str, **options: bool) -> _Output:
    """DVC does not delete such an output before the stage runs, so a user's files in it survive."""
    return {path: {"persist": True, **options}}


def _describe_plot(template: str, x: str, y: str, title: str) -> dict[str, str]:
    return {"template": template, "x": x, "y": y, "title": "${key}: " + title}


_DATASET = "artifacts/${key}/dataset.json"
_VALIDATION = "artifacts/${key}/validation.json"
_BUNDLE = "artifacts/${key}/bundle"
_HISTORY = "artifacts/${key}/history.json"
_REGISTRATION = "artifacts/${key}/registered.json"

STAGES = {
    "prepare": StageSpec(
        description="Read the data, and resolve its labels, groups and variables.",
        foreach="studies",
        function="paleoml.pipeline.prepare:run_prepare_stage",
        inputs=["${item.prepare.data}"],
        params=["prepare", "studies.${key}.prepare"],
        outputs=[_DATASET],
    ),
    "validate": StageSpec(
        description="Run the Great Expectations suite. An error stops the pipeline.",
        foreach="studies",
        function="paleoml.pipeline.validate:run_validate_stage",
        inputs=[_DATASET],
        params=["validate", "studies.${key}.validate"],
        outputs=[
            _VALIDATION,
            _mark_persistent("artifacts/${key}/data-docs"),
            _mark_persistent("artifacts/${key}/offending-rows.csv"),
        ],
    ),
    "train": StageSpec(
        description="Tune with Optuna, score on held-out groups, and export an ONNX bundle.",
        foreach="studies",
        function="paleoml.pipeline.train:run_train_stage",
        worker_module="paleoml.learn.training.cross_validation",
        inputs=[_DATASET, _VALIDATION],
        params=["train", "studies.${key}.train"],
        outputs=[_mark_persistent(_BUNDLE), _HISTORY],
    ),
    "register": StageSpec(
        description="Log the trials to MLflow, and register the bundle as the candidate.",
        foreach="studies",
        function="paleoml.pipeline.register:run_register_stage",
        inputs=[_BUNDLE, _HISTORY],
        outputs=[_REGISTRATION],
        uses_scheduler=False,
    ),
    "report": StageSpec(
        description="Write the report, the tables for a paper, and the metrics and plot data.",
        foreach="studies",
        function="paleoml.pipeline.report:run_report_stage",
        inputs=[_BUNDLE, _HISTORY, _REGISTRATION],
        outputs=[
            _mark_persistent("artifacts/${key}/report"),
            _mark_persistent("reports/${key}/held-out.csv", cache=False),
            _mark_persistent("reports/${key}/classes.csv", cache=False),
        ],
        metrics=["reports/${key}/metrics.json"],
        plots={
            "reports/${key}/calibration.csv": _describe_plot(
                "linear", "stated", "observed", "calibration"
            ),
            "reports/${key}/confusion.csv": _describe_plot(
                "confusion_normalized", "predicted", "actual", "confusions"
            ),
            "reports/${key}/coverage.csv": _describe_plot(
                "linear", "answered", "accuracy", "accuracy against coverage"
            ),
            "reports/${key}/tuning.csv": _describe_plot("scatter", "trial", "brier", "tuning"),
        },
        uses_scheduler=False,
    ),
    "identify": StageSpec(
        description="Identify a study's unlabelled samples.",
        foreach="finds",
        function="paleoml.commands.identify:run_identify_stage",
        inputs=["${item}", _BUNDLE],
        params=["studies.${key}"],  # DVC requires a key to exist, and `predict` is optional
        outputs=[{"reports/${key}/finds.csv": {"cache": False}}],
        uses_scheduler=False,
    ),
    "reproduce": StageSpec(
        description="Validate a paper's data, run its protocol, and register its best tuned model.",
        foreach="papers",
        function="paleoml.pipeline.reproduce:run_reproduce_stage",
        worker_module="paleoml.learn.training.cross_validation",
        inputs=["${item.data}"],
        params=["validate", "papers.${key}"],
        outputs=[_mark_persistent("artifacts/_papers/${key}")],
        metrics=["reports/_papers/${key}.json"],
    ),
    "index": StageSpec(
        description="Set every paper's published figures beside ours, on one page.",
        foreach=None,
        function="paleoml.pipeline.index:run_index_stage",
        inputs=["reports"],
        outputs=[_mark_persistent("artifacts/index.html")],
        uses_scheduler=False,
    ),
}

"""The stages of every workspace."""

CORE_DIGEST_PATH = Path("artifacts/_core.sha256")
CORE_STAGE = StageSpec(
    description="Hash the code that the stages share. A change of it reruns them all.",
    foreach=None,
    function="paleoml.pipeline.code_dependencies:run_core_stage",
    inputs=[],
    outputs=[CORE_DIGEST_PATH.as_posix()],
    uses_scheduler=False,
)
REPOSITORY_STAGES = {"core": CORE_STAGE} | STAGES


def run_stage(stage: str, name: str) -> ModelCard | None:
    """Run `stage` for the study or paper `name`. Return the model card if the stage wrote one."""
    spec, params = REPOSITORY_STAGES[stage], Params.load()
    scheduler = params.scheduler if spec.uses_scheduler else None
    with use_workers(params.workers, scheduler), preload_workers(spec.worker_module):
        return resolve_name(spec.function)(params, name)
