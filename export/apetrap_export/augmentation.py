"""Image augmentations that simulate camera-trap conditions."""

import cv2
import numpy as np

from apetrap.arrays import Image
from apetrap.imaging import decode_jpeg, encode_jpeg, resize_image, scale_image


def jitter_colour(image: Image, rng: np.random.Generator, strength: float = 1.0) -> Image:
    """Randomise gamma, exposure, white balance, haze and saturation."""
    levels = np.linspace(0, 1, 256)[:, None]
    gamma = np.exp(strength * (rng.uniform(-0.5, 0.35) + rng.normal(0, 0.04, 3)))
    gain = np.exp(strength * (rng.uniform(-0.3, 0.35) + rng.normal(0, 0.06, 3)))
    haze = strength * max(rng.normal(0, 0.08), 0)
    lookup_table = np.clip((levels**gamma * gain * (1 - haze) + haze) * 255, 0, 255)
    image = cv2.LUT(image, lookup_table.astype(np.uint8)[None])
    saturation = np.exp(strength * rng.uniform(-0.5, 0.4))
    return cv2.addWeighted(image, saturation, convert_to_grey(image), 1 - saturation, 0)


def convert_to_grey(image: Image) -> Image:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)


def simulate_infrared(image: Image, rng: np.random.Generator) -> Image:
    """Convert to grey with random channel weights that favour red."""
    return cv2.transform(image, np.tile(rng.dirichlet([1, 3, 4]), (3, 1)))


def add_shadows(image: Image, rng: np.random.Generator) -> Image:
    """Multiply by a smooth random gain field."""
    grid_shape = (int(rng.integers(2, 7)),) * 2
    gain = np.exp(rng.normal(0, 0.3, (*grid_shape, 1)) + rng.normal(0, 0.03, (*grid_shape, 3)))
    field = cv2.resize(gain.astype(np.float32), image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return cv2.multiply(image, field, dtype=cv2.CV_8U)


def reduce_resolution(image: Image, scale: float) -> Image:
    """Downsample by `scale`, then upsample to the original size."""
    return resize_image(scale_image(image, scale), image.shape[1], image.shape[0])


def add_motion_blur(image: Image, length_px: float, angle_rad: float) -> Image:
    radius = int(np.ceil(length_px / 2))
    offset_px = np.array([np.cos(angle_rad), np.sin(angle_rad)]) * length_px / 2
    points = np.round(radius + np.linspace(-1, 1, 8 * radius + 1)[:, None] * offset_px).astype(int)
    kernel = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    np.add.at(kernel, (points[:, 1], points[:, 0]), 1 / len(points))
    return cv2.filter2D(image, -1, kernel)


def add_camera_artefacts(image: Image, rng: np.random.Generator) -> Image:
    """Randomly apply sharpening, sensor noise and JPEG compression."""
    if rng.random() < 0.2:
        amount = rng.uniform(0.3, 1.5)
        image = cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (0, 0), 1.2), -amount, 0)
    if rng.random() < 0.25:
        noise = rng.standard_normal((*image.shape[:2], 1), np.float32) * rng.uniform(1, 5)
        image = np.clip(image + noise, 0, 255).astype(np.uint8)
    if rng.random() < 0.35:
        image = decode_jpeg(encode_jpeg(image, int(rng.integers(30, 90))))
    return image
