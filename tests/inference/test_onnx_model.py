"""`model.onnx` alone gives the probabilities of `predict`."""

import json
import shutil
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from onnx.reference import ReferenceEvaluator
from PIL import Image

import paleoml
from paleoml.config.settings import Params, PrepareSettings
from paleoml.exceptions import BundleError, InputError
from paleoml.execution.parallel import use_workers
from paleoml.inference import onnx_model
from paleoml.inference.bundle import Bundle
from paleoml.inference.card import Calibration, EnsembleMember, ModelCard, PipelineConfig
from paleoml.inference.gaussians import TiedGaussians
from paleoml.inference.onnx_imputation import trace_imputation
from paleoml.inference.onnx_model import build_onnx_model
from paleoml.learn.training.export import export_bundle
from paleoml.modalities.registry import create_backbone_provider
from paleoml.pipeline.prepare import read_dataset
from paleoml.utils.files import hash_file
from paleoml.utils.onnx_builder import ModelBuilder, declare_tensor
from paleoml.utils.onnx_tracing import Tracer
from tests.drawings import save_image, save_tracks
from tests.inference.onnx_runtimes import run_in_node, run_in_python
from tests.photos import generate_mark, save_marks
from tests.tables import build_table_dataset, generate_teeth, predict_frame

ROOT = Path(__file__).parents[2]
FORMAT_1 = ROOT / "tests" / "formats" / "1"
TOLERANCE = 1e-6
"""Far below the promised 1e-4, and below what one tree's other branch would change."""
PYTHON, PYTHON_AND_NODE = [run_in_python], [run_in_python, run_in_node]
PARAMETERS = {"random_forest": {"n_estimators": 20}}
FORMULAS = {
    "ratio": "ch / CBL",
    "period": "5 / DC",
    "angle": "degrees(acos((CBL**2 + AL**2 - CH**2) / (2 * CBL * AL)))",
    "mixed": "-log(`CBW`) + sqrt(offset + 3) ** 1.5",
}
STUB_BACKBONE = """
<ir_version: 8, opset_import: ["" : 15]>
stub (float[N, {size}, {size}, 3] images) => (float[N, 48] embeddings) {{
    planes = Transpose<perm = [0, 3, 1, 2]>(images)
    sines = Sin(planes)
    cells = AveragePool<kernel_shape = [{cell}, {cell}], strides = [{cell}, {cell}]>(sines)
    embeddings = Flatten(cells)
}}"""
"""The sine makes a difference of one level in any pixel visible in the embedding."""
FOREIGN_MEMBER = """
<ir_version: 8, opset_import: ["" : {opset}, "ai.onnx.ml" : 1, "local" : 1]>
member (double[N, 7] features) => (float[N, 6] probabilities)
<int64[1] start = {{0}}, int64[1] stop = {{6}}, int64[1] axis = {{1}}, bool condition = {{1}}> {{
    single = Cast<to = 1>(features)
    scaled = ai.onnx.ml.Scaler<offset = [1.0], scale = [0.5]>(single)
    scores = If(condition) <
        then_branch = kept () => (float[N, 6] first) {{ first = Slice(scaled, start, stop, axis) }},
        else_branch = other () => (float[N, 6] last) {{ last = Slice(single, start, stop, axis) }}
    >
    probabilities = local.Normalize(scores)
}}
<domain: "local", opset_import: ["" : {opset}]>
Normalize (x) => (y) {{ y = Softmax(x) }}"""


def fit_bundle(directory, dataset, members):
    """Fit the (candidate, feature set) `members` without a search, and export them."""
    class_count = len(dataset.classes)
    weights = np.arange(1, len(members) + 1) / sum(range(len(members) + 1))
    fields = {
        "kind": dataset.modality_name,
        "classes": dataset.classes,
        "parents": {},
        "inputs": dataset.inputs,
        "calibration": Calibration(temperature=0.8, doubt=np.linspace(0, 0.2, class_count)),
        "members": [
            EnsembleMember(
                recipe=PipelineConfig(
                    candidate=name,
                    representation=features,
                    parameters=PARAMETERS.get(name, {}),
                    components=4 if dataset.modality.spec.file_decoder else 0,
                ),
                trial=index,
                weight=weights[index],
                temperature=0.7 + 0.2 * index,
            )
            for index, (name, features) in enumerate(members)
        ],
    }
    card = ModelCard.load(FORMAT_1 / "table" / "bundle").model_copy(update=fields)
    (directory / "bundle").mkdir()
    with use_workers(1):
        posteriors = np.eye(class_count)[dataset.labels]
        export_bundle(card, dataset, posteriors, directory / "bundle")
    paleoml.export(directory / "bundle", directory / "exported")
    return directory / "exported"


def fit_image_bundle(directory, kind, members):
    with pytest.MonkeyPatch.context() as monkeypatch, use_workers(1):
        monkeypatch.setenv("PALEOML_CACHE", str(directory / "cache"))
        dataset = read_dataset(PrepareSettings(data=directory / "data", kind=kind))
        backbones = create_backbone_provider(dataset.modality.spec)
        size = backbones.get_image_size("dinov2")
        text = STUB_BACKBONE.format(size=size, cell=size // 4)
        backbones.get_path("dinov2").parent.mkdir(parents=True)
        onnx.save(onnx.parser.parse_model(text), backbones.get_path("dinov2"))
        return fit_bundle(directory, dataset, members)


def read_metadata(directory):
    model = onnx.load(directory / "model.onnx")
    return {entry.key: json.loads(entry.value) for entry in model.metadata_props}


def assert_equals_predict(directory, source, sheet=None, runtimes=PYTHON_AND_NODE):
    """Return the model's inputs."""
    expected = paleoml.predict(directory, source, sheet=sheet, workers=1).filter(regex="^p_")
    inputs = paleoml.compute_onnx_inputs(directory, source, sheet=sheet)
    for run_model in runtimes:
        actual = run_model(directory / "model.onnx", inputs)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE)
    return inputs


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Synthetic teeth with gaps, absent denticles, a signed variable and a missing-value code."""
    frame, rng = generate_teeth(), np.random.default_rng(0)
    frame["offset"] = rng.normal(0, 1, len(frame)).round(1)
    frame.loc[::15, "offset"] = 99
    features = ["CBL", "CBW", "CH", "AL", "DC", "offset"]
    dataset = build_table_dataset(frame, label="taxon", features=features, derived=FORMULAS)
    members = [("random_forest", "raw"), ("random_forest", "log"), ("knn", "raw"), ("svm", "log")]
    directory = fit_bundle(tmp_path_factory.mktemp("table"), dataset, members)
    return SimpleNamespace(
        directory=directory,
        bundle=Bundle(directory),
        session=onnxruntime.InferenceSession(directory / "model.onnx"),
        variables=features,
        values=dataset.samples.content[:, : len(features)],
    )


@pytest.fixture(scope="module")
def real_teeth(mirror, tmp_path_factory):
    with chdir(ROOT):
        study = Params.load().studies["theropod-genus"]
    data = mirror / "theropod-teeth" / "crown-measurements.xlsx"
    dataset = read_dataset(PrepareSettings(**study.prepare | {"data": data}))
    members = [("random_forest", "log"), ("random_forest", "raw"), ("discriminant", "log")]
    return fit_bundle(tmp_path_factory.mktemp("teeth"), dataset, members)


@pytest.fixture(scope="module")
def silhouettes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("silhouettes")
    save_tracks(directory / "data", count_per_class=4, seed=0)
    members = [("discriminant", name) for name in ("edges", "proportions", "dinov2")]
    return fit_image_bundle(directory, "silhouette", [*members, ("random_forest", "pixels")])


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("photos")
    save_marks(directory / "data", count_per_class=3)
    return fit_image_bundle(directory, "photo", [("svm", "texture"), ("discriminant", "dinov2")])


def predict_values(table, values):
    frame = pd.DataFrame(values, columns=table.variables)
    return predict_frame(table.bundle, frame).filter(regex="^p_").to_numpy(float)


@settings(max_examples=30)
@given(
    seed=st.integers(0, 1000),
    fill_values=arrays(
        float, 6, elements=st.sampled_from([np.nan, 0, -1, -999, 99, 999, np.inf, 1e30, 5])
    ),
)
def test_table_model_equals_predict_with_gaps_zeros_codes_and_ties(table, seed, fill_values):
    rng = np.random.default_rng(seed)
    rows, other_rows = rng.choice(table.values, (2, 40))
    # The midpoint of two training values is where a tree has its threshold.
    values = np.where(rng.random(rows.shape) < 0.3, (rows + other_rows) / 2, rows)
    values = np.where(rng.random(rows.shape) < 0.2, fill_values, values)
    values[rng.random(rows.shape) < rng.random((len(rows), 1))] = np.nan
    (actual,) = table.session.run(None, {"measurements": values})
    np.testing.assert_allclose(actual, predict_values(table, values), rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("run_model", PYTHON_AND_NODE)
def test_table_model_equals_predict_for_every_missing_pattern(table, run_model):
    is_missing = np.unpackbits(np.arange(64, dtype=np.uint8)[:, None], axis=1)[:, 2:]
    values = np.where(is_missing, np.nan, table.values[1:65])
    actual = run_model(table.directory / "model.onnx", {"measurements": values})
    np.testing.assert_allclose(actual, predict_values(table, values), rtol=0, atol=TOLERANCE)
    assert np.isnan(actual).any(axis=1).tolist() == np.isnan(values).all(axis=1).tolist()


def test_imputation_converges_for_many_collinear_features():
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(200, 200)) * np.geomspace(1, 1e-3, 200)
    precision = np.linalg.inv(loadings @ loadings.T + 1e-3 * np.eye(200))
    imputer = TiedGaussians(rng.normal(size=(1, 200)), rng.uniform(1, 9, 200), precision)
    values = rng.normal(size=(12, 200))
    values[rng.random(values.shape) < np.linspace(0, 1, len(values))[:, None]] = np.nan

    builder = ModelBuilder()
    imputed = trace_imputation(imputer, Tracer(builder, "values", values))
    source, output = (declare_tensor(x, float, values.shape) for x in ("values", imputed.name))
    model = builder.finish_model("imputer", [source], output, {})
    (actual,) = onnxruntime.InferenceSession(model.SerializeToString()).run(
        None, {"values": values}
    )
    np.testing.assert_allclose(actual, imputer.impute(values), rtol=0, atol=1e-8)


def test_table_model_uses_standard_operators_and_has_documented_metadata(table):
    model, card = onnx.load(table.directory / "model.onnx"), table.bundle.card
    onnx.checker.check_model(model, full_check=True)
    assert {opset.domain for opset in model.opset_import} == {"", "ai.onnx.ml"}
    ((name, type_name, shape),) = [(x.name, x.type, x.shape) for x in table.session.get_inputs()]
    assert (name, type_name, shape) == ("measurements", "tensor(double)", ["samples", 6])
    metadata = read_metadata(table.directory)
    assert (metadata["classes"], metadata["variables"]) == (card.classes, table.variables)
    assert metadata["thresholds"] == card.thresholds.model_dump()


@pytest.mark.parametrize(
    ("filename", "sheet", "row_count"),
    [
        ("guimarota.xlsx", None, 4),
        ("crown-measurements.xlsx", "Kem Kem teeth", 36),
        ("crown-measurements.xlsx", "Data (2)", 1371),
    ],
)
def test_model_equals_predict_on_real_teeth(real_teeth, mirror, filename, sheet, row_count):
    path = mirror / "theropod-teeth" / filename
    values = assert_equals_predict(real_teeth, path, sheet)["measurements"]
    assert (len(values), np.isnan(values).any()) == (row_count, True)


def test_silhouette_model_computes_every_feature_set_from_images(silhouettes):
    save_tracks("finds", count_per_class=2, seed=1)
    assert_equals_predict(silhouettes, Path("finds"))
    assert read_metadata(silhouettes)["inputs"].keys() == {"mask", "image"}


@pytest.mark.parametrize(
    ("aspect", "runtimes"),
    [(1, PYTHON), (1.09, PYTHON), (13, PYTHON), (2.3, PYTHON_AND_NODE)],
)
def test_photo_model_resizes_and_tiles_any_height(photos, aspect, runtimes):
    for seed in range(2):
        gray = generate_mark(seed=seed, width=64, aspect=aspect)
        pixels = np.dstack([gray, gray // 2, gray[::-1]]) if seed else gray
        save_image(Image.fromarray(pixels), f"finds/{seed}.png")
    assert_equals_predict(photos, Path("finds"), runtimes=runtimes)
    assert read_metadata(photos)["inputs"].keys() == {"image", "texture"}


def test_inputs_reject_mixed_aspect_ratios_and_unreadable_files(photos):
    for aspect in (1, 2):
        save_image(Image.fromarray(generate_mark(aspect=aspect)), f"finds/{aspect}.png")
    with pytest.raises(InputError, match="one at a time"):
        paleoml.compute_onnx_inputs(photos, Path("finds"))
    Path("damaged.png").write_text("damaged")
    with pytest.raises(InputError, match=r"damaged\.png is unreadable"):
        paleoml.compute_onnx_inputs(photos, Path("damaged.png"))


@pytest.mark.parametrize("kind", ["table", "silhouette", "photo", "scan"])
def test_format_1_bundle_exports_a_model_with_its_stored_probabilities(kind):
    paleoml.export(FORMAT_1 / kind / "bundle", "exported")
    source = FORMAT_1 / kind / ("finds/teeth.csv" if kind == "table" else "finds")
    inputs = paleoml.compute_onnx_inputs(Path("exported"), source)
    expected = pd.read_json(FORMAT_1 / kind / "answers.json").filter(regex="^p_")
    np.testing.assert_allclose(run_in_python("exported/model.onnx", inputs), expected, atol=1e-4)
    with np.errstate(all="ignore"):
        (reference_output,) = ReferenceEvaluator("exported/model.onnx").run(None, inputs)
    np.testing.assert_allclose(reference_output, expected, atol=1e-4)


@pytest.mark.parametrize("opset", [13, 21])
def test_member_with_other_opset_subgraphs_and_functions_is_composed(opset):
    directory = shutil.copytree(FORMAT_1 / "table" / "bundle", Path("bundle"))
    member = onnx.parser.parse_model(FOREIGN_MEMBER.format(opset=opset))
    onnx.save(member, directory / "member-1.onnx")
    card = ModelCard.load(directory)
    members = [card.members[0].model_copy(update={"trial": n, "weight": 0.5}) for n in (0, 1)]
    files = card.files | {"member-1.onnx": hash_file(directory / "member-1.onnx")}
    card.model_copy(update={"members": members, "files": files}).save(directory)

    paleoml.export(directory, "exported")
    assert_equals_predict(Path("exported"), FORMAT_1 / "table/finds/teeth.csv", runtimes=PYTHON)


def test_export_preserves_the_card_and_model_is_independent_of_examples(table):
    paleoml.export(table.directory, "exported")
    assert Bundle(Path("exported")).card_sha256 == table.bundle.card_sha256
    paleoml.export(table.directory, "exported", examples=False)
    rebuilt = build_onnx_model(Bundle(Path("exported"))).SerializeToString()
    assert Path("exported/model.onnx").read_bytes() == rebuilt
    assert (table.directory / "model.onnx").read_bytes() == rebuilt


@pytest.mark.parametrize("filename", ["card.json", "member-0.onnx"])
def test_export_does_not_replace_a_user_file_named_model_onnx(filename):
    source = FORMAT_1 / "table" / "bundle"
    shutil.copytree(source, "exported")
    shutil.copy(source / filename, "exported/model.onnx")
    with pytest.raises(InputError, match="Name a new directory"):
        paleoml.export(source, "exported")
    assert hash_file(Path("exported/model.onnx")) == hash_file(source / filename)


def test_export_writes_nothing_if_the_model_differs_from_the_bundle(table, monkeypatch):
    monkeypatch.setattr(onnx_model, "calibrate_probabilities", lambda blended, _: blended)
    with pytest.raises(BundleError, match="differ from the bundle's"):
        paleoml.export(table.directory, "exported")
    assert not list(Path.cwd().iterdir())


def test_bundle_above_the_protobuf_limit_raises_error(table, monkeypatch):
    monkeypatch.setattr(onnx_model, "_MAX_COMPONENT_BYTES", 1000)
    with pytest.raises(BundleError, match="holds at most 1,000"):
        build_onnx_model(table.bundle)
