"""Group detections into independent events."""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from apetrap_camp.project.database import Project
from apetrap_camp.project.detections import Detection, TrackSpan, list_nearby_track_spans

DEFAULT_INTERVAL_S = 1800
_MAX_SEARCH_S = 86400


class Event(NamedTuple):
    """Tracks at one place, from any of its cameras, with no gap longer than the interval."""

    tracks: list[Detection]

    @property
    def id(self) -> str:
        return f"event-{self.tracks[0].id}"

    @property
    def by_individual(self) -> dict[str, list[Detection]]:
        tracks_by_name: dict[str, list[Detection]] = {}
        for track in self.tracks:
            if track.individual:
                tracks_by_name.setdefault(track.individual, []).append(track)
        return tracks_by_name

    @property
    def counted_party_size(self) -> int | None:
        """The count that a reviewer entered last."""
        counts = [(row.counted_at_s, row.party_size) for row in self.tracks if row.counted_at_s]
        return max(counts)[1] if counts else None

    @property
    def min_party_size(self) -> int:
        """A reviewer's count, or the most bodies in view at once; at least the named ones."""
        if len(self.tracks) == 1:
            return self.tracks[0].party_size
        body_count = self.counted_party_size or max(track.party_size for track in self.tracks)
        return max(len(self.by_individual), body_count)


def group_into_events(detections: Iterable[Detection], interval_s: float) -> list[Event]:
    def get_key(track: Detection) -> Hashable:
        # Undated tracks can only be grouped within their own source.
        if track.time_s is None:
            return track.source_id
        return ("place", track.place) if track.place else ("trap", track.trap)

    ape_tracks = (track for track in detections if track.is_ape)
    return list(map(Event, split_at_gaps(ape_tracks, get_key, interval_s)))


def list_event_track_ids(project: Project, track_id: int) -> list[int]:
    """Return one track's event, as far as a day from it, without reading the whole project."""
    spans = list_nearby_track_spans(project, track_id, _MAX_SEARCH_S)
    groups = split_at_gaps(spans, lambda _: None, DEFAULT_INTERVAL_S)
    return next((ids for group in groups if track_id in (ids := [s.row_id for s in group])), [])


def split_at_gaps[T: (Detection, TrackSpan)](
    detections: Iterable[T], get_key: Callable[[T], Hashable], interval_s: float
) -> list[list[T]]:
    """Group time-ordered `detections` by key, starting a new group after a gap > `interval_s`."""
    groups: list[list[T]] = []
    open_groups: dict[Hashable, tuple[list[T], float]] = {}
    for track in detections:
        group, end_s = open_groups.get(key := get_key(track), ([], -math.inf))
        if (track.time_s or 0) - end_s > interval_s:
            groups.append(group := [])
        group.append(track)
        open_groups[key] = group, max(end_s, track.end_time_s)
    return groups
