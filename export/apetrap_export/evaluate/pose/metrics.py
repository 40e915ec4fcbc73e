"""Head-pose error against a reference mounted at an unknown, constant rotation (Kang, 2017)."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field
from scipy.spatial.transform import Rotation

from apetrap.arrays import Floats

_RESAMPLE_COUNT = 1000
_MIN_SPREAD_DEG = 5.0


class PoseMetrics(Struct):
    estimator_name: str = field(name="estimates")
    sample_count: int = field(name="samples")
    epsilon_deg: float
    gamma_deg: float
    covariance: list[list[float]]
    """The paper's P, in square radians, in the estimator's head frame."""
    epsilon_interval_deg: list[float]
    gamma_interval_deg: list[float]
    spread_deg: float
    """The epsilon of a constant estimator."""
    is_spread_too_low: bool = field(name="varies_too_little")
    errors_deg: list[float] = field(name="h_deg")
    estimate_noise_deg: list[float] | None
    reference_noise_deg: list[float] | None


def group_rows(still_ids: Sequence[str]) -> list[list[int]]:
    groups: dict[str, list[int]] = {}
    for row_index, still_id in enumerate(still_ids):
        groups.setdefault(still_id, []).append(row_index)
    return list(groups.values())


def compute_metrics(
    estimator_name: str, estimates: Rotation, reference: Rotation, still_ids: Sequence[str] | None
) -> PoseMetrics:
    """Rows with equal `still_ids` give the noise, and their mean counts as one sample."""
    estimate_noise_deg = reference_noise_deg = None
    if still_ids:
        estimates, estimate_noise_deg = _average_stills(estimates, still_ids)
        reference, reference_noise_deg = _average_stills(reference, still_ids)
    residuals = _compute_residuals(estimates.inv() * reference)
    errors_deg = np.degrees(np.linalg.norm(residuals, axis=1))
    rng = np.random.default_rng(0)
    draws = (rng.choice(errors_deg, len(errors_deg)) for _ in range(_RESAMPLE_COUNT))
    intervals = np.percentile(
        [(np.sqrt(np.mean(draw**2)), draw.mean()) for draw in draws], [2.5, 97.5], axis=0
    )
    spread_deg = _compute_spread_deg(reference)
    return PoseMetrics(
        estimator_name,
        len(errors_deg),
        epsilon_deg=float(np.sqrt(np.mean(errors_deg**2))),
        gamma_deg=float(errors_deg.mean()),
        covariance=(residuals.T @ residuals / len(residuals)).tolist(),
        epsilon_interval_deg=intervals[:, 0].tolist(),
        gamma_interval_deg=intervals[:, 1].tolist(),
        spread_deg=spread_deg,
        is_spread_too_low=spread_deg < _MIN_SPREAD_DEG,
        errors_deg=errors_deg.tolist(),
        estimate_noise_deg=estimate_noise_deg,
        reference_noise_deg=reference_noise_deg,
    )


def _average_stills(rotations: Rotation, still_ids: Sequence[str]) -> tuple[Rotation, list[float]]:
    stills = [rotations[row_indices] for row_indices in group_rows(still_ids)]
    means = Rotation.concatenate([_compute_geodesic_mean(still) for still in stills])
    return means, [_compute_spread_deg(still) for still in stills]


def _compute_geodesic_mean(rotations: Rotation) -> Rotation:
    # Start from the chordal mean: from the identity, the iteration fails near 180 degrees.
    mean = rotations.mean()
    for _ in range(20):
        step = (rotations * mean.inv()).as_rotvec().mean(0)
        mean = Rotation.from_rotvec(step) * mean
        if np.linalg.norm(step) < 1e-12:
            break
    return mean


def _compute_residuals(rotations: Rotation) -> Floats:
    return np.asarray((rotations * _compute_geodesic_mean(rotations).inv()).as_rotvec())


def _compute_spread_deg(rotations: Rotation) -> float:
    """Return the root mean square angle from the mean rotation."""
    return float(np.degrees(np.sqrt((_compute_residuals(rotations) ** 2).sum(1).mean())))
