"""Silhouette preprocessing, orientation and descriptors, across drawing styles and formats."""

import io
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage
from skimage.measure import find_contours

from paleoml.data.sample_file import SampleFile
from paleoml.data.samples import Verdict
from paleoml.exceptions import InputError
from paleoml.modalities import images
from paleoml.modalities.silhouette import descriptors
from paleoml.modalities.silhouette.decoding import decode_sample
from paleoml.modalities.silhouette.features import compute_features, compute_side_weights
from paleoml.modalities.silhouette.orientation import OrientationModel, rotate_and_crop
from paleoml.modalities.silhouette.state import SilhouetteState
from paleoml.sources.synthetic_tracks import MAKERS
from tests.drawings import (
    extract_outline,
    generate_rock_image,
    generate_track_mask,
    render_on_white,
)

MASK = generate_track_mask()


def encode_file(image, suffix=".png", **options):
    stream = io.BytesIO()
    image.save(stream, Image.registered_extensions()[suffix.lower()], **options)
    return SampleFile(f"track{suffix}", stream.getvalue())


def decode_shape(file):
    arrays, inspection = decode_sample(file if isinstance(file, SampleFile) else encode_file(file))
    return arrays["shape"], inspection


def compute_iou(a, b):
    return np.minimum(a, b).sum() / np.maximum(a, b).sum()


def colorize_mask(mask, foreground, background):
    return Image.fromarray(np.where(mask[..., None], foreground, background).astype(np.uint8))


def build_svg(style, extra=""):
    (contour,) = find_contours(ndimage.gaussian_filter(MASK * 1.0, 0.5), 0.5)
    points = " ".join(f"{x:.2f},{y:.2f}" for y, x in contour)
    text = (
        '<?xml version="1.0"?><svg xmlns="http://www.w3.org/2000/svg" width="40mm" height="20mm" '
        f'viewBox="0 0 400 200"><polygon points="{points}" {style}/>{extra}</svg>'
    )
    return SampleFile("track.svg", text.encode())


def draw_outline_with_gaps():
    outline = extract_outline(MASK)
    outline[60:66] = outline[130:135] = False
    return outline


def draw_with_specks():
    page = np.pad(MASK, 100)
    page[3:6, 5:8] = page[390, 200] = page[130, 170] = True
    return page


def encode_with_exif_rotation():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode_file(render_on_white(MASK).rotate(90, expand=True), ".jpg", exif=exif)


def draw_gray_with_black_stroke():
    return Image.fromarray(
        np.where(extract_outline(MASK), 0, np.where(MASK, 170, 255)).astype(np.uint8)
    )


def draw_page_on_transparent():
    page = Image.new("RGBA", (300, 300))
    page.paste(render_on_white(MASK), (50, 50))
    return page


def draw_figure(mask, intensity=0, frame_inset=None):
    """Add a scale bar and its label below `mask`, and a frame at an optional inset."""
    page = Image.fromarray(np.where(np.pad(mask, 30), intensity, 255).astype(np.uint8))
    draw = ImageDraw.Draw(page)
    draw.rectangle((60, 225, 140, 229), fill=0)
    draw.text((150, 218), "10 cm", fill=0, font_size=16)
    if frame_inset is not None:
        draw.rectangle((frame_inset,) * 2 + (259 - frame_inset,) * 2, outline=0)
    return page


STYLES = {
    "figure": lambda: draw_figure(MASK),
    "pale figure": lambda: draw_figure(MASK, intensity=190),
    "framed figure": lambda: draw_figure(MASK, frame_inset=5),
    "bordered figure": lambda: draw_figure(MASK, frame_inset=0),
    "figure of an outline with gaps": lambda: draw_figure(draw_outline_with_gaps()),
    "dashed outline": lambda: render_on_white(
        extract_outline(MASK) & (np.arange(200) % 12 > 2)[:, None]
    ),
    "yellow": lambda: colorize_mask(MASK, (255, 255, 0), (255, 255, 255)),
    "white on black": lambda: ImageOps.invert(render_on_white(MASK)),
    "black on transparent": lambda: colorize_mask(MASK, (0, 0, 0, 255), (0, 0, 0, 0)),
    "white on transparent": lambda: colorize_mask(MASK, (255,) * 4, (255, 255, 255, 0)),
    "a page on transparent": draw_page_on_transparent,
    "red on cream": lambda: colorize_mask(MASK, (200, 30, 30), (250, 240, 210)),
    "gray with black stroke": draw_gray_with_black_stroke,
    "palette": lambda: encode_file(render_on_white(MASK).convert("P"), transparency=255),
    "one bit": lambda: encode_file(
        render_on_white(MASK).convert("1"), ".TIF", compression="group4"
    ),
    "sixteen bits": lambda: Image.fromarray(np.where(MASK, 3000, 60000).astype(np.uint16)),
    "cmyk": lambda: encode_file(render_on_white(MASK).convert("CMYK"), ".jpeg"),
    "low-quality jpeg": lambda: encode_file(render_on_white(MASK), ".jpg", quality=20),
    "exif": encode_with_exif_rotation,
    "bmp": lambda: encode_file(render_on_white(MASK), ".bmp"),
    "wide page": lambda: render_on_white(np.pad(MASK, ((10, 0), (900, 50)))),
    "no margin": lambda: render_on_white(MASK).crop(Image.fromarray(MASK).getbbox()),
    "enlarged": lambda: render_on_white(MASK).resize((3000, 3000), Image.Resampling.BICUBIC),
    "specks": lambda: render_on_white(draw_with_specks()),
    "outline": lambda: render_on_white(extract_outline(MASK)),
    "hairline": lambda: render_on_white(extract_outline(np.kron(MASK, np.ones((12, 12), bool)), 1)),
    "outline with gaps": lambda: render_on_white(draw_outline_with_gaps()),
    "svg": lambda: build_svg('fill="#333"'),
    "svg outline": lambda: build_svg('fill="none" stroke="black" stroke-width="0.4"'),
    "svg, white with black stroke": lambda: build_svg(
        'fill="white" stroke="black" stroke-width="0.4"'
    ),
}


@pytest.mark.parametrize("style", STYLES)
def test_shape_is_independent_of_drawing_style(style):
    shape, inspection = decode_shape(STYLES[style]())
    assert compute_iou(shape, decode_shape(render_on_white(MASK))[0]) > (
        0.9 if "dashed" in style else 0.94
    )
    assert inspection.input_verdict == Verdict.CONFIDENT
    assert "filled the outline" in inspection.warnings or "outline" not in style
    assert ("a scale bar, lettering" in " ".join(inspection.warnings)) == ("figure" in style)


@pytest.mark.parametrize("draw", [lambda mask: mask, extract_outline])
def test_separate_pads_are_kept(draw):
    pads = generate_track_mask("blunt-toed")
    pads[80:86] = False
    assert (
        ndimage.label(decode_shape(render_on_white(draw(pads)))[0] > 127)[1]
        == ndimage.label(pads)[1]
        > 2
    )


def test_thin_toes_are_not_detected_as_an_open_outline():
    toes = np.zeros((200, 200), bool)
    toes[20:180, 98:102] = toes[150:154, 20:180] = True
    _, inspection = decode_shape(render_on_white(toes))
    assert (inspection.warnings, inspection.input_verdict) == ([], Verdict.CONFIDENT)


@pytest.mark.parametrize(
    ("image", "expected_verdict", "message"),
    [
        (generate_rock_image(), Verdict.UNFAMILIAR, "photograph"),
        (
            Image.composite(
                generate_rock_image(size=200).point(lambda v: v // 2),
                render_on_white(MASK),
                Image.fromarray(MASK),
            ),
            Verdict.UNFAMILIAR,
            "photograph",
        ),
        (render_on_white(MASK[:120]), Verdict.AMBIGUOUS, "runs off the edge"),
        (render_on_white(generate_track_mask(size=40)), Verdict.AMBIGUOUS, "pixels across"),
        (
            render_on_white(extract_outline(MASK) & (np.arange(200) < 130)[:, None]),
            Verdict.AMBIGUOUS,
            "not close",
        ),
    ],
)
def test_defective_drawing_is_never_confident(image, expected_verdict, message):
    _, inspection = decode_shape(image)
    assert inspection.input_verdict == expected_verdict
    assert message in " ".join(inspection.warnings)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (encode_file(Image.new("L", (90, 90), 255)), "blank"),
        (encode_file(Image.new("RGBA", (90, 90))), "blank"),
        (encode_file(render_on_white(np.pad([[True]], 50))), "blank but for specks"),
        (SampleFile("a.png", b"GIF89a"), "not a PNG"),
        (SampleFile("a.png", encode_file(render_on_white(MASK)).read_bytes()[:200]), "damaged"),
        (SampleFile("a.svg", b"<svg"), "not a valid SVG"),
        (encode_file(Image.new("1", (13_000, 13_000))), "megapixels"),
    ],
)
def test_unreadable_image_is_rejected_with_its_cause(file, message):
    with pytest.raises(InputError, match=message):
        decode_shape(file)


def test_svg_links_to_files_are_ignored():
    Image.new("L", (50, 50)).save("secret.png")
    link = f'<image href="{Path("secret.png").absolute()}" x="250" width="100" height="100"/>'
    with_link, plain = (np.asarray(images.open_image(build_svg("", extra))) for extra in (link, ""))
    assert np.array_equal(with_link, plain)


VALID_FILES = [
    encode_file(render_on_white(generate_track_mask(size=60)), s)
    for s in (".png", ".jpg", ".tif", ".bmp")
] + [build_svg("")]


@settings(max_examples=150)
@given(st.sampled_from(VALID_FILES), st.integers(0, 300), st.binary(min_size=1, max_size=3))
def test_corrupt_file_is_decoded_or_rejected(file, offset, replacement):
    content = file.read_bytes()
    with suppress(InputError):
        shape, _ = decode_shape(
            SampleFile(
                file.name, content[:offset] + replacement + content[offset + len(replacement) :]
            )
        )
        assert shape.any()


def generate_shapes(angles):
    drawings = (render_on_white(generate_track_mask(MAKERS[k % 2], k)) for k in range(len(angles)))
    return [
        decode_shape(d.rotate(t, expand=True, fillcolor=255))[0]
        for d, t in zip(drawings, angles, strict=True)
    ]


@pytest.fixture(scope="module")
def orientation_model():
    return OrientationModel.fit(generate_shapes([0] * 20))


@settings(max_examples=25)
@given(st.floats(-180, 180), st.integers(100, 200))
def test_rotated_track_is_restored_to_upright(orientation_model, degrees, seed):
    drawing = render_on_white(generate_track_mask(seed=seed))
    plain, rotated = (
        decode_shape(d)[0] for d in (drawing, drawing.rotate(degrees, expand=True, fillcolor=255))
    )
    assert abs((orientation_model.estimate_rotation(rotated) + degrees + 180) % 360 - 180) < 12
    assert (
        compute_iou(
            *(
                rotate_and_crop(s, orientation_model.estimate_rotation(s), 64)
                for s in (rotated, plain)
            )
        )
        > 0.9
    )


def test_fit_aligns_randomly_rotated_shapes():
    angles = np.random.default_rng(0).uniform(0, 360, 40)
    shapes = generate_shapes(angles)
    orientation_model = OrientationModel.fit(shapes)
    aligned_angles = np.radians(
        [orientation_model.estimate_rotation(shape) for shape in shapes] + angles
    )
    assert abs(np.exp(1j * aligned_angles).mean()) > 0.98


@pytest.mark.parametrize(
    "compute_descriptor", [descriptors.compute_edge_histograms, descriptors.compute_proportions]
)
def test_descriptors_are_mirror_invariant_and_differ_between_shapes(compute_descriptor):
    first, second = (
        rotate_and_crop(shape, 0, descriptors.MASK_SIZE) for shape in generate_shapes([0, 0])
    )
    assert compute_descriptor(first[:, ::-1]) == pytest.approx(compute_descriptor(first), abs=1e-6)
    assert compute_descriptor(second) != pytest.approx(compute_descriptor(first), abs=0.01)


@pytest.mark.parametrize(("stored_fields", "view_count"), [({}, 2), ({"embeds_one_side": True}, 1)])
def test_embedding_is_mirror_invariant_with_one_or_two_views(stored_fields, view_count):
    state, backbones = SilhouetteState(upright=None, **stored_fields), Mock(image_size=56)
    backbones.compute_embeddings.side_effect = lambda _, views: views[..., 0].mean(axis=1)
    shape = 255 * np.tri(160, dtype=np.uint8)
    expected, actual = (
        compute_features(backbones, state, {"shape": side}, "dinov2")["dinov2"]
        for side in (shape, shape[:, ::-1])
    )
    np.testing.assert_allclose(actual, expected, atol=0.5)
    assert len(backbones.compute_embeddings.call_args.args[1]) == view_count
    assert np.allclose(actual, actual[::-1]) == (view_count == 2)


def test_side_weights_change_gradually_near_symmetry():
    backbone_images = np.full((60, 60, 60), 255, np.uint8)
    backbone_images[:, :, 10:50] = 0
    backbone_images[:, :, 50] = 255 * ~np.tri(60, k=-1, dtype=bool)
    state = SilhouetteState(upright=None, embeds_one_side=True)
    weights = compute_side_weights(state, backbone_images)
    np.testing.assert_allclose(weights[[0, -1]], [[0.5, 0.5], [1, 0]])
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert np.abs(np.diff(weights[:, 0])).max() < 0.05
