"""Crop quality for recognition: the product of four scores, each from 0 to 1."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from apetrap.arrays import Image
from apetrap.faces.face import Crop
from apetrap.imaging import resize_image

MIN_FACE_PX = 20
_FULL_SCORE_FACE_PX = 90
_SIDE_PX = 64


class Quality(NamedTuple):
    size: float
    sharpness: float
    pose: float
    lighting: float

    @property
    def overall(self) -> float:
        return self.size * self.sharpness * self.pose * self.lighting


def assess_quality(crop: Crop) -> Quality:
    grey = cv2.cvtColor(resize_image(crop.pixels, _SIDE_PX, _SIDE_PX), cv2.COLOR_BGR2GRAY)
    centre = grey[8:-8, 8:-8]  # The border is mostly foliage, which would inflate the scores.
    size = normalise_to_range(crop.size_px, MIN_FACE_PX, _FULL_SCORE_FACE_PX) ** 0.5
    return Quality(size, _score_sharpness(centre), _score_pose(crop), score_lighting(centre))


def _score_sharpness(grey: Image) -> float:
    """Use the ratio of fine to coarse gradients on the worse axis: motion blur is directional."""
    fine = grey.astype(np.float32)
    coarse = cv2.GaussianBlur(fine, (0, 0), 2)
    ratios = [
        cv2.norm(fine[a], fine[b], cv2.NORM_L2) / (cv2.norm(coarse[a], coarse[b], cv2.NORM_L2) + 1)
        for a, b in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1]))
    ]
    return normalise_to_range(float(min(ratios)), 1.33, 2.0)


def _score_pose(crop: Crop) -> float:
    """Yaw reduces the distance between the eyes, but not their distance to the mouth."""
    if crop.landmarks is None:
        return 0.3
    right_eye, left_eye, mouth = crop.landmarks * crop.pixels.shape[1::-1]
    eyes_to_mouth = np.linalg.norm(mouth - (right_eye + left_eye) / 2) + 1e-6
    ratio = float(np.linalg.norm(left_eye - right_eye) / eyes_to_mouth)
    return 0.3 + 0.7 * normalise_to_range(ratio, 0.1, 0.55)


def score_lighting(grey: Image) -> float:
    clipped_fraction = float(np.count_nonzero((grey < 4) | (grey > 250)) / grey.size)
    contrast = normalise_to_range(cv2.meanStdDev(grey)[1].item(), 1, 14)
    return (1 - clipped_fraction) * math.sqrt(contrast)


def normalise_to_range(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0.0), 1.0)
