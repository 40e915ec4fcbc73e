"""Rank the candidates for a track's samples, with a calibrated confidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import msgspec
import numpy as np

from apetrap.arrays import Floats
from apetrap.faces.sample import FaceSample
from apetrap.identity.decision import Identification
from apetrap.identity.scores import FrameScores
from apetrap.identity.weighting import FrameWeighting
from apetrap.storage.record import Candidate

_MAX_CANDIDATES = 5


class Classifier(Protocol):
    def score_samples(self, samples: Sequence[FaceSample]) -> FrameScores: ...


class Calibration(msgspec.Struct, frozen=True):
    """A linear map from a score to the log odds of that individual against an unknown one."""

    slope: float
    offset: float
    min_enrolled_probability: float = 0.1
    """Above this, an unnamed track is tentative."""

    def compute_log_probabilities(self, scores: Floats) -> Floats:
        """Return, along the last axis, one value per individual and then the unknown class."""
        # The prior is divided among the individuals, so a larger gallery needs a higher score.
        log_odds = self.slope * scores + self.offset - np.log(scores.shape[-1])
        log_odds = np.concatenate([log_odds, np.zeros_like(log_odds[..., :1])], axis=-1)
        return np.asarray(log_odds - np.logaddexp.reduce(log_odds, axis=-1, keepdims=True))

    def compute_confidence(self, scores: Floats) -> float:
        return float(np.exp(self.compute_log_probabilities(scores)[:-1].max()))


def aggregate_scores(frame_scores: FrameScores, weighting: FrameWeighting | None) -> Floats:
    """Return the weighted mean score per individual, divided by the mean embedding's norm.

    The norm is 1 for duplicate frames and less for diverse ones, which are stronger evidence.
    """
    weights = weighting.compute_weights(frame_scores.confidences) if weighting else None
    scores = np.average(frame_scores.scores, axis=0, weights=weights)
    if frame_scores.embeddings is not None:
        scores /= np.linalg.norm(np.average(frame_scores.embeddings, axis=0, weights=weights))
    return np.asarray(scores)


@dataclass(frozen=True)
class Recogniser:
    names: Sequence[str]
    classifier: Classifier
    weighting: FrameWeighting | None
    calibration: Calibration
    ids: Sequence[str | None] | None = None
    """The individuals' stable ids, in the order of `names`."""

    def identify_samples(self, samples: Sequence[FaceSample]) -> Identification:
        return self.rank_candidates(self.classifier.score_samples(samples))

    def rank_candidates(self, frame_scores: FrameScores) -> Identification:
        scores = aggregate_scores(frame_scores, self.weighting)
        probabilities = np.exp(self.calibration.compute_log_probabilities(scores))
        labels = np.argsort(-scores, kind="stable")[:_MAX_CANDIDATES]
        candidates = [
            Candidate(
                self.names[label],
                float(f"{probabilities[label]:.4g}"),
                self.ids[label] if self.ids else None,
            )
            for label in labels
        ]
        enrolled_probability = float(1 - probabilities[-1])
        is_probably_enrolled = enrolled_probability > self.calibration.min_enrolled_probability
        confidence = float(probabilities[labels[0]])
        return Identification(candidates, confidence, enrolled_probability, is_probably_enrolled)
