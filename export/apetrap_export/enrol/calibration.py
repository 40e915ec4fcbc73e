"""Calibrate confidence for one gallery: adapt a shipped prior to its cross-validation trials."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace
from scipy.optimize import brentq, minimize
from scipy.special import expit, logit

from apetrap.arrays import Floats, Integers
from apetrap.identity.embedder import EmbedderMetadata
from apetrap.identity.gallery import ScoreNormalisation
from apetrap.identity.recogniser import Calibration, aggregate_scores
from apetrap.identity.weighting import FrameWeighting
from apetrap.settings import IdentitySettings
from apetrap_export.enrol.cross_validation import UNKNOWN_LABEL, Trial, count_tracks
from apetrap_export.enrol.outcomes import UNKNOWN_FRACTION, OutcomeRates
from apetrap_export.enrol.weighting import fit_weighting_to_trials

PRIORS_PATH = Path(__file__).with_name("priors.json")
MAX_FALSE_ACCEPT_RATE = 0.05
PRIOR_WEIGHT_TRACKS = 30.0
_MAX_IMPOSTOR_WEIGHT = 0.6
"""Strangers' track scores vary between sites by about this fraction of gallery faces' scores."""
_TAIL_STANDARD_DEVIATIONS = 4.0
MIN_ENCOUNTER_FRACTION = 0.9
"""Genuine scores are trusted if at least this fraction of the faces has a known encounter."""


class ScoreDistribution(msgspec.Struct, frozen=True):
    mean: float
    std: float


class Prior(msgspec.Struct, frozen=True):
    """Parameters fitted on individuals that were held out from the network's training."""

    weighting: FrameWeighting | None
    calibration: Calibration
    min_community_size: int
    """A smaller gallery is assumed to be part of a community this large."""
    impostors: ScoreDistribution | None = None
    """The impostor frame scores for which `calibration` holds."""
    outcomes: dict[int, OutcomeRates] = {}
    """By the number of gallery faces per individual."""


def load_prior(scoring_kind: str, impostor_score_shift: float = 0.0) -> Prior:
    """`scoring_kind` is "classic" or a ScoreNormalisation's kind."""
    prior = msgspec.json.decode(PRIORS_PATH.read_bytes(), type=dict[str, Prior])[scoring_kind]
    calibration = transform_calibration(prior.calibration, 1, -impostor_score_shift)
    return replace(prior, calibration=calibration)


def select_scoring(
    metadata: EmbedderMetadata, names: Sequence[str]
) -> tuple[ScoreNormalisation, Prior]:
    """Whitening suits new individuals only: it damps what separates the training individuals."""
    if metadata.whitening_float16 and not find_training_bias(metadata, names):
        normalisation = ScoreNormalisation("whitening", metadata.whitening)
    else:
        normalisation = ScoreNormalisation("cohort", metadata.cohort)
    return normalisation, load_prior(normalisation.kind, metadata.impostor_score_shift)


def save_prior(scoring_kind: str, prior: Prior) -> None:
    priors = msgspec.json.decode(PRIORS_PATH.read_bytes()) | {scoring_kind: prior}
    PRIORS_PATH.write_bytes(msgspec.json.format(msgspec.json.encode(priors)) + b"\n")


def find_training_bias(metadata: EmbedderMetadata, names: Sequence[str]) -> str | None:
    """Return why the network separates `names` better in the gallery than it will in the field."""
    if metadata.impostor_score_shift:
        return "the network was fine-tuned, presumably on these individuals"
    if len(set(names) & set(metadata.training_names)) > len(names) / 4:
        return "the network was trained on these individuals"
    return None


def calibrate_gallery(
    trials: Sequence[Trial],
    labels: Integers,
    prior: Prior,
    has_training_bias: bool,
    has_encounters: bool,
) -> tuple[FrameWeighting | None, Calibration]:
    """Adapt `prior` to the cross-validation `trials` of a gallery whose faces have `labels`.

    Impostor scores compare different individuals, so any photos measure them. Genuine scores need
    `has_encounters`. With `has_training_bias` both are optimistic, and can only lower the offset.
    """
    weighting, calibration, individual_count = prior.weighting, prior.calibration, labels.max() + 1
    if prior.impostors:
        impostors = estimate_impostors(trials, individual_count, prior.impostors)
        calibration = transform_calibration(calibration, *match_scores(impostors, prior.impostors))
    storage_offset = calibration.offset
    coverage = min(individual_count / prior.min_community_size, 1)
    calibration = replace(calibration, offset=calibration.offset + math.log(coverage))
    if has_encounters and not has_training_bias:
        weighting = fit_weighting_to_trials(trials) or weighting
        calibration = update_calibration(calibration, trials, weighting)
    calibration = limit_false_accept_rate(calibration, trials, weighting)
    # Stricter naming must not delete more visits, so the storage threshold falls with the offset.
    storage_logit = logit(calibration.min_enrolled_probability)
    storage_logit += min(calibration.offset - storage_offset, 0)
    return weighting, replace(calibration, min_enrolled_probability=float(expit(storage_logit)))


def collect_impostor_scores(trials: Sequence[Trial]) -> Floats:
    tables = [
        np.delete(trial.frame_scores.scores, [] if trial.is_unknown else trial.true_label, 1)
        for trial in trials
    ]
    return np.concatenate(tables, axis=None)


def estimate_impostors(
    trials: Sequence[Trial], individual_count: int, prior: ScoreDistribution
) -> ScoreDistribution:
    """Return the distribution of frames' scores for other individuals, shrunk towards `prior`."""
    if individual_count < 2:
        return prior
    scores = collect_impostor_scores(trials)
    weight = _MAX_IMPOSTOR_WEIGHT * (1 - 1 / individual_count)
    mean = prior.mean + weight * (scores.mean() - prior.mean)
    return ScoreDistribution(float(mean), float(prior.std + weight * (scores.std() - prior.std)))


def match_scores(source: ScoreDistribution, target: ScoreDistribution) -> tuple[float, float]:
    """Return the gain and the shift that map `source` onto `target`, if that lowers high scores.

    A gallery of dissimilar individuals says little about strangers, so it never raises them.
    """
    gain = target.std / source.std
    shift = target.mean - gain * source.mean
    high_score = target.mean + _TAIL_STANDARD_DEVIATIONS * target.std
    return (gain, shift) if gain * high_score + shift < high_score else (1.0, 0.0)


def transform_calibration(calibration: Calibration, gain: float, shift: float) -> Calibration:
    """Return the calibration that treats a score as `calibration` treats gain * score + shift."""
    slope, offset = calibration.slope, calibration.offset
    return replace(calibration, slope=slope * gain, offset=offset + slope * shift)


class TrackScores:
    """Tracks' scores and true labels, stacked by gallery size so that they calibrate in batches."""

    def __init__(self, scores: Sequence[Floats], true_labels: Sequence[int]) -> None:
        indices_by_size = defaultdict(list)
        for index, row in enumerate(scores):
            indices_by_size[len(row)].append(index)
        groups = indices_by_size.values()
        self._batches = [np.array([scores[index] for index in group]) for group in groups]
        self._labels = [np.take(true_labels, group) for group in groups]
        self._is_unknown = np.concatenate(self._labels) == UNKNOWN_LABEL

    @classmethod
    def from_trials(cls, trials: Sequence[Trial], weighting: FrameWeighting | None) -> TrackScores:
        scores = [aggregate_scores(trial.frame_scores, weighting) for trial in trials]
        return cls(scores, [trial.true_label for trial in trials])

    def compute_loss(self, calibration: Calibration) -> float:
        """Return the log loss, with the unknown tracks weighted to UNKNOWN_FRACTION."""
        log_likelihoods = np.concatenate(
            [
                calibration.compute_log_probabilities(batch)[np.arange(len(batch)), labels]
                for batch, labels in zip(self._batches, self._labels, strict=True)
            ]
        )
        means = log_likelihoods[self._is_unknown].mean(), log_likelihoods[~self._is_unknown].mean()
        return -float(np.dot(means, (UNKNOWN_FRACTION, 1 - UNKNOWN_FRACTION)))

    def compute_confidences(self, calibration: Calibration) -> Floats:
        rows = map(calibration.compute_log_probabilities, self._batches)
        return np.exp(np.concatenate([batch[:, :-1].max(1) for batch in rows]))


def update_calibration(
    prior: Calibration,
    trials: Sequence[Trial],
    weighting: FrameWeighting | None,
    prior_weight_tracks: float = PRIOR_WEIGHT_TRACKS,
) -> Calibration:
    """Maximise the likelihood, regularised towards `prior` inversely to the track count."""
    track_count = min(count_tracks(trials, is_unknown=True), count_tracks(trials, is_unknown=False))
    if not track_count:
        return prior
    tracks = TrackScores.from_trials(trials, weighting)

    def create_calibration(changes: Floats) -> Calibration:
        scaled = transform_calibration(prior, math.exp(changes[0]), 0)
        return replace(scaled, offset=prior.offset + float(changes[1]))

    def compute_loss(changes: Floats) -> float:
        penalty = prior_weight_tracks / track_count * float(changes**2 @ (1, 0.1))
        return penalty + tracks.compute_loss(create_calibration(changes))

    return create_calibration(minimize(compute_loss, np.zeros(2), method="L-BFGS-B").x)


def limit_false_accept_rate(
    calibration: Calibration, trials: Sequence[Trial], weighting: FrameWeighting | None
) -> Calibration:
    """Lower the offset until at most MAX_FALSE_ACCEPT_RATE of the unknown trials are named."""
    if not (unknown_trials := [trial for trial in trials if trial.is_unknown]):
        return calibration
    tracks = TrackScores.from_trials(unknown_trials, weighting)

    def compute_excess(offset: float) -> float:
        confidences = tracks.compute_confidences(replace(calibration, offset=offset))
        quantile = np.quantile(confidences, 1 - MAX_FALSE_ACCEPT_RATE)
        return float(quantile - IdentitySettings().min_confidence)

    if compute_excess(calibration.offset) <= 0:
        return calibration
    offset = brentq(compute_excess, calibration.offset - 200, calibration.offset, xtol=0.01)
    return replace(calibration, offset=offset - 0.02)
