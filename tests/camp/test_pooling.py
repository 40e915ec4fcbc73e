"""Pooling and the decision at camp, on arrays."""

from itertools import permutations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from apetrap_camp.identification.decision import TrackEvidence, decide_names
from apetrap_camp.identification.matching import NO_LABEL, Ranking
from apetrap_camp.identification.pooling import TrackSpans, assign_pools, find_concurrent_pairs

TRACKS = st.lists(
    st.tuples(st.integers(0, 2), st.integers(0, 20), st.integers(0, 6), st.integers(0, 2)),
    min_size=1,
    max_size=25,
)
"""Each is a source, a start, a duration and an animal."""


def create_spans(tracks):
    sources, starts_s, durations_s, animals = np.array(sorted(tracks)).T
    return TrackSpans(sources, sources, starts_s, starts_s + durations_s), animals


@given(TRACKS)
def test_concurrent_pairs_match_exhaustive_search(tracks):
    spans, _ = create_spans(tracks)
    expected = [
        [first, second]
        for first, second in permutations(range(len(tracks)), 2)
        if spans.source_ids[first] == spans.source_ids[second]
        and max(spans.starts_s[[first, second]]) <= min(spans.ends_s[[first, second]])
    ]
    assert sorted(find_concurrent_pairs(spans).tolist()) == expected


@given(TRACKS)
def test_pool_has_one_animal_in_one_event_and_no_concurrent_tracks(tracks):
    spans, animals = create_spans(tracks)
    pairs = find_concurrent_pairs(spans)
    pool_ids = assign_pools(np.eye(3)[animals], spans.event_ids, pairs)
    assert len(set(zip(pool_ids, animals, spans.event_ids, strict=True))) == len(set(pool_ids))
    assert (pool_ids[pairs[:, 0]] != pool_ids[pairs[:, 1]]).all()
    unconstrained_ids = assign_pools(np.eye(3)[animals], spans.event_ids, pairs[:0])
    assert len(set(unconstrained_ids)) == len(set(zip(animals, spans.event_ids, strict=True)))


@given(TRACKS, st.integers(0, 1000))
def test_concurrent_tracks_never_get_one_new_name(tracks, seed):
    rng, count = np.random.default_rng(seed), len(tracks)
    labels = np.tile(np.arange(3), (count, 1))
    camp, card = (
        Ranking(labels, rng.dirichlet([0.1] * 4, count)[:, :3]).select_best() for _ in range(2)
    )
    card_labels = np.where(card.probabilities[:, 0] > 0.85, card.labels[:, 0], NO_LABEL)
    is_covered, no_labels = rng.random(count) < 0.5, np.full(count, NO_LABEL)
    evidence = TrackEvidence(card, card_labels, is_covered, no_labels, np.zeros(count, bool))
    pairs = find_concurrent_pairs(create_spans(tracks)[0])
    decisions = decide_names(camp, evidence, pairs, 0.85)
    first, second = decisions.labels[pairs.T]
    is_duplicate = (first == second) & (first != NO_LABEL)
    assert decisions.is_card_kept[pairs[is_duplicate]].all()
    assert (decisions.ranking.probabilities.sum(1) < 1 + 1e-6).all()
