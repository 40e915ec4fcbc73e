"""Insert, list and count tracks."""

from collections.abc import Sequence
from sqlite3 import Row

from apetrap.storage.record import TrackRecord
from apetrap_camp.project.database import IN_ARRAY, Project, encode_array
from apetrap_camp.project.reviews import IS_NAMED_BY_REVIEWER, IS_UNKNOWN_APE
from apetrap_camp.project.timeline import TIME_SOURCE

SELECT_TRACKS = (
    "SELECT track.*, doubt AS priority, label, place, clip, named.name AS name,"
    f" proposed.name AS proposed_name, candidates, candidate_ids,"
    f" (SELECT {TIME_SOURCE} FROM clocks WHERE id = recording) AS time_source"
    " FROM whole_tracks track JOIN traps ON traps.id = track.trap"
    " JOIN clocks ON clocks.id = recording JOIN results ON results.id = result"
    " LEFT JOIN deployments ON deployments.id = track.deployment"
    " LEFT JOIN individuals named ON named.id = track.individual"
    " LEFT JOIN individuals proposed ON proposed.id = proposal"
)
_FILTERS = {"all": "TRUE", "unclustered": f"{IS_UNKNOWN_APE} AND likeness_group IS NULL"}


def find_track_id(project: Project, uid: str) -> int | None:
    return project.fetch_scalar("SELECT id FROM tracks WHERE uid = ?", [uid]) or None


def add_track(project: Project, record: TrackRecord, recording_id: int) -> int:
    return project.insert_row(
        "tracks",
        uid=record.id,
        recording=recording_id,
        source_id=record.source_id,
        start_s=record.start_s,
        end_s=record.end_s,
        offset_s=record.started.monotonic_s if record.started else record.start_s,
        raw_s=record.started.wall_s if record.started else None,
        frames=record.frames,
        party_size=record.party_size,
        subject=record.subject,
    )


def get_track(project: Project, track_id: int) -> Row | None:
    return project.fetch_one(f"{SELECT_TRACKS} WHERE track.id = ?", [track_id])


def count_tracks(project: Project, filter_name: str = "all") -> int:
    return int(project.fetch_scalar(f"SELECT count(*) FROM tracks WHERE {_FILTERS[filter_name]}"))


def list_tracks_by_id(project: Project, track_ids: Sequence[int]) -> list[Row]:
    """Return the tracks in the order of `track_ids`."""
    query = f"{SELECT_TRACKS} WHERE track.id {IN_ARRAY}"
    rows = {row["id"]: row for row in project.fetch_all(query, [encode_array(track_ids)])}
    return [rows[track_id] for track_id in track_ids]


def list_cluster_track_ids(project: Project, cluster_id: int) -> list[int]:
    return project.fetch_column(
        "SELECT id FROM tracks INDEXED BY tracks_by_group"
        f" WHERE likeness_group = ? AND {IS_UNKNOWN_APE} ORDER BY time_s",
        [cluster_id],
    )


def list_recent_track_ids(
    project: Project, root_id: int, is_reviewed: bool, excluded_id: int, limit: int
) -> list[int]:
    condition = IS_NAMED_BY_REVIEWER if is_reviewed else "status = 'unreviewed'"
    return project.fetch_column(
        f"SELECT id FROM tracks WHERE individual = ? AND id != ? AND {condition} AND NOT is_person"
        " AND subject = 'face' ORDER BY time_s DESC LIMIT ?",
        (root_id, excluded_id, limit),
    )


def list_confirmed_tracks(project: Project) -> list[Row]:
    """Return the newest first. An `encounter` is a day at one trap, or an undated source."""
    return project.fetch_all(
        "SELECT tracks.id, tracks.uid, name, sex, coalesce(trap || ' ' ||"
        " date(time_s + coalesce(utc_offset_s, 0), 'unixepoch'), source_id) AS encounter"
        f" FROM tracks JOIN individuals ON individuals.id = individual WHERE {IS_NAMED_BY_REVIEWER}"
        " AND NOT is_person AND subject = 'face' ORDER BY time_s DESC"
    )


def read_unreviewed_predictions(project: Project) -> dict[int, int | None]:
    """Return the individual's id by track id."""
    return project.fetch_mapping("SELECT id, individual FROM tracks WHERE status = 'unreviewed'")
