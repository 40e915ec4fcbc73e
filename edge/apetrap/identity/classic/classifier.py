"""Gabor -> LPP -> sparse representation, and SURF -> SVM, fused by their confidences."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from apetrap.arrays import Floats, Integers
from apetrap.faces.sample import FaceSample
from apetrap.identity.classic.gabor import extract_gabor_features
from apetrap.identity.classic.sparse import SparseClassifier
from apetrap.identity.classic.surf import extract_surf_features
from apetrap.identity.scores import FrameScores, get_top_two, normalise_rows
from apetrap.inference import OnnxModel

# Inverse temperatures that convert residuals and SVM margins to probabilities.
_RESIDUAL_SLOPE = 12.0
_MARGIN_SLOPE = 4.0


@dataclass(frozen=True)
class ClassicClassifier:
    gabor_mean: Floats
    projection: Floats
    atoms: Floats
    labels: Integers
    svm_model_bytes: bytes

    def score_samples(self, samples: Sequence[FaceSample]) -> FrameScores:
        gabor = np.array([extract_gabor_features(sample.crop) for sample in samples])
        surf = np.array([extract_surf_features(sample.crop) for sample in samples])
        residuals, concentration = self._sparse_classifier.compute_residuals(
            normalise_rows((gabor - self.gabor_mean) @ self.projection)
        )
        return fuse_scores(residuals, concentration, self.compute_margins(surf))

    def compute_margins(self, surf_features: Floats) -> Floats:
        """Return the one-vs-one SVM margins, positive for the first class of each pair."""
        margins = self._svm(surf_features)
        # With two classes, the ONNX model outputs (-margin, margin).
        return margins[:, 1:] if self._class_count == 2 else margins

    @property
    def _class_count(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def _sparse_classifier(self) -> SparseClassifier:
        return SparseClassifier(self.atoms, self.labels, self._class_count)

    @cached_property
    def _svm(self) -> OnnxModel:
        return OnnxModel(self.svm_model_bytes)


def fuse_scores(residuals: Floats, concentration: Floats, margins: Floats) -> FrameScores:
    """Return the fused log probabilities and the paper's five confidences, each in [0, 1]."""
    sparse_probabilities = np.exp(-_RESIDUAL_SLOPE * residuals)
    sparse_probabilities /= sparse_probabilities.sum(1, keepdims=True)
    svm_probabilities = couple_pairwise_margins(margins, residuals.shape[1])
    sparse_first, sparse_second = get_top_two(1 - residuals.clip(0, 1))
    svm_first, svm_second = get_top_two(svm_probabilities)
    sparse_confidences = [1 - sparse_first, sparse_first - sparse_second, concentration]
    confidences = np.column_stack([*sparse_confidences, svm_first, svm_first - svm_second])
    # Weight each classifier by its highest probability for the frame.
    weights = np.stack([sparse_probabilities.max(1), svm_first])[..., None]
    log_probabilities = np.log(np.stack([sparse_probabilities, svm_probabilities]) + 1e-9)
    return FrameScores((weights * log_probabilities).sum(0) / weights.sum(0), confidences)


def couple_pairwise_margins(margins: Floats, class_count: int) -> Floats:
    """Convert one-vs-one margins to class probabilities (Price et al. 1994)."""
    first, second = np.triu_indices(class_count, 1)
    odds_against = np.zeros((len(margins), class_count, class_count), np.float32)
    odds_against[:, first, second] = np.exp(-_MARGIN_SLOPE * margins)
    odds_against[:, second, first] = np.exp(_MARGIN_SLOPE * margins)
    probabilities = 1 / (1 + odds_against.sum(2))
    return np.asarray(probabilities / probabilities.sum(1, keepdims=True))
