"""Import a card's source records: a recording, a log and the file records of each clip or burst."""

import zlib
from collections.abc import Callable, Mapping

import msgspec

from apetrap.storage.record import SourceRecord
from apetrap_camp.project.card_traps import CardTrap
from apetrap_camp.project.database import IN_ARRAY, Project, encode_array
from apetrap_camp.project.file_records import FileRow, insert_files, replace_files
from apetrap_camp.project.recordings import Log, Recording, upsert_log, upsert_recording


def is_older_copy(project: Project, card_id: int, source_count: int) -> bool:
    """A card never loses a source, so a copy with fewer than the project has is out of date."""
    query = (
        "SELECT count(clip) > ? FROM card_traps JOIN recordings USING (trap)"
        " WHERE card = ? AND card_trap = card_traps.id"
    )
    return bool(project.fetch_scalar(query, (source_count, card_id)))


def import_clips(
    project: Project,
    card_id: int,
    sources: Mapping[str, SourceRecord],
    get_card_trap: Callable[[SourceRecord], CardTrap],
    is_current: bool,
) -> None:
    """Skip the records that are unchanged since the last sync, and insert new ones in bulk."""
    query = f"SELECT key, source_crc FROM recordings WHERE clip IS NOT NULL AND key {IN_ARRAY}"
    stored_crcs = project.fetch_mapping(query, [encode_array(sources)])
    clip_id = project.fetch_scalar("SELECT max(id) FROM recordings") or 0
    recordings, logs, files = [], [], []
    for source_id, source in sources.items():
        crc = zlib.crc32(msgspec.json.encode(source))
        if source_id not in stored_crcs:
            clip_id += 1
            recording = Recording.from_clip(source_id, source)
            recordings.append((clip_id, crc, *get_card_trap(source), *recording))
            logs.append(Log.from_clip(clip_id, source))
            files += [(card_id, clip_id, *file) for file in _list_files(source_id, source)]
        elif crc != stored_crcs[source_id]:
            card_trap = get_card_trap(source)
            known_id = upsert_recording(project, card_trap, Recording.from_clip(source_id, source))
            if upsert_log(project, Log.from_clip(known_id, source)) and is_current:
                replace_files(project, card_id, known_id, _list_files(source_id, source))
                _update_source(project, known_id, card_trap, crc)
    columns = ("id", "source_crc", "card_trap", "trap", *Recording._fields)
    project.insert_rows("recordings", columns, recordings)
    project.insert_rows("logs", Log._fields, logs)
    insert_files(project, files)


def _list_files(source_id: str, source: SourceRecord) -> list[FileRow]:
    return list(map(FileRow.from_record, source.list_files(source_id)))


def _update_source(project: Project, recording_id: int, card_trap: CardTrap, crc: int) -> None:
    """Follow a rename of the recording's trap, unless it was first synced from another card."""
    project.execute(
        "UPDATE recordings SET card_trap = ?2, trap = ?3, source_crc = ?4 WHERE id = ?1"
        " AND (SELECT card FROM card_traps WHERE id = card_trap)"
        "   = (SELECT card FROM card_traps WHERE id = ?2)",
        (recording_id, *card_trap, crc),
    )
