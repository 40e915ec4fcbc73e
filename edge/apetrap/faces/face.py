"""A face detection, and its crop."""

from dataclasses import dataclass

import numpy as np

from apetrap.arrays import Floats, Image
from apetrap.boxes import Box
from apetrap.imaging import limit_image_size

# Right is the ape's right. In profile, the hidden eye has the position of the visible eye.
LANDMARK_NAMES = ("right_eye", "left_eye", "mouth")
MAX_CROP_SIDE_PX = 160
_MIN_CONFIDENT_SCORE = 0.45


@dataclass(frozen=True)
class Face:
    box: Box  # The whole head: crown to chin, and ear to ear.
    score: float
    landmarks: Floats  # Shape (3, 2), in pixels, in the order of LANDMARK_NAMES.

    @property
    def is_low_confidence(self) -> bool:
        """Such a detection can extend a track, but cannot start one or become a sample."""
        return self.score < _MIN_CONFIDENT_SCORE


@dataclass(frozen=True)
class Crop:
    pixels: Image
    landmarks: Floats | None  # Shape (3, 2), as fractions of the crop's width and height.
    size_px: float  # In the source, before downscaling.

    @property
    def rounded_landmarks(self) -> list[list[float]] | None:
        return None if self.landmarks is None else self.landmarks.round(3).tolist()

    @classmethod
    def from_box(cls, image: Image, box: Box, landmarks_px: Floats | None = None) -> "Crop":
        rows, columns = box.get_slices(image.shape)
        pixels = image[rows, columns]
        height, width = pixels.shape[:2]
        landmarks = None
        if landmarks_px is not None:
            landmarks = (landmarks_px - (columns.start, rows.start)) / (width, height)
        size_px = float(np.sqrt(width * height))
        return cls(limit_image_size(pixels, MAX_CROP_SIDE_PX), landmarks, size_px)

    @classmethod
    def from_image(cls, image: Image, landmarks_px: Floats | None = None) -> "Crop":
        return cls.from_box(image, Box.from_shape(image.shape), landmarks_px)
