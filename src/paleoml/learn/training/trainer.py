"""Train a bundle from a data set: search, cross-fit, score, export. See docs/evaluation.md."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from paleoml.config.settings import TrainSettings
from paleoml.data.findings import Finding
from paleoml.data.samples import Verdict
from paleoml.datasets.dataset import Dataset
from paleoml.execution.parallel import use_local_backend
from paleoml.inference.bundle import Bundle
from paleoml.inference.card import ModelCard, Provenance, Scores, SetScores
from paleoml.inference.explanations import compute_global_importance
from paleoml.inference.history import TrainingHistory
from paleoml.inference.prediction_sets import list_set_members
from paleoml.learn.training.baselines import (
    predict_with_fold_ensembles,
    score_held_out_sources,
    score_members,
    score_shortcut,
)
from paleoml.learn.training.callbacks import ProgressBarCallback, TrainingCallback, TrainingContext
from paleoml.learn.training.context_fitting import add_context_model
from paleoml.learn.training.cross_fitting import CrossFitResult, SelectivePredictions, cross_fit
from paleoml.learn.training.cross_validation import CrossValidation
from paleoml.learn.training.data_summary import summarize_data
from paleoml.learn.training.default_backbone import resolve_backbones
from paleoml.learn.training.diagnosis import diagnose_model
from paleoml.learn.training.ensemble import find_single_group_classes
from paleoml.learn.training.export import check_onnx_converters, export_bundle
from paleoml.learn.training.label_quality import compute_label_quality
from paleoml.learn.training.metrics import (
    compute_majority_scores,
    compute_novelty_rates,
    compute_reliability,
    compute_scores,
    compute_set_scores,
)
from paleoml.learn.training.pooling_fitting import fit_pooling
from paleoml.learn.training.recovery import retry_without_failed_trials
from paleoml.learn.training.search import (
    TrialResult,
    list_trial_failures,
    run_search,
    select_complete_trials,
)
from paleoml.learn.training.search_space import limit_trial_count, select_estimator_specs
from paleoml.learn.training.splitting import assign_folds
from paleoml.learn.training.subsampled_search import draw_subsample, reevaluate_best_trials
from paleoml.utils.arrays import IntArray

_RECORDED_DISTRIBUTIONS = (
    "paleoml",
    "imbalanced-learn",
    "numpy",
    "onnx",
    "onnxruntime",
    "optuna",
    "scikit-learn",
    "scipy",
)


def train_bundle(
    name: str,
    dataset: Dataset,
    settings: TrainSettings,
    findings: Sequence[Finding],
    output_directory: Path,
    *,
    callbacks: Sequence[TrainingCallback] = (),
) -> TrainingHistory:
    """Write the bundle to `output_directory`. `findings` are those of the earlier stages."""
    settings = resolve_backbones(settings, dataset.modality.spec)
    specs, skip_findings = select_estimator_specs(settings, dataset)
    check_onnx_converters(specs, settings)
    settings = limit_trial_count(settings, specs, dataset)
    folds = assign_folds(dataset.labels, dataset.groups, settings.folds, settings.seed)
    cross_validation = CrossValidation(dataset, folds, settings)
    subsample = draw_subsample(cross_validation)
    context = TrainingContext(
        model_name=name,
        dataset=dataset,
        settings=cross_validation.settings,
        fold_count=len(cross_validation.fold_numbers),
    )
    callbacks = (ProgressBarCallback(), *callbacks)
    try:
        for callback in callbacks:
            callback.on_training_start(context)
        trials = run_search(subsample or cross_validation, specs, callbacks)
        if subsample:
            labels, groups = subsample.dataset.labels, subsample.dataset.groups
            del subsample  # it holds its features and splits
            reevaluate_best_trials(trials, labels, groups, cross_validation)

        def build_bundle() -> TrainingHistory:
            all_findings = [*findings, *skip_findings, *list_trial_failures(trials)]
            return build_bundle_from_trials(
                name, trials, cross_validation, all_findings, output_directory
            )

        history = retry_without_failed_trials(build_bundle, trials)
    except BaseException as error:
        for callback in callbacks:
            callback.on_training_error(error)
        raise
    card = ModelCard.load(output_directory)
    for callback in callbacks:
        callback.on_training_end(card, history)
    return history


def build_bundle_from_trials(
    name: str,
    trials: Sequence[TrialResult],
    cross_validation: CrossValidation,
    findings: Sequence[Finding],
    output_directory: Path,
) -> TrainingHistory:
    """Select an ensemble from the complete `trials`, score that selection, and export it."""
    dataset, settings = cross_validation.dataset, cross_validation.settings
    labels, groups = dataset.labels, dataset.groups
    majority_scores = compute_majority_scores(labels, groups, len(dataset.classes))
    complete_trials = select_complete_trials(trials)
    result = cross_fit(complete_trials, cross_validation)
    # The interval over few groups is so wide that it would discard a useful search.
    sample_scores = compute_scores(result.probabilities[0], labels, np.arange(len(labels)))
    is_fallback = not sample_scores.is_significantly_above(majority_scores, settings.metric)
    if is_fallback:
        # A search on noise favors heavily regularized models. The first trial is untuned, so its
        # score on random folds still shows whether a model can overfit the groups.
        result = cross_fit(complete_trials[:1], cross_validation)
    scores = compute_scores(result.probabilities[0], labels, groups)
    result = _drop_unreliable_thresholds(result, settings.confidence)

    parent, untested_classes = result.parent_predictions, find_single_group_classes(labels, groups)
    card = ModelCard(
        name=name,
        kind=dataset.modality_name,
        classes=dataset.classes,
        parents=dataset.parents,
        inputs=dataset.inputs,
        data=_build_provenance(dataset, cross_validation.folds, findings),
        training=settings,
        adaptive=bool(settings.adaptive),
        refit=settings.refit,
        scores=scores,
        comparisons={
            "majority": majority_scores,
            **_score_comparisons(result, cross_validation, scores),
        },
        confident=compute_reliability(
            result.class_predictions.is_confident, result.class_predictions.is_correct, groups
        ),
        parent_answers=compute_reliability(parent.is_confident, parent.is_correct, groups)
        if parent
        else None,
        sets=_score_sets(result.class_predictions, groups),
        parent_sets=_score_sets(parent, groups) if parent else None,
        novelty=compute_novelty_rates(
            result.is_unfamiliar,
            result.left_out_verdicts,
            labels,
            groups,
            ~np.isin(labels, untested_classes),
        ),
        untested=[dataset.classes[label] for label in untested_classes],
        findings=[],
        members=result.ensemble.members,
        calibration=result.ensemble.calibration,
        thresholds=result.thresholds,
        new_class_features=result.new_class_features,
        examples=len(labels),
        versions={distribution: version(distribution) for distribution in _RECORDED_DISTRIBUTIONS},
    )
    card = card.model_copy(update={"findings": [*diagnose_model(card), *findings]})
    probabilities = result.probabilities[0]
    card = card.model_copy(update={"pooling": fit_pooling(dataset, probabilities)})
    if dataset.settings.context:
        card = add_context_model(card, dataset, cross_validation.folds, probabilities)
    export_difference = export_bundle(card, dataset, probabilities, output_directory)
    with use_local_backend():
        bundle = Bundle(output_directory)
        importance = compute_global_importance(bundle, dataset, probabilities)
    return TrainingHistory(
        trials=[trial.build_record(labels) for trial in trials],
        folds=cross_validation.folds.tolist(),
        labels=labels.tolist(),
        predicted=probabilities.argmax(axis=1).tolist(),
        probability=probabilities.max(axis=1).round(6).tolist(),
        prediction_sets=list_set_members(result.class_predictions.sets, probabilities),
        label_quality=compute_label_quality(probabilities, labels, groups).round(6).tolist(),
        data=summarize_data(dataset, card),
        is_fallback=is_fallback,
        export_difference=export_difference,
        importance=importance,
        card_sha256=bundle.card_sha256,
    )


def _drop_unreliable_thresholds(result: CrossFitResult, min_accuracy: float) -> CrossFitResult:
    """Set a threshold to None if its held-out confident predictions missed `min_accuracy`."""

    def is_unreliable(predictions: SelectivePredictions | None) -> bool:
        if predictions is None or not predictions.is_confident.any():
            return True
        return bool(predictions.is_correct[predictions.is_confident].mean() < min_accuracy)

    levels = {"confident": result.class_predictions, "parent": result.parent_predictions}
    updates = {name: None for name, predictions in levels.items() if is_unreliable(predictions)}
    if "confident" in updates:
        verdicts = np.maximum(result.left_out_verdicts, Verdict.AMBIGUOUS)
        result = replace(result, left_out_verdicts=verdicts)
    return replace(result, thresholds=result.thresholds.model_copy(update=updates))


def _score_sets(predictions: SelectivePredictions, groups: IntArray) -> SetScores | None:
    labels = predictions.labels
    is_testable = ~np.isin(labels, find_single_group_classes(labels, groups))
    return compute_set_scores(predictions.sets, labels, groups, is_testable)


def _score_comparisons(
    result: CrossFitResult, cross_validation: CrossValidation, primary_scores: Scores
) -> dict[str, Scores]:
    dataset, settings = cross_validation.dataset, cross_validation.settings
    labels, groups, folds = dataset.labels, dataset.groups, cross_validation.folds
    shortcut = score_shortcut(dataset, folds, settings)
    scores = {
        "random_folds": primary_scores,
        "shortcut": shortcut,
        "shortcut_random_folds": shortcut,
    }
    if not np.array_equal(groups, dataset.duplicate_ids):
        members = result.ensemble.members
        random_folds = assign_folds(labels, dataset.duplicate_ids, settings.folds, settings.seed)
        scores["random_folds"] = score_members(members, dataset, random_folds, settings)
        scores["shortcut_random_folds"] = score_shortcut(dataset, random_folds, settings)
    scores |= score_held_out_sources(result.ensemble.members, dataset, settings)
    ablation_outputs = zip(cross_validation.ablations, result.probabilities[1:], strict=True)
    for name, probabilities in ablation_outputs:
        scores[name] = compute_scores(probabilities, labels, groups)
    for name, state in ((a.name, a.state) for a in dataset.list_ablations() if a.state):
        ablated_dataset = dataset.with_state(state)
        probabilities = predict_with_fold_ensembles(
            result.fold_ensembles, ablated_dataset, folds, settings
        )
        scores[name] = compute_scores(probabilities, labels, groups)
        scores[f"{name}_shortcut"] = score_shortcut(ablated_dataset, folds, settings)
    return scores


def _build_provenance(dataset: Dataset, folds: IntArray, findings: Sequence[Finding]) -> Provenance:
    return Provenance(
        sha256=dataset.sha256,
        folds_sha256=hashlib.sha256(folds.astype(np.uint8).tobytes()).hexdigest(),
        samples=len(folds),
        groups=dataset.groups.max() + 1,
        validated=all(finding.severity != "error" for finding in findings),
        **dataset.settings.model_dump(
            include={"label", "group", "citation", "licence", "synthetic"}
        ),
    )
