"""Render apes crossing procedural foliage. The faces are averages of C-Tai crops."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from apetrap.arrays import Floats, Image
from apetrap.drawing import WHITE, draw_caption
from apetrap.errors import InputError
from apetrap.imaging import encode_jpeg, resize_image
from apetrap.sources.images import read_image

FACES_DIRECTORY = Path(__file__).with_name("faces")
ENROLLED_NAMES = ("Fredy", "Sumatra", "Victor")
UNKNOWN_NAME = "Kinshasa"
FRAME_SIZE = (640, 360)
FRAME_RATE_HZ = 20


class Walk(NamedTuple):
    """A linear trajectory of the face centre."""

    name: str
    start_s: float
    end_s: float
    start_px: tuple[float, float]
    end_px: tuple[float, float]
    face_size_px: int


WALKS = (
    Walk("Fredy", 0.0, 3.5, (230, 150), (740, 170), 125),
    Walk("Victor", 3.0, 7.0, (-70, 100), (710, 85), 90),
    Walk("Sumatra", 4.0, 8.5, (720, 235), (-80, 250), 110),
    Walk(UNKNOWN_NAME, 8.5, 12.0, (-80, 170), (720, 150), 110),
)


def write_photos(directory: Path) -> None:
    for index, name in enumerate(ENROLLED_NAMES):
        (directory / name).mkdir(parents=True, exist_ok=True)
        for number in (1, 2):
            image = render_foliage((400, 400), seed=10 * index + number)
            paste_sprite(image, render_ape(f"{name}-photo-{number}", 150), (200, 150))
            (directory / name / f"{number}.jpg").write_bytes(encode_jpeg(image, 92))


def render_frames(walks: Sequence[Walk]) -> Iterator[Image]:
    background = render_foliage(FRAME_SIZE, seed=0)
    draw_caption(background, "RENDERED", (0, FRAME_SIZE[1]), WHITE)
    sprites = [render_ape(f"{walk.name}-clip", walk.face_size_px) for walk in walks]
    for time_s in np.arange(0, max(walk.end_s for walk in walks), 1 / FRAME_RATE_HZ):
        frame = background.copy()
        for walk, sprite in zip(walks, sprites, strict=True):
            phase = (time_s - walk.start_s) / (walk.end_s - walk.start_s)
            if 0 <= phase <= 1:
                x, y = np.multiply(walk.start_px, 1 - phase) + np.multiply(walk.end_px, phase)
                paste_sprite(frame, sprite, (x, y + 3 * np.sin(8 * time_s)))
        yield frame


def write_clip(path: Path, images: Iterable[Image], frame_rate_hz: float = FRAME_RATE_HZ) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    first_image = next(images := iter(images))
    codec = cv2.VideoWriter.fourcc(*"mp4v")
    writer = cv2.VideoWriter(str(path.absolute()), codec, frame_rate_hz, first_image.shape[1::-1])
    if not writer.isOpened():
        raise InputError(f"{path}: cannot be opened for writing")
    for image in chain([first_image], images):
        writer.write(image)
    writer.release()


def render_foliage(size: tuple[int, int], seed: int) -> Image:
    """Draw three layers of trunks and leaves, with blur increasing with depth."""
    rng = np.random.default_rng(seed)
    image: Image = np.full((size[1], size[0], 3), (50, 85, 60), np.uint8)
    for layer, blur_px in enumerate((4, 1.5, 0.6)):
        for x in rng.integers(size[0], size=3 - layer).tolist():
            brown = (np.array([60, 80, 100]) * rng.uniform(0.7, 1.3)).tolist()
            bottom_px = (x + int(rng.integers(-30, 30)), size[1])
            cv2.line(image, (x, 0), bottom_px, brown, 10 + 8 * layer)
        for _ in range(size[0] * size[1] // (300 + 500 * layer)):
            length_px = rng.uniform(14, 30 + 10 * layer)
            leaf = (rng.uniform(0, size).tolist(), (length_px, length_px / 3), rng.uniform(0, 180))
            green = (rng.uniform((45, 120, 65), (85, 160, 120)) * rng.uniform(0.6, 1.35)).tolist()
            cv2.ellipse(image, leaf, green, cv2.FILLED, cv2.LINE_AA)
        image = cv2.GaussianBlur(image, (0, 0), blur_px)
    return image


def render_ape(face_name: str, face_size_px: int) -> tuple[Image, Floats]:
    """Return a square sprite centred on the face, as pixels and an alpha mask."""
    side_px = 5 * face_size_px
    x, y = np.meshgrid(*[np.linspace(-2.5, 2.5, side_px, dtype=np.float32)] * 2)
    noise = cv2.blur(np.random.default_rng(0).standard_normal(x.shape, np.float32), (2, 9))
    fur = cv2.cvtColor(cv2.convertScaleAbs(34 + 22 * noise - 4 * y), cv2.COLOR_GRAY2BGR)
    face = read_image(FACES_DIRECTORY / f"{face_name}.jpg")
    face = resize_image(face, face_size_px, face_size_px)
    face = np.pad(face, [(2 * face_size_px,) * 2] * 2 + [(0, 0)], "edge")
    head_distance = np.hypot(x / 0.5, y / 0.56)
    body_distance = np.minimum(head_distance, np.hypot(x / 0.85, (y - 1.25) / 1.15)) + 0.08 * noise
    face_alpha = np.clip((1 - head_distance) * 6, 0, 1)
    alpha = np.clip((1 - body_distance) * 25, 0, 1)
    return cv2.blendLinear(face, fur, face_alpha, 1 - face_alpha), alpha


def paste_sprite(
    image: Image, sprite: tuple[Image, Floats], centre_px: tuple[float, float]
) -> None:
    translation = np.column_stack([np.eye(2), np.subtract(centre_px, len(sprite[0]) / 2)])
    pixels, alpha = (cv2.warpAffine(plane, translation, image.shape[1::-1]) for plane in sprite)
    image[:] = cv2.blendLinear(pixels, image, alpha, 1 - alpha)
