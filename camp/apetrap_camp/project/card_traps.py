"""Decide whether two cards with the same trap name are from one trap.

They are if they cover different periods and the same camera. Otherwise one may be a clone that
stood elsewhere, so it gets its own trap, with a label such as "ridge (2)".
"""

import math
from collections import defaultdict
from sqlite3 import Row
from typing import NamedTuple

from apetrap_camp.project.database import Project
from apetrap_camp.project.deployments import read_deployments
from apetrap_camp.project.names import find_unused_name, get_name_key


class CardTrap(NamedTuple):
    id: int
    trap_id: int


class _Usage(NamedTuple):
    start_s: float
    end_s: float
    cameras: set[str]

    def overlaps(self, start_s: float, end_s: float) -> bool:
        return max(self.start_s, start_s) < min(self.end_s, end_s)

    def conflicts_with(self, other: _Usage) -> bool:
        has_other_camera = self.cameras and other.cameras and not self.cameras & other.cameras
        return bool(has_other_camera) or self.overlaps(other.start_s, other.end_s)


def get_or_create_card_trap(project: Project, card_id: int, name: str) -> CardTrap:
    """A new one joins its only namesake, until `assign_traps` finds a conflict."""
    query = "SELECT id, trap FROM card_traps WHERE card = ? AND name = ?"
    if row := project.fetch_one(query, (card_id, name)):
        return CardTrap(*row)
    names = project.fetch_mapping("SELECT id, name FROM traps")
    namesakes = [key for key, other in names.items() if get_name_key(other) == get_name_key(name)]
    namesake_id = namesakes[0] if len(namesakes) == 1 else None
    trap_id = namesake_id or project.insert_row(
        "traps", card=card_id, name=name, label=_find_unused_label(project, name)
    )
    columns = {"card": card_id, "name": name, "namesake": namesake_id, "trap": trap_id}
    return CardTrap(project.insert_row("card_traps", **columns), trap_id)


def assign_traps(project: Project) -> set[int]:
    """Join each card to its namesake or separate it. Return the ids of the changed traps."""
    rows = project.fetch_all(
        "SELECT card_traps.*, label FROM card_traps JOIN traps ON traps.id = trap"
        " WHERE namesake IS NOT NULL OR trap IN (SELECT namesake FROM card_traps) ORDER BY 1"
    )
    usages_by_trap: dict[int, list[_Usage]] = defaultdict(list)
    changed_ids = set()
    for row in rows:
        usage, trap_id = _read_usage(project, row), row["trap"]
        if namesake_id := row["namesake"]:
            is_joined = trap_id == namesake_id
            label = _find_unused_label(project, row["name"]) if is_joined else row["label"]
            has_conflict = any(map(usage.conflicts_with, usages_by_trap[namesake_id]))
            if not (has_conflict or _has_own_deployment(project, label, usage)):
                trap_id = namesake_id
            elif is_joined:
                columns = {"card": row["card"], "name": row["name"], "label": label}
                query = "SELECT id FROM traps WHERE card = :card AND name = :name"
                trap_id = project.fetch_scalar(query, columns) or project.insert_row(
                    "traps", **columns
                )
        usages_by_trap[trap_id].append(usage)
        if trap_id != row["trap"]:
            changed_ids |= {trap_id, row["trap"]}
            ids = trap_id, row["id"]
            project.execute("UPDATE card_traps SET trap = ? WHERE id = ?", ids)
            project.execute("UPDATE recordings SET trap = ? WHERE card_trap = ?", ids)
    return changed_ids


def delete_empty_traps(project: Project) -> None:
    """A trap loses its recordings when it is renamed, or joined to its namesake."""
    project.execute(
        "DELETE FROM traps WHERE NOT EXISTS (SELECT 1 FROM recordings WHERE trap = traps.id)"
        " AND NOT EXISTS (SELECT 1 FROM tracks WHERE trap = traps.id)"
    )


def _find_unused_label(project: Project, name: str) -> str:
    keys = set(map(get_name_key, project.fetch_column("SELECT label FROM traps")))
    return find_unused_name(name, lambda label: get_name_key(label) in keys)


def _has_own_deployment(project: Project, label: str, usage: _Usage) -> bool:
    """The user separates a card by giving the sheet a row for its would-be label."""
    traps = project.fetch_column("SELECT DISTINCT trap FROM deployments")
    names = {trap for trap in traps if get_name_key(trap) == get_name_key(label)}
    deployments = read_deployments(project).values() if names else ()
    return any(row.trap in names and usage.overlaps(*row.span_s) for row in deployments)


def _read_usage(project: Project, card_trap: Row) -> _Usage:
    """Use the raw times of unset clocks only if the card has no other."""
    rows = project.fetch_all(
        "SELECT corrected_s IS NULL AND (reset_id IS NOT NULL OR origin = 'untrusted_clock'),"
        " min(coalesce(corrected_s, zero_s) + coalesce(spells ->> '$[0][0]', 0)),"
        " max(coalesce(corrected_s, zero_s) + coalesce(spells ->> '$[#-1][1]', duration_s + 1))"
        " FROM recordings LEFT JOIN logs ON recording = id"
        " WHERE trap = :trap AND card_trap = :id AND zero_s IS NOT NULL GROUP BY 1 ORDER BY 1",
        dict(card_trap),
    )
    _, start_s, end_s = rows[0] if rows else (None, -math.inf, math.inf)
    query = "SELECT DISTINCT camera FROM recordings WHERE trap = :trap AND card_trap = :id"
    cameras = project.fetch_column(query, dict(card_trap))
    # A card that added no recording conflicts with nothing; an undated one, with everything.
    return _Usage(start_s, end_s if cameras else start_s, set(filter(None, cameras)))
