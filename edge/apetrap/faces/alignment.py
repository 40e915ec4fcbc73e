"""Warp a face crop so that the eyes and mouth have fixed positions."""

import cv2
import numpy as np

from apetrap.arrays import Floats, Image
from apetrap.faces.face import Crop
from apetrap.imaging import resize_image

# Landmarks of a frontal face in the unit square, as x + iy.
_TEMPLATE = np.array([0.36 + 0.31j, 0.64 + 0.31j, 0.5 + 0.81j])
_EYES_TO_MOUTH = 0.5
# Tighter, because the classic features cannot learn to ignore the background.
_AFFINE_TEMPLATE = np.array([[0.32, 0.26], [0.68, 0.26], [0.5, 0.86]], np.float32)
_MAX_ANISOTROPY = 2.0


def compute_alignment(crop: Crop) -> Floats:
    """Return the 2 x 3 similarity transform from crop pixels to the unit square."""
    height, width = crop.pixels.shape[:2]
    size = np.sqrt(width * height)
    centre, rotation = complex(width / 2, height / 2), 1 + 0j
    if crop.landmarks is not None:
        points = crop.landmarks[:, 0] * width + 1j * crop.landmarks[:, 1] * height
        eyes, mouth = points[:2].mean(), points[2]
        angle = np.angle(np.vdot(points - points.mean(), _TEMPLATE - _TEMPLATE.mean()))
        rotation = np.exp(1j * angle)
        # Average box and landmarks: landmarks alone enlarge a lowered head and clip a profile.
        size *= np.sqrt(np.clip(abs(mouth - eyes) / (_EYES_TO_MOUTH * size), 0.7, 1.3))
        centre = (centre + eyes + 0.38 * (mouth - eyes)) / 2
    gain = rotation / size
    shift = 0.5 + 0.5j - gain * centre
    return np.array([[gain.real, -gain.imag, shift.real], [gain.imag, gain.real, shift.imag]])


def warp_image(pixels: Image, to_unit_square: Floats, side_px: int) -> Image:
    # Constant border, because a pre-cropped photo has no pixels outside the face box.
    transform = to_unit_square * side_px
    return cv2.warpAffine(pixels, transform, (side_px, side_px), borderValue=cv2.mean(pixels))


def align_crop(crop: Crop, side_px: int) -> Image:
    return warp_image(crop.pixels, compute_alignment(crop), side_px)


def align_crop_affine(crop: Crop, side_px: int) -> Image:
    """Map the landmarks exactly onto a template, and return equalised greyscale."""
    transform = compute_alignment(crop)
    if crop.landmarks is not None:
        points = (crop.landmarks * crop.pixels.shape[1::-1]).astype(np.float32)
        affine = cv2.getAffineTransform(points, _AFFINE_TEMPLATE)[:2]
        max_scale, min_scale = np.linalg.svd(affine[:, :2], compute_uv=False)
        # In profile the eyes coincide, and the affine fit is degenerate.
        if np.linalg.det(affine[:, :2]) > 0 and max_scale < _MAX_ANISOTROPY * min_scale:
            transform = affine
    grey = cv2.cvtColor(crop.pixels, cv2.COLOR_BGR2GRAY)
    return cv2.equalizeHist(resize_image(warp_image(grey, transform, 128), side_px, side_px))
