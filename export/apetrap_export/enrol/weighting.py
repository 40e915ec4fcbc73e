"""Fit the paper's frame weighting to classifications with known outcomes."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import gumbel_r

from apetrap.arrays import Booleans, Floats
from apetrap.identity.weighting import Cluster, FrameWeighting, GumbelDistribution
from apetrap_export.enrol.cross_validation import Trial

_MIN_CLUSTER_SIZE = 30
_RIDGE = 1e-6


def fit_weighting_to_trials(trials: Sequence[Trial]) -> FrameWeighting | None:
    if not (trials := [trial for trial in trials if not trial.is_unknown]):
        return None
    confidences = [trial.frame_scores.confidences for trial in trials]
    is_correct = [trial.frame_scores.scores.argmax(1) == trial.true_label for trial in trials]
    return fit_weighting(np.concatenate(confidences), np.concatenate(is_correct))


def fit_weighting(confidences: Floats, is_correct: Booleans) -> FrameWeighting | None:
    """Return None if either class has fewer than _MIN_CLUSTER_SIZE distinct rows."""
    correct, incorrect = confidences[is_correct], confidences[~is_correct]
    if min(len(np.unique(rows, axis=0)) for rows in (correct, incorrect)) < _MIN_CLUSTER_SIZE:
        return None
    correct_cluster, incorrect_cluster = _fit_cluster(correct), _fit_cluster(incorrect)
    differences = (
        incorrect_cluster.compute_distances(correct) - compute_leave_one_out_distances(correct),
        compute_leave_one_out_distances(incorrect) - correct_cluster.compute_distances(incorrect),
    )
    low, high = np.percentile(differences[1], 25), np.percentile(differences[0], 95)
    return FrameWeighting(
        correct_cluster,
        incorrect_cluster,
        GumbelDistribution(*map(float, gumbel_r.fit(differences[0]))),
        GumbelDistribution(*map(float, gumbel_r.fit(differences[1]))),
        accuracy=float(is_correct.mean()),
        difference_range=(float(low), float(high)),
    )


def compute_leave_one_out_distances(samples: Floats) -> Floats:
    """Return each sample's Mahalanobis distance to the remaining samples, in closed form."""
    count = len(samples)
    squares = _fit_cluster(samples).compute_distances(samples) ** 2
    remainder = np.maximum((count - 1) ** 2 - count * squares, 1e-6)
    return np.asarray(np.sqrt(squares * count**2 * (count - 2) / ((count - 1) * remainder)))


def _fit_cluster(samples: Floats) -> Cluster:
    # The ridge handles constant features, such as the margin in a one-individual gallery.
    covariance = np.cov(samples.T) + _RIDGE * np.eye(samples.shape[1])
    return Cluster(samples.mean(0).tolist(), np.linalg.inv(covariance).tolist())
