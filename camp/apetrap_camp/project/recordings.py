"""Recordings (a boot or a clip, with one clock) and their logs."""

import json
from collections.abc import Iterable, Sequence
from sqlite3 import Row
from typing import Any, NamedTuple, Self, get_args

from apetrap.storage import uptime
from apetrap.storage.record import DropRecord, SourceRecord, Timestamp, TrackRecord
from apetrap_camp.project.card_traps import CardTrap
from apetrap_camp.project.database import IN_ARRAY, Project, encode_array
from apetrap_camp.project.timeline import TimeSource, to_timestamp_s

_TIME_SOURCES = get_args(TimeSource)
_UNKNOWN_REASONS = ("unknown", "name_taken")
_OTHER_REASONS = ("poor_quality", "card_full", "card_failed")


class Recording(NamedTuple):
    """What a card says of a row of `recordings`; the schema describes the fields."""

    key: str
    clip: str | None
    zero_s: float | None = None
    is_local: bool = False
    origin: TimeSource = "none"
    read_at_s: float = 0.0
    kind: str = "clip"
    duration_s: float = 0.0
    event_id: str | None = None
    reset_id: str | None = None
    camera: str | None = None

    @classmethod
    def from_boot(cls, time: Timestamp) -> Self:
        origin: TimeSource = "trusted_clock" if time.trusted else "untrusted_clock"
        zero_s = time.wall_s - time.monotonic_s
        return cls(time.boot_id, None, zero_s, False, origin, time.monotonic_s, "boot")

    @classmethod
    def from_clip(cls, source_id: str, source: SourceRecord) -> Self:
        recorded = source.recorded
        return cls(
            source_id,
            source.source,
            zero_s=to_timestamp_s(recorded.time) if recorded else None,
            is_local=bool(recorded and not recorded.time.tzinfo),
            origin=recorded.origin if recorded else "none",
            kind=source.kind,
            duration_s=source.duration_s,
            event_id=source.event_id,
            reset_id=recorded.reset_id if recorded else None,
            camera=source.camera,
        )


class Log(NamedTuple):
    """A row of `logs`; the schema describes the fields."""

    recording: int
    key: str
    entries: int
    spells: str
    afterwards: str
    dropped_unknown: int
    dropped_other: int
    failure: str | None = None

    @classmethod
    def from_run(cls, recording_id: int, run_id: str, run: Sequence[uptime.UptimeEntry]) -> Self:
        merged: list[tuple[float, float, str]] = []
        for start, duration_s, raw_state in uptime.compute_intervals(run):
            state = "watching" if raw_state in uptime.EFFORT_STATES else raw_state
            start_s = merged.pop()[0] if merged and merged[-1][2] == state else start.monotonic_s
            merged.append((start_s, start.monotonic_s + duration_s, state))
        halt_state = uptime.STATE_WHILE_HALTED.get(run[-1].note, "stopped")
        halt_state = "watching" if halt_state in uptime.EFFORT_STATES else halt_state
        drop_counts = _count_drops(drop for entry in run for _, drop in entry.drops)
        return cls(recording_id, run_id, len(run), json.dumps(merged), halt_state, *drop_counts)

    @classmethod
    def from_clip(cls, recording_id: int, source: SourceRecord) -> Self:
        drop_counts, is_complete = _count_drops(source.drops), source.failure is None
        return cls(recording_id, "", is_complete, "[]", "", *drop_counts, source.failure)


def find_recording_id(project: Project, key: str) -> int | None:
    return project.fetch_scalar("SELECT id FROM recordings WHERE key = ?", [key]) or None


def read_unlogged_recordings(project: Project, card_id: int) -> dict[str, str | None]:
    """Return the `clip` of each of the card's recordings that has no log, by key."""
    return project.fetch_mapping(
        "SELECT key, clip FROM card_traps JOIN recordings USING (trap)"
        " WHERE card = ? AND card_trap = card_traps.id"
        " AND NOT EXISTS (SELECT 1 FROM logs WHERE recording = recordings.id)",
        [card_id],
    )


def count_unknown_uids(project: Project, track_uids: set[str]) -> int:
    query = f"SELECT count(*) FROM tracks WHERE uid {IN_ARRAY}"
    return len(track_uids) - int(project.fetch_scalar(query, [encode_array(track_uids)]))


def upsert_recording(project: Project, card_trap: CardTrap, recording: Recording) -> int:
    """Keep the more reliable clock reading. A clip matches by its key alone, on any card."""
    row = project.fetch_one(
        "SELECT recordings.* FROM recordings JOIN card_traps ON card_traps.id = card_trap"
        " WHERE key = ?1 AND (clip IS NOT NULL OR recordings.trap = ?3"
        "   OR name = (SELECT name FROM card_traps WHERE id = ?2)) ORDER BY card_trap != ?2",
        (recording.key, *card_trap),
    )
    values = recording._asdict()
    if row is None:
        ids = {"card_trap": card_trap.id, "trap": card_trap.trap_id}
        return project.insert_row("recordings", **ids, **values)
    fields = [field for field in ("event_id", "reset_id", "camera") if values[field] is not None]
    if _get_reliability(values) > _get_reliability(row):
        fields += ["zero_s", "is_local", "origin", "read_at_s"]
    if recording.duration_s > row["duration_s"]:  # the intact copy of a truncated clip
        fields += ["clip", "kind", "duration_s"]
    if changes := [f"{field} = :{field}" for field in fields if values[field] != row[field]]:
        query = f"UPDATE recordings SET {', '.join(changes)} WHERE id = :id"
        project.execute(query, values | {"id": row["id"]})
    return int(row["id"])


def extend_track(project: Project, track_id: int, record: TrackRecord) -> None:
    """The intact copy of a truncated clip continues that clip's tracks."""
    project.execute(
        "UPDATE tracks SET end_s = ?1, frames = ?2, party_size = ?3 WHERE id = ?4 AND end_s < ?1",
        (record.end_s, record.frames, record.party_size, track_id),
    )


def upsert_log(project: Project, log: Log) -> bool:
    """Return False for a log shorter than the stored one: it is from an older copy of the card."""
    query = "SELECT entries FROM logs WHERE recording = ? AND key = ?"
    if is_current := log.entries >= (project.fetch_scalar(query, (log.recording, log.key)) or 0):
        project.insert_row("logs", "REPLACE", **log._asdict())
    return is_current


def _get_reliability(recording: Row | dict[str, Any]) -> tuple[int, float]:
    """Return a sort key: the last trusted clock reading dates the whole boot."""
    return _TIME_SOURCES.index(recording["origin"]), recording["read_at_s"]


def _count_drops(drops: Iterable[DropRecord]) -> tuple[int, int]:
    reasons: list[str] = [drop.reason for drop in drops]
    return sum(map(reasons.count, _UNKNOWN_REASONS)), sum(map(reasons.count, _OTHER_REASONS))
