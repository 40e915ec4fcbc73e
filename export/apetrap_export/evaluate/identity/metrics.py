"""Identification metrics. Their encoded field names are the `--json` keys."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from apetrap.arrays import Booleans, Floats
from apetrap.faces.face import Crop
from apetrap.faces.quality import Quality
from apetrap.faces.sample import FaceSample
from apetrap.identity.recogniser import Recogniser, aggregate_scores
from apetrap.identity.scores import FrameScores
from apetrap.settings import Settings
from apetrap_export.enrol.cross_validation import UNKNOWN_LABEL
from apetrap_export.enrol.outcomes import UNKNOWN_FRACTION

MIN_TRACK_LENGTH = 3
_RESAMPLE_COUNT = 2000
_CONFIDENCE_BIN_COUNT = 10

QualityMeasures = dict[str, Callable[[Crop], Quality]]


class Query(NamedTuple):
    """Consecutive faces of one encounter. `label` is a gallery index or UNKNOWN_LABEL."""

    samples: list[FaceSample]
    frame_scores: FrameScores
    label: int
    encounter_id: int

    @property
    def frame_hits(self) -> Booleans:
        return np.asarray(self.frame_scores.scores.argmax(1) == self.label)


class Proportion(NamedTuple):
    """A proportion and its 95% confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.0%}-{self.high:.0%})"


class OpenSetMetrics(Struct):
    unknown_track_count: int = field(name="stranger_tracks")
    are_unknowns_simulated: bool = field(name="strangers_simulated")
    """True if each known track was scored again without its individual's gallery entry."""
    identification_rate: Proportion = field(name="named_rightly")
    false_accept_rate: Proportion = field(name="strangers_named")
    precision: float | None = field(name="names_right")
    calibration_error: float
    curve: list[tuple[float, float]]
    """False accept rate and identification rate, by decreasing confidence threshold."""
    reliability: list[tuple[float, float]]
    """Mean confidence and accuracy of each non-empty confidence bin."""


class QualityMetrics(Struct):
    best_frame_rank_1: float
    image_rank_1_by_quartile: list[float] = field(name="image_rank_1_by_quarter")


class IdentityMetrics(Struct):
    recogniser_kind: str = field(name="recogniser")
    condition: str
    individual_count: int = field(name="individuals")
    image_count: int = field(name="images")
    track_count: int = field(name="tracks")
    image_rank_1: Proportion
    ranks: dict[str, list[Proportion]]
    """Rank 1 to 3 accuracy of each frame aggregation method, as in the paper's Table 2."""
    rank_curve: list[float]
    open_set: OpenSetMetrics | None
    quality: dict[str, QualityMetrics]
    confusions: list[tuple[str, str, int]]


def compute_metrics(
    recogniser: Recogniser,
    recogniser_kind: str,
    condition: str,
    queries: Sequence[Query],
    quality_measures: QualityMeasures,
) -> IdentityMetrics:
    """Queries shorter than MIN_TRACK_LENGTH count only in `image_rank_1`."""
    known_queries = [query for query in queries if query.label != UNKNOWN_LABEL]
    # Photos without encounters form no tracks: then every query counts as one.
    has_tracks = any(len(query.samples) >= MIN_TRACK_LENGTH for query in known_queries)
    tracks = [
        query for query in queries if len(query.samples) >= MIN_TRACK_LENGTH or not has_tracks
    ]
    known_tracks = [track for track in tracks if track.label != UNKNOWN_LABEL]
    unknown_tracks = [track for track in tracks if track.label == UNKNOWN_LABEL]
    aggregators: dict[str, Callable[[Query], Floats]] = {
        "first frame": lambda track: track.frame_scores.scores[0],
        "best frame": lambda track: track.frame_scores.scores[
            np.argmax([sample.quality for sample in track.samples])
        ],
        "uniform": lambda track: aggregate_scores(track.frame_scores, None),
        "weighted": lambda track: aggregate_scores(track.frame_scores, recogniser.weighting),
    }
    ranks = {
        method: np.array([_compute_rank(aggregate(track), track.label) for track in known_tracks])
        for method, aggregate in aggregators.items()
    }
    names = recogniser.names
    confusions = Counter(
        (names[track.label], names[int(aggregators["weighted"](track).argmax())])
        for track, rank in zip(known_tracks, ranks["weighted"], strict=True)
        if rank > 1
    )
    image_hits = np.concatenate([query.frame_hits for query in known_queries])
    return IdentityMetrics(
        recogniser_kind,
        condition,
        individual_count=len(names),
        image_count=len(image_hits),
        track_count=len(known_tracks),
        image_rank_1=bootstrap_proportion(
            image_hits, [query for query in known_queries for _ in query.samples]
        ),
        ranks={
            method: [bootstrap_proportion(track_ranks <= rank, known_tracks) for rank in (1, 2, 3)]
            for method, track_ranks in ranks.items()
        },
        rank_curve=[
            float(np.mean(ranks["weighted"] <= rank)) for rank in range(1, min(len(names), 10) + 1)
        ],
        open_set=_compute_open_set_metrics(recogniser, known_tracks, unknown_tracks),
        quality={
            name: _compute_quality_metrics(measure, known_tracks)
            for name, measure in quality_measures.items()
        },
        confusions=[(*pair, count) for pair, count in confusions.most_common(10)],
    )


def bootstrap_proportion(hits: Floats, queries: Sequence[Query]) -> Proportion:
    """Resample whole encounters, because outcomes within one are correlated."""
    groups = np.unique([query.encounter_id for query in queries], return_inverse=True)[1]
    sums, sizes = np.bincount(groups, hits), np.bincount(groups)
    draws = np.random.default_rng(0).integers(len(sums), size=(_RESAMPLE_COUNT, len(sums)))
    low, high = np.percentile(sums[draws].sum(1) / sizes[draws].sum(1), [2.5, 97.5])
    # The bootstrap interval has zero width at 0% and 100%: widen it by the rule of three.
    margin = min(3 / len(sums), 1.0)
    return Proportion(float(np.mean(hits)), min(float(low), 1 - margin), max(float(high), margin))


def _compute_rank(scores: Floats, label: int) -> int:
    return int(np.count_nonzero(scores >= scores[label]))


def _compute_open_set_metrics(
    recogniser: Recogniser, known_tracks: list[Query], unknown_tracks: list[Query]
) -> OpenSetMetrics | None:
    settings, is_simulated = Settings(), not unknown_tracks
    if is_simulated and len(recogniser.names) < 2:
        return None

    def classify_track(track: Query, exclude_label: bool) -> tuple[float, bool]:
        """Return the top candidate's confidence, and whether it is correct."""
        is_usable = [sample.quality >= settings.faces.min_quality for sample in track.samples]
        if not any(is_usable):
            return 0.0, False
        frame_scores = track.frame_scores.select_frames(np.flatnonzero(is_usable))
        scores = aggregate_scores(frame_scores, recogniser.weighting)
        scores = np.delete(scores, track.label) if exclude_label else scores
        is_correct = not exclude_label and scores.argmax() == track.label
        return recogniser.calibration.compute_confidence(scores), is_correct

    unknown_tracks = unknown_tracks or known_tracks
    outcomes = [classify_track(track, False) for track in known_tracks]
    outcomes += [classify_track(track, is_simulated) for track in unknown_tracks]
    confidences, hits = np.array(outcomes).T
    is_known = np.arange(len(outcomes)) < len(known_tracks)
    is_named = confidences > settings.identity.min_confidence
    weights = np.where(
        is_known, (1 - UNKNOWN_FRACTION) / len(known_tracks), UNKNOWN_FRACTION / len(unknown_tracks)
    )
    bins = np.minimum((confidences * _CONFIDENCE_BIN_COUNT).astype(int), _CONFIDENCE_BIN_COUNT - 1)
    bin_weights, confidence_sums, hit_sums = (
        np.bincount(bins, weights * values) for values in (1, confidences, hits)
    )
    return OpenSetMetrics(
        len(unknown_tracks),
        is_simulated,
        identification_rate=bootstrap_proportion((is_named * hits)[is_known], known_tracks),
        false_accept_rate=bootstrap_proportion(is_named[~is_known], unknown_tracks),
        precision=(
            float(np.average(hits[is_named], weights=weights[is_named])) if is_named.any() else None
        ),
        calibration_error=float(np.abs(confidence_sums - hit_sums).sum()),
        curve=[
            (
                float(np.mean(confidences[~is_known] >= threshold)),
                float(np.mean(((confidences >= threshold) * hits)[is_known])),
            )
            for threshold in np.unique(np.quantile(confidences, np.linspace(0, 1, 200)))[::-1]
        ],
        reliability=[
            (float(confidence_sum / weight), float(hit_sum / weight))
            for weight, confidence_sum, hit_sum in zip(
                bin_weights, confidence_sums, hit_sums, strict=True
            )
            if weight
        ],
    )


def _compute_quality_metrics(
    measure: Callable[[Crop], Quality], tracks: Sequence[Query]
) -> QualityMetrics:
    qualities = [[measure(sample.crop).overall for sample in track.samples] for track in tracks]
    hits = [track.frame_hits for track in tracks]
    best_hits = [hits[index][np.argmax(values)] for index, values in enumerate(qualities)]
    sorted_hits = np.concatenate(hits)[np.argsort(np.concatenate(qualities), kind="stable")]
    quartiles = np.array_split(sorted_hits, min(4, len(sorted_hits)))
    return QualityMetrics(
        float(np.mean(best_hits)), [float(quartile.mean()) for quartile in quartiles]
    )
