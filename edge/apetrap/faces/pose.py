"""Head pose estimation.

A rotation vector, in radians, maps head coordinates to those of a camera aimed at the head:
x right, y down, z forward. It is zero for an upright frontal face.
"""

import cv2
import numpy as np

from apetrap.arrays import Floats, Image
from apetrap.faces.alignment import warp_image
from apetrap.imaging import limit_image_size
from apetrap.inference import WEIGHTS_DIRECTORY, OnnxModel

POSE_INPUT_PX = 48
MIRROR_SIGNS = np.array([1, -1, -1])  # The effect of a horizontal flip on a rotation vector.
_MODEL = OnnxModel(WEIGHTS_DIRECTORY / "pose.onnx")


def estimate_head_rotation(face_pixels: Image) -> Floats:
    grey = prepare_pose_input(face_pixels)
    return np.asarray((_MODEL(grey[None]) + MIRROR_SIGNS * _MODEL(grey[None, :, ::-1]))[0] / 2)


def prepare_pose_input(face_pixels: Image) -> Image:
    grey = cv2.cvtColor(limit_image_size(face_pixels, POSE_INPUT_PX), cv2.COLOR_BGR2GRAY)
    height, width = grey.shape
    side = max(height, width)
    centring = np.array([[1, 0, (side - width) / 2], [0, 1, (side - height) / 2]]) / side
    return warp_image(grey, centring, POSE_INPUT_PX)


def compute_face_direction(rotation: Floats) -> Floats:
    """Return the outward unit normal of the face."""
    return -np.asarray(cv2.Rodrigues(np.asarray(rotation, float))[0][:, 2])
