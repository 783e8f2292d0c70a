"""Tag the images that paleoml writes, so that a rerun can tell them from a user's images."""

import warnings
from pathlib import Path

from PIL import ExifTags, Image

from paleoml.utils.arrays import UInt8Array
from paleoml.utils.files import write_atomically

SOFTWARE_TAG = "paleoml"


def build_exif() -> Image.Exif:
    """Return EXIF data whose Software tag is paleoml. PNG, JPEG and TIFF store it; BMP does not."""
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = SOFTWARE_TAG
    return exif


def write_image(pixels: UInt8Array, path: Path) -> None:
    """Write a tagged image in the format of `path.suffix`."""
    options = {"quality": 95} if path.suffix.lower() in (".jpg", ".jpeg") else {}
    with write_atomically(path) as temporary_path:
        Image.fromarray(pixels).save(temporary_path, None, exif=build_exif(), **options)


def is_result_image(path: Path) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            return image.getexif().get(ExifTags.Base.Software) == SOFTWARE_TAG
    except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
        return False
