"""The log of user actions. Every change is stored as rows that refer to one action."""

import time
import uuid
from sqlite3 import Row
from typing import Literal

from apetrap_camp.project.database import Project

type ActionKind = Literal["review", "individual", "annotation", "clock", "deployment"]
"""Actions imported from another project have the kind `theirs`, and automatic merges `match`."""


def add_action(
    project: Project, kind: ActionKind, summary: str, reverted_uid: str | None = None
) -> int:
    """Append an action, which clears the redo stack."""
    project.execute("UPDATE actions SET is_redoable = 0 WHERE is_redoable")
    # The latest edit wins, so `at_s` must increase even if the system clock is set back.
    at_s = max(time.time(), (project.fetch_scalar("SELECT max(at_s) FROM actions") or 0) + 1e-3)
    return project.insert_row(
        "actions", uid=uuid.uuid4().hex, at_s=at_s, kind=kind, summary=summary, reverts=reverted_uid
    )


def get_action(project: Project, action_id: int) -> Row | None:
    return project.fetch_one("SELECT * FROM actions WHERE id = ?", [action_id])


def get_undoable_action(project: Project) -> Row | None:
    return project.fetch_one(
        "SELECT * FROM actions WHERE kind NOT IN ('theirs', 'match') AND NOT is_undone"
        " ORDER BY id DESC LIMIT 1"
    )


def get_redoable_action(project: Project) -> Row | None:
    return project.fetch_one("SELECT * FROM actions WHERE is_redoable ORDER BY id LIMIT 1")


def list_actions(project: Project, limit: int, offset: int) -> list[Row]:
    """Return the newest first, each with the `track_count` of its reviews."""
    return project.fetch_all(
        "SELECT *, (SELECT count(*) FROM reviews WHERE action = id) AS track_count FROM actions"
        " ORDER BY at_s DESC LIMIT ? OFFSET ?",
        (limit, offset),
    )


def list_action_track_ids(project: Project, action_id: int) -> list[int]:
    tables = ("reviews", "exclusions", "track_notes", "event_additions")
    query = " UNION ".join(f"SELECT track FROM {table} WHERE action = ?1" for table in tables)
    return project.fetch_column(query, [action_id])


def read_effort_version(project: Project) -> tuple[object, ...]:
    """Return a value that changes with every sync, and every change to clocks or deployments."""
    return tuple(
        project.fetch_one(
            "SELECT (SELECT max(id) FROM files), (SELECT max(id) FROM recordings),"
            " (SELECT max(rowid) || ' ' || count(*) FROM file_records),"
            " (SELECT count(*) + total(entries) FROM logs), (SELECT count(*) FROM deployments),"
            " count(*), total(revision), total(is_undone) FROM actions"
            " WHERE kind IN ('clock', 'deployment', 'theirs')"
        )
        or ()
    )


def recompute_undone_flags(project: Project) -> None:
    """An action is undone if its revision is odd, or if an action in force reverts it."""
    is_undone = (
        "(revision % 2 OR uid IN"
        " (SELECT reverts FROM actions WHERE reverts IS NOT NULL AND revision % 2 = 0))"
    )
    project.execute(f"UPDATE actions SET is_undone = {is_undone} WHERE is_undone != {is_undone}")
