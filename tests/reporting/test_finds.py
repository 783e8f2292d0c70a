"""The page of `predict --report`."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import paleoml
from paleoml.datasets.sample_tables import load_sample_table
from paleoml.exceptions import InputError
from paleoml.inference.bundle import Bundle
from paleoml.inference.identification import (
    IdentifyOptions,
    InputBatch,
    UnreadableInput,
    identify_samples,
)
from paleoml.reporting import find_evidence, finds
from paleoml.reporting.find_plots import build_morphospace_plots
from paleoml.reporting.morphospace import fit_morphospace
from paleoml.tabular.raw_table import RawTable
from tests.tables import generate_teeth

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "formats" / "1"
MARKUP = "<img src=x onerror=alert(1)> & {{ 1 }}"
FINDS = generate_teeth(seed=1).dropna().iloc[::30].head(4).reset_index(drop=True)


def write_report(directory, table=None, *, unreadable_inputs=(), **options):
    bundle, table = Bundle(directory), table or RawTable.from_frame(FINDS)
    inputs = [*unreadable_inputs, InputBatch(table, bundle.modality.read_samples(table))]
    identifications = identify_samples(bundle, inputs, IdentifyOptions(**options))
    return finds.write_finds_report(bundle, inputs, identifications, Path("report")).absolute()


def test_page_agrees_with_predict_and_similar_and_fits_a_phone(bundle, page):
    frame = FINDS.assign(tooth=[MARKUP, "b", "c", "d"], site=MARKUP, jaw="left")
    path = write_report(
        bundle,
        RawTable.from_frame(frame),
        unreadable_inputs=[UnreadableInput("broken.csv", "it is empty")],
        keep=["site"],
        group="jaw",
        classes=sorted(set(FINDS.taxon)),
    )
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(path.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert (page.external_requests, page.locator("img, script").count()) == ([], 0)
    assert re.search(r"broken.csv.*unreadable.*it is empty", page.inner_text("#answers"), re.S)
    assert Bundle(bundle).card.scores.describe("accuracy") in page.inner_text("body")

    predictions, neighbors = paleoml.predict(bundle, frame), paleoml.similar(bundle, frame)
    articles = page.locator("article").all_inner_texts()
    for text, row in zip(articles, predictions.itertuples(), strict=True):
        assert re.search(f"From shape alone\\s+{row.prediction} .*{row.verdict}", text)
        expected_texts = [row.id, row.parent, MARKUP, "Pooled", "points"]
        expected_texts += neighbors[neighbors.id == row.id].match.tolist()
        assert [expected for expected in expected_texts if expected not in text] == []


def test_training_sample_is_plotted_on_its_own_point(bundle):
    model, frame = Bundle(bundle), generate_teeth().dropna().iloc[::40]
    samples = model.modality.read_samples(RawTable.from_frame(frame))
    for plot in build_morphospace_plots(model, model.examples, samples):
        for taxon, point in zip(frame.taxon, plot.find_points, strict=True):
            assert np.abs(np.subtract(plot.points_by_class[taxon], point)).sum(axis=1).min() <= 1


def test_morphospace_agrees_with_scikit_learn_and_imputes():
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 3
    features = rng.normal(size=(300, 8)) + np.eye(8)[labels] * [9, 4, 0, 0, 0, 0, 0, 0]
    features[:, 7] = features[:, 0] + rng.normal(size=300)
    morphospace = fit_morphospace(features, labels)
    for projection, estimator in (
        (morphospace.pca, PCA(2)),
        (morphospace.lda, LinearDiscriminantAnalysis()),
    ):
        points = morphospace.project_features(features, projection)
        correlations = np.corrcoef(points.T, estimator.fit_transform(features, labels).T)
        assert np.abs(np.diag(correlations, 2)).min() > 0.99
    complete = morphospace.project_features(features, morphospace.pca)[:, 0]
    features[:, 0] = np.nan
    imputed = morphospace.project_features(features, morphospace.pca)[:, 0]
    assert np.std(imputed - complete) < 0.2 * np.std(complete)


@pytest.mark.parametrize("shape", [(4, 1), (4, 200), (40, 3)])
@pytest.mark.parametrize("scale", [0, 1])
def test_morphospace_of_degenerate_data_is_finite(shape, scale):
    features = scale * np.random.default_rng(0).normal(size=shape)
    morphospace = fit_morphospace(features, np.arange(len(features)) % 2)
    for projection in (morphospace.pca, morphospace.lda):
        assert np.isfinite(morphospace.project_features(features, projection)).all()


def test_limits_are_kept_and_stated(bundle, monkeypatch):
    monkeypatch.setattr(finds, "MAX_LISTED_COUNT", 3)
    monkeypatch.setattr(finds, "MAX_EXPLAINED_COUNT", 2)
    monkeypatch.setattr(find_evidence, "OCCLUSION_TIMEOUT_SECONDS", 0)
    text = write_report(bundle).read_text("utf-8")
    assert [tooth in text for tooth in FINDS.tooth] == [True, True, True, False]
    assert (text.count("<article"), text.count("Not computed")) == (2, 2)
    assert "the first 3 finds" in text
    assert "the first 2 readable finds" in text


@pytest.mark.parametrize("options", [{"by": "taxon"}, {"assemblage": True}])
def test_summary_is_shown_beside_the_finds(bundle, options):
    text = write_report(bundle, **options).read_text("utf-8")
    assert ("<th>samples</th>" in text, text.count("<article")) == (True, len(FINDS))


def test_exported_bundle_without_examples_keeps_its_heatmaps():
    paleoml.export(FORMAT_1_DIRECTORY / "silhouette" / "bundle", "exported", examples=False)
    spec = Bundle(Path("exported")).modality.spec
    table = load_sample_table(spec, FORMAT_1_DIRECTORY / "silhouette" / "finds")
    text = write_report(Path("exported"), table).read_text("utf-8")
    assert "exported without its training examples" in text
    assert (text.count('alt="Heatmap"'), "Nearest reference" in text) == (len(table), False)


def test_page_replaces_only_an_earlier_finds_report(bundle, trained_workspace):
    path = write_report(bundle)
    assert path.read_bytes() == write_report(bundle).read_bytes()
    study_page = (trained_workspace / "artifacts/teeth/report/index.html").read_bytes()
    for content in (b"<p>my notes</p>", study_page):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not overwritten"):
            write_report(bundle)
        assert path.read_bytes() == content
