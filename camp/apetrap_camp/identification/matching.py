"""Calibrate the project's gallery, and rank its individuals for pooled embeddings."""

from typing import NamedTuple

import numpy as np

from apetrap.arrays import Booleans, Floats, Integers
from apetrap.identity.gallery import ScoreNormalisation, create_gallery
from apetrap.identity.recogniser import Calibration
from apetrap.identity.scores import normalise_rows
from apetrap_export.enrol.calibration import MIN_ENCOUNTER_FRACTION, Prior, calibrate_gallery
from apetrap_export.enrol.cross_validation import cross_validate
from apetrap_export.enrol.neural import create_fold_scorer
from apetrap_export.enrol.outcomes import UNKNOWN_FRACTION

CANDIDATE_COUNT = 5
NO_LABEL = -1
_MAX_SIMILARITIES_PER_BATCH = 4_000_000
_EM_ITERATIONS = 30


class GalleryRows(NamedTuple):
    """One row per enrolled face or confirmed track."""

    embeddings: Floats
    labels: Integers
    encounter_ids: Integers
    """Distinct between individuals."""
    has_encounter: Booleans
    """False for a photo whose near-duplicates may have other `encounter_ids`."""


class MatchingParameters(NamedTuple):
    """What the embedder contributes to the scores and their calibration."""

    normalisation: ScoreNormalisation
    prior: Prior
    has_training_bias: bool


class Ranking(NamedTuple):
    """Arrays of shape (tracks, candidates), padded with NO_LABEL and probability 0."""

    labels: Integers
    probabilities: Floats

    def get_probabilities(self, labels: Integers) -> Floats:
        """Look up `labels`, of shape (tracks, n). A label that is not a candidate gives 0."""
        is_match = labels[:, :, None] == self.labels[:, None]
        return np.asarray((is_match * self.probabilities[:, None]).sum(2))

    def select_tracks(self, indices: Integers) -> Ranking:
        return Ranking(self.labels[indices], self.probabilities[indices])

    def select_best(self) -> Ranking:
        """Return the CANDIDATE_COUNT most probable candidates, in descending order."""
        order = np.argsort(-self.probabilities, axis=1, kind="stable")[:, :CANDIDATE_COUNT]
        return Ranking(*(np.take_along_axis(array, order, 1) for array in self))


def rank_individuals(queries: Floats, rows: GalleryRows, parameters: MatchingParameters) -> Ranking:
    """Each row of `queries` is the mean of a pool's unit-length track embeddings."""
    gallery_labels, columns = np.unique(rows.labels, return_inverse=True)
    calibration = _calibrate(rows._replace(labels=columns), parameters)
    gallery, batches = create_gallery(rows.embeddings, columns, parameters.normalisation), []
    max_row_count = int(np.bincount(columns).max())
    padded_size = len(gallery_labels) * max_row_count + len(parameters.normalisation.array)
    batch_size = max(_MAX_SIMILARITIES_PER_BATCH // padded_size, 1)
    for start in range(0, len(queries), batch_size):
        batch = queries[start : start + batch_size]
        scores = gallery.score_embeddings(normalise_rows(batch), np.ones(len(batch))).scores
        # The calibration is for single tracks, and a unit-length pool scores strangers higher too.
        scores = scores * np.linalg.norm(batch, axis=1, keepdims=True)
        probabilities = np.exp(calibration.compute_log_probabilities(scores))
        labels = np.broadcast_to(gallery_labels, scores.shape)
        batches.append(
            (*Ranking(labels, probabilities[:, :-1]).select_best(), probabilities[:, -1])
        )
    labels, probabilities, unknown_probabilities = map(np.concatenate, zip(*batches, strict=True))
    probabilities *= _compute_prior_correction(unknown_probabilities)[:, None]
    padding = (0, 0), (0, CANDIDATE_COUNT - np.size(labels, 1))
    return Ranking(
        np.pad(labels, padding, constant_values=NO_LABEL), np.pad(probabilities, padding)
    )


def _calibrate(rows: GalleryRows, parameters: MatchingParameters) -> Calibration:
    normalisation, prior, has_training_bias = parameters
    score_fold = create_fold_scorer(
        rows.embeddings, np.ones(len(rows.labels)), rows.labels, normalisation
    )
    trials = cross_validate(score_fold, rows.labels, rows.encounter_ids, 1)
    has_encounters = bool(rows.has_encounter.mean() >= MIN_ENCOUNTER_FRACTION)
    return calibrate_gallery(trials, rows.labels, prior, has_training_bias, has_encounters)[1]


def _compute_prior_correction(unknown_probabilities: Floats) -> Floats:
    """Return a factor per query, below 1 if strangers are commoner than the calibration assumes.

    Their share is estimated by expectation-maximisation (Saerens et al., 2002). It is high early
    in a first survey, when few individuals have a name.
    """
    share, known_probabilities = UNKNOWN_FRACTION, 1 - unknown_probabilities
    for _ in range(_EM_ITERATIONS):
        odds_ratio = share / (1 - share) * (1 - UNKNOWN_FRACTION) / UNKNOWN_FRACTION
        factors = 1 / (known_probabilities + odds_ratio * unknown_probabilities)
        share = float(np.clip(1 - (factors * known_probabilities).mean(), UNKNOWN_FRACTION, 0.95))
    return np.asarray(factors)
