"""SURF descriptors (Bay et al. 2008) at six points of a face: the paper's local features."""

import cv2
import numpy as np

from apetrap.arrays import Floats, Image, Integers
from apetrap.faces.alignment import align_crop_affine
from apetrap.faces.face import Crop
from apetrap.identity.scores import normalise_rows

_SIDE_PX = 128
_SCALE_PX = 2
# Wrinkled regions: under each eye, between the eyes, on the nose and on each side of it.
_POINTS_PX = np.array([[41, 46], [87, 46], [64, 33], [64, 66], [44, 74], [84, 74]])
_GRID = np.arange(20) - 9.5
_GAUSSIAN_WEIGHTS = np.exp(-(_GRID[:, None] ** 2 + _GRID**2) / (2 * 3.3**2))


def compute_surf_descriptors(grey: Image, points_px: Integers, scale_px: int) -> Floats:
    """Return 64 values per point: sums of dx, dy, |dx| and |dy| in 4 x 4 upright cells.

    Points must be at least 11 * `scale_px` from the image's border.
    """
    integral = cv2.integral(grey)
    offsets = np.floor(_GRID * scale_px).astype(int)
    x = points_px[:, 0, None, None] + offsets[None, None, :]
    y = points_px[:, 1, None, None] + offsets[None, :, None]

    def sum_box(x0: Integers, y0: Integers, x1: Integers, y1: Integers) -> Integers:
        return np.asarray(integral[y1, x1] - integral[y0, x1] - integral[y1, x0] + integral[y0, x0])

    left, top, right, bottom = x - scale_px, y - scale_px, x + scale_px, y + scale_px
    dx = (sum_box(x, top, right, bottom) - sum_box(left, top, x, bottom)) * _GAUSSIAN_WEIGHTS
    dy = (sum_box(left, y, right, bottom) - sum_box(left, top, right, y)) * _GAUSSIAN_WEIGHTS
    responses = np.stack([dx, dy, np.abs(dx), np.abs(dy)], -1)
    return normalise_rows(responses.reshape(-1, 4, 5, 4, 5, 4).sum((2, 4)).reshape(-1, 64))


def extract_surf_features(crop: Crop) -> Floats:
    """Return a vector of length 384."""
    grey = align_crop_affine(crop, _SIDE_PX)
    return compute_surf_descriptors(grey, _POINTS_PX, _SCALE_PX).ravel().astype(np.float32)
