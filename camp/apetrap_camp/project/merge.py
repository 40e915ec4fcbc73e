"""Merge the tables of a source project into a target project. `sync` copies the track files.

A track's reviews are committed with the track, so an interrupted merge never leaves a track
without its person flag.
"""

import json
from collections.abc import Mapping
from sqlite3 import Row
from typing import NamedTuple

from apetrap_camp.project import history, individuals
from apetrap_camp.project.clocks import extend_corrections
from apetrap_camp.project.corrections import merge_corrections
from apetrap_camp.project.database import IN_ARRAY, Project, encode_array
from apetrap_camp.project.merge_deployments import merge_deployments
from apetrap_camp.project.merge_individuals import merge_gallery, merge_individuals
from apetrap_camp.project.merge_recordings import merge_recordings
from apetrap_camp.project.results import IS_FROM_GALLERY
from apetrap_camp.project.reviews import recompute_track_status

_INDIVIDUAL_TABLES = ("merges", "individual_edits", "namesakes", "distinctions")
_INDIVIDUAL_COLUMNS = ("individual", "target", "mother", "other")
_TRACK_TABLES = {
    "reviews": "TRUE",
    "exclusions": "TRUE",
    "track_notes": "TRUE",
    "event_additions": "TRUE",
    "embeddings": "TRUE",
    # The track files hold the cards' results, and the target names tracks from its own gallery.
    "results": f"origin = 'camp' AND NOT ({IS_FROM_GALLERY})",
}
"""The condition on the rows to copy, by table."""


class IdMaps(NamedTuple):
    """Target ids by source id."""

    traps: dict[int, int]
    recordings: dict[int, int]
    individuals: dict[int, int]
    actions: dict[int, int]


def merge_metadata(target: Project, source: Project) -> IdMaps:
    """Merge everything except the tracks that the target lacks."""
    id_maps = IdMaps(
        *merge_recordings(target, source),
        merge_individuals(target, source),
        _merge_actions(target, source),
    )
    merge_gallery(target, source, id_maps.individuals)
    merge_deployments(target, source, id_maps.traps)
    for table in _INDIVIDUAL_TABLES:
        _copy_rows(target, table, source.fetch_all(f"SELECT * FROM {table}"), id_maps, {})
    _copy_track_rows(target, source, id_maps, target.fetch_column("SELECT id FROM tracks"))
    merge_corrections(target, source, id_maps.actions, id_maps.recordings)
    extend_corrections(target, id_maps.traps.values())
    history.recompute_project(target)
    return id_maps


def merge_track_decisions(
    target: Project, source: Project, id_maps: IdMaps, track_ids: list[int]
) -> None:
    """Call it in the transaction that inserts the target's `track_ids`."""
    _copy_track_rows(target, source, id_maps, track_ids)
    recompute_track_status(target, track_ids)
    individuals.recompute_fields(target)


def list_flagged_track_ids(project: Project) -> list[int]:
    return project.fetch_column("SELECT id FROM tracks WHERE is_person")


def _merge_actions(target: Project, source: Project) -> dict[int, int]:
    target.execute_many(
        "INSERT INTO actions (uid, at_s, summary, revision, reverts, kind)"
        " VALUES (?, ?, ?, ?4, ?, 'theirs') ON CONFLICT (uid) DO UPDATE"
        " SET revision = ?4, is_redoable = 0 WHERE revision < ?4",
        source.fetch_all("SELECT uid, at_s, summary, revision, reverts FROM actions ORDER BY id"),
    )
    target_ids = target.fetch_mapping(query := "SELECT uid, id FROM actions")
    return {id_: target_ids[uid] for uid, id_ in source.fetch_mapping(query).items()}


def _copy_track_rows(
    target: Project, source: Project, id_maps: IdMaps, target_ids: list[int]
) -> None:
    query = f"SELECT uid, id FROM tracks WHERE id {IN_ARRAY}"
    ids_by_uid = target.fetch_mapping(query, [encode_array(target_ids)])
    query = f"SELECT id, uid FROM tracks WHERE uid {IN_ARRAY}"
    uids = source.fetch_mapping(query, [encode_array(ids_by_uid)])
    track_ids = {source_id: ids_by_uid[uid] for source_id, uid in uids.items()}
    for table, condition in _TRACK_TABLES.items():
        query = f"SELECT * FROM {table} WHERE track {IN_ARRAY} AND {condition} ORDER BY rowid"
        rows = source.fetch_all(query, [encode_array(track_ids)])
        _copy_rows(target, table, rows, id_maps, track_ids)


def _copy_rows(
    target: Project, table: str, rows: list[Row], id_maps: IdMaps, track_ids: Mapping[int, int]
) -> None:
    """Translate the foreign keys, and skip each row that the target has already."""
    foreign_keys = {"action": id_maps.actions, "track": track_ids}
    foreign_keys |= dict.fromkeys(_INDIVIDUAL_COLUMNS, id_maps.individuals)
    for row in map(dict, rows):
        row.pop("id", None)
        row |= {key: ids.get(row[key]) for key, ids in foreign_keys.items() if key in row}
        if "candidate_ids" in row:
            source_ids = json.loads(row["candidate_ids"])
            row["candidate_ids"] = encode_array(map(id_maps.individuals.get, source_ids))
        target.insert_row(table, "IGNORE", **row)
