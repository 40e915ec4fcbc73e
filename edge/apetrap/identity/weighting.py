"""Frame weights: the probability that a frame is classified correctly, given its confidences.

The method is Loos and Kalyanasundaram's. `apetrap_export.enrol.weighting` fits the parameters.
"""

import msgspec
import numpy as np

from apetrap.arrays import Floats


class Cluster(msgspec.Struct, frozen=True):
    mean: list[float]
    precision: list[list[float]]

    def compute_distances(self, confidences: Floats) -> Floats:
        """Return each row's Mahalanobis distance."""
        offsets = confidences - self.mean
        return np.asarray(np.sqrt(((offsets @ self.precision) * offsets).sum(1).clip(0)))


class GumbelDistribution(msgspec.Struct, frozen=True):
    location: float
    scale: float
    """The reciprocal of the paper's lambda."""

    def compute_log_density(self, values: Floats) -> Floats:
        standardised = np.maximum((values - self.location) / self.scale, -50)
        return np.asarray(-standardised - np.exp(-standardised) - np.log(self.scale))


class FrameWeighting(msgspec.Struct, frozen=True):
    correct: Cluster = msgspec.field(name="right")
    incorrect: Cluster = msgspec.field(name="wrong")
    correct_differences: GumbelDistribution = msgspec.field(name="right_differences")
    incorrect_differences: GumbelDistribution = msgspec.field(name="wrong_differences")
    accuracy: float
    difference_range: tuple[float, float]
    """The range of the fitted data. Outside it the tails may cross and invert the weights."""

    def compute_weights(self, confidences: Floats) -> Floats:
        differences = (
            self.incorrect.compute_distances(confidences)
            - self.correct.compute_distances(confidences)
        ).clip(*self.difference_range)
        return compute_sigmoid(
            np.log(self.accuracy / (1 - self.accuracy))
            + self.correct_differences.compute_log_density(differences)
            - self.incorrect_differences.compute_log_density(differences)
        )


def compute_sigmoid(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.clip(log_odds, -12, 12))))
