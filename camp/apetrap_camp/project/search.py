"""Find tracks by filter, and list the proposals to confirm."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date
from sqlite3 import Row

from apetrap_camp.project.database import IN_ARRAY, Project, encode_array
from apetrap_camp.project.reviews import IS_NAMED_BY_REVIEWER, IS_UNKNOWN_APE
from apetrap_camp.project.tracks import list_tracks_by_id

STATUS_CONDITIONS = {
    "unreviewed": "status = 'unreviewed' AND NOT is_person",
    "machine_named": "status = 'unreviewed' AND individual IS NOT NULL AND NOT is_person",
    "confirmed": f"{IS_NAMED_BY_REVIEWER} AND NOT is_person",
    "corrected": "status = 'corrected' AND NOT is_person",
    "unnamed": IS_UNKNOWN_APE,
    "rejected": "status = 'rejected' AND NOT is_person",
    "disputed": "status = 'disputed' AND NOT is_person",
    "faceless": "subject != 'face' AND NOT is_person",
    "not_an_ape": "status = 'not_an_ape' AND NOT is_person",
    "person": "is_person",
    "with_note": "id IN (SELECT track FROM current_track_notes)",
}
_SITE_TIME_S = "time_s + coalesce(utc_offset_s, 0)"
_CONDITIONS = {
    "start": f"{_SITE_TIME_S} >= unixepoch(:start)",
    "end": f"{_SITE_TIME_S} < unixepoch(:end) + 86400",
    "trap": "trap = (SELECT id FROM traps WHERE label = :trap)",
    "place": "deployment IN (SELECT id FROM deployments WHERE place = :place)",
    "individual": "individual = :individual AND NOT is_person",
    "min_confidence": "confidence >= :min_confidence",
    "max_confidence": "confidence <= :max_confidence",
    "action": "id IN (SELECT track FROM reviews WHERE action = :action)",
    "track_ids": "id IN (SELECT value FROM json_each(:track_ids))",
}


@dataclass(frozen=True)
class TrackFilter:
    """None matches every track. The dates are inclusive, in the site's time."""

    start: date | None = None
    end: date | None = None
    trap: str | None = None
    place: str | None = None
    individual: int | None = None
    status: str | None = None
    min_confidence: float | None = None
    max_confidence: float | None = None
    action: int | None = None
    track_ids: Sequence[int] | None = None


def search_tracks(
    project: Project, track_filter: TrackFilter, limit: int, offset: int
) -> tuple[list[Row], int]:
    """Return one page of the matching tracks, newest first, and the number that match."""
    values = {name: value for name, value in asdict(track_filter).items() if value is not None}
    conditions = [STATUS_CONDITIONS[values.pop("status")] if track_filter.status else "TRUE"]
    conditions += [_CONDITIONS[name] for name in values]
    values |= {name: str(values[name]) for name in ("start", "end") if name in values}
    values["track_ids"] = encode_array(track_filter.track_ids or ())
    source = f"FROM tracks WHERE {' AND '.join(conditions)}"
    track_ids = project.fetch_column(
        f"SELECT id {source} ORDER BY time_s DESC, id DESC LIMIT {limit:d} OFFSET {offset:d}",
        values,
    )
    track_count = project.fetch_scalar(f"SELECT count(*) {source}", values)
    return list_tracks_by_id(project, track_ids), track_count


def list_filter_options(project: Project) -> dict[str, list[str]]:
    return {
        "trap": project.fetch_column("SELECT label FROM traps ORDER BY label"),
        "place": project.fetch_column("SELECT DISTINCT place FROM deployments ORDER BY place"),
    }


def list_failed_files(project: Project, limit: int) -> list[Row]:
    query = "SELECT path, reason FROM source_files WHERE status = 'failed' ORDER BY path LIMIT ?"
    return project.fetch_all(query, [limit])


def summarise_proposals(
    project: Project, min_score: float, track_ids: Sequence[int] | None
) -> list[Row]:
    """Return each proposed individual, most certain first.

    `likely_count` is the number of its `track_count` proposals that reach `min_score`.
    """
    condition, parameters = _restrict_to_tracks(track_ids)
    return project.fetch_all(
        "SELECT id, name, track_count, likely_count FROM (SELECT proposal, count(*) AS track_count,"
        "   sum(proposal_score >= ?) AS likely_count, max(proposal_score) AS max_score FROM tracks"
        f"  WHERE proposal IS NOT NULL AND {condition} GROUP BY proposal"
        ") JOIN individuals ON id = proposal ORDER BY max_score DESC, id",
        [min_score, *parameters],
    )


def list_proposed_tracks(
    project: Project, root_id: int, track_ids: Sequence[int] | None, limit: int
) -> list[Row]:
    condition, parameters = _restrict_to_tracks(track_ids)
    query = f"SELECT id FROM tracks WHERE proposal = ? AND {condition} ORDER BY proposal_score DESC"
    ids = project.fetch_column(f"{query} LIMIT ?", [root_id, *parameters, limit])
    return list_tracks_by_id(project, ids)


def _restrict_to_tracks(track_ids: Sequence[int] | None) -> tuple[str, list[str]]:
    return ("TRUE", []) if track_ids is None else (f"id {IN_ARRAY}", [encode_array(track_ids)])
