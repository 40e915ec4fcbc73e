"""Fit the whitened gallery's shipped frame weighting and calibration on sampled communities.

CACHE_PATH holds a hold-out network's embeddings; `python -m benchmarks.communities` writes it.
"""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import click
import numpy as np
from msgspec.structs import astuple, replace
from scipy.optimize import minimize

from apetrap.commands.options import PATH
from apetrap.identity.recogniser import Calibration, aggregate_scores
from apetrap_export.enrol import calibration
from apetrap_export.enrol.calibration import Prior, ScoreDistribution
from apetrap_export.enrol.cross_validation import Trial
from apetrap_export.enrol.outcomes import OutcomeRates
from apetrap_export.enrol.weighting import fit_weighting_to_trials
from apetrap_export.evaluate.identity import communities

_ENROLLED_FRACTIONS = (0.25, 0.5, 0.75)
_REPETITION_COUNT = 4
_MIN_COMMUNITY_SIZE = 8
_OFFSET_MARGIN = 0.3
"""In log odds. At the best fit, under 95% of the names in small C-Tai communities are right."""
_MIN_ENROLLED_PROBABILITY = 0.36
"""Stores at least 97% of the enrolled individuals' tracks in the validation communities."""
_PHOTO_FRACTION = 0.2


def fit_prior(gallery_trials: Sequence[list[Trial]], query_trials: Sequence[list[Trial]]) -> Prior:
    """Fit one calibration to all communities, after matching each one's impostor scores."""
    weighting = fit_weighting_to_trials([trial for trials in query_trials for trial in trials])
    sizes = [trials[0].frame_scores.scores.shape[1] for trials in query_trials]
    unshrunk = [
        ScoreDistribution(scores.mean(), scores.std())
        for scores in map(calibration.collect_impostor_scores, gallery_trials)
    ]
    typical = ScoreDistribution(*np.mean(list(map(astuple, unshrunk)), 0).tolist())
    scores, labels, rng = [], [], np.random.default_rng(0)
    for gallery, trials, size in zip(gallery_trials, query_trials, sizes, strict=True):
        impostors = calibration.estimate_impostors(gallery, size, typical)
        gain, shift = calibration.match_scores(impostors, typical)
        for _, frame_scores, label in trials:
            is_photo = rng.random() < _PHOTO_FRACTION
            frames = frame_scores.select_frames(np.arange(1)) if is_photo else frame_scores
            scores.append(gain * aggregate_scores(frames, weighting) + shift)
            labels.append(label)
    tracks = calibration.TrackScores(scores, labels)
    fit = minimize(lambda values: tracks.compute_loss(Calibration(*values)), [10.0, 0.0])
    slope, offset = fit.x.tolist()
    fitted = Calibration(slope, offset - _OFFSET_MARGIN, _MIN_ENROLLED_PROBABILITY)
    return Prior(weighting, fitted, _MIN_COMMUNITY_SIZE, typical)


@click.command(help=__doc__)
@click.argument("cache_path", type=PATH)
def main(cache_path: Path) -> None:
    cache, rng, samples = communities.EmbeddingCache.load(cache_path), np.random.default_rng(0), []
    for site, fraction, face_count, _ in product(
        communities.SITES, _ENROLLED_FRACTIONS, communities.FACE_COUNTS, range(_REPETITION_COUNT)
    ):
        names = cache.list_names([site])
        count = max(round(fraction * len(names)), 5)
        samples.append(
            (face_count, communities.sample_community(cache, names, count, face_count, rng))
        )
    trials = [communities.score_community(cache, community, False) for _, community in samples]
    prior = fit_prior(*zip(*trials, strict=True))
    outcomes = {}
    for face_count in communities.FACE_COUNTS:
        selected = (community for count, community in samples if count == face_count)
        rates = [
            astuple(communities.measure_community(cache, community, False, prior))
            for community in selected
        ]
        outcomes[face_count] = OutcomeRates(*np.mean(rates, 0).round(4).tolist())
    calibration.save_prior("whitening", replace(prior, outcomes=outcomes))


if __name__ == "__main__":
    main()
