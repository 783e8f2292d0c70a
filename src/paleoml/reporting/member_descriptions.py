"""Describe an ensemble's members for the methods paragraph."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from paleoml.inference.card import ModelCard, PipelineConfig
from paleoml.modalities.backbones import (
    BACKBONES,
    INPUT_SUFFIX,
    TILES_SUFFIX,
    list_backbones,
)
from paleoml.modalities.protocols import ModalitySpec


class EstimatorDescription(NamedTuple):
    method: str
    library: str = "paleoml"
    """What implements the fit."""


SCIKIT_LEARN = "scikit-learn (Pedregosa et al. 2011)"
_TENSORFLOW = "TensorFlow"
_SELECTION = "a classifier after {} feature selection (Plyusnin et al. 2008)"
ESTIMATOR_DESCRIPTIONS = {
    "extra_trees": EstimatorDescription("extremely randomised trees (Geurts et al. 2006)"),
    "random_forest": EstimatorDescription("a random forest (Breiman 2001)"),
    "boosting": EstimatorDescription("gradient boosting (Friedman 2001)"),
    "discriminant": EstimatorDescription("regularised discriminant analysis (Friedman 1989)"),
    "kernel_discriminant": EstimatorDescription(
        "flexible discriminant analysis (Hastie et al. 1994) by kernel ridge regression"
    ),
    "svm": EstimatorDescription(
        "a radial support vector machine (Cortes and Vapnik 1995)", SCIKIT_LEARN
    ),
    "knn": EstimatorDescription("distance-weighted nearest neighbours"),
    "network": EstimatorDescription("a dense neural network"),
    "convolution": EstimatorDescription("a convolutional network", _TENSORFLOW),
    "lda": EstimatorDescription("linear discriminant analysis", SCIKIT_LEARN),
    "rank_search": EstimatorDescription(_SELECTION.format("ranked")),
    "best_first_search": EstimatorDescription(_SELECTION.format("best-first")),
    "restarted_search": EstimatorDescription(_SELECTION.format("restarted best-first")),
}
"""Any other built-in estimator is a paper's model, and is described by its name."""
_OVERSAMPLERS = {
    "random": "repetition",
    "smote": "SMOTE (Chawla et al. 2002)",
    "borderline": "the borderline variant of SMOTE (Chawla et al. 2002)",
}


def join_phrases(phrases: Iterable[str], separator: str = ", ") -> str:
    """Return `a, b and c`, without repeats."""
    *others, last = dict.fromkeys(phrases)
    conjunction = " and " if separator == ", " else f"{separator}and "
    return f"{separator.join(others)}{conjunction}{last}" if others else last


def describe_members(card: ModelCard, spec: ModalitySpec[Any]) -> str:
    """Return a phrase with each estimator, its total weight and its feature sets."""
    weights, feature_sets = defaultdict[str, float](float), defaultdict[str, list[str]](list)
    for member in card.members:
        recipe = member.recipe
        method = _describe_estimator(recipe).method
        weights[method] += member.weight
        names = [recipe.representation, *recipe.joined_representations]
        feature_sets[method] += [f"on {_describe_feature_set(name, spec)}" for name in names]
    return join_phrases(
        (
            f"{method} {join_phrases(feature_sets[method])}"
            + (f", with weight {weight:.2f}" if len(weights) > 1 else "")
            for method, weight in weights.items()
        ),
        "; ",
    )


def describe_preprocessing(card: ModelCard, spec: ModalitySpec[Any]) -> list[str]:
    """Return a sentence for each optional step that a member uses."""
    recipes = [member.recipe for member in card.members]
    sentences = []

    def add_sentence(predicate: str, count: int) -> None:
        subject = f"{count} of the {len(recipes)} members"
        if count == len(recipes):
            subject = "Every member" if count > 1 else "It"
        sentences.append(f"{subject} {predicate}.")

    if covariates := [recipe.covariates for recipe in recipes if recipe.covariates]:
        phrases = (_describe_feature_set(name, spec) for names in covariates for name in names)
        add_sentence(f"also used {join_phrases(phrases)}", len(covariates))
    if samplers := [_OVERSAMPLERS[r.oversampler] for r in recipes if r.oversampler != "none"]:
        methods = " or ".join(dict.fromkeys(samplers))
        add_sentence(
            f"oversampled any small classes of its training folds by {methods}", len(samplers)
        )
    return sentences


def describe_libraries(card: ModelCard) -> str:
    """Return a sentence that says what implements each estimator; "" if that is unknown."""
    names_by_library = defaultdict(list)
    for member in card.members:
        method, library = _describe_estimator(member.recipe)
        names_by_library[library].append(method.split(" (")[0].removeprefix("a "))
    if len(names_by_library) == 1 and "" not in names_by_library:
        return f"The implementation is that of {next(iter(names_by_library))}."
    clauses = [
        f"{library} implements the {join_phrases(names)}"
        for library, names in names_by_library.items()
        if library
    ]
    return f"Of these, {join_phrases(clauses, '; ')}." if clauses else ""


def _describe_estimator(recipe: PipelineConfig) -> EstimatorDescription:
    if recipe.definition:
        return EstimatorDescription(f"our own estimator {recipe.definition}", library="")
    fallback = EstimatorDescription(f"the estimator '{recipe.candidate}'", library="")
    return ESTIMATOR_DESCRIPTIONS.get(recipe.candidate, fallback)


def _describe_feature_set(name: str, spec: ModalitySpec[Any]) -> str:
    if not (backbones := list_backbones([name.removesuffix(INPUT_SUFFIX)])):
        return spec.get_feature_set(name).description or f"the feature set '{name}'"
    networks = join_phrases(map(_describe_backbone, backbones))
    if name.endswith(INPUT_SUFFIX):
        return f"the images, starting from the pretrained {networks}"
    tiles = " of tiles" if name.endswith(TILES_SUFFIX) else ""
    return f"embeddings{tiles} from the frozen, pretrained {networks}"


def _describe_backbone(name: str) -> str:
    source, revision = BACKBONES[name].source, BACKBONES[name].revision
    details = [f"revision {revision[:7]}"] if revision else []
    details += ["Oquab et al. 2023"] if name.startswith("dinov2") else []
    details += ["quantized to 8 bits"] if BACKBONES[name].quantized_from else []
    return f"{source} ({'; '.join(details)})" if details else source
