"""Tracks joined with their result, time and deployment, for exports and reports."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from apetrap_camp.project.database import Project
from apetrap_camp.project.media import FULL_IMAGE_BOX
from apetrap_camp.project.timeline import RELIABLE_TIME_SOURCES, TIME_SOURCE, to_datetime
from apetrap_camp.project.totals import APE_CATEGORIES, CATEGORY, UNREVIEWED_STATUSES


class TrackSpan(NamedTuple):
    row_id: int
    time_s: float | None
    end_time_s: float


class Detection(NamedTuple):
    id: str
    row_id: int
    category: str
    """As in `totals.CATEGORY`; or "added" for what a reviewer added to the track `row_id`."""
    has_face: bool
    trap: str
    deployment_id: int | None
    place: str | None
    time_s: float | None
    utc_offset_s: int | None
    time_source: str
    raw_time_s: float | None
    is_raw_time_local: bool
    individual: str | None
    sex: str | None
    status: str
    predicted_name: str
    confidence: float
    clip: str | None
    source_id: str
    start_s: float
    end_s: float
    frame_count: int
    party_size: int
    pack_name: str
    image_offset: int
    image_size: int
    box_json: str
    is_near_person: bool
    """The person may also be in this track's context image, so exports use its crop."""
    counted_at_s: float | None
    """When a reviewer entered `party_size` as the size of the whole event's party."""

    @property
    def start(self) -> datetime:
        """In the site's time, rounded down to the second."""
        return to_datetime(math.floor(self.time_s or 0), self.utc_offset_s)

    @property
    def end_time_s(self) -> float:
        return (self.time_s or 0) + self.end_s - self.start_s

    @property
    def end(self) -> datetime:
        return to_datetime(math.floor(self.end_time_s), self.utc_offset_s)

    @property
    def is_reviewed(self) -> bool:
        return self.status not in UNREVIEWED_STATUSES

    @property
    def is_ape(self) -> bool:
        return self.category in APE_CATEGORIES or self.category == "added"

    @property
    def has_image(self) -> bool:
        return self.category != "added"

    @property
    def image_box_json(self) -> str:
        """The animal's box, as fractions of the exported image."""
        return FULL_IMAGE_BOX if self.is_near_person else self.box_json

    @property
    def has_sure_time(self) -> bool:
        return self.time_source in RELIABLE_TIME_SOURCES


def read_detections(project: Project) -> list[Detection]:
    """Return all tracks and additions in time order. Outputs use `census.selection` instead."""
    rows = project.fetch_all(
        f"SELECT {', '.join(Detection._fields)} FROM (SELECT track.uid AS id, track.id AS row_id,"
        f" {CATEGORY} AS category, subject = 'face' AS has_face,"
        " label AS trap, track.deployment AS deployment_id, place,"
        f" track.time_s, track.utc_offset_s, {TIME_SOURCE} AS time_source,"
        " coalesce(raw_s, zero_s + offset_s) AS raw_time_s, is_local AS is_raw_time_local,"
        " individuals.name AS individual, sex, status, results.name AS predicted_name,"
        " track.confidence, clip, source_id, start_s, end_s, frames AS frame_count, party_size,"
        " pack AS pack_name, picture_start AS image_offset, picture_size AS image_size,"
        " box AS box_json, FALSE AS is_near_person, NULL AS counted_at_s"
        " FROM whole_tracks track JOIN files ON files.id = file JOIN results ON results.id = result"
        " JOIN clocks ON clocks.id = recording JOIN traps ON traps.id = track.trap"
        " LEFT JOIN deployments ON deployments.id = track.deployment"
        " LEFT JOIN individuals ON individuals.id = track.individual)"
    )
    tracks = list(map(Detection._make, rows))
    tracks += _read_additions(project, tracks)
    return sorted(tracks, key=lambda track: (track.time_s or 0, track.start_s, track.id))


def read_track_notes(project: Project) -> dict[int, str]:
    return project.fetch_mapping("SELECT track, text FROM current_track_notes")


def list_nearby_track_spans(project: Project, track_id: int, margin_s: float) -> list[TrackSpan]:
    """Return `track_id` and the ape tracks of its event key within `margin_s`, in time order."""
    origin = project.fetch_one(
        "SELECT tracks.id, tracks.trap, source_id, time_s, place FROM tracks"
        " LEFT JOIN deployments ON deployments.id = deployment WHERE tracks.id = ?",
        [track_id],
    )
    if origin is None:
        return []
    is_nearby = "time_s BETWEEN :time_s - :margin_s AND :time_s + :margin_s"
    if origin["time_s"] is None:
        condition = "source_id = :source_id"
    elif origin["place"] is None:
        condition = f"{is_nearby} AND trap = :trap AND deployment IS NULL"
    else:
        condition = (
            f"{is_nearby} AND deployment IN (SELECT id FROM deployments WHERE place = :place)"
        )
    rows = project.fetch_all(
        "SELECT id, time_s, coalesce(time_s, 0) + end_s - start_s FROM tracks track"
        f" WHERE {condition}"
        f" AND (id = :id OR {CATEGORY} IN {APE_CATEGORIES}"
        " OR id IN (SELECT track FROM current_additions)) ORDER BY time_s, start_s, uid",
        {**origin, "margin_s": margin_s},
    )
    return list(map(TrackSpan._make, rows))


def _read_additions(project: Project, tracks: Sequence[Detection]) -> list[Detection]:
    """An individual or a count that a reviewer added takes the time and place of its track."""
    rows = project.fetch_all(
        "SELECT addition.uid, track, party_size, name, sex, at_s FROM current_additions addition"
        " JOIN actions ON actions.id = action LEFT JOIN individuals ON individuals.id = individual"
    )
    anchors = {track.row_id: track for track in tracks} if rows else {}
    return [
        anchors[row["track"]]._replace(
            id=f"{anchors[row['track']].id}+{row['uid'][:8]}",
            category="added",
            has_face=False,
            individual=row["name"],
            sex=row["sex"],
            status="added",
            predicted_name="",
            confidence=1.0,
            frame_count=0,
            party_size=row["party_size"] or 1,
            counted_at_s=row["party_size"] and row["at_s"],
        )
        for row in rows
    ]
