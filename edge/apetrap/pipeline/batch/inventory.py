"""List and identify every input file, and read its metadata. Nothing is analysed here."""

import hashlib
import os
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from msgspec.structs import replace

from apetrap.errors import ErrorHandler, InputError, UnknownFormatError, attribute_errors_to
from apetrap.files import (
    MEDIA_SUFFIXES,
    UNKNOWN_FORMAT_REASON,
    VIDEO_SUFFIXES,
    compute_content_id,
    format_path,
    get_skip_reason,
    require_nonempty_file,
    walk_files,
)
from apetrap.parallel import map_in_threads
from apetrap.sources.detections import FileDetections
from apetrap.sources.exif import read_photo_metadata
from apetrap.sources.images import open_image
from apetrap.sources.times import read_file_date
from apetrap.sources.video import VideoReader
from apetrap.storage.card import Card
from apetrap.storage.record import FileRecord, RecordingTime

_BLOCK_BYTES = 4096
_HEAD_LENGTHS = (1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 18)


@dataclass(eq=False)
class InputFile:
    """Until planning decides otherwise, a readable photo or video has the status "processed"."""

    path: Path
    record: FileRecord
    recorded: RecordingTime | None = None
    camera: str | None = None
    trigger_id: str | None = None
    is_dated_by_photo: bool = False
    detections: FileDetections | None = None

    @property
    def is_usable(self) -> bool:
        return self.record.status == "processed"

    def update_record(self, **fields: Any) -> None:
        self.record = replace(self.record, **fields)


class CardIndex:
    """What earlier runs have put on the card."""

    def __init__(self, card: Card) -> None:
        records = ((key, card.read_source_record(key)) for key in card.list_source_ids())
        self.sources = {source_id: record for source_id, record in records if record}
        self.files = {
            file.id: file
            for source_id, source in self.sources.items()
            for file in source.list_files(source_id)
        }
        try:
            self.sourceless_files = card.read_sourceless_files()
        except InputError:  # this run writes it again
            self.sourceless_files = []
        all_files = (*self.files.values(), *self.sourceless_files)
        self.ids_by_stat_id = {file.stat_id: file.id for file in all_files if file.stat_id}


def scan_inputs(
    paths: Iterable[Path], card_directory: Path, index: CardIndex, on_error: ErrorHandler
) -> list[InputFile]:
    """Return one entry per file under `paths`. `on_error` gets the directories that fail."""
    entries: dict[str, tuple[Path, str | None]] = {}
    for path, relative_path in _list_paths(paths, card_directory, on_error):
        entries.setdefault(os.path.abspath(path), (path, get_skip_reason(relative_path)))  # noqa: PTH100
    results = map_in_threads(
        lambda entry: _scan_file(*entry, index), list(entries.values()), "scanning files", on_error
    )
    return [file for _, file in results]


def format_cause(error: InputError | OSError, path: Path) -> str:
    """Return the message without the leading `path`, as valid Unicode."""
    text = getattr(error, "strerror", None) or str(error).removeprefix(f"{path}: ")
    return os.fsencode(text).decode(errors="replace")


def _list_paths(
    paths: Iterable[Path], card_directory: Path, on_error: ErrorHandler
) -> Iterator[tuple[Path, Path]]:
    """Yield each file, with its path below the directory that the user named."""
    for path in paths:
        if not path.exists():
            on_error(InputError(f"{path}: no such file or directory"))
            continue
        if not path.is_dir():
            yield path, Path(path.name)
            continue
        card, root, is_empty = card_directory.resolve(), path.resolve(), True
        # The card's own files are output, unless the user keeps the inputs in that directory too.
        excluded = [card / "sources", card / "card.json", card / "files.json", card / "annotated"]
        prefixes = {item.relative_to(root).parts for item in excluded if root in item.parents}
        for file_path in walk_files(path, on_error, include_ignored=True):
            relative_path = file_path.relative_to(path)
            if not any(relative_path.parts[: len(prefix)] == prefix for prefix in prefixes):
                is_empty = False
                yield file_path, relative_path
        if is_empty:
            on_error(InputError(f"{path}: contains no files"))


def _scan_file(path: Path, skip_reason: str | None, index: CardIndex) -> InputFile:
    file = InputFile(path, FileRecord(path=format_path(path), status="processed"))
    is_media = path.suffix.lower() in MEDIA_SUFFIXES
    try:
        with attribute_errors_to(path):
            if path.is_file():
                _read_fingerprints(file)
            if not skip_reason:
                _identify_file(file, index)
    except (InputError, OSError) as error:
        if not is_media and (isinstance(error, UnknownFormatError) or _is_empty(path)):
            skip_reason = skip_reason or UNKNOWN_FORMAT_REASON
        file.update_record(status="failed", reason=format_cause(error, path))
    if skip_reason:
        file.update_record(status="skipped", reason=skip_reason, data_bytes=0, head_ids=())
    return file


def _is_empty(path: Path) -> bool:
    return os.path.exists(path) and path.stat().st_size == 0  # noqa: PTH110


def _identify_file(file: InputFile, index: CardIndex) -> None:
    content_id = index.ids_by_stat_id.get(file.record.stat_id, "")
    if not (known := index.files.get(content_id)):
        _read_metadata(file)  # first, so that a file past a limit is refused without being read
        file.update_record(id=(content_id := compute_content_id(file.path)))
    if known := known or index.files.get(content_id):
        file.update_record(id=content_id, kind=known.kind, source_id=known.source_id)
        file.camera = file.camera or index.sources[known.source_id or ""].camera


def _read_metadata(file: InputFile) -> None:
    """The suffix only selects which reader is tried first, and whose error is reported."""
    require_nonempty_file(file.path)
    readers: list[Callable[[InputFile], None]] = [_read_photo_metadata, _read_video_metadata]
    first, second = readers[:: -1 if file.path.suffix.lower() in VIDEO_SUFFIXES else 1]
    try:
        first(file)
    except UnknownFormatError as error:
        try:
            second(file)
        except UnknownFormatError:
            raise error from None
    file.recorded = file.recorded or RecordingTime(read_file_date(file.path), "file_date")


def _read_photo_metadata(file: InputFile) -> None:
    with open_image(file.path) as image:
        time, file.camera, file.trigger_id = read_photo_metadata(image)
    file.recorded = RecordingTime(time, "metadata") if time else None
    file.update_record(kind="photo")


def _read_video_metadata(file: InputFile) -> None:
    with closing(VideoReader(file.path)) as video:
        time = video.read_embedded_time()
    file.recorded = RecordingTime(time, "metadata") if time else None
    file.update_record(kind="video", duration_s=video.declared_frame_count / video.frame_rate_hz)


def _read_fingerprints(file: InputFile) -> None:
    status = file.path.stat()
    with file.path.open("rb", buffering=0) as stream:
        # Two cameras' files may agree in path, size and date, so some content is included.
        offsets = (0, status.st_size // 2, max(status.st_size - _BLOCK_BYTES, 0))
        blocks = [_read_block(stream, offset) for offset in offsets]
        stat_id = _compute_digest(
            b"%d %d " % (status.st_size, status.st_mtime_ns) + b"".join(blocks)
        )
        data_bytes = _find_data_end(stream, status.st_size)
        stream.seek(0)
        head = stream.read(min(data_bytes, _HEAD_LENGTHS[-1]))
    head_ids = tuple(_compute_digest(head[:size]) for size in _HEAD_LENGTHS if size <= len(head))
    file.update_record(stat_id=stat_id, data_bytes=data_bytes, head_ids=head_ids)


def _find_data_end(stream: BinaryIO, size_bytes: int) -> int:
    """An interrupted copy may have its full size, with zeros after the part that was written."""

    def count_data_bytes(offset: int) -> int:
        return len(_read_block(stream, offset).rstrip(b"\0"))

    offsets = range(0, size_bytes, _BLOCK_BYTES)
    # The last two blocks decide, so that a padded header cannot mislead the bisection.
    if not any(map(count_data_bytes, offsets[-2:])):
        offsets = offsets[: bisect_left(offsets, True, key=lambda at: not count_data_bytes(at))]
    return max((at + count for at in offsets[-2:] if (count := count_data_bytes(at))), default=0)


def _read_block(stream: BinaryIO, offset: int) -> bytes:
    stream.seek(offset)
    return stream.read(_BLOCK_BYTES)


def _compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
