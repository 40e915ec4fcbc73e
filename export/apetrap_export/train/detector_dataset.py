"""Synthesise detector training images by compositing face crops onto scenes.

No public dataset has whole scenes with ape face boxes. Negative patches are composited in the
same way as faces, so that blending artefacts carry no label information.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from apetrap.arrays import Floats, Image
from apetrap.boxes import Box
from apetrap.errors import ErrorHandler, InputError
from apetrap.faces.face import Crop, Face
from apetrap.faces.quality import assess_quality
from apetrap.files import IMAGE_SUFFIXES, find_files
from apetrap.imaging import limit_image_size, resize_image, scale_image
from apetrap.parallel import map_in_threads
from apetrap.sources.images import read_image
from apetrap_export import augmentation
from apetrap_export.augmentation import jitter_colour
from apetrap_export.datasets.photos import Photo, complete_landmarks

SIDE_PX = 160
_IMAGE_SIZE = (SIDE_PX, SIDE_PX)
_FACE_SIZE_RANGE_PX = (19.0, 150.0)
_MAX_SCENE_SIDE_PX = 1280


@dataclass(frozen=True)
class DetectorDataset:
    faces: Sequence[Crop]
    scenes: Sequence[Image]
    """Backgrounds without ape faces."""
    hard_negatives: Sequence[Image]
    """Close-ups of people and other animals."""


def load_detector_dataset(
    photos: Sequence[Photo],
    scene_paths: Sequence[Path],
    hard_negative_paths: Sequence[Path],
    on_error: ErrorHandler,
) -> DetectorDataset:
    def read_crop(photo: Photo) -> Crop:
        return Crop.from_image(read_image(photo.path), complete_landmarks(photo.landmarks_px))

    def read_images(paths: Sequence[Path], max_side_px: int) -> list[Image]:
        paths = find_files(paths, IMAGE_SUFFIXES, on_error)
        results = map_in_threads(
            lambda path: limit_image_size(read_image(path), max_side_px), paths, "reading", on_error
        )
        return [image for _, image in results]

    crops = [crop for _, crop in map_in_threads(read_crop, photos, "reading", on_error)]
    scenes = read_images(scene_paths, _MAX_SCENE_SIDE_PX)
    hard_negatives = read_images(hard_negative_paths, SIDE_PX)
    if not scenes or all(crop.landmarks is None for crop in crops):
        raise InputError("training needs readable --scenes, and FACES with eye and mouth landmarks")
    return DetectorDataset(crops, scenes, hard_negatives)


def render_training_image(dataset: DetectorDataset, rng: Generator) -> tuple[Image, list[Face]]:
    """Return an image and its ground-truth faces, with NaN for unlabelled landmarks."""
    selector = rng.random()
    if selector < 0.1:
        image, faces = _render_portrait(dataset, rng)
    elif selector < 0.14:
        # A negative: part of a face that is too large for this pyramid level.
        pixels = jitter_colour(choose_item(dataset.faces, rng).pixels, rng)
        image, faces = _sample_window(pixels, rng, rng.uniform(0.25, 0.5)), []
    else:
        image, faces = _render_scene(dataset, rng)
    image = jitter_colour(image, rng, strength=0.7)
    if rng.random() < 0.3:
        image = augmentation.add_shadows(image, rng)
    if rng.random() < 0.2:
        image = augmentation.simulate_infrared(image, rng)
    if rng.random() < 0.3:
        min_size_px = min((face.box.size for face in faces), default=40)
        scale = min(rng.uniform(0.7, 2) * 24 / min_size_px, 0.9)
        image = augmentation.reduce_resolution(image, scale)
    if rng.random() < 0.1:
        image = augmentation.add_motion_blur(image, rng.uniform(2, 5), rng.random() * np.pi)
    return augmentation.add_camera_artefacts(image, rng), faces


def choose_item[T](items: Sequence[T], rng: Generator) -> T:
    return items[int(rng.integers(len(items)))]


def _render_scene(dataset: DetectorDataset, rng: Generator) -> tuple[Image, list[Face]]:
    scene = choose_item(dataset.scenes, rng)
    image = _render_background(scene, rng)
    if rng.random() < 0.3:
        box = Box.from_centre(*rng.uniform(0, SIDE_PX, 2), *rng.uniform(40, 200, 2))
        layer = _render_background(choose_item(dataset.scenes, rng), rng)
        _blend_layer(image, layer, _create_mask(box, rng))
    if rng.random() < 0.08:  # a camera's timestamp overlay
        text = "".join(rng.choice(list("0123456789:BCOM8"), 8))
        origin, colour = rng.integers(SIDE_PX, size=2).tolist(), (float(rng.choice([20, 235])),) * 3
        font, font_scale = int(rng.integers(4)), rng.uniform(0.5, 2)
        cv2.putText(image, text, origin, font, font_scale, colour, 2, cv2.LINE_AA)
    faces: list[Face] = []
    used_boxes: list[Box] = []
    for _ in range(rng.integers(0, 6)):
        size_px = _sample_log_uniform(*_FACE_SIZE_RANGE_PX, rng)
        # The 0.15 margin lets the image border truncate some faces.
        x, y = rng.uniform(0.15 * size_px, SIDE_PX - 0.15 * size_px, 2)
        box = Box.from_centre(x, y, size_px, size_px)
        if any(box.compute_overlap(used) > 0.12 for used in used_boxes):
            continue
        is_isolated = not any(box.scale_size(3).compute_overlap(used) > 0.1 for used in used_boxes)
        used_boxes.append(box)
        if is_isolated and rng.random() < 0.65:
            _paste_body(image, box, dataset, rng)
        if rng.random() < 0.68:
            # Small faces use the best of three crops: a downscaled poor crop is label noise.
            crops = [choose_item(dataset.faces, rng) for _ in range(3 if size_px < 40 else 1)]
            best_crop = max(crops, key=lambda crop: assess_quality(crop).overall)
            faces.append(_paste_crop(image, best_crop, box, rng))
        else:
            _paste_crop(image, Crop(_sample_negative(dataset, rng), None, size_px), box, rng)
        if rng.random() < 0.2:
            _draw_occluders(image, box, scene, rng)
    return image, faces


def _render_background(scene: Image, rng: Generator) -> Image:
    """Crop, rotate, invert and recolour `scene` at random, to avoid overfitting the few scenes."""
    fraction = min(SIDE_PX / min(scene.shape[:2]) * _sample_log_uniform(0.25, 4, rng), 1.0)
    image = _sample_window(scene, rng, fraction)
    if rng.random() < 0.6:
        transform = cv2.getRotationMatrix2D((SIDE_PX / 2, SIDE_PX / 2), rng.uniform(0, 360), 1)
        transform[:, 0] = transform[:, 0] * rng.uniform(0.7, 1.4)
        image = cv2.warpAffine(image, transform, _IMAGE_SIZE, borderMode=cv2.BORDER_REFLECT)
    if rng.random() < 0.15:
        image = cv2.bitwise_not(image)
    if rng.random() < 0.45:
        image = cv2.transform(image, rng.dirichlet([0.7] * 3, 3))
    return jitter_colour(image, rng, strength=1.5) if rng.random() < 0.5 else image


def _render_portrait(dataset: DetectorDataset, rng: Generator) -> tuple[Image, list[Face]]:
    """Simulate a pre-cropped input, which inference pads with a uniform border."""
    image = np.full((*_IMAGE_SIZE, 3), rng.integers(20, 140), np.uint8)
    size_px = rng.uniform(40, 130)
    x, y = rng.uniform(size_px / 2, SIDE_PX - size_px / 2, 2)
    box = Box.from_centre(x, y, size_px, size_px)
    if rng.random() < 0.2:
        negative = Crop(_sample_negative(dataset, rng), None, size_px)
        _paste_crop(image, negative, box, rng, hard_edge=True)
        return image, []
    return image, [_paste_crop(image, choose_item(dataset.faces, rng), box, rng, hard_edge=True)]


def _paste_crop(
    image: Image, crop: Crop, box: Box, rng: Generator, hard_edge: bool = False
) -> Face:
    height, width = crop.pixels.shape[:2]
    scale, aspect_jitter = box.size / np.sqrt(height * width), np.exp(rng.normal(0, 0.06))
    pixels = resize_image(crop.pixels, width * scale * aspect_jitter, height * scale)
    pixels = jitter_colour(pixels, rng, strength=0.8)
    if rng.random() < 0.45:
        # Forest crops are underexposed compared with faces in the open.
        gain = np.clip(rng.uniform(60, 140) / (pixels.mean() + 1), 1, 3)
        pixels = cv2.convertScaleAbs(pixels, alpha=gain)
    landmarks = np.full((3, 2), np.nan) if crop.landmarks is None else crop.landmarks
    if rng.random() < 0.5:
        pixels, landmarks = cv2.flip(pixels, 1), landmarks[[1, 0, 2]] * (-1, 1) + (1, 0)

    height, width = pixels.shape[:2]
    angle_deg = 0.0 if hard_edge else rng.normal(0, 25 if rng.random() < 0.15 else 8)
    transform = cv2.getRotationMatrix2D((width / 2, height / 2), angle_deg, 1)
    transform[:, 2] += np.subtract(box.centre, (width / 2, height / 2))
    layer = cv2.warpAffine(pixels, transform, _IMAGE_SIZE, borderMode=cv2.BORDER_REFLECT)
    box = Box.from_centre(*box.centre, width, height)
    if hard_edge:
        image[box.get_slices(_IMAGE_SIZE)] = layer[box.get_slices(_IMAGE_SIZE)]
    else:
        _blend_layer(image, layer, _create_mask(box.scale_size(rng.uniform(0.95, 1.2)), rng))
    return Face(box, 1.0, landmarks * (width, height) @ transform[:, :2].T + transform[:, 2])


def _paste_body(image: Image, head: Box, dataset: DetectorDataset, rng: Generator) -> None:
    fur = choose_item(dataset.faces, rng).pixels
    fur = fur[: len(fur) // 5] if rng.random() < 0.5 else fur[:, : max(fur.shape[1] // 6, 1)]
    fur = jitter_colour(scale_image(fur, head.size * rng.uniform(1, 3) / max(fur.shape)), rng)
    rotation = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1)
    layer = cv2.warpAffine(fur, rotation, _IMAGE_SIZE, borderMode=cv2.BORDER_REFLECT)
    body = Box.from_centre(*head.centre, *(head.size * rng.uniform(1.3, 2.8, 2)))
    body = body.add_offset(head.size * rng.normal(0, 0.5), head.size * rng.uniform(0, 1.1))
    _blend_layer(image, layer, _create_mask(body, rng))


def _sample_negative(dataset: DetectorDataset, rng: Generator) -> Image:
    """Return a hard negative, a scene patch, a corner of a face or a tile-shuffled face."""
    selector = rng.random()
    if selector < 0.5 and dataset.hard_negatives:
        return choose_item(dataset.hard_negatives, rng)
    if selector < 0.65:
        return _sample_window(choose_item(dataset.scenes, rng), rng, rng.uniform(0.1, 0.5))
    face = resize_image(choose_item(dataset.faces, rng).pixels, 128, 128)
    if selector < 0.85:
        face = np.rot90(face, int(rng.integers(4)))
        return np.ascontiguousarray(face[: rng.integers(30, 52), : rng.integers(30, 52)])
    tiles = face.reshape(4, 32, 4, 32, 3).swapaxes(1, 2).reshape(16, 32, 32, 3)
    return rng.permutation(tiles).reshape(4, 4, 32, 32, 3).swapaxes(1, 2).reshape(face.shape)


def _draw_occluders(image: Image, box: Box, scene: Image, rng: Generator) -> None:
    mask = np.zeros(_IMAGE_SIZE, np.float32)
    for _ in range(rng.integers(1, 4)):
        centre = np.add(box.centre, rng.uniform(-0.55, 0.55, 2) * box.size)
        axes = box.size * np.array([rng.uniform(0.3, 0.8), rng.uniform(0.04, 0.2)])
        cv2.ellipse(mask, (centre.tolist(), axes.tolist(), rng.uniform(0, 180)), (1.0,), -1)
    _blend_layer(image, _sample_window(scene, rng, 0.08), cv2.blur(mask, (2, 2)))


def _create_mask(box: Box, rng: Generator) -> Floats:
    """Return the alpha mask of a superellipse with a soft, noisy boundary."""
    axis, exponent = np.arange(SIDE_PX, dtype=np.float32), float(rng.uniform(2, 4))
    x, y = map(float, box.centre)
    x_term = np.abs((axis - x) * float(2 / box.width)) ** exponent
    y_term = np.abs((axis - y) * float(2 / box.height)) ** exponent
    grid_size = int(np.clip(4 * SIDE_PX / box.size, 4, 32))
    noise = cv2.resize(rng.standard_normal((grid_size, grid_size), np.float32), _IMAGE_SIZE)
    level = 1 - x_term[None] - y_term[:, None] + 0.15 * noise
    return np.asarray(np.clip(level * float(1 / rng.uniform(0.1, 0.7)) + 0.5, 0, 1))


def _blend_layer(image: Image, layer: Image, alpha: Floats) -> None:
    image[:] = cv2.blendLinear(layer, image, alpha, 1 - alpha)


def _sample_window(image: Image, rng: Generator, fraction: float) -> Image:
    """Crop a random square spanning `fraction` of the shorter side, and resize it to SIDE_PX."""
    side_px = max(round(min(image.shape[:2]) * fraction), 1)
    top, left = (rng.integers(length - side_px + 1) for length in image.shape[:2])
    window = resize_image(image[top : top + side_px, left : left + side_px], *_IMAGE_SIZE)
    return cv2.flip(window, 1) if rng.random() < 0.5 else window


def _sample_log_uniform(low: float, high: float, rng: Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
