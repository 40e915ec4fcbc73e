"""The paper's face quality, size x blur x pose x lighting: a baseline for `faces.quality`."""

from collections.abc import Sequence

import cv2
import numpy as np
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from apetrap.arrays import Floats, Image
from apetrap.faces.face import Crop
from apetrap.faces.quality import MIN_FACE_PX, Quality, normalise_to_range, score_lighting
from apetrap.identity.classic.gabor import extract_gabor_features
from apetrap.imaging import resize_image
from apetrap.inference import OnnxModel
from apetrap_export.datasets.faces import LabelledFace
from apetrap_export.sklearn_onnx import convert_to_onnx

_SIDE_PX = 96
_BLOCKS_PER_SIDE = 3
_PCA_COMPONENT_COUNT = 100
_FOLD_COUNT = 5
_MAX_TRAINING_FACES = 1200
_SHARP_SLOPE, _BLURRED_SLOPE = 3.3, 6.5


class PaperQuality:
    def __init__(self, pose_model_bytes: bytes) -> None:
        """The model maps Gabor features to the SVM margins (frontal, not frontal)."""
        self._pose_model = OnnxModel(pose_model_bytes)

    def assess_crop(self, crop: Crop) -> Quality:
        grey = cv2.cvtColor(resize_image(crop.pixels, _SIDE_PX, _SIDE_PX), cv2.COLOR_BGR2GRAY)
        margin = float(self._pose_model(extract_gabor_features(crop)[None])[0, 0])
        size_score = float(crop.size_px >= MIN_FACE_PX)
        pose_score = float(1 / (1 + np.exp(-3 * margin)))
        return Quality(size_score, score_sharpness(grey), pose_score, score_lighting(grey))


def fit_paper_quality(faces: Sequence[LabelledFace]) -> PaperQuality | None:
    """Return None if labelled landmarks give fewer than 10 frontal or 10 non-frontal faces."""
    examples = [
        (face.sample.crop, landmarks_px)
        for face in faces
        if (landmarks_px := face.photo.landmarks_px) is not None
    ]
    examples = examples[:: len(examples) // _MAX_TRAINING_FACES + 1]
    labels = np.array([_is_frontal(landmarks_px) for _, landmarks_px in examples], int)
    if np.bincount(labels, minlength=2).min() < 2 * _FOLD_COUNT:
        return None
    features = np.array([extract_gabor_features(crop) for crop, _ in examples])
    pca = PCA(min(_PCA_COMPONENT_COUNT, len(features)), svd_solver="randomized", random_state=0)
    grid = {"C": [1, 10, 100], "gamma": [0.1, 0.3, 1, 3]}
    search = GridSearchCV(
        SVC(class_weight="balanced"), grid, cv=_FOLD_COUNT, scoring="balanced_accuracy"
    )
    search.fit(pca.fit_transform(features), labels)
    return PaperQuality(convert_to_onnx(make_pipeline(pca, search.best_estimator_), features))


def compute_spectrum_slope(grey: Image) -> float:
    """Fit alpha in power = 1 / frequency ** alpha. Blur increases it."""
    side_px = len(grey)
    window = np.outer(np.hanning(side_px), np.hanning(side_px))
    power = np.abs(np.fft.fft2((grey - grey.mean()) * window)) ** 2
    frequencies = np.fft.fftfreq(side_px, 1 / side_px)
    bins = np.hypot(*np.meshgrid(frequencies, frequencies)).round().astype(int).ravel()
    radii = np.arange(2, side_px // 3)  # noise dominates higher frequencies
    mean_power = (np.bincount(bins, power.ravel()) / np.bincount(bins))[radii]
    return float(-np.polyfit(np.log(radii), np.log(mean_power + 1e-9), 1)[0])


def score_sharpness(grey: Image) -> float:
    """Compare block slopes with a fixed range; the paper's per-image one misses uniform blur."""
    if grey.std() < 1:
        return 0.0
    slopes = [
        compute_spectrum_slope(block)
        for block_row in np.vsplit(grey, _BLOCKS_PER_SIDE)
        for block in np.hsplit(block_row, _BLOCKS_PER_SIDE)
    ]
    return 1 - normalise_to_range(float(np.mean(slopes)), _SHARP_SLOPE, _BLURRED_SLOPE)


def _is_frontal(landmarks_px: Floats) -> bool:
    """Require all landmarks, and a lateral mouth offset below 0.3 of the eye distance."""
    right_eye, left_eye, mouth = landmarks_px @ (1, 1j)
    if not np.isfinite(landmarks_px).all() or right_eye == left_eye:
        return False
    return bool(abs(((mouth - (right_eye + left_eye) / 2) / (left_eye - right_eye)).real) < 0.3)
