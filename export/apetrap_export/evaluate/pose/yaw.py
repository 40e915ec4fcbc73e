"""Yaw on real faces, with labelled landmarks as the reference."""

import math
from pathlib import Path

import numpy as np

from apetrap.arrays import Floats
from apetrap.faces.detector import Detector
from apetrap.faces.face import Crop
from apetrap.faces.pose import compute_face_direction
from apetrap.faces.quality import assess_quality
from apetrap.sources.images import read_image
from apetrap_export.datasets.photos import complete_landmarks, list_photos
from apetrap_export.evaluate.pose.estimators import ESTIMATORS, fit_rotation_to_landmarks

_MAX_FRONTAL_DEG = 15


def read_labelled_crops(table_path: Path, split: str) -> list[Crop]:
    return [
        Crop.from_image(read_image(photo.path), landmarks_px)
        for photo in list_photos(table_path, print, [f"split={split}"])
        if (landmarks_px := complete_landmarks(photo.landmarks_px)) is not None
    ]


def is_frontal(crop: Crop) -> bool:
    """Also require a quality above 0.25."""
    tilt_deg = np.hypot(*np.degrees(fit_rotation_to_landmarks(crop))[:2])
    return bool(tilt_deg < _MAX_FRONTAL_DEG and assess_quality(crop).overall > 0.25)


def compute_yaw_deg(rotation_vector: Floats) -> float:
    """Yaw is positive when the face points to the left of the image."""
    x, _, z = compute_face_direction(rotation_vector)
    return math.degrees(math.atan2(-x, -z))


def compute_yaw_agreement(faces: list[Crop], estimator_name: str) -> tuple[float, float, float]:
    """Return the correlation with the labels, and two fractions of the non-frontal faces.

    The first has the labels' sign; the second changes sign when the image is mirrored.
    """
    detector, rows = Detector(), []
    for face in faces:
        crops = [
            detector.create_crop(image) for image in (face.pixels, face.pixels[:, ::-1].copy())
        ]
        if all(crop.landmarks is not None for crop in crops):
            rotations = [fit_rotation_to_landmarks(face), *map(ESTIMATORS[estimator_name], crops)]
            rows.append(list(map(compute_yaw_deg, rotations)))
    labelled_deg, estimated_deg, mirrored_deg = np.array(rows).T
    is_non_frontal = np.abs(labelled_deg) > _MAX_FRONTAL_DEG
    return (
        float(np.corrcoef(labelled_deg, estimated_deg)[0, 1]),
        float(np.mean((labelled_deg * estimated_deg > 0)[is_non_frontal])),
        float(np.mean((estimated_deg * mirrored_deg < 0)[is_non_frontal])),
    )
