"""Merge a source project's cards, traps, recordings, logs and file records into a target."""

import json
from collections import defaultdict
from sqlite3 import Row

from apetrap_camp.project.card_traps import assign_traps, get_or_create_card_trap
from apetrap_camp.project.database import Project, build_record
from apetrap_camp.project.file_records import FileRow, replace_files
from apetrap_camp.project.recordings import Log, Recording, upsert_log, upsert_recording
from apetrap_camp.project.traps import get_or_create_card


def merge_recordings(target: Project, source: Project) -> tuple[dict[int, int], dict[int, int]]:
    """Return the target's trap ids and recording ids, by the source's."""
    card_ids = {
        row["id"]: get_or_create_card(target, row["uid"], row["folder"], json.loads(row["runs"]))
        for row in source.fetch_all("SELECT * FROM cards")
    }
    recordings = _group_rows(source, "recordings", "card_trap")
    logs = _group_rows(source, "logs", "recording")
    files = _group_rows(source, "file_records", "recording")
    recording_ids: dict[int, int] = {}
    for link in source.fetch_all("SELECT * FROM card_traps ORDER BY id"):
        card_id = card_ids[link["card"]]
        card_trap = get_or_create_card_trap(target, card_id, link["name"])
        for row in recordings[link["id"]]:
            recording = Recording(*(row[field] for field in Recording._fields))
            recording_id = recording_ids[row["id"]] = upsert_recording(target, card_trap, recording)
            for log in logs[row["id"]]:
                if upsert_log(target, build_record(Log, log, recording=recording_id)):
                    replace_files(target, card_id, recording_id, map(_to_file, files[row["id"]]))
        assign_traps(target)
    # Neither project is known to have the newer copy of a card, so keep the longer list.
    query = "SELECT count(*) FROM file_records WHERE recording IS NULL AND card = ?"
    for source_id, card_id in card_ids.items():
        rows = [_to_file(row) for row in files[None] if row["card"] == source_id]
        if len(rows) > target.fetch_scalar(query, [card_id]):
            replace_files(target, card_id, None, rows)
    traps = target.fetch_mapping("SELECT id, trap FROM recordings")
    first_ids = source.fetch_mapping("SELECT trap, min(id) FROM recordings GROUP BY trap")
    return {key: traps[recording_ids[first]] for key, first in first_ids.items()}, recording_ids


def _group_rows(project: Project, table: str, column: str) -> dict[int | None, list[Row]]:
    groups = defaultdict(list)
    for row in project.fetch_all(f"SELECT * FROM {table} ORDER BY rowid"):
        groups[row[column]].append(row)
    return groups


def _to_file(row: Row) -> FileRow:
    return FileRow(*(row[field] for field in FileRow._fields))
