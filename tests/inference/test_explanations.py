from pathlib import Path

import numpy as np
import pytest

import paleoml
from paleoml.datasets.sample_tables import load_sample_table
from paleoml.inference.bundle import Bundle
from paleoml.inference.explanations import explain_sample
from tests.tables import generate_teeth

PHOTO_DIRECTORY = Path(__file__).parents[1] / "formats" / "1" / "photo"


def explain_first_sample(bundle_directory, source, **options):
    bundle = Bundle(bundle_directory)
    samples = bundle.modality.read_samples(load_sample_table(bundle.modality.spec, source))
    return explain_sample(bundle, samples.select(np.array([0])), neighbor_count=3, **options)


def test_table_explanation_agrees_with_similar_and_predict(bundle):
    frame = generate_teeth(seed=1).dropna().head(1)
    frame.to_csv("find.csv", index=False)
    explanation = explain_first_sample(bundle, Path("find.csv"))
    assert explanation.thumbnail is None

    expected = paleoml.similar(bundle, frame, k=3)
    actual = [(n.id, n.label, round(n.distance, 5), n.thumbnail) for n in explanation.neighbors]
    assert actual == [(*row, None) for row in expected[["match", "class", "distance"]].values]

    prediction = paleoml.predict(bundle, frame).iloc[0]
    perturbed = paleoml.predict(bundle, frame.assign(DC=np.nan)).iloc[0]
    expected_drop = prediction.probability - perturbed[f"p_{prediction.prediction}"]
    assert abs(expected_drop) > 1e-4
    assert explanation.occlusion.get_drops_by_name()["DC"] == pytest.approx(expected_drop, abs=1e-6)


def test_photo_explanation_has_thumbnails_and_a_heatmap():
    explanation = explain_first_sample(PHOTO_DIRECTORY / "bundle", PHOTO_DIRECTORY / "finds")
    assert [n.thumbnail.shape for n in explanation.neighbors] == [explanation.thumbnail.shape] * 3
    assert np.ptp(explanation.occlusion.compute_heatmap()) > 0


def test_neighbors_and_occlusion_are_optional():
    paleoml.export(PHOTO_DIRECTORY / "bundle", "exported", examples=False)
    explanation = explain_first_sample(
        Path("exported"), PHOTO_DIRECTORY / "finds", include_occlusion=False
    )
    assert (explanation.neighbors, explanation.occlusion) == ([], None)
