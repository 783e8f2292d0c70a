"""Backbone architectures, input scaling, downloads and the export cache."""

import json
import logging
import re
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.numpy
from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from onnx.printer import to_text

from paleoml.exceptions import SettingsError
from paleoml.execution.parallel import use_workers
from paleoml.learn.deep import backbone_export, weight_downloads
from paleoml.learn.deep.keras_export import convert_keras_model
from paleoml.modalities import backbones as runtime
from paleoml.modalities.backbones import BACKBONES, BackboneVariant, compute_embeddings
from paleoml.utils.libraries import list_pinned_requirements
from tests.libraries import write_distribution_metadata

IMAGES = (np.arange(70 * 98 * 3).reshape(1, 70, 98, 3) * 7 % 251).astype(np.float32)
# The four largest components of the embedding of IMAGES, and its norm, from timm 1.0.27 and
# Transformers 5.9.0 on PyTorch 2.10. KerasHub 0.32 gives the same values for resnet50.
REFERENCE_EMBEDDINGS = {
    "dinov2": ({452: 9.5507, 514: -9.5258, 549: -8.5671, 138: 8.3627}, 64.7832),
    "resnet50": ({790: 4.0431, 93: 3.3716, 1694: 3.0016, 1646: 2.9564}, 10.5346),
    "densenet201": ({1867: 16.803, 1868: 13.8091, 1382: 12.1448, 1799: 10.7126}, 50.3862),
    "efficientnet_b0": ({1104: 3.4495, 509: 2.6184, 166: 2.4753, 94: 2.4537}, 14.3239),
}


def write_json(path, content):
    path.write_text(json.dumps(content), encoding="utf-8")


def run_keras_model(name, images=IMAGES):
    model = backbone_export.build_backbone_model(BackboneVariant(name, images.shape[1:3]))
    # On some CPUs, oneDNN convolves a batch of one about 300 times more slowly than a batch of two.
    return np.asarray(model(images.repeat(2, axis=0)))[::2]


def run_exported_model(name, images=IMAGES, **options):
    variant = BackboneVariant(name, images.shape[1:3], **options)
    return compute_embeddings(backbone_export.ensure_backbone_exported(variant), images)


@pytest.mark.parametrize("name", REFERENCE_EMBEDDINGS)
def test_pretrained_embedding_matches_the_reference_implementation(name):
    try:
        weight_downloads.download_snapshot(BACKBONES[name])
    except LocalEntryNotFoundError:
        pytest.skip(f"needs {BACKBONES[name].source} from the Hugging Face Hub")
    expected_components, expected_norm = REFERENCE_EMBEDDINGS[name]
    (embedding,) = run_keras_model(name)
    assert len(embedding) == BACKBONES[name].embedding_size
    components = {index: embedding[index] for index in expected_components}
    assert components == pytest.approx(expected_components, rel=2e-4)
    assert np.linalg.norm(embedding) == pytest.approx(expected_norm, rel=2e-4)
    assert np.linalg.norm(run_exported_model(name)[0] - embedding) < 1e-4 * expected_norm


@pytest.fixture
def dinov2_directory(monkeypatch):
    """A one-layer DINOv2 of width 8 with random weights, in Transformers' layout."""
    layer = "encoder.layer.0"
    attention = ("attention.query", "attention.key", "attention.value", "output.dense")
    weight_shapes = {
        "embeddings.patch_embeddings.projection": (8, 3, 14, 14),
        **{f"{layer}.attention.{name}": (8, 8) for name in attention},
        f"{layer}.mlp.fc1": (16, 8),
        f"{layer}.mlp.fc2": (8, 16),
        **dict.fromkeys((f"{layer}.norm1", f"{layer}.norm2", "layernorm"), (8,)),
    }
    shapes = {
        **{f"{name}.weight": shape for name, shape in weight_shapes.items()},
        **{f"{name}.bias": shape[:1] for name, shape in weight_shapes.items()},
        **{f"{layer}.layer_scale{number}.lambda1": (8,) for number in (1, 2)},
        "embeddings.cls_token": (1, 1, 8),
        "embeddings.position_embeddings": (1, 10, 8),
    }
    rng, directory = np.random.default_rng(0), Path("weights/dinov2")
    directory.mkdir(parents=True)
    tensors = {name: rng.standard_normal(shape, "f") / 4 for name, shape in shapes.items()}
    safetensors.numpy.save_file(tensors, directory / "model.safetensors")
    config = {
        "model_type": "dinov2",
        "patch_size": 14,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "hidden_act": "gelu",
        "layer_norm_eps": 1e-6,
    }
    write_json(directory / "config.json", config)
    write_json(directory / "preprocessor_config.json", {"do_normalize": False})
    monkeypatch.setenv("PALEOML_WEIGHTS", "weights")
    return directory


def list_optimized_operators(model):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = "optimized.onnx"
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return set(re.findall(r"= (?:com\.microsoft\.)?(\w+)", to_text(onnx.load("optimized.onnx"))))


def test_dinov2_maps_are_equal_in_keras_and_onnx_and_fuse_gelu(dinov2_directory):
    variant = BackboneVariant("dinov2", (70, 98), outputs_feature_maps=True)
    keras_model = backbone_export.build_backbone_model(variant)
    expected = np.asarray(keras_model(IMAGES.repeat(2, axis=0)))[:1]
    assert expected.shape == (1, 5, 7, 8)
    actual = run_exported_model("dinov2", outputs_feature_maps=True)
    assert actual == pytest.approx(expected, abs=1e-4)
    for model in (backbone_export.build_onnx_model(variant), convert_keras_model(keras_model)):
        operators = list_optimized_operators(model)
        assert operators & {"Gelu", "BiasGelu"}
        assert not operators & {"Erf", "Erfc"}


def test_quantized_embedding_is_fused_accurate_and_independent_of_its_batch(dinov2_directory):
    batch = np.concatenate([IMAGES, 0 * IMAGES, IMAGES[:, ::-1] / 100])
    embeddings = run_exported_model("dinov2_int8", batch)
    assert embeddings == pytest.approx(run_keras_model("dinov2", batch), abs=0.01)
    assert np.array_equal(run_exported_model("dinov2_int8", batch[2:]), embeddings[2:])
    with use_workers(None):
        assert np.array_equal(run_exported_model("dinov2_int8", batch), embeddings)
    model = backbone_export.build_onnx_model(BackboneVariant("dinov2_int8", (70, 98)))
    assert {opset.domain for opset in model.opset_import} == {""}
    assert "DynamicQuantizeMatMul" in list_optimized_operators(model)


def test_input_scaling_follows_the_preprocessor_config(dinov2_directory):
    config_file, mean, std = dinov2_directory / "preprocessor_config.json", [0, 1, 2], [2, 3, 4]
    write_json(config_file, {"rescale_factor": 0.02, "image_mean": mean, "image_std": std})
    actual = run_keras_model("dinov2")
    write_json(config_file, {"do_rescale": False, "do_normalize": False})
    expected = run_keras_model("dinov2", ((IMAGES * 0.02 - mean) / std).astype(np.float32))
    assert actual == pytest.approx(expected, abs=1e-4)


def test_a_missing_tensor_is_named(dinov2_directory):
    safetensors.numpy.save_file({}, dinov2_directory / "model.safetensors")
    with pytest.raises(SettingsError, match=r"no tensor 'embeddings\.patch_embeddings"):
        run_keras_model("dinov2")


def test_weights_of_another_architecture_are_rejected(monkeypatch):
    Path("weights/resnet50").mkdir(parents=True)
    write_json(Path("weights/resnet50/config.json"), {"architecture": "resnet101"})
    monkeypatch.setenv("PALEOML_WEIGHTS", "weights")
    with pytest.raises(SettingsError, match="'resnet101', not 'resnet50'"):
        run_keras_model("resnet50")


def test_local_vgg19_is_exported_with_its_input_scaling(monkeypatch):
    """The weights are random, in timm's layout, and the inner convolutions are narrow."""
    indices = (0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25, 28, 30, 32, 34)
    widths = (3, 64, 64, *[16] * 13, BACKBONES["vgg19"].embedding_size)
    rng, tensors, directory = np.random.default_rng(0), {}, Path("weights/vgg19")
    for index, (input_width, output_width) in zip(indices, pairwise(widths), strict=True):
        kernel = rng.standard_normal((output_width, input_width, 3, 3), "f")
        tensors[f"features.{index}.weight"] = kernel / np.float32(2 * input_width**0.5)
        tensors[f"features.{index}.bias"] = np.zeros(output_width, "f")
    directory.mkdir(parents=True)
    safetensors.numpy.save_file(tensors, directory / "model.safetensors")
    scaling = {"mean": [0.2, 0.4, 0.6], "std": [0.5] * 3}
    write_json(directory / "config.json", {"architecture": "vgg19", "pretrained_cfg": scaling})
    variant, images = BackboneVariant("vgg19", (32, 32)), rng.integers(256, size=(2, 32, 32, 3))
    default_path = variant.get_path()
    monkeypatch.setenv("PALEOML_WEIGHTS", "weights")

    path = backbone_export.ensure_backbone_exported(variant)
    assert path != default_path
    embeddings = compute_embeddings(path, images)
    assert embeddings.shape == (2, BACKBONES["vgg19"].embedding_size)
    assert np.abs(embeddings).max() > 0.01
    mean_image = np.full((1, 32, 32, 3), [51, 102, 153])
    assert compute_embeddings(path, mean_image) == pytest.approx(0, abs=1e-4)
    with use_workers(None):
        assert np.array_equal(compute_embeddings(path, images), embeddings)


def test_local_efficientnet_b7_weights_give_the_same_output_as_downloaded_ones(monkeypatch):
    """The weights are random, and B7 is reduced to its stem, first stage and last convolution."""
    from paleoml.learn.deep.tensorflow_setup import keras

    module, images = keras.src.applications.efficientnet, IMAGES[:, :32, :32]
    monkeypatch.setattr(module, "DEFAULT_BLOCKS_ARGS", module.DEFAULT_BLOCKS_ARGS[:1])
    directory, downloaded_file = Path("weights/efficientnet_b7"), Path("notop.h5")
    directory.mkdir(parents=True)
    keras.utils.set_random_seed(0)
    model = keras.applications.EfficientNetB7(False, None, input_shape=images.shape[1:])
    model.save(downloaded_file)  # the legacy HDF5 format, like the published file
    monkeypatch.setattr(keras.src.utils.file_utils, "get_file", lambda *_, **__: downloaded_file)
    expected = run_keras_model("efficientnet_b7", images)
    assert expected.shape == (1, BACKBONES["efficientnet_b7"].embedding_size)
    assert expected.any()

    monkeypatch.setenv("PALEOML_WEIGHTS", "weights")
    with pytest.raises(SettingsError, match=r"'efficientnet_b7' from weights.*found 0"):
        run_keras_model("efficientnet_b7", images)
    local_file = downloaded_file.move_into(directory)
    assert np.array_equal(run_keras_model("efficientnet_b7", images), expected)
    local_file.unlink()
    model.save_weights(directory / "b7.weights.h5")  # the Keras 3 format
    assert np.array_equal(run_keras_model("efficientnet_b7", images), expected)
    actual = run_exported_model("efficientnet_b7", images)
    assert actual == pytest.approx(expected, abs=1e-3 * float(np.abs(expected).max()))


def test_export_path_depends_on_revision_code_and_library_versions(monkeypatch):
    monkeypatch.setattr(runtime, "list_pinned_requirements", list_pinned_requirements.__wrapped__)
    variant = BackboneVariant("resnet50", (224, 224))
    paths = [variant.get_path()]
    monkeypatch.setitem(BACKBONES, "resnet50", BACKBONES["resnet50"]._replace(revision="0" * 40))
    paths.append(variant.get_path())
    monkeypatch.setattr(runtime, "hash_source_code", lambda *_: "edited")
    paths.append(variant.get_path())
    write_distribution_metadata("site", "tf2onnx", "99")
    monkeypatch.syspath_prepend(Path("site").absolute())
    paths.append(variant.get_path())
    assert len(set(paths)) == 4
    assert variant.get_path() == paths[-1]
    assert variant.get_path(Path("bundle")) == Path("bundle/backbone-resnet50-224.onnx")


@pytest.fixture
def hub(monkeypatch):
    """A loopback mock of the Hub with one file. `failures` maps an endpoint to error statuses."""
    state = SimpleNamespace(failures={}, paths=[], delays=[])
    tree_response = json.dumps(
        [{"type": "file", "path": "config.json", "size": 2, "oid": "a"}]
    ).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.paths.append(self.path)
            endpoint, body = ("tree", tree_response) if "/tree/" in self.path else ("file", b"{}")
            statuses = state.failures.get(endpoint) if self.command == "GET" else None
            status, body = (statuses.pop(0), b"{}") if statuses else (200, body)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", "a")
            self.send_header("X-Repo-Commit", BACKBONES["resnet50"].revision)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        client = partial(snapshot_download, endpoint=state.url, cache_dir="hub", token=False)
        monkeypatch.setattr(weight_downloads, "snapshot_download", client)
        monkeypatch.setattr(weight_downloads, "sleep", state.delays.append)
        yield state
        server.shutdown()


def test_download_is_pinned_logged_and_retried(hub, caplog):
    hub.failures = {"tree": [429], "file": [500, 503]}
    backbone = BACKBONES["resnet50"]
    with caplog.at_level(logging.INFO, "paleoml"):
        directory = weight_downloads.download_snapshot(backbone)
    assert (directory / "config.json").read_bytes() == b"{}"
    assert hub.delays == [2, 4]
    assert all(backbone.revision in path for path in hub.paths)
    assert f"Downloading {backbone.source} at revision {backbone.revision[:7]}" in caplog.text


@pytest.mark.parametrize(("status", "request_count"), [(403, 1), (503, 5)])
def test_a_persistent_http_error_names_its_status(hub, status, request_count):
    hub.failures = {"file": [status] * 9}
    with pytest.raises(SettingsError, match=rf"timm/resnet50.*{status}"):
        run_keras_model("resnet50")
    assert len(hub.failures["file"]) == 9 - request_count


def test_keras_download_is_retried(hub):
    from paleoml.learn.deep.tensorflow_setup import keras

    hub.failures = {"file": [429, 502]}
    download = partial(keras.utils.get_file, "b7.h5", f"{hub.url}/b7.h5", cache_dir=".")
    assert Path(weight_downloads.download_with_retries("B7", download)).read_bytes() == b"{}"
    assert hub.delays == [2, 4]
