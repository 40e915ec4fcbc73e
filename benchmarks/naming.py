"""Naming on the trap and at camp, in seasons simulated from cached embeddings of real faces."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from apetrap.arrays import Integers
from apetrap.commands.options import PATH
from apetrap.console import print_table
from apetrap.identity.recogniser import aggregate_scores
from apetrap.settings import IdentitySettings
from apetrap_camp.identification.decision import TrackEvidence
from apetrap_camp.identification.identify import TrackTable, identify_tracks
from apetrap_camp.identification.matching import NO_LABEL, GalleryRows, MatchingParameters, Ranking
from apetrap_camp.identification.pooling import TrackSpans
from apetrap_export.enrol.calibration import calibrate_gallery, load_prior
from apetrap_export.enrol.outcomes import UNKNOWN_FRACTION
from apetrap_export.evaluate.identity.communities import (
    Community,
    EmbeddingCache,
    sample_community,
    score_community,
    summarise_communities,
)

ENCOUNTERS_PER_EVENT = 3
REVIEWED_FRACTION = 0.1
_REVIEW_ROUNDS = 3
_MEASURES = ("rank 1", "rightly named", "names right", "strangers named")


class Season(NamedTuple):
    tracks: TrackTable
    photos: GalleryRows
    parameters: MatchingParameters
    true_labels: Integers


class Outcome(NamedTuple):
    """The machine's result for each track, and the indices of those that a reviewer named."""

    ranking: Ranking
    labels: Integers
    reviewed: Integers


def create_season(cache: EmbeddingCache, community: Community) -> Season:
    """An event is consecutive encounters, and tracks are concurrent if their frames interleave."""
    all_labels, all_encounters = cache.labels, cache.encounter_ids
    first_rows = np.array([rows[0] for rows in community.tracks])
    encounter_starts = np.unique(all_encounters, return_index=True)[1][all_encounters[first_rows]]
    event_ids = np.unique(encounter_starts, return_inverse=True)[1] // ENCOUNTERS_PER_EVENT
    order = np.lexsort([first_rows, event_ids])
    track_rows, event_ids = [community.tracks[index] for index in order], event_ids[order]
    spans = TrackSpans(event_ids, event_ids, *np.array([rows[[0, -1]] for rows in track_rows]).T)
    gallery = community.gallery
    photos = GalleryRows(
        cache.embeddings[gallery],
        all_labels[gallery],
        all_encounters[gallery],
        np.ones(len(gallery), bool),
    )
    card, no_labels = (
        _rank_on_trap(cache, community).select_tracks(order),
        np.full(len(order), NO_LABEL),
    )
    is_named = card.probabilities[:, 0] > IdentitySettings().min_confidence
    card_labels, is_true = (
        np.where(is_named, card.labels[:, 0], NO_LABEL),
        np.ones(len(order), bool),
    )
    evidence = TrackEvidence(card, card_labels, is_true, no_labels, ~is_true)
    means = np.array([cache.embeddings[rows].mean(0) for rows in track_rows])
    parameters = MatchingParameters(cache.normalisation, load_prior("whitening"), False)
    tracks = TrackTable(means, spans, evidence, is_true)
    return Season(tracks, photos, parameters, all_labels[first_rows[order]])


def _rank_on_trap(cache: EmbeddingCache, community: Community) -> Ranking:
    names, labels = np.unique(cache.labels[community.gallery], return_inverse=True)
    gallery_trials, trials = score_community(cache, community, has_encounters=True)
    weighting, calibration = calibrate_gallery(
        gallery_trials, labels, load_prior("whitening"), False, True
    )
    scores = np.array([aggregate_scores(trial.frame_scores, weighting) for trial in trials])
    probabilities = np.exp(calibration.compute_log_probabilities(scores))[:, :-1]
    return Ranking(np.broadcast_to(names, scores.shape), probabilities).select_best()


def replace_evidence(season: Season, **changes: Any) -> Season:
    evidence = season.tracks.evidence._replace(**changes)
    return season._replace(tracks=season.tracks._replace(evidence=evidence))


def name_at_camp(season: Season, reviewed: Integers) -> Outcome:
    reviewed_labels = np.full(len(season.true_labels), NO_LABEL)
    reviewed_labels[reviewed] = season.true_labels[reviewed]
    tracks, photos, parameters, _ = replace_evidence(season, reviewed_labels=reviewed_labels)
    decisions = identify_tracks(tracks, photos, parameters, IdentitySettings().min_confidence)
    return Outcome(decisions.ranking, decisions.labels, reviewed)


def review_unnamed_tracks(season: Season, outcome: Outcome, count: int) -> Outcome:
    """Name `count` unnamed tracks of enrolled apes, the most probable first, as the queue does."""
    for batch in np.array_split(np.arange(count), _REVIEW_ROUNDS):
        is_queued = np.isin(season.true_labels, season.photos.labels) & (outcome.labels == NO_LABEL)
        is_queued[outcome.reviewed] = False
        order = np.argsort(-outcome.ranking.probabilities[:, 0])
        reviewed = np.append(outcome.reviewed, order[is_queued[order]][: len(batch)])
        outcome = name_at_camp(season, reviewed)
    return outcome


def measure_outcome(season: Season, outcome: Outcome) -> list[float]:
    """Return _MEASURES. Reviewed tracks count as rightly named, but in no other measure."""
    true_labels, labels = season.true_labels, outcome.labels
    is_known = np.isin(true_labels, season.photos.labels)
    is_reviewed = np.isin(np.arange(len(labels)), outcome.reviewed)
    is_named, is_right = (labels != NO_LABEL) & ~is_reviewed, labels == true_labels
    is_first = np.where(is_named, labels, outcome.ranking.labels[:, 0]) == true_labels
    stranger_rate = is_named[~is_known].mean()
    stranger_odds = UNKNOWN_FRACTION / (1 - UNKNOWN_FRACTION)
    named_rate = is_named[is_known].mean() + stranger_odds * stranger_rate
    precision = (is_named & is_right)[is_known].mean() / named_rate if named_rate else np.nan
    rank_1 = is_first[is_known & ~is_reviewed].mean()
    return [rank_1, (is_right | is_reviewed)[is_known].mean(), precision, stranger_rate]


def simulate_season(season: Season, rng: np.random.Generator) -> dict[str, Outcome]:
    card, card_labels, is_covered, no_labels, _ = season.tracks.evidence
    known = np.flatnonzero(np.isin(season.true_labels, season.photos.labels))
    tenth = rng.permutation(known)[: math.ceil(REVIEWED_FRACTION * len(known))]
    unreviewed = name_at_camp(season, known[:0])
    no_photos = season._replace(photos=GalleryRows(*(array[:0] for array in season.photos)))
    no_candidates = Ranking(np.full_like(card.labels, NO_LABEL), 0 * card.probabilities)
    first_survey = replace_evidence(no_photos, card=no_candidates, card_labels=no_labels)
    return {
        "trap": Outcome(card, card_labels, known[:0]),
        "camp": unreviewed,
        "camp, a tenth from the queue": review_unnamed_tracks(season, unreviewed, len(tenth)),
        "camp, a random tenth": name_at_camp(season, tenth),
        "the same without --bundle": name_at_camp(
            replace_evidence(no_photos, is_covered=~is_covered), tenth
        ),
        "the same with no naming at camp": Outcome(card, card_labels, tenth),
        "first survey, a random tenth": name_at_camp(first_survey, tenth),
    }


@click.command()
@click.argument("cache_path", type=PATH)
@click.option("--site", default="ctai")
@click.option("--individuals", "individual_count", default=10)
@click.option("--faces", "face_count", type=int, help="Per individual. By default, all.")
@click.option("--communities", "community_count", default=20)
@click.option("--seed", default=2, help="The method was chosen with seeds 0 and 1.")
def main(
    cache_path: Path,
    site: str,
    individual_count: int,
    face_count: int | None,
    community_count: int,
    seed: int,
) -> None:
    """Print means, with the range of 90% of the communities."""
    cache, rng = EmbeddingCache.load(cache_path), np.random.default_rng(seed)
    names, rates = cache.list_names([site]), defaultdict(list)
    for _ in range(community_count):
        community = sample_community(cache, names, individual_count, face_count, rng)
        season = create_season(cache, community)
        for name, outcome in simulate_season(season, rng).items():
            rates[name].append(measure_outcome(season, outcome))
    rows = [
        [name, *(str(summarise_communities(column)) for column in zip(*values, strict=True))]
        for name, values in rates.items()
    ]
    print_table(["", *_MEASURES], rows)


if __name__ == "__main__":
    main()
