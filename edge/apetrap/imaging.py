"""Image resizing and JPEG coding."""

import cv2
import numpy as np

from apetrap.arrays import Image


def resize_image(image: Image, width: float, height: float) -> Image:
    size = max(round(width), 1), max(round(height), 1)
    # Halving is the fast path of INTER_AREA; the remaining factor, below 2, does not alias.
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        trimmed = image[: image.shape[0] & ~1, : image.shape[1] & ~1]
        image = cv2.resize(trimmed, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return image.copy() if image.shape[1::-1] == size else cv2.resize(image, size)


def scale_image(image: Image, factor: float) -> Image:
    return resize_image(image, image.shape[1] * factor, image.shape[0] * factor)


def limit_image_size(image: Image, max_side_px: int) -> Image:
    """Return a copy whose longer side is at most `max_side_px`."""
    return scale_image(image, min(max_side_px / max(image.shape[:2]), 1.0))


def subsample_image(image: Image, step_px: int) -> Image:
    """Return the centre pixel of each `step_px` block, or the mean of four if `step_px` is even."""
    rows, columns = (max(side // step_px, 1) for side in image.shape[:2])
    return cv2.resize(image[: rows * step_px, : columns * step_px], (columns, rows))


def encode_jpeg(image: Image, quality: int) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode(".jpg", image, options)[1].tobytes()


def encode_jpeg_within(image: Image, max_bytes: int) -> bytes:
    """Lower the quality, then the resolution, until the JPEG fits in `max_bytes`."""
    for quality in (88, 78, 65, 50, 35, 20):
        if len(data := encode_jpeg(image, quality)) <= max_bytes:
            return data
    return encode_jpeg_within(scale_image(image, 0.7), max_bytes)


def decode_jpeg(data: bytes) -> Image:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        raise ValueError(f"the image data ({len(data)} bytes) is not a valid JPEG")
    return image
