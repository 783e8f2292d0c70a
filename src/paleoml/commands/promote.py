"""Move the `production` alias to a version that passes the promotion checks, or roll it back."""

import logging
from collections.abc import Sequence
from typing import Any

from paleoml.exceptions import InputError, PaleomlError, RegistryError
from paleoml.inference.card import CARD_FILENAME
from paleoml.inference.comparison import Comparison
from paleoml.pipeline.applied_experiments import follow_applied_experiment
from paleoml.pipeline.outputs import StudyPaths
from paleoml.tracking.promotion_log import MAX_REASON_LENGTH
from paleoml.tracking.references import CANDIDATE, PRODUCTION, Reference
from paleoml.tracking.registry import ModelVersion, Registry, open_registry
from paleoml.utils.files import hash_file

log = logging.getLogger(__name__)


class PromotionResult(str):
    """The `NAME/version` that is in production, with its comparison with the one it replaced."""

    comparison: Comparison | None = None

    def __repr__(self) -> str:
        return super().__repr__() + (f": {self.comparison}" if self.comparison else "")


def promote_model(
    model: str,
    version_number: int | None = None,
    force: bool = False,
    reason: str = "",
    candidates: Sequence[Any] = (),
) -> PromotionResult:
    """Promote `version_number`, or the version that `model` names; by default the candidate."""
    _check_reason(reason)
    reference = Reference.parse(model)
    if version_number is not None and not reference.is_bare_name:
        raise InputError(f"{model} names a version already, so omit --version {version_number}.")
    uses_candidate = reference.is_bare_name and version_number is None
    if reference.is_bare_name:
        model += f"@{CANDIDATE}" if uses_candidate else f"/{version_number}"
    follow_applied_experiment(Reference.parse(model))
    with open_registry(reference.name) as registry:
        version = registry.find_version(model)
        if uses_candidate:
            _warn_if_unapplied(registry, version)
        result = PromotionResult(version)
        # Repeat the comparison if another process moves `production` during it.
        while (production := registry.find_by_alias(version.name, PRODUCTION)) != version:
            comparison, blockers = _assess_version(registry, version, production, candidates)
            if blockers and not force:
                raise RegistryError(
                    f"{version} was not promoted. {' '.join(blockers)} "
                    "--force promotes it anyway, and is recorded."
                )
            if blockers:
                log.warning("Forced, over this: %s", " ".join(blockers))
            overridden_blockers = blockers or (["There was no objection."] if force else [])
            if registry.promote_version(
                version, production, overridden_blockers, reason=reason, comparison=comparison
            ):
                result.comparison = comparison
                return result
        log.info("%s was in production already.", version)
        return result


def rollback_model(name: str, reason: str = "") -> ModelVersion:
    _check_reason(reason)
    if not (reference := Reference.parse(name)).is_bare_name:
        raise InputError(
            f"rollback takes a model's name, such as {reference.name}, and undoes its last "
            f"promotion. To put {name} into production, use `paleoml promote {name}`."
        )
    with open_registry(name) as registry:
        return registry.undo_promotion(name, reason)


def _check_reason(reason: str) -> None:
    if len(reason) > MAX_REASON_LENGTH:
        raise InputError(
            f"The reason has {len(reason):,} characters; the maximum is {MAX_REASON_LENGTH:,}."
        )


def _warn_if_unapplied(registry: Registry, candidate: ModelVersion) -> None:
    card_path = StudyPaths.for_study(candidate.name).bundle / CARD_FILENAME
    if card_path.is_file():
        version = registry.find_by_card(candidate.name, hash_file(card_path))
        if version and version.is_unapplied:
            message = (
                "The candidate is %s. The workspace holds %s, from the unapplied experiment %s: "
                "to use it, run `dvc exp apply` or promote it by number."
            )
            log.warning(message, candidate, version, version.experiment)


def _assess_version(
    registry: Registry,
    version: ModelVersion,
    production: ModelVersion | None,
    candidates: Sequence[Any],
) -> tuple[Comparison | None, list[str]]:
    """Return the comparison with `production`, if there is one, and what blocks the promotion."""
    from paleoml.commands.comparison import compare_versions
    from paleoml.inference.bundle import Bundle

    # A damaged bundle raises `BundleError` here, which `force` does not override.
    card = Bundle(registry.fetch_bundle(version)).card
    comparison, blockers = None, []
    if not card.data.validated:
        codes = dict.fromkeys(f.code for f in card.findings if f.severity == "error")
        blockers.append(f"Its data failed validation ({', '.join(codes)}).")
    if not card.beats_majority_class:
        blockers.append(
            f"Its {card.metric.replace('_', ' ')}, {card.scores.describe(card.metric)}, does not "
            f"beat the majority class's {getattr(card.comparisons['majority'], card.metric):.1%}."
        )
    if production:
        try:
            comparison = compare_versions(registry, version, production, candidates)
        except PaleomlError as error:
            blockers.append(f"It cannot be compared with {production}, in production: {error}")
        else:
            if comparison.verdict == "worse":
                blockers.append(f"Compared with {production}, in production: {comparison}")
    return comparison, blockers
