"""Select the detections that outputs may use, and remove the effects of the others on them."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from apetrap_camp.census.spans import Span, merge_spans, overlaps_any
from apetrap_camp.project.detections import Detection

_PERSON_MARGIN_S = 60


def select_detections(tracks: list[Detection], reviewed_only: bool) -> list[Detection]:
    """`tracks` is all of a project's. Those flagged as showing a person are never returned."""
    if excluded := [track for track in tracks if track.category in ("person", "not_an_ape")]:
        tracks = _correct_party_sizes(tracks, excluded)
    if people := [track for track in excluded if track.category == "person"]:
        tracks = _mark_near_people([row for row in tracks if row.category != "person"], people)
    return [track for track in tracks if track.is_reviewed] if reviewed_only else tracks


def _correct_party_sizes(
    tracks: Sequence[Detection], excluded: Sequence[Detection]
) -> list[Detection]:
    """`party_size` counted all faces in view, so subtract the most `excluded` in view at once."""
    starts_s, ends_s = defaultdict(list), defaultdict(list)
    for track in excluded:
        starts_s[track.source_id].append(track.start_s)
        ends_s[track.source_id].append(track.end_s)
    for times_s in (*starts_s.values(), *ends_s.values()):
        times_s.sort()

    def correct_track(track: Detection) -> Detection:
        if track.party_size == 1 or track.category == "added" or track.source_id not in starts_s:
            return track
        starts, ends = starts_s[track.source_id], ends_s[track.source_id]
        arrivals_s = starts[bisect_left(starts, track.start_s) : bisect_right(starts, track.end_s)]
        excluded_count = max(
            bisect_right(starts, time_s) - bisect_left(ends, time_s)
            for time_s in (track.start_s, *arrivals_s)
        )
        return track._replace(party_size=max(track.party_size - excluded_count, 1))

    return list(map(correct_track, tracks))


def _mark_near_people(tracks: Sequence[Detection], people: Sequence[Detection]) -> list[Detection]:
    spans: dict[Hashable, list[Span]] = defaultdict(list)
    for person in people:
        for timeline, start_s, end_s in _locate_in_timelines(person):
            spans[timeline].append((start_s - _PERSON_MARGIN_S, end_s + _PERSON_MARGIN_S))
    spans = {timeline: merge_spans(rows) for timeline, rows in spans.items()}
    traps = {person.trap for person in people}
    undated_traps = {person.trap for person in people if person.time_s is None}

    def is_near_person(track: Detection) -> bool:
        # An undated clip may have been recorded at any time.
        return track.trap in (traps if track.time_s is None else undated_traps) or any(
            overlaps_any(spans[timeline], start_s, end_s)
            for timeline, start_s, end_s in _locate_in_timelines(track)
            if timeline in spans
        )

    return [row._replace(is_near_person=True) if is_near_person(row) else row for row in tracks]


def _locate_in_timelines(track: Detection) -> Iterator[tuple[Hashable, float, float]]:
    """Yield the track's span on each clock that it shares with other tracks.

    The raw clock is included because a correction may cover only one of two consecutive clips.
    """
    for timeline, start_s in (
        (("source", track.source_id), track.start_s),
        (("raw", track.trap), track.raw_time_s),
        (("trap", track.trap), track.time_s),
        (("place", track.place), track.time_s if track.place else None),
    ):
        if start_s is not None:
            yield timeline, start_s, start_s + track.end_s - track.start_s
