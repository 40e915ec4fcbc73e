"""Generate the verifier's training crops, including mined hard negatives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from apetrap.arrays import Image
from apetrap.boxes import Box
from apetrap.errors import InputError
from apetrap.faces.detector import prepare_verifier_input
from apetrap.faces.face import Crop
from apetrap.faces.proposals import FaceProposer
from apetrap.imaging import scale_image
from apetrap.sources.images import read_image
from apetrap_export import augmentation
from apetrap_export.train.detector_dataset import (
    DetectorDataset,
    choose_item,
    render_training_image,
)

type Example = tuple[Image, bool]
type ImageGroups = Sequence[Sequence[Image]]

_MIN_PROPOSAL_SCORE = 0.12
_MIN_MINED_SCORE = 0.2
_MINING_SIDE_PX = 224


@dataclass(frozen=True)
class VerifierImages:
    """Groups are sampled uniformly, so that a source with many images does not dominate."""

    apes: ImageGroups
    """Crops of ape bodies without a usable face."""
    others: ImageGroups
    """Images without an ape."""


def load_verifier_images(directory: Path | None, dataset: DetectorDataset) -> VerifierImages:
    """Without `directory`, use the scenes, and corners of the face crops as bodies."""
    if directory is None:
        rng = np.random.default_rng(0)
        fur = [_sample_fur(face.pixels, rng) for face in dataset.faces]
        return VerifierImages([fur], [dataset.scenes])

    def read_groups(name: str) -> ImageGroups:
        groups = (sorted(group.glob("*.jpg")) for group in sorted(directory.glob(f"{name}/*/")))
        if images := [list(map(read_image, paths)) for paths in groups if paths]:
            return images
        raise InputError(f"{directory}: has no images that match {name}/GROUP/*.jpg")

    return VerifierImages(read_groups("apes"), read_groups("others"))


def generate_face_examples(
    dataset: DetectorDataset, images: VerifierImages, proposer: FaceProposer, seed: int
) -> Iterator[Example]:
    """Yield (verifier input, is_ape_face) pairs indefinitely."""
    rng = np.random.default_rng(seed)
    while True:
        image, faces = render_training_image(dataset, rng)
        for box in [face.box for face in proposer.run_model(image, _MIN_PROPOSAL_SCORE)]:
            crop = prepare_verifier_input(Crop.from_box(image, box).pixels)
            if all(box.compute_overlap(face.box) < 0.3 for face in faces):
                yield crop, False
            elif any(box.compute_iou(face.box) > 0.6 for face in faces) and rng.random() < 0.7:
                yield crop, True
        face_pixels = choose_item(dataset.faces, rng).pixels
        if rng.random() < 0.35:
            yield _augment_input(face_pixels, rng), True
        elif rng.random() < 0.15:
            yield _augment_input(_sample_fur(face_pixels, rng), rng), False
        is_ape = rng.random() < 0.35
        image = choose_item(choose_item(images.apes if is_ape else images.others, rng), rng)
        yield from ((crop, False) for crop in _mine_negatives(image, proposer, rng))
        if rng.random() < 0.4:
            yield _augment_input(_sample_window(image, 0.3, rng), rng), False


def generate_body_examples(
    dataset: DetectorDataset, images: VerifierImages, seed: int
) -> Iterator[Example]:
    """Yield (verifier input, is_ape_body) pairs indefinitely."""
    rng = np.random.default_rng(seed)
    while True:
        is_ape = rng.random() < 0.35
        image = choose_item(choose_item(images.apes if is_ape else images.others, rng), rng)
        if is_ape and rng.random() < 0.3:  # The only sharp close-ups of apes.
            image = choose_item(dataset.faces, rng).pixels
        is_scene = min(image.shape[:2]) > 300
        if not is_ape and rng.random() < 0.3:
            image = _darken_image(image, rng)
        yield _augment_input(_sample_window(image, 0.2 if is_scene else 0.7, rng), rng), is_ape


def _mine_negatives(image: Image, proposer: FaceProposer, rng: Generator) -> Iterator[Image]:
    """Yield the proposal network's detections in a random view of an image with no ape face."""
    window = _sample_window(image, 0.25 if min(image.shape[:2]) > 300 else 0.8, rng)
    window = scale_image(window, rng.uniform(0.3, 1) * _MINING_SIDE_PX / max(window.shape))
    if rng.random() < 0.3:
        window = _darken_image(window, rng)
    window = _degrade_image(window, rng)
    for face in proposer.run_model(window, _MIN_MINED_SCORE):
        yield prepare_verifier_input(Crop.from_box(window, face.box).pixels)


def _sample_window(image: Image, min_fraction: float, rng: Generator) -> Image:
    height, width = image.shape[:2]
    side = min(height, width) * min_fraction ** rng.random()
    box = Box(rng.uniform(0, width - side), rng.uniform(0, height - side), side, side)
    window = image[box.get_slices(image.shape)]
    return cv2.flip(window, 1) if rng.random() < 0.5 else window


def _sample_fur(face: Image, rng: Generator) -> Image:
    """Return a corner of a face crop, which shows fur, an ear or a shoulder at full resolution."""
    rotated = np.rot90(face, int(rng.integers(4)))
    height, width = (np.array(rotated.shape[:2]) * rng.uniform(0.25, 0.45)).astype(int) + 1
    return np.ascontiguousarray(rotated[:height, :width])


def _darken_image(image: Image, rng: Generator) -> Image:
    """Imitate black fur, so that darkness alone is no evidence of an ape."""
    saturation = rng.uniform(0.1, 0.7)
    grey = augmentation.convert_to_grey(image)
    levels = 255 * np.linspace(0, 1, 256) ** rng.uniform(1.5, 2.6)
    blend = cv2.addWeighted(image, saturation, grey, 1 - saturation, 0)
    return cv2.LUT(blend, levels.astype(np.uint8))


def _degrade_image(image: Image, rng: Generator) -> Image:
    image = augmentation.jitter_colour(image, rng, strength=1.3)
    if rng.random() < 0.2:
        image = augmentation.simulate_infrared(image, rng)
    return augmentation.add_camera_artefacts(image, rng)


def _augment_input(pixels: Image, rng: Generator) -> Image:
    pixels = prepare_verifier_input(pixels)
    if rng.random() < 0.5:
        pixels = augmentation.reduce_resolution(pixels, rng.uniform(0.18, 0.6))
    return _degrade_image(pixels, rng)
