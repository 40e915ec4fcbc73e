"""Derive each track's corrected time and deployment. Raw times are never modified."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta, timezone
from functools import cache
from sqlite3 import Row
from typing import Literal

from apetrap_camp.project.card_traps import assign_traps, delete_empty_traps
from apetrap_camp.project.corrections import resolve_corrections
from apetrap_camp.project.database import IN_ARRAY, Project, encode_array
from apetrap_camp.project.deployments import Deployment, read_deployments_by_trap

TimeSource = Literal["none", "file_date", "untrusted_clock", "metadata", "trusted_clock"]
"""In ascending order of reliability."""
TIME_SOURCE = (
    "CASE WHEN corrected_s IS NOT NULL THEN 'corrected' WHEN is_disputed THEN 'disputed'"
    " WHEN reset_id IS NOT NULL THEN 'reset_clock' ELSE clocks.origin END"
)
RELIABLE_TIME_SOURCES = ("metadata", "trusted_clock", "corrected")
_SELECT_TRACK_CLOCKS = (
    "SELECT tracks.id, clocks.trap, coalesce(corrected_s, zero_s) + rate * offset_s AS clock_s,"
    " is_local FROM tracks JOIN clocks ON clocks.id = recording"
)


def assign_deployments(project: Project, trap_ids: Iterable[int] | None = None) -> None:
    """Update the cached clock, trap, time and deployment of all recordings and tracks.

    `trap_ids` restricts the work to those traps.
    """
    resolve_corrections(project)
    changed_ids = assign_traps(project)
    deployments = read_deployments_by_trap(project)
    ids = encode_array(deployments if trap_ids is None else changed_ids.union(trap_ids))
    rows = project.fetch_all(
        "SELECT id, trap, coalesce(corrected_s, zero_s) AS clock_s, is_local FROM recordings"
        f" WHERE trap {IN_ARRAY}",
        [ids],
    )
    _update_times(project, "recordings", rows, deployments)
    rows = project.fetch_all(f"{_SELECT_TRACK_CLOCKS} WHERE clocks.trap {IN_ARRAY}", [ids])
    _update_times(project, "tracks", rows, deployments)
    delete_empty_traps(project)


def assign_track_deployments(project: Project, track_ids: Iterable[int]) -> None:
    query = f"{_SELECT_TRACK_CLOCKS} WHERE tracks.id {IN_ARRAY}"
    rows = project.fetch_all(query, [encode_array(track_ids)])
    _update_times(project, "tracks", rows, read_deployments_by_trap(project))


def to_datetime(time_s: float, utc_offset_s: int | None) -> datetime:
    """The result is naive if `utc_offset_s` is None."""
    return _get_epoch(utc_offset_s) + timedelta(0, time_s)


def to_timestamp_s(time: datetime) -> float:
    """A naive `time` is treated as UTC."""
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


@cache
def _get_epoch(utc_offset_s: int | None) -> datetime:
    if utc_offset_s is None:
        return datetime(1970, 1, 1)
    return datetime(1970, 1, 1, tzinfo=UTC).astimezone(timezone(timedelta(0, utc_offset_s)))


def _update_times(
    project: Project,
    table: str,
    rows: Iterable[Row],
    deployments: Mapping[int, Mapping[int, Deployment]],
) -> None:
    project.execute_many(
        f"UPDATE {table} SET (trap, time_s, utc_offset_s, deployment) = (?1, ?2, ?3, ?4)"
        " WHERE id = ?5 AND (trap, time_s, utc_offset_s, deployment) IS NOT (?1, ?2, ?3, ?4)",
        [(row["trap"], *_resolve_time(row, deployments[row["trap"]]), row["id"]) for row in rows],
    )


def _resolve_time(
    row: Row, deployments: Mapping[int, Deployment]
) -> tuple[float | None, int | None, int | None]:
    """Return `time_s`, `utc_offset_s` and the deployment's id."""
    time_s = clock_s = row["clock_s"]
    if clock_s is None:
        return None, None, None
    for deployment_id, deployment in deployments.items():
        if row["is_local"]:
            time_s = to_datetime(clock_s, None).replace(tzinfo=deployment.camera_zone).timestamp()
        if deployment.span_s[0] <= time_s < deployment.span_s[1]:
            offset = datetime.fromtimestamp(time_s, deployment.zone).utcoffset() or timedelta()
            return time_s, round(offset.total_seconds()), deployment_id
    return clock_s, None if row["is_local"] else 0, None
