"""Store clock corrections, and resolve which one is in force for each recording."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from sqlite3 import Row
from typing import NamedTuple

from apetrap_camp.project.database import IN_ARRAY, Project, encode_array

_AGREEMENT_TOLERANCE_S = 60.0  # two people who read one clock may differ by this


class Correction(NamedTuple):
    """The user's part of a row of `clock_actions`; schema/2/clocks.sql describes the fields."""

    is_specific: bool
    shift_s: float | None
    reference_s: float = 0.0
    drift: float = 0.0
    from_s: float | None = None
    until_s: float | None = None

    def correct_time(self, raw_s: float) -> float | None:
        if self.shift_s is None:
            return None
        return raw_s + self.shift_s + self.drift * (raw_s - self.reference_s)


def add_correction(
    project: Project, action_id: int, correction: Correction, clocks: Sequence[Row]
) -> None:
    """A whole trap's shift leaves undisputed specific shifts in force, and replaces the rest."""
    keeps_specific = not correction.is_specific and correction.shift_s is not None
    replaced_uids = project.fetch_column(
        "SELECT uid FROM clock_actions JOIN actions ON actions.id = action"
        " WHERE action IN (SELECT action FROM corrections JOIN recordings ON id = recording"
        f"  WHERE recording {IN_ARRAY}"
        "  AND (is_disputed OR shift_s IS NULL OR NOT is_specific OR ?))",
        (encode_array(clock["id"] for clock in clocks), not keeps_specific),
    )
    replaces = encode_array(replaced_uids)
    project.insert_row("clock_actions", action=action_id, replaces=replaces, **correction._asdict())
    apply_correction(project, action_id, correction, clocks)


def apply_correction(
    project: Project, action_id: int, correction: Correction, clocks: Iterable[Row]
) -> None:
    project.execute_many(
        "INSERT INTO corrections (recording, action, zero_s) VALUES (?, ?, ?)",
        ((clock["id"], action_id, correction.correct_time(clock["zero_s"])) for clock in clocks),
    )


def read_open_corrections(project: Project) -> dict[int, tuple[Correction, set[int]]]:
    """Return, by action id, each correction that extends to later syncs, with its recordings."""
    query = "SELECT recording FROM corrections WHERE action = ?"
    return {
        row["action"]: (
            Correction(*(row[field] for field in Correction._fields)),
            set(project.fetch_column(query, [row["action"]])),
        )
        for row in project.fetch_all("SELECT * FROM clock_actions WHERE from_s IS NOT NULL")
    }


def merge_corrections(
    target: Project,
    source: Project,
    action_ids: Mapping[int, int],
    recording_ids: Mapping[int, int],
) -> None:
    for table in ("clock_actions", "corrections"):
        for row in map(dict, source.fetch_all(f"SELECT * FROM {table}")):
            row["action"] = action_ids[row["action"]]
            if "recording" in row:
                row["recording"] = recording_ids[row["recording"]]
            target.insert_row(table, "IGNORE", **row)


def resolve_corrections(project: Project) -> None:
    """Update the cached clocks. The result is independent of the order of merges.

    Corrections that were made without knowledge of each other, and differ, are a dispute.
    The recording then keeps its raw time.
    """
    query = "SELECT clock_actions.*, uid FROM clock_actions JOIN actions ON actions.id = action"
    actions = {row["action"]: row for row in project.fetch_all(f"{query} WHERE NOT is_undone")}

    @cache
    def select_in_force(*action_ids: int) -> list[Row]:
        rows = [actions[action_id] for action_id in action_ids if action_id in actions]
        replaced_uids = {uid for row in rows for uid in json.loads(row["replaces"])}
        rows = [row for row in rows if row["uid"] not in replaced_uids]
        rows = [row for row in rows if row["is_specific"]] or rows
        return sorted(rows, key=lambda row: row["uid"])

    times_by_recording: dict[int, dict[int, float | None]] = defaultdict(dict)
    query = "SELECT recording, action, zero_s FROM corrections"
    for recording_id, action_id, zero_s in project.fetch_all(query):
        times_by_recording[recording_id][action_id] = zero_s
    updates: list[tuple[float | None, float, bool, int]] = []
    for recording_id, times_s in times_by_recording.items():
        in_force = select_in_force(*times_s)
        shifted_s = [time for row in in_force if (time := times_s[row["action"]]) is not None]
        is_disputed = bool(shifted_s) and (
            len(shifted_s) < len(in_force)
            or max(shifted_s) - min(shifted_s) > _AGREEMENT_TOLERANCE_S
        )
        if is_disputed or not shifted_s:
            updates.append((None, 1.0, is_disputed, recording_id))
        else:
            updates.append((shifted_s[0], 1 + in_force[0]["drift"], False, recording_id))
    project.execute_many(
        "UPDATE recordings SET (corrected_s, rate, is_disputed) = (?1, ?2, ?3)"
        " WHERE id = ?4 AND (corrected_s, rate, is_disputed) IS NOT (?1, ?2, ?3)",
        updates,
    )
