"""The `landmarks` modality: configurations of points in 2D or 3D."""

from dataclasses import replace
from functools import partial

import numpy as np

from paleoml.config.settings import Settings
from paleoml.data.rules import RuleSet
from paleoml.data.sample_file import encode_file_row
from paleoml.data.samples import SampleBatch
from paleoml.modalities.backbones import BackboneProvider
from paleoml.modalities.coordinates import reading
from paleoml.modalities.file_features import FILE_MODALITY_DISTRIBUTIONS
from paleoml.modalities.landmarks import duplicates, explanation, features, quality_rules
from paleoml.modalities.landmarks.decoding import DECODER
from paleoml.modalities.landmarks.samples import build_example_points, collect_points, read_samples
from paleoml.modalities.landmarks.shape_model import ShapeModel
from paleoml.modalities.landmarks.state import LandmarkState, fit_state
from paleoml.modalities.protocols import InputSchema, Modality, ModalitySpec, SamplePerturber
from paleoml.tabular.raw_table import CONTENT_COLUMN, FILE_COLUMN, RawTable
from paleoml.utils.arrays import FloatArray, IntArray


def build_modality(state: LandmarkState, backbones: BackboneProvider) -> Modality:
    model, spec = state.shape_model, replace(SPEC, feature_sets=features.list_feature_sets(state))
    extract_features = partial(features.extract_features, state)

    def extract_comparable_features(samples: SampleBatch) -> FloatArray:
        values = extract_features(samples, spec.get_feature_set_for("similarity").name)
        return values if model else values / (values.std(axis=0) + 1e-6)

    def find_duplicate_pairs(samples: SampleBatch) -> IntArray:
        image_names = [sample.image_name for sample in samples.content]
        return duplicates.find_duplicate_pairs(extract_comparable_features(samples), image_names)

    def build_quality_rules(table: RawTable, labels: IntArray, settings: Settings) -> RuleSet:
        samples = read_samples(state, table)
        poses = extract_features(samples, features.POSE_SET.name)
        shape_features = extract_comparable_features(samples)
        rule_set = quality_rules.build_quality_rules(samples, labels, shape_features, poses)
        return rule_set + quality_rules.build_id_rules(table)

    def refit(samples: SampleBatch) -> Modality:
        assert model
        fold_model = ShapeModel.fit(collect_points(samples), model.sliders, model.reference)
        return build_modality(state.model_copy(update={"shape_model": fold_model}), backbones)

    return Modality(
        spec=spec,
        state=state,
        input_schema=InputSchema(
            description=_describe_input(state),
            columns={FILE_COLUMN: True, CONTENT_COLUMN: True},
            example_row=encode_file_row("example.tps", _encode_example(state)),
        ),
        preprocessing_description=_describe_preprocessing(state),
        read_samples=partial(read_samples, state),
        extract_features=extract_features,
        find_duplicate_pairs=find_duplicate_pairs,
        build_quality_rules=build_quality_rules,
        render_samples=partial(explanation.render_samples, model),
        render_mean_shapes=(
            partial(explanation.render_mean_shapes, model, state.scheme.list_point_labels())
            if model
            else None
        ),
        perturber=SamplePerturber(
            "takes the mean shape" if model else "is smoothed",
            partial(explanation.perturb_sample, model),
        ),
        refit=refit if model else None,
    )


def _describe_input(state: LandmarkState) -> str:
    model, dimension = state.shape_model, state.scheme.dimension
    subject = (
        f"{len(model.consensus):,} {dimension}D landmarks" if model else f"{dimension}D points"
    )
    sliders = f" ({len(model.sliders):,} sliding)" if model and model.sliders else ""
    properties = "shape and size" if state.size_range else "shape"
    return f"the {properties} of {subject}{sliders}, whatever their position, orientation and side"


def _describe_preprocessing(state: LandmarkState) -> str:
    if (model := state.shape_model) is None:
        return "The points did not correspond between samples, and were not superimposed."
    sliding = " Semilandmarks slid to minimise bending energy (Bookstein 1997)."
    return (
        "Landmarks were superimposed by generalised Procrustes analysis (Rohlf and Slice 1990), "
        "allowing reflection, on a consensus of the training folds; any missing ones were "
        f"estimated by probabilistic PCA.{sliding if model.sliders else ''}"
    )


def _encode_example(state: LandmarkState) -> bytes:
    """Return a TPS file of the example points."""
    scheme, points = state.scheme, build_example_points(state)
    padded = np.full((scheme.total_point_count, scheme.dimension), np.nan)
    padded[np.delete(np.arange(len(padded)), scheme.unused_indices)] = points
    counts = [scheme.point_count, *scheme.curve_point_counts]
    blocks = [
        "".join(" ".join(f"{value:.7g}" for value in point) + "\n" for point in block)
        for block in np.split(padded, np.cumsum(counts)[:-1])
    ]
    curves = [f"POINTS={n}\n{block}" for n, block in zip(counts[1:], blocks[1:], strict=True)]
    keyword = "LM3" if scheme.dimension == 3 else "LM"
    curve_header = f"CURVES={len(curves)}\n" if curves else ""
    return f"{keyword}={counts[0]}\n{blocks[0]}{curve_header}{''.join(curves)}SCALE=1\n".encode()


SPEC = ModalitySpec(
    name="landmarks",
    suffixes=reading.SUFFIXES,
    feature_sets=(features.POSE_SET,),  # the others depend on the state
    state_type=LandmarkState,
    fit_state=fit_state,
    build_modality=build_modality,
    file_decoder=DECODER,
    requirements=(*FILE_MODALITY_DISTRIBUTIONS, "pillow"),
)
