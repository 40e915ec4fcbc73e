"""Read, write and verify track files."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from apetrap.errors import InputError
from apetrap.storage.archive import Format, open_archive, serialise_array, write_archive
from apetrap.storage.record import StoredTrack, TrackRecord

TRACK_FORMAT = Format("apetrap track", 2)
MAX_TRACK_BYTES = 5_000_000
_CONTEXT_PART = "context.jpg"
_EMBEDDINGS_PART = "embeddings.npy"


class VerifiedTrack(NamedTuple):
    """A track's record, and the byte ranges of its images in its file."""

    record: TrackRecord
    crop_slices: list[slice]
    context_slice: slice | None


def write_track(path: Path, track: StoredTrack) -> None:
    parts = dict(zip(_get_crop_names(track.record), track.crop_jpegs, strict=False))
    parts[_EMBEDDINGS_PART] = serialise_array(track.embeddings.astype(np.float16))
    if track.context_jpeg:
        parts[_CONTEXT_PART] = track.context_jpeg
    write_archive(path, TRACK_FORMAT, track.record, parts)


def read_track(path: Path, data: bytes | None = None) -> StoredTrack:
    """DiskQuota may have evicted the context image and every crop but the first."""
    with open_archive(path, TRACK_FORMAT, data) as archive:
        record = archive.read_manifest(TrackRecord)
        return StoredTrack(
            record,
            [archive.read_part(name) for name in _get_crop_names(record) if name in archive],
            archive.read_part(_CONTEXT_PART) if _CONTEXT_PART in archive else None,
            archive.read_array(_EMBEDDINGS_PART).astype(np.float32),
        )


def read_track_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_TRACK_BYTES or not path.is_file():
        raise InputError(f"{path}: not a track file, which is under {MAX_TRACK_BYTES // 10**6} MB")
    return path.read_bytes()


def verify_track(path: Path, data: bytes) -> VerifiedTrack:
    with open_archive(path, TRACK_FORMAT, data) as archive:
        slices, record = archive.locate_parts(data), archive.read_manifest(TrackRecord)
        crop_slices = [slices[name] for name in _get_crop_names(record) if name in slices]
        if not crop_slices or _EMBEDDINGS_PART not in slices:
            raise ValueError(f"the crops or {_EMBEDDINGS_PART} are missing")
        return VerifiedTrack(record, crop_slices, slices.get(_CONTEXT_PART))


def _get_crop_names(record: TrackRecord) -> list[str]:
    return [f"crop-{index}.jpg" for index in range(len(record.crops))]
