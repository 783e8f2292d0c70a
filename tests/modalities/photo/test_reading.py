"""Photograph decoding, quality measures, equalization and focus stacking."""

import io
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy import ndimage

import paleoml
from paleoml.data.sample_file import SampleFile, build_in_memory_table
from paleoml.data.samples import Verdict
from paleoml.datasets.sample_tables import load_sample_table
from paleoml.exceptions import InputError
from paleoml.modalities.detection import detect_modality
from paleoml.modalities.images import encode_png
from paleoml.modalities.photo import equalization, quality, transforms
from paleoml.modalities.photo.modality import SPEC, decode_sample
from paleoml.modalities.photo.quality_rules import MIN_SHARPNESS
from paleoml.modalities.registry import load_modality
from tests.drawings import save_image, save_tracks
from tests.photos import generate_mark, save_marks

MODALITY = load_modality("photo", {"least_sharpness": MIN_SHARPNESS})
MARK = generate_mark("trampling")
MARK_12_BIT = (MARK * (4095 / 255)).round().astype(np.uint16)


def encode_image(image, image_format="PNG", **options):
    image.save(stream := io.BytesIO(), image_format, **options)
    return stream.getvalue()


def decode_image(content):
    return decode_sample(SampleFile("mark", content))[0]["image"]


def encode_with_exif_rotation():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode_image(Image.fromarray(MARK).rotate(90, expand=True), exif=exif)


@pytest.mark.parametrize(
    "content",
    [
        encode_image(Image.fromarray(MARK), "BMP"),
        encode_image(Image.fromarray(MARK), "TIFF", compression="tiff_lzw"),
        encode_image(Image.fromarray(MARK).convert("RGB")),
        encode_image(Image.fromarray(MARK).convert("P")),
        encode_image(ImageOps.expand(Image.fromarray(MARK).convert("RGBA"), 9, (255, 0, 0, 0))),
        encode_image(Image.fromarray(MARK.astype(np.uint16) * 257)),
        encode_image(Image.fromarray(MARK_12_BIT), "TIFF"),
        cv2.imencode(".tif", MARK_12_BIT[..., None].repeat(3, axis=2))[1].tobytes(),
        cv2.imencode(".png", MARK_12_BIT[..., None].repeat(3, axis=2))[1].tobytes(),
        encode_image(
            Image.fromarray(65535 - MARK.astype(np.uint16) * 257), "TIFF", tiffinfo={262: 0}
        ),
        encode_image(Image.fromarray(np.dstack([MARK, MARK * 0 + 100]))),
        encode_image(
            Image.fromarray(MARK), "TIFF", save_all=True, append_images=[Image.new("L", (9, 9))]
        ),
        encode_with_exif_rotation(),
    ],
    ids=[
        "bmp",
        "tiff",
        "rgb",
        "palette",
        "transparent border",
        "16 bits",
        "12 in 16",
        "16-bit rgb tiff",
        "16-bit rgb png",
        "white is zero",
        "semitransparent",
        "pages",
        "exif",
    ],
)
def test_decoded_image_is_independent_of_the_encoding(content):
    assert np.array_equal(decode_image(content), decode_image(encode_png(MARK)))


@given(st.integers(0, 99), st.integers(0, 3), st.booleans(), st.sampled_from([1, 2.5]))
def test_orientation_is_invariant_to_right_angle_rotation_and_mirroring(
    seed, rotation_count, is_mirrored, aspect
):
    pixels = generate_mark(seed=seed, width=32, aspect=aspect)
    transformed = np.rot90(pixels[:, ::-1] if is_mirrored else pixels, rotation_count)
    assert np.array_equal(
        transforms.normalize_orientation(transformed), transforms.normalize_orientation(pixels)
    )


def test_hot_pixel_does_not_change_the_white_level():
    pixels = MARK_12_BIT.copy()
    pixels[0, 0] = 65535
    assert decode_image(encode_image(Image.fromarray(pixels))).mean() == pytest.approx(
        MARK.mean(), abs=0.5
    )


def test_scale_bar_does_not_make_a_blurred_image_sharp():
    blurred = ndimage.gaussian_filter(MARK, 4)
    blurred[-20:-16, 20:100] = 255
    assert quality.compute_sharpness(blurred) < MIN_SHARPNESS


def test_tiff_pages_are_stacked_with_one_white_level():
    pixels = (MARK * (4095 / np.quantile(MARK, 0.97))).astype(np.uint16)  # slightly exceeds 12 bits
    blurred, sharp = (Image.fromarray(a) for a in (ndimage.gaussian_filter(pixels, 4), pixels))
    paleoml.stack(
        save_image(blurred, "z.tif", save_all=True, append_images=[sharp]), output="one.png"
    )
    assert quality.compute_sharpness(np.asarray(Image.open("one.png"))) > MIN_SHARPNESS
    samples = MODALITY.read_samples(load_sample_table(SPEC, Path("z.tif")))
    assert "first of its 2 pages" in samples.notes[0]


def test_texture_features_are_exposure_invariant():
    samples = MODALITY.read_samples(
        build_in_memory_table({"a.png": encode_png(MARK), "b.png": encode_png(MARK // 2)})
    )
    bright, dark = MODALITY.extract_features(samples, "texture")
    assert dark == pytest.approx(bright, abs=0.03)


def test_long_image_is_covered_by_square_tiles():
    image = decode_image(encode_png(generate_mark(width=100, aspect=6.5)))
    tiles = transforms.split_into_tiles(image)
    assert image.shape == (1456, 224)
    assert [tile.shape for tile in tiles] == [(224, 224)] * 7
    assert np.array_equal(tiles[-1], image[-224:])


@given(st.sampled_from(["PNG", "JPEG", "BMP", "TIFF"]), st.data())
def test_corrupt_file_is_unreadable_or_has_finite_features(image_format, data):
    content = bytearray(encode_image(Image.fromarray(MARK[:40, :30]), image_format))
    for _ in range(3):
        content[data.draw(st.integers(0, 150))] = data.draw(st.integers(0, 255))
    samples = MODALITY.read_samples(
        build_in_memory_table({"a": bytes(content[: data.draw(st.integers(1, 2000))])})
    )
    assert (
        samples.input_verdicts[0] == Verdict.UNREADABLE
        or np.isfinite(MODALITY.extract_features(samples, "texture")).all()
    )


@pytest.mark.parametrize(("pixels", "message"), [(MARK * 0, "blank"), (MARK[:, :9], "at least 16")])
def test_blank_or_narrow_image_is_rejected(pixels, message):
    with pytest.raises(InputError, match=message):
        decode_image(encode_png(pixels))


def test_detection_distinguishes_photos_from_silhouettes():
    save_marks("marks", 2)
    save_tracks("tracks", 2, seed=0)
    assert detect_modality(Path("marks")).name == "photo"
    assert detect_modality(Path("tracks")).name == "silhouette"


def test_published_quality_measures_match_their_definitions():
    pixels = generate_mark(width=151) // 2
    pixels[:3, :5] = 255
    measures, blurred = (
        quality.compute_quality_measures(pixels),
        cv2.GaussianBlur(pixels, (5, 5), 0),
    )
    laplacian = ndimage.convolve(blurred / 1, [[2, 0, 2], [0, -8, 0], [2, 0, 2]], mode="mirror")
    spectrum = np.fft.fftshift(np.fft.fft2(pixels))
    y, x = np.array(pixels.shape) // 2
    spectrum[y - 60 : y + 60, x - 60 : x + 60] = 0
    high_pass = np.abs(np.fft.ifft2(np.fft.ifftshift(spectrum)))
    assert measures["focus"] == pytest.approx(laplacian.var())
    assert measures["FFT magnitude"] == pytest.approx(np.mean(20 * np.log(high_pass)), abs=0.01)
    assert measures["contrast"] == pytest.approx(
        np.ptp(np.percentile(pixels, [1, 99])) / 255, abs=0.005
    )
    assert measures["specularity"] == pytest.approx(100 * 15 / pixels.size)
    assert np.isnan(quality.compute_quality_measures(pixels[:, :119])["FFT magnitude"])


@pytest.mark.parametrize(("noise", "edge_tolerance"), [(0, 0), (10, 0.05)])
def test_sampled_quality_measures_match_those_of_all_pixels(monkeypatch, noise, edge_tolerance):
    mark = generate_mark(width=600, aspect=4 / 3)
    mark = mark + np.random.default_rng(0).normal(0, noise, mark.shape)
    pixels = cv2.resize(mark.clip(0, 255).astype(np.uint8), (1800, 2400))
    actual = quality.compute_quality_measures(pixels)
    monkeypatch.setattr(quality, "_MIN_SAMPLED_PIXEL_COUNT", np.inf)
    monkeypatch.setattr(quality, "_MAX_FFT_ROW_COUNT", len(pixels))
    expected = quality.compute_quality_measures(pixels)
    assert actual != expected
    assert actual["FFT magnitude"] == pytest.approx(expected["FFT magnitude"], abs=0.5)
    assert actual["edge density"] == pytest.approx(expected["edge density"], rel=edge_tolerance)


def test_sharpness_threshold_separates_real_marks_from_blurred_copies(mirror):
    rng = np.random.default_rng(0)
    for path in sorted((mirror / "bone-marks" / "labelled").rglob("*.jpg"))[::4]:
        sharp = np.asarray(Image.open(path))
        blurred = ndimage.gaussian_filter(sharp, 4)
        noisy = (blurred + rng.normal(0, 3, sharp.shape)).clip(0, 255).astype(np.uint8)
        compressed = np.asarray(
            Image.open(io.BytesIO(encode_image(Image.fromarray(blurred), "JPEG")))
        )
        is_sharp = [
            quality.compute_sharpness(p) >= MIN_SHARPNESS
            for p in (sharp, sharp // 2, blurred, noisy, compressed)
        ]
        assert is_sharp == [True, True, False, False, False], path.name


def test_equalization_matches_brightness_contrast_sharpness_and_size():
    blurred = ndimage.gaussian_filter(generate_mark(seed=1, width=300, aspect=4), 4) // 2
    first, second = (
        quality.compute_quality_measures(equalization.equalize_image(decode_image(encode_png(p))))
        for p in (MARK, blurred)
    )
    for name in ("brightness", "contrast", "short side", "long side"):
        assert first[name] == second[name]
    assert first["sharpness"] == pytest.approx(second["sharpness"], rel=0.15)
    assert quality.compute_sharpness(MARK) > 2 * quality.compute_sharpness(blurred)


def test_stacking_recovers_a_sharp_image_from_shifted_exposures(cli):
    sharp = generate_mark(width=240, aspect=1.25)
    blurred = ndimage.gaussian_filter(sharp, 3)
    for index, depth in ((8, 0), (9, 1), (10, 2)):
        is_in_focus = (np.arange(300) // 100 == depth)[:, None]
        exposure = ndimage.shift(
            np.where(is_in_focus, sharp, blurred), (2 * depth, -depth), mode="nearest"
        )
        save_image(Image.fromarray(exposure), f"field/{index}.png")
    assert cli("stack", "field", "-o", "sharp.tif").exit_code == 0

    def compute_error(path):
        return np.abs(np.asarray(Image.open(path)) - sharp.astype(float))[8:-8, 8:-8].mean()

    assert compute_error("sharp.tif") < compute_error("field/8.png") / 3


@pytest.mark.parametrize(
    ("other", "output", "message"),
    [
        (MARK[:99], "c.png", "size"),
        (MARK * 0, "c.png", "same field"),
        (MARK, "a.png", "also an input"),
    ],
)
def test_stack_rejects_invalid_arguments(other, output, message):
    files = save_image(Image.fromarray(MARK), "a.png"), save_image(Image.fromarray(other), "b.png")
    with pytest.raises(InputError, match=message):
        paleoml.stack(*files, output=output)
