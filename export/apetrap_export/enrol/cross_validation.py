"""Monte Carlo cross-validation of a gallery, holding out encounters and whole individuals."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from apetrap.arrays import Integers
from apetrap.faces.sample import MAX_SAMPLES
from apetrap.identity.scores import FrameScores

UNKNOWN_LABEL = -1
"""Also the index of the "unknown" class in calibrated probabilities."""
_FOLD_COUNT = 20
_UNKNOWN_INDIVIDUAL_FRACTION = 0.15
_QUERY_INDIVIDUAL_FRACTION = 0.35
_MAX_TRACKS_PER_FOLD = 60

type FoldScorer = Callable[[Integers, Integers], FrameScores]
"""Maps gallery indices and query indices to scores, with one column per gallery individual."""


class Trial(NamedTuple):
    """A query track scored against a gallery that excludes its encounter."""

    face_indices: Integers
    frame_scores: FrameScores
    true_label: int
    """A column of `frame_scores`, or UNKNOWN_LABEL."""

    @property
    def is_unknown(self) -> bool:
        return self.true_label == UNKNOWN_LABEL


def count_tracks(trials: Iterable[Trial], is_unknown: bool) -> int:
    """Count distinct query tracks: one track may occur in several folds."""
    return len({trial.face_indices[0] for trial in trials if trial.is_unknown == is_unknown})


def split_into_tracks(face_indices: Integers, encounter_ids: Integers) -> list[Integers]:
    """Group by encounter, in chunks of at most MAX_SAMPLES consecutive faces."""
    ordered = face_indices[np.argsort(encounter_ids[face_indices], kind="stable")]
    return [
        group[start : start + MAX_SAMPLES]
        for group in np.split(ordered, np.flatnonzero(np.diff(encounter_ids[ordered])) + 1)
        for start in range(0, len(group), MAX_SAMPLES)
    ]


def score_queries(
    score_fold: FoldScorer, gallery_indices: Integers, tracks: list[Integers], labels: Integers
) -> Iterator[Trial]:
    if not tracks:
        return
    columns = {label: column for column, label in enumerate(np.unique(labels[gallery_indices]))}
    scores, start = score_fold(gallery_indices, np.concatenate(tracks)), 0
    for track in tracks:
        rows = np.arange(start, start := start + len(track))
        yield Trial(track, scores.select_frames(rows), columns.get(labels[track[0]], UNKNOWN_LABEL))


def cross_validate(
    score_fold: FoldScorer, labels: Integers, encounter_ids: Integers, min_individuals: int
) -> list[Trial]:
    """`encounter_ids` are unique across individuals. Each gallery retains `min_individuals`."""
    rng, label_count = np.random.default_rng(0), labels.max() + 1
    ids_by_label = [np.unique(encounter_ids[labels == label]) for label in range(label_count)]
    unknown_count = round(_UNKNOWN_INDIVIDUAL_FRACTION * label_count + 0.5)
    unknown_count = min(unknown_count, label_count - min_individuals)
    trials: list[Trial] = []
    for _ in range(_FOLD_COUNT):
        is_query = np.isin(labels, rng.permutation(label_count)[:unknown_count])
        query_ids = [
            rng.choice(ids, max(len(ids) // 5, 1), replace=False)
            for ids in ids_by_label
            if len(ids) > 1 and rng.random() < max(_QUERY_INDIVIDUAL_FRACTION, 5 / label_count)
        ]
        is_query |= np.isin(encounter_ids, np.concatenate([[-1], *query_ids]))
        tracks = split_into_tracks(np.flatnonzero(is_query), encounter_ids)
        tracks = [tracks[index] for index in rng.permutation(len(tracks))[:_MAX_TRACKS_PER_FOLD]]
        trials += score_queries(score_fold, np.flatnonzero(~is_query), tracks, labels)
    return trials
