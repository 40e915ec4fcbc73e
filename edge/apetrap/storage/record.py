"""Stored records. Field names are part of the format, which docs/formats.md describes."""

from datetime import datetime
from typing import Literal, get_args

import msgspec
from msgspec.structs import replace

from apetrap.arrays import Floats

DropReason = Literal[
    "too_short", "not_an_ape", "poor_quality", "unknown", "name_taken", "card_full", "card_failed"
]
TrackStatus = Literal["named", "tentative", "unknown"]
TRACK_STATUSES: tuple[TrackStatus, ...] = get_args(TrackStatus)
"""In descending order of value."""
Subject = Literal["face", "ape", "movement"]
SUBJECT_LABELS: dict[Subject, str] = {"ape": "ape, not identifiable", "movement": "movement"}
FileStatus = Literal["processed", "done_before", "skipped", "failed"]
FILE_STATUSES: tuple[FileStatus, ...] = get_args(FileStatus)
PixelBox = tuple[int, int, int, int]


class Candidate(msgspec.Struct, frozen=True, omit_defaults=True):
    individual: str
    score: float
    id: str | None = None
    """The individual's stable id; None from a version 1 bundle."""


class CropRecord(msgspec.Struct, frozen=True):
    time_s: float
    box: PixelBox
    landmarks: list[list[float]] | None
    quality: float
    rotation: list[float] | None = None


class Timestamp(msgspec.Struct, frozen=True):
    """A time on a trap. `wall_s` may be wrong unless `trusted` is set."""

    boot_id: str
    monotonic_s: float
    wall_s: float
    """Unix time."""
    trusted: bool

    def add_seconds(self, seconds: float) -> "Timestamp":
        return Timestamp(
            self.boot_id,
            round(self.monotonic_s + seconds, 3),
            round(self.wall_s + seconds, 3),
            self.trusted,
        )


class TrackRecord(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    source: str
    source_id: str
    start_s: float
    end_s: float
    frames: int
    individual: str | None
    confidence: float
    candidates: list[Candidate]
    frame_size: tuple[int, int]
    trajectory: list[tuple[float, PixelBox]]
    body: list[tuple[float, PixelBox]]
    crops: list[CropRecord]
    bundle_id: str | None
    embedder_id: str
    release: str
    continues: str | None = None
    started: Timestamp | None = None
    run: int | None = None
    context_box: PixelBox | None = None
    party_size: int = 1
    enrolled_probability: float | None = None
    tentative: bool = False
    subject: Subject = "face"
    """Other than "face", the track has one body crop, and no embeddings, candidates or name."""

    @property
    def status(self) -> TrackStatus:
        return "named" if self.individual else "tentative" if self.tentative else "unknown"

    @property
    def label(self) -> str:
        """The name, or else a description of the subject, or else the status."""
        return self.individual or SUBJECT_LABELS.get(self.subject, self.status)

    def supersedes(self, other: "TrackRecord") -> bool:
        return TRACK_STATUSES.index(self.status) < TRACK_STATUSES.index(other.status)


class StoredTrack(msgspec.Struct, frozen=True):
    record: TrackRecord
    crop_jpegs: list[bytes]
    context_jpeg: bytes | None
    embeddings: Floats


class DropRecord(msgspec.Struct, frozen=True):
    start_s: float
    end_s: float
    detections: int
    reason: DropReason

    @property
    def is_ape(self) -> bool:
        return self.reason not in ("too_short", "not_an_ape")


class RecordingTime(msgspec.Struct, frozen=True):
    time: datetime
    """The source's start; naive if the camera stored local time without an offset."""
    origin: Literal["metadata", "file_date"]
    reset_id: str | None = None
    """Set if the camera's clock had been reset, so `time` is wrong. Equal within one reset."""


class FileRecord(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The outcome of one input file of `apetrap run`."""

    path: str
    status: FileStatus
    """A "done_before" record is a copy, at another path, of a file that has its own record."""
    reason: str | None = None
    """Why it was skipped or failed, which file it copies, or a warning."""
    trap: str | None = None
    kind: Literal["photo", "video"] | None = None
    id: str = ""
    """The start of the content's SHA-256; empty if the file was not read."""
    source_id: str | None = None
    offset_s: float = 0.0
    """From the start of the source."""
    duration_s: float = 0.0
    frame_rate_hz: float | None = None
    track_ids: tuple[str, ...] = ()
    is_blank: bool = False
    """Processed, and no ape was found. It may still show another animal."""
    stat_id: str = ""
    """A digest of the size, date and a few blocks, which saves computing `id` again."""
    data_bytes: int = 0
    """The size without trailing zeros."""
    head_ids: tuple[str, ...] = ()
    """Digests of prefixes of increasing length, which a truncated copy shares."""


class SourceRecord(msgspec.Struct, frozen=True, kw_only=True):
    """A clip, or a burst of photos."""

    source: str
    recipe: str
    """Cache key derived from the release, bundle and settings."""
    failure: str | None
    duration_s: float
    track_ids: list[str]
    drops: list[DropRecord]
    recorded: RecordingTime | None = None
    trap: str | None = None
    kind: Literal["clip", "burst"] = "clip"
    event_id: str | None = None
    """Equal for consecutive sources of one trap, such as a hybrid camera's photo and video."""
    camera: str | None = None
    """Make, model and serial number, as far as the photos state them."""
    files: tuple[FileRecord, ...] = ()

    def list_files(self, source_id: str) -> list[FileRecord]:
        """Version 1 has no `files`, so its clip's record is derived from the other fields."""
        files = self.files or [
            FileRecord(
                path=self.source,
                status="failed" if self.failure else "processed",
                reason=self.failure,
                kind="video",
                id=source_id,
                duration_s=self.duration_s,
                track_ids=tuple(self.track_ids),
                is_blank=not (self.failure or self.track_ids or any(d.is_ape for d in self.drops)),
            )
        ]
        return [replace(file, trap=self.trap, source_id=source_id) for file in files]
