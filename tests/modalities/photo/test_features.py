"""A photograph's backbone and tile features, with a stub backbone and synthetic images."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from paleoml.config.settings import PrepareSettings, TrainSettings
from paleoml.data.sample_file import build_in_memory_table
from paleoml.execution.parallel import use_workers
from paleoml.inference.bundle import Bundle
from paleoml.learn.candidates.spec import list_search_feature_sets
from paleoml.modalities.backbones import BackboneProvider
from paleoml.modalities.images import encode_png
from paleoml.modalities.photo import equalization, perturbation, tiles, transforms
from paleoml.modalities.photo.features import PhotoState, compute_features, prepare_tiles
from paleoml.modalities.photo.texture import FINE_SIGMAS, compute_texture_features
from paleoml.modalities.registry import create_backbone_provider, load_modality
from paleoml.pipeline.prepare import read_dataset
from tests.drawings import save_image
from tests.inference.test_onnx_model import (
    PYTHON,
    STUB_BACKBONE,
    assert_equals_predict,
    fit_image_bundle,
)
from tests.photos import generate_mark, generate_micrograph, save_marks


def save_micrographs(directory, count_per_class):
    for class_index, seed in np.ndindex(2, count_per_class):
        pixels = generate_micrograph(class_index, seed, (448, 700))
        save_image(Image.fromarray(pixels), f"{directory}/{class_index}/{seed}.bmp")


@use_workers(1)
def test_tiles_are_searched_only_for_large_images():
    save_micrographs("large", 2)
    save_marks("small", 2)
    large, small = (
        list_search_feature_sets(
            read_dataset(PrepareSettings(data=data, kind="photo")).modality.spec,
            TrainSettings(backbones=("dinov2",)),
        )
        for data in ("large", "small")
    )
    assert large == ["dinov2", "dinov2-tiles", "texture-tiles", "texture"]
    assert small == ["dinov2", "texture"]


def test_only_a_new_state_shrinks_the_views_and_only_for_a_transformer():
    for fields, expected in (({}, [224, 224]), ({"view_size": 154}, [154, 224])):
        spec = load_modality("photo", {"least_sharpness": 13, **fields}).spec
        get_image_size = create_backbone_provider(spec).get_image_size
        assert list(map(get_image_size, ["dinov2", "resnet50"])) == expected


def test_native_tiles_keep_the_striae_that_resizing_loses():
    def measure_alignment(image):
        return compute_texture_features(image, FINE_SIGMAS)[1]

    first, second = (generate_micrograph(index, seed=0).T for index in range(2))
    native, resized = (
        abs(measure_alignment(convert(first)) - measure_alignment(convert(second)))
        for convert in (lambda image: tiles.sample_tiles(image)[0], transforms.resize_to_width)
    )
    assert resized < 0.1 < 0.5 < native


@pytest.mark.parametrize("shape", [(16, 16), (230, 225), (9000, 300, 3), (2592, 1944, 3)])
def test_tile_count_and_size_are_independent_of_the_image_size(shape):
    assert tiles.sample_tiles(np.zeros(shape, np.uint8)).shape == (12, 224, 224, *shape[2:])


def test_tile_model_equals_its_onnx_export_for_any_image_size(tmp_path):
    save_micrographs("data", 4)
    members = [("discriminant", "dinov2-tiles"), ("discriminant", "texture-tiles")]
    directory = fit_image_bundle(tmp_path, "photo", members)
    save_image(Image.fromarray(generate_mark(width=64)), "finds/small.png")
    gray = generate_micrograph(0, 9, (700, 900))
    save_image(Image.fromarray(np.dstack([gray, gray // 2, gray[::-1]])), "finds/large.bmp")
    inputs = assert_equals_predict(directory, Path("finds"), runtimes=PYTHON)
    assert inputs.keys() == {"tiles", "texture-tiles"}
    assert inputs["tiles"].shape == (2, 4, 224, 224, 3)
    assert (directory / "backbone-dinov2-154.onnx").is_file()
    bundle = Bundle(directory)
    samples = bundle.modality.read_samples(build_in_memory_table({"a.png": encode_png(gray)}))
    copies = bundle.modality.perturber.perturb_sample(samples).samples
    features = bundle.modality.extract_features(copies, "texture")
    assert np.array_equal(features[:1], bundle.modality.extract_features(samples, "texture"))
    assert len(np.unique(features, axis=0)) == 13


def test_stored_state_pools_all_twelve_tiles_and_a_new_one_every_third():
    arrays = {"image": None, "tiles": tiles.sample_tiles(generate_micrograph(0, 0, (900, 672)))}
    for fields, native_count in (({}, 8), ({"tile_step": 3}, 3)):
        state = PhotoState(least_sharpness=13, augment=True, tile=True, **fields)
        rows = [compute_texture_features(x, FINE_SIGMAS) for x in prepare_tiles(state, arrays)]
        expected = np.hstack([np.mean(x, axis=0) for x in np.split(np.array(rows), [native_count])])
        actual = compute_features(None, state, arrays, "texture-tiles")["texture-tiles"]
        assert (len(rows), actual) == (native_count * 3 // 2, pytest.approx(expected))


def test_stored_state_keeps_the_unaugmented_embedding(tmp_path):
    backbones = BackboneProvider(224, tmp_path)
    stub = onnx.parser.parse_model(STUB_BACKBONE.format(size=224, cell=56))
    onnx.save(stub, backbones.get_path("dinov2"))
    image = transforms.resize_to_width(generate_mark(aspect=1))
    state = PhotoState.model_validate({"least_sharpness": 13.0, "equalise": False})
    actual = compute_features(backbones, state, {"image": image}, "dinov2")["dinov2"]
    view = transforms.convert_to_rgb(equalization.normalize_exposure(image))
    assert actual == pytest.approx(backbones.compute_embeddings("dinov2", view[None])[0])


def test_peak_normalization_does_not_saturate_a_specimen_on_a_dark_background():
    image = np.pad(generate_mark(width=64, aspect=1), 64)
    assert (equalization.normalize_peak(image) == 255).mean() < 0.005
    assert (equalization.normalize_exposure(image) == 255).mean() > 0.05


def test_perturbation_removes_native_texture_in_one_region_only():
    image = generate_micrograph(0, 0, (900, 672))
    first = perturbation.blur_region(image, 0)
    assert len(perturbation.render_regions(transforms.resize_to_width(image))) == 12
    assert np.diff(first[80:140, 80:140].astype(float)).std() < 1
    np.testing.assert_array_equal(first[450:], image[450:])
