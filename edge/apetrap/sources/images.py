"""Decode an image file to upright, three-channel BGR pixels. Its content selects the format."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
from PIL.ExifTags import IFD, Base

from apetrap.arrays import Image
from apetrap.errors import InputError, UnknownFormatError, format_error
from apetrap.files import require_nonempty_file

MAX_IMAGE_PIXELS = 210_000_000
MAX_IMAGE_BYTES = 700_000_000
_DECODE_MESSAGE = "not an image, or damaged"
_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"mif1", b"msf1")
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "AVIF")
_STRIP_ROWS = 128
_TRANSPOSES_BY_ORIENTATION: dict[object, str] = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}

PIL.Image.MAX_IMAGE_PIXELS = None  # open_image applies MAX_IMAGE_PIXELS instead.
# Pillow warns of each corrupt tag, without naming the file.
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")


def read_image(path: Path) -> Image:
    with open_image(path) as image:
        return decode_image(image)


@contextmanager
def open_image(path: Path) -> Iterator[PIL.Image.Image]:
    """Parse the header and check the limits. Decoding errors in the block become InputError."""
    require_nonempty_file(path)
    try:
        with _open_header(path) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                limit = f"{MAX_IMAGE_PIXELS // 10**6} megapixels"
                raise InputError(f"{path}: larger than the limit of {limit}")
            yield image
    except ModuleNotFoundError as error:
        raise InputError(f"{path}: {format_error(error)}") from error
    except PIL.UnidentifiedImageError as error:
        raise UnknownFormatError(f"{path}: {_DECODE_MESSAGE}") from error
    except (OSError, ValueError, EOFError, SyntaxError, RuntimeError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', '') or _DECODE_MESSAGE}") from error


def decode_image(image: PIL.Image.Image, min_scale: float = 1.0) -> Image:
    """Decode a JPEG at the smallest of 1/8, 1/4, 1/2 and 1 that is at least `min_scale`."""
    image.draft(None, (max(int(image.width * min_scale), 1), max(int(image.height * min_scale), 1)))
    image.load()
    # Not ImageOps.exif_transpose, which also rewrites the tags and fails on a corrupt one.
    if method := _TRANSPOSES_BY_ORIENTATION.get(read_exif_tags(image).get(Base.Orientation)):
        image = image.transpose(PIL.Image.Transpose[method])
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    for top in range(0, image.height, _STRIP_ROWS):  # avoids three full-size temporary copies
        strip = image.crop((0, top, image.width, min(top + _STRIP_ROWS, image.height)))
        if strip.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
            strip = PIL.Image.fromarray((np.asarray(strip) >> 8).astype(np.uint8))
        rgb = np.asarray(strip if strip.mode == "RGB" else strip.convert("RGB"))
        cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR, pixels[top : top + _STRIP_ROWS])
    return pixels


def read_exif_tags(image: PIL.Image.Image) -> dict[int, Any]:
    """Return the tags that can be parsed: corrupt EXIF does not make the pixels unusable."""
    tags: dict[int, Any] = {}
    with suppress(Exception):  # Pillow raises many types, depending on the corruption
        tags.update(exif := image.getexif())
        tags.update(exif.get_ifd(IFD.Exif))
    return tags


def _open_header(path: Path) -> PIL.Image.Image:
    with path.open("rb") as file:
        signature = file.read(12)
    if signature[4:8] == b"ftyp" and signature[8:] in _HEIF_BRANDS:
        import pillow_heif

        pillow_heif.register_heif_opener()
    if path.stat().st_size > MAX_IMAGE_BYTES:
        raise UnknownFormatError(f"{path}: larger than the limit of {MAX_IMAGE_BYTES // 10**6} MB")
    if signature.startswith(_JPEG_START):
        with PIL.Image.open(path, formats=["JPEG"]) as image:
            is_oversized = image.width * image.height > MAX_IMAGE_PIXELS
        if not is_oversized:
            return PIL.Image.open(io.BytesIO(_complete_jpeg(path)), formats=["JPEG"])
    PIL.Image.init()
    return PIL.Image.open(path, formats=[n for n in (*_FORMATS, "HEIF") if n in PIL.Image.OPEN])


def _complete_jpeg(path: Path) -> bytes:
    """Return the file's bytes with an end marker. Raise InputError if pixel data is missing."""
    data = path.read_bytes()
    if data.rstrip(b"\0").endswith(_JPEG_END):
        return data
    if data.endswith(bytes(16)):  # space that the file system allocated, but nothing filled
        data = data.rstrip(b"\0")
    # If the decoder needs no byte past the end, the bytes appended there cannot change the pixels.
    thumbnails = set()
    for filler in (b"", b"\x5a" * 256):
        with PIL.Image.open(io.BytesIO(data + filler + _JPEG_END), formats=["JPEG"]) as image:
            thumbnails.add(decode_image(image, 1 / 8).tobytes())
    if len(thumbnails) > 1:
        raise InputError(f"{path}: truncated or damaged; part of the image is missing")
    return data + _JPEG_END
