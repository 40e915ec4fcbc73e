"""Decide each track's name from camp's ranking, the card's result and the concurrent tracks."""

from typing import NamedTuple

import numpy as np

from apetrap.arrays import Booleans, Floats, Integers
from apetrap_camp.identification.matching import NO_LABEL, Ranking

_MAX_COMPETING_PROBABILITY = 0.5
"""A card's name stands unless other individuals, or concurrent tracks, have this probability."""


class TrackEvidence(NamedTuple):
    """One row per track. A label is NO_LABEL where there is none."""

    card: Ranking
    card_labels: Integers
    """The name on the card."""
    is_covered: Booleans
    """The project has the photos of the bundle that gave the card's result, if there was one."""
    reviewed_labels: Integers
    is_rejected: Booleans
    """A reviewer rejected this track or another of its pool, so it gets no new name."""


class Decisions(NamedTuple):
    ranking: Ranking
    labels: Integers
    """The name, or NO_LABEL."""
    is_card_kept: Booleans
    """The card's name stands, so camp stores no result."""


def decide_names(
    camp: Ranking, evidence: TrackEvidence, concurrent_pairs: Integers, min_confidence: float
) -> Decisions:
    card_labels, is_covered = evidence.card_labels, evidence.is_covered
    merged = _merge_rankings(camp, evidence.card, is_covered)
    claims = _get_claims(merged, evidence.reviewed_labels)
    availability = _compute_availability(merged.labels, claims, concurrent_pairs)
    weighted = merged.probabilities * availability
    probabilities = weighted / (weighted + 1 - merged.probabilities + 1e-9)
    ranking = Ranking(merged.labels, probabilities).select_best()

    best_labels = ranking.labels[:, 0]
    # Camp's own gallery must support a name: the card's probabilities only order the rest.
    confidences = np.minimum(ranking.probabilities, camp.get_probabilities(ranking.labels))[:, 0]
    is_named = (confidences > min_confidence) & ~evidence.is_rejected
    competing = (camp.probabilities * (camp.labels != card_labels[:, None])).sum(1) * is_covered
    taken = 1 - _compute_availability(card_labels[:, None], claims, concurrent_pairs)[:, 0]
    is_card_kept = (card_labels != NO_LABEL) & ~(is_named & is_covered)
    is_card_kept &= np.maximum(competing, taken) < _MAX_COMPETING_PROBABILITY
    labels = np.select([is_card_kept, is_named], [card_labels, best_labels], NO_LABEL)
    return Decisions(ranking, labels, is_card_kept)


def _merge_rankings(camp: Ranking, card: Ranking, is_covered: Booleans) -> Ranking:
    """Where the card saw photos that the project lacks, combine the two as independent votes."""
    labels = np.hstack([camp.labels, card.labels])
    is_repeated = np.tril(labels[:, :, None] == labels[:, None], -1).any(2)
    labels = np.where(is_repeated, NO_LABEL, labels)
    camp_odds, card_odds = (
        ranking.get_probabilities(labels)
        / (1 - ranking.probabilities.sum(1, keepdims=True)).clip(1e-4)
        for ranking in (camp, card)
    )
    odds = np.maximum(camp_odds, card_odds)
    merged = odds / (1 + odds.sum(1, keepdims=True))
    return Ranking(labels, np.where(is_covered[:, None], camp.get_probabilities(labels), merged))


def _get_claims(ranking: Ranking, reviewed_labels: Integers) -> Ranking:
    """Replace the ranking of each track that a reviewer named with that certainty."""
    is_reviewed = (reviewed_labels != NO_LABEL)[:, None]
    is_first = np.arange(ranking.labels.shape[1]) == 0
    return Ranking(
        np.where(is_reviewed, reviewed_labels[:, None], ranking.labels),
        np.where(is_reviewed, is_first, ranking.probabilities.clip(0, 1 - 1e-4)),
    )


def _compute_availability(labels: Integers, claims: Ranking, pairs: Integers) -> Floats:
    """Return, for each of a track's `labels`, the probability that no concurrent track has it."""
    availability, (tracks, others) = np.ones(labels.shape), pairs.T
    np.multiply.at(
        availability, tracks, 1 - claims.select_tracks(others).get_probabilities(labels[tracks])
    )
    return availability
