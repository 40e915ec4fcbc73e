"""Group the tracks of one animal within an event, so that they are identified together."""

from typing import NamedTuple

import numpy as np

from apetrap.arrays import Floats, Integers
from apetrap.identity.scores import normalise_rows

MIN_POOL_SIMILARITY = 0.5
"""Lower values pool more tracks of one animal, but also tracks of different animals."""
_MAX_TRACK_DISTANCE = 30
"""Tracks are compared with this many successors, which keeps the cost linear in a long event."""


class TrackSpans(NamedTuple):
    """One row per track, in order of event and then of time."""

    event_ids: Integers
    source_ids: Integers
    starts_s: Floats
    """Within the source."""
    ends_s: Floats


def find_concurrent_pairs(spans: TrackSpans) -> Integers:
    """Return the (pairs, 2) indices of tracks that are in view at once, in both orders."""
    order = np.lexsort([spans.starts_s, spans.source_ids])
    source_ids, starts_s = spans.source_ids[order], spans.starts_s[order]
    firsts, pairs, distance = np.arange(len(order)), [np.zeros((0, 2), int)], 1
    while len(firsts := firsts[firsts + distance < len(order)]):
        seconds = firsts + distance
        is_overlap = starts_s[seconds] <= spans.ends_s[order[firsts]]
        firsts = firsts[is_overlap & (source_ids[firsts] == source_ids[seconds])]
        pairs.append(order[np.column_stack([firsts, firsts + distance])])
        distance += 1
    return np.vstack([*pairs, *(rows[:, ::-1] for rows in pairs)])


def assign_pools(
    embeddings: Floats,
    event_ids: Integers,
    concurrent_pairs: Integers,
    min_similarity: float = MIN_POOL_SIMILARITY,
) -> Integers:
    """Return a pool index per track. No pool holds both tracks of a concurrent pair.

    Pools are joined greedily, from the most similar pair of tracks, if the mean cosine similarity
    between their tracks exceeds `min_similarity`.
    """
    vectors = normalise_rows(embeddings)
    pool_ids, sums, members = np.arange(len(vectors)), vectors.copy(), dict[int, set[int]]()
    concurrent: dict[int, set[int]] = {}
    for first, second in concurrent_pairs.tolist():
        concurrent.setdefault(first, set()).add(second)
    for pair in _find_similar_pairs(vectors, event_ids, min_similarity):
        kept, joined = pool_ids[pair].tolist()
        kept_tracks, joined_tracks = members.get(kept, {kept}), members.get(joined, {joined})
        if (
            kept != joined
            and all(kept_tracks.isdisjoint(concurrent.get(track, ())) for track in joined_tracks)
            and sums[kept] @ sums[joined] > min_similarity * len(kept_tracks) * len(joined_tracks)
        ):
            pool_ids[list(joined_tracks)] = kept
            sums[kept] += sums[joined]
            members[kept] = kept_tracks | joined_tracks
    return np.unique(pool_ids, return_inverse=True)[1]


def pool_embeddings(embeddings: Floats, pool_ids: Integers) -> Floats:
    """Return the mean of each pool's rows. `pool_ids` count from 0."""
    sums = np.zeros((pool_ids.max() + 1, embeddings.shape[1]), np.float32)
    np.add.at(sums, pool_ids, embeddings)
    return sums / np.bincount(pool_ids)[:, None].astype(np.float32)


def _find_similar_pairs(vectors: Floats, event_ids: Integers, min_similarity: float) -> Integers:
    """Return (pairs, 2) indices, in descending order of similarity."""
    pairs, similarities = [], []
    for distance in range(1, _MAX_TRACK_DISTANCE + 1):
        firsts = np.flatnonzero(event_ids[distance:] == event_ids[:-distance])
        values = np.vecdot(vectors[firsts], vectors[firsts + distance])
        pairs.append(firsts[values > min_similarity, None] + (0, distance))
        similarities.append(values[values > min_similarity])
    order = np.argsort(-np.concatenate(similarities), kind="stable")
    return np.asarray(np.vstack(pairs)[order])
