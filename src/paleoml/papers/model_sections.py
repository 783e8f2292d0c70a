"""The sections of a paper's report on its validation and its tuned, registered model."""

from collections.abc import Sequence

from paleoml.data.findings import Finding
from paleoml.inference.card import ModelCard
from paleoml.inference.history import TrainingHistory
from paleoml.papers.declaration import StudyDeclaration
from paleoml.papers.reproduction import Reproduction, format_percentages
from paleoml.reporting import summary
from paleoml.reporting.page import Link, Section, Table
from paleoml.utils.formatting import format_count, format_list


def build_model_section(
    reproduction: Reproduction,
    declaration: StudyDeclaration,
    card: ModelCard,
    history: TrainingHistory,
) -> Section:
    assert reproduction.model
    headline = reproduction.comparisons[0]
    random_fold_score = getattr(card.comparisons["random_folds"], card.metric)
    score_rows = [
        headline.build_row(),
        [
            reproduction.model.describe(),
            *format_percentages(None, random_fold_score),
            card.scores.describe(card.metric),
        ],
    ]
    tuned_candidates = {trial.recipe.candidate for trial in history.trials}
    text = (
        f"{summary.describe_data(card)} It was selected from "
        f"{format_count(len(history.trials), 'Optuna trial')} on {len(set(history.folds))} folds "
        f"that keep each group whole. {summary.describe_score(card)}"
    )
    if omitted_names := [name for name in declaration.candidates if name not in tuned_candidates]:
        text += (
            f" The paper's {format_list(omitted_names, len(omitted_names))} had no trial: see the "
            "entry's `full` and `train` in params.yaml."
        )
    blocks: list[str | Link | Table] = [
        Table(["", "Published", "Ours, groups ignored", "Ours, groups held out"], score_rows),
        text,
        *declaration.differences,
        _build_trial_table(history),
        Link("The model's own report", "report/index.html"),
    ]
    return Section("The registered model", blocks)


def build_validation_section(findings: Sequence[Finding]) -> Section:
    link = Link("Great Expectations' Data Docs", "data-docs/index.html")
    text = f"The data has {format_count(len(findings), 'finding')}."
    return Section("Validation", [text, *findings, link])


def _build_trial_table(history: TrainingHistory) -> Table:
    rows = [
        [
            trial.number,
            trial.recipe.candidate,
            trial.recipe.representation,
            f"{trial.metrics['brier']:.3f}" if trial.state == "finished" else trial.state,
        ]
        for trial in history.trials
    ]
    return Table(["Trial", "Candidate", "Representation", "Brier score"], rows)
