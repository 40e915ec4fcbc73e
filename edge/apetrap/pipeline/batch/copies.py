"""Recognise identical and truncated copies, so that each recording is stored once."""

from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath

from msgspec.structs import replace

from apetrap.errors import InputError
from apetrap.pipeline.batch.inventory import CardIndex, InputFile
from apetrap.sources.video import VideoReader
from apetrap.storage.record import FileRecord

# The shortest prefixes may be a header that all of a camera's files share.
_HEADER_ID_COUNT = 2
_MIN_MISSING_BYTES = 256


class IntactFiles:
    """Finds the file that a damaged one is the beginning of."""

    def __init__(self, files: Iterable[FileRecord]) -> None:
        by_size = sorted(files, key=lambda file: file.data_bytes)
        self._longest_by_key = {key: file for file in by_size for key in _list_prefix_keys(file)}

    def find_original(self, file: FileRecord) -> FileRecord | None:
        original = self._longest_by_key.get(_list_prefix_keys(file)[-1])
        if original and original.data_bytes >= file.data_bytes + _MIN_MISSING_BYTES:
            return original
        return None


def mark_identical_copies(files: Sequence[InputFile], index: CardIndex) -> None:
    """Of identical files, the one at the recorded path, or else the first, stays usable."""
    originals: dict[str, InputFile] = {}
    for file in sorted(files, key=lambda file: not is_at_recorded_path(file, index)):
        if file.is_usable and (original := originals.setdefault(file.record.id, file)) is not file:
            file.record = create_copy_record(file.record, f"a copy of {original.record.path}")


def link_truncated_clips(files: Sequence[InputFile], index: CardIndex) -> None:
    """Give an intact clip the source of its truncated copy, and set later truncated ones aside."""
    clips = {
        file.record.id: file for file in files if file.is_usable and file.record.kind == "video"
    }
    known_clips = [record for record in index.files.values() if record.kind == "video"]
    intact_files = IntactFiles([*known_clips, *(clip.record for clip in clips.values())])
    for known in known_clips:
        original = known.status == "failed" and known.head_ids and intact_files.find_original(known)
        if original and original.id not in index.files:
            clips[original.id].update_record(source_id=known.source_id)
    for clip in clips.values():
        original = clip.record.head_ids and intact_files.find_original(clip.record)
        if original and _is_damaged(clip):
            reason = f"a truncated copy of {original.path}"
            clip.record = create_copy_record(clip.record, reason)
            if clip.record.id not in index.sources:  # otherwise, an earlier run reported it
                clip.update_record(status="failed")


def is_at_recorded_path(file: InputFile, index: CardIndex) -> bool:
    known = index.files.get(file.record.id)
    return known is not None and known.path == file.record.path


def create_copy_record(file: FileRecord, reason: str) -> FileRecord:
    return replace(file, status="done_before", reason=reason, source_id=None, duration_s=0.0)


def _list_prefix_keys(file: FileRecord) -> list[tuple[str | None, ...]]:
    """Return a key per prefix length. The less content a key covers, the more else must agree."""
    name = PureWindowsPath(file.path).name  # accepts both path separators
    return [
        ("", file.path, file.trap),
        *((head_id, name) for head_id in file.head_ids[:_HEADER_ID_COUNT]),
        *((head_id,) for head_id in file.head_ids[_HEADER_ID_COUNT:]),
    ]


def _is_damaged(clip: InputFile) -> bool:
    try:
        deque(VideoReader(clip.path), maxlen=0)
    except (InputError, OSError):
        return True
    return False
