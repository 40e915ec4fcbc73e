"""Identify all of a project's tracks from arrays: pool, match against the gallery, and decide."""

from typing import NamedTuple

import numpy as np

from apetrap.arrays import Booleans, Floats, Integers
from apetrap.identity.scores import normalise_rows
from apetrap_camp.identification import pooling
from apetrap_camp.identification.decision import Decisions, TrackEvidence, decide_names
from apetrap_camp.identification.matching import (
    NO_LABEL,
    GalleryRows,
    MatchingParameters,
    rank_individuals,
)
from apetrap_export.enrol.enrolment import MAX_FACES_PER_INDIVIDUAL


class TrackTable(NamedTuple):
    """One row per track, in order of event and then of time."""

    embeddings: Floats
    """The mean over the track's faces."""
    spans: pooling.TrackSpans
    evidence: TrackEvidence
    is_enrollable: Booleans
    """If a reviewer names the track, it may join the gallery."""


def identify_tracks(
    tracks: TrackTable, photos: GalleryRows, parameters: MatchingParameters, min_confidence: float
) -> Decisions:
    """The gallery is `photos` and the tracks that reviewers named. It must not be empty."""
    pairs = pooling.find_concurrent_pairs(tracks.spans)
    # A site's faces resemble each other, so that common part is removed before comparing tracks.
    vectors = normalise_rows(tracks.embeddings)
    site_mean = np.vstack([vectors, photos.embeddings]).mean(0)
    pool_ids = pooling.assign_pools(vectors - site_mean, tracks.spans.event_ids, pairs)
    queries = pooling.pool_embeddings(vectors, pool_ids)
    ranking = rank_individuals(queries, _add_confirmed_tracks(photos, tracks), parameters)
    is_rejected = np.isin(pool_ids, pool_ids[tracks.evidence.is_rejected])
    evidence = tracks.evidence._replace(is_rejected=is_rejected)
    return decide_names(ranking.select_tracks(pool_ids), evidence, pairs, min_confidence)


def _add_confirmed_tracks(photos: GalleryRows, tracks: TrackTable) -> GalleryRows:
    """An individual's tracks in one event are one encounter. Machine names are never added."""
    all_labels = tracks.evidence.reviewed_labels
    indices = np.flatnonzero((all_labels != NO_LABEL) & tracks.is_enrollable)
    keys = np.column_stack([all_labels, tracks.spans.event_ids])[indices]
    encounter_ids = np.unique(keys, axis=0, return_inverse=True)[1]
    selection = _select_across_encounters(all_labels[indices], encounter_ids)
    indices, first_encounter_id = indices[selection], len(photos.labels)
    return GalleryRows(
        np.vstack([photos.embeddings, normalise_rows(tracks.embeddings[indices])]),
        np.concatenate([photos.labels, all_labels[indices]]),
        np.concatenate([photos.encounter_ids, first_encounter_id + encounter_ids[selection]]),
        np.concatenate([photos.has_encounter, np.ones(len(indices), bool)]),
    )


def _select_across_encounters(labels: Integers, encounter_ids: Integers) -> Integers:
    """Return up to MAX_FACES_PER_INDIVIDUAL indices per label, round-robin over encounters."""
    order = np.lexsort([-encounter_ids, _count_earlier_equals(encounter_ids)])
    return np.sort(order[_count_earlier_equals(labels[order]) < MAX_FACES_PER_INDIVIDUAL])


def _count_earlier_equals(values: Integers) -> Integers:
    order, counts = np.argsort(values, kind="stable"), np.empty(len(values), int)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts
