"""Copy a frame for later processing, with full resolution only where a face may be."""

from collections.abc import Sequence
from functools import partial

import cv2

from apetrap.arrays import Image
from apetrap.boxes import Box
from apetrap.imaging import decode_jpeg, resize_image, scale_image
from apetrap.sources.frame import Frame

# Not encode_jpeg, whose optimised Huffman tables double the time on the capture thread.
_JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 90)


def copy_frame(frame: Frame) -> tuple[Frame, int]:
    """Return a frame that outlives the source's buffer, and its size in bytes."""
    return Frame(frame.index, frame.time_s, frame.image.view), frame.image.nbytes


def compress_frame(frame: Frame, regions: Sequence[tuple[Box, float]]) -> tuple[Frame, int]:
    """As `copy_frame`, but keep only JPEGs of each region at its scale and of `low_res_image`."""
    size = round(frame.bounds.width), round(frame.bounds.height)
    is_whole = (frame.bounds, 1.0) in regions
    base, patches = _encode_image(frame.image if is_whole else frame.low_res_image), []
    for region, scale in () if is_whole else regions:
        indices = region.get_slices(size[::-1])
        pixels = frame.image[indices]
        patches.append(
            (indices, _encode_image(pixels if scale == 1 else scale_image(pixels, scale)))
        )
    read_image = partial(_decode_image, size, base, patches)
    size_bytes = len(base) + sum(len(jpeg) for _, jpeg in patches)
    return Frame(frame.index, frame.time_s, read_image, size=size), size_bytes


def _encode_image(image: Image) -> bytes:
    return cv2.imencode(".jpg", image, _JPEG_OPTIONS)[1].tobytes()


def _decode_image(
    size: tuple[int, int], base: bytes, patches: Sequence[tuple[tuple[slice, slice], bytes]]
) -> Image:
    image = decode_jpeg(base)
    if image.shape[1::-1] != size:
        image = resize_image(image, *size)
    for indices, jpeg in patches:
        view = image[indices]
        cv2.resize(decode_jpeg(jpeg), view.shape[1::-1], view)
    return image
