"""What the trap's default thresholds would do with a set of labelled tracks."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from apetrap.identity.recogniser import Calibration, aggregate_scores
from apetrap.identity.weighting import FrameWeighting
from apetrap.settings import IdentitySettings
from apetrap_export.enrol.cross_validation import Trial

UNKNOWN_FRACTION = 0.2
"""The assumed prior probability that a track's individual is not enrolled."""


class OutcomeRates(msgspec.Struct, frozen=True):
    """The first four are fractions of enrolled individuals' tracks. NaN means no such track."""

    rank_1: float
    stored: float
    named_rightly: float
    named_wrongly: float
    strangers_named: float
    strangers_stored: float

    @property
    def precision(self) -> float:
        """The fraction of names that are right, if UNKNOWN_FRACTION of the tracks are strangers."""
        stranger_odds = UNKNOWN_FRACTION / (1 - UNKNOWN_FRACTION)
        named = self.named_rightly + self.named_wrongly + stranger_odds * self.strangers_named
        return self.named_rightly / named if named else math.nan


def measure_outcomes(
    trials: Sequence[Trial], weighting: FrameWeighting | None, calibration: Calibration
) -> OutcomeRates:
    settings, known_rows, unknown_rows = IdentitySettings(), [], []
    for trial in trials:
        scores = aggregate_scores(trial.frame_scores, weighting)
        probabilities = np.exp(calibration.compute_log_probabilities(scores))[:-1]
        is_named = probabilities.max() > settings.min_confidence
        is_stored = probabilities.sum() > calibration.min_enrolled_probability
        if trial.is_unknown:
            unknown_rows.append((is_named, is_stored))
        else:
            is_right = scores.argmax() == trial.true_label
            known_rows.append((is_right, is_stored, is_named & is_right, is_named & ~is_right))
    known_rates = np.array(known_rows).mean(0) if known_rows else np.full(4, np.nan)
    unknown_rates = np.array(unknown_rows).mean(0) if unknown_rows else np.full(2, np.nan)
    return OutcomeRates(*known_rates.tolist(), *unknown_rates.tolist())
