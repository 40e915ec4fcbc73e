"""The card: one directory per source, one file per track, and no index."""

import uuid
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import msgspec

from apetrap.errors import ErrorHandler, InputError
from apetrap.files import is_ignored_name
from apetrap.storage.archive import Format
from apetrap.storage.atomic import write_atomically
from apetrap.storage.record import (
    TRACK_STATUSES,
    FileRecord,
    SourceRecord,
    StoredTrack,
    TrackRecord,
)
from apetrap.storage.tracks import read_track_bytes, verify_track, write_track
from apetrap.storage.uptime import read_runs

CARD_FORMAT = Format("apetrap card", 2)
TRACK_SUFFIXES = {"named": ".zip", "tentative": ".tentative.zip", "unknown": ".unknown.zip"}
CARD_METADATA_FILE = "card.json"
FILE_RECORDS_FILE = "files.json"
DEFAULT_CARD_ID = "unlabelled"
_PENDING_DIRECTORY = "pending"
_SOURCE_RECORD_FILE = "source.json"


class _CardMetadata(msgspec.Struct):
    format: Format
    id: str


class Card:
    def __init__(self, directory: Path) -> None:
        """Open an existing card."""
        self.directory, self.id = directory, DEFAULT_CARD_ID
        self._sources_directory, self._format = directory / "sources", CARD_FORMAT
        try:
            data = (directory / CARD_METADATA_FILE).read_bytes()
            metadata = msgspec.json.decode(data, type=_CardMetadata)
        except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError) as error:
            # Each track states its own format, so tracks are readable without card.json.
            if not self._sources_directory.is_dir():
                raise InputError(
                    f"{directory}: not an apetrap card (no readable {CARD_METADATA_FILE})"
                ) from error
        else:
            CARD_FORMAT.require_compatible(metadata.format, directory)
            self.id, self._format = metadata.id, metadata.format

    @classmethod
    def open_or_create(cls, directory: Path) -> "Card":
        if directory.exists() and not directory.is_dir():
            raise InputError(f"{directory}: is a file, but a card is a directory")
        if not (directory / CARD_METADATA_FILE).exists():
            _write_metadata(directory, uuid.uuid4().hex)
        card = cls(directory)
        if card._format != CARD_FORMAT:  # so that older releases refuse the card as a whole
            _write_metadata(directory, card.id)
        return card

    def store_track(self, track: StoredTrack) -> Path:
        """Write `track` durably, then delete its versions with a lower status."""
        record = track.record
        directory = self.get_source_directory(record.source_id)
        paths = [directory / f"{record.id}{suffix}" for suffix in TRACK_SUFFIXES.values()]
        path, *superseded_paths = paths[TRACK_STATUSES.index(record.status) :]
        write_track(path, track)
        for superseded_path in superseded_paths:
            superseded_path.unlink(missing_ok=True)
        return path

    def find_track_files(self, source_id: str = "*", suffix: str = ".zip") -> Iterator[Path]:
        for path in self._sources_directory.glob(f"{source_id}/*{suffix}"):
            if not (_is_superseded(path) or is_ignored_name(path.name)):
                yield path

    def read_track_records(
        self, on_error: ErrorHandler, source_id: str = "*"
    ) -> Iterator[TrackRecord]:
        for path in self.find_track_files(source_id):
            try:
                yield verify_track(path, read_track_bytes(path)).record
            except (InputError, OSError) as error:
                on_error(error)

    def get_source_directory(self, source_id: str) -> Path:
        return self._sources_directory / source_id

    def get_pending_path(self, track_id: str) -> Path:
        """Return the path of a track that is queued for identification."""
        return self.directory / _PENDING_DIRECTORY / f"{track_id}.zip"

    def list_pending_files(self) -> list[Path]:
        return sorted(self.directory.glob(f"{_PENDING_DIRECTORY}/[!.]*.zip"))

    def write_source_record(self, source_id: str, record: SourceRecord) -> None:
        path = self.get_source_directory(source_id) / _SOURCE_RECORD_FILE
        write_atomically(path, msgspec.json.encode(record))

    def read_source_record(self, source_id: str) -> SourceRecord | None:
        """Return None if the source is unfinished or its record is corrupt."""
        try:
            data = (self.get_source_directory(source_id) / _SOURCE_RECORD_FILE).read_bytes()
            return msgspec.json.decode(data, type=SourceRecord)
        except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
            return None

    def read_source_records(self) -> list[SourceRecord]:
        return list(filter(None, map(self.read_source_record, self.list_source_ids())))

    def read_file_records(self) -> list[FileRecord]:
        """Return the outcome of every file that `apetrap run` was given, over all runs."""
        files = []
        for source_id in self.list_source_ids():
            if source := self.read_source_record(source_id):
                files += source.list_files(source_id)
        return files + self.read_sourceless_files()

    def read_sourceless_files(self) -> list[FileRecord]:
        """Return the files that no source lists: skipped ones, unreadable ones and copies."""
        path = self.directory / FILE_RECORDS_FILE
        try:
            return msgspec.json.decode(path.read_bytes(), type=list[FileRecord])
        except FileNotFoundError:
            return []
        except msgspec.DecodeError as error:
            raise InputError(f"{path}: damaged; repeat `apetrap run` to rebuild it") from error

    def write_sourceless_files(self, files: list[FileRecord]) -> None:
        write_atomically(self.directory / FILE_RECORDS_FILE, msgspec.json.encode(files))

    def list_source_ids(self) -> list[str]:
        return sorted(path.name for path in self._sources_directory.glob("[!.]*"))

    def count_drops(self) -> Counter[str]:
        """Count dropped tracks by reason, in the uptime log and the source records."""
        entries = (entry for run in read_runs(self.directory) for entry in run)
        counts = Counter[str](drop.reason for entry in entries for _, drop in entry.drops)
        counts.update(drop.reason for source in self.read_source_records() for drop in source.drops)
        return counts


def _write_metadata(directory: Path, card_id: str) -> None:
    metadata = _CardMetadata(CARD_FORMAT, card_id)
    write_atomically(directory / CARD_METADATA_FILE, msgspec.json.encode(metadata))


def _is_superseded(path: Path) -> bool:
    """A power cut during `store_track` can leave two versions of a track."""
    track_id = path.name.partition(".")[0]
    names = (track_id + suffix for suffix in TRACK_SUFFIXES.values())
    return any(path.with_name(name).exists() for name in takewhile(path.name.__ne__, names))
