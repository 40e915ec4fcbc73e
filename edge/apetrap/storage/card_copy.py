"""Incremental copy of a card to removable storage, and the markers that show it is complete."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from apetrap.console import format_count, track_progress
from apetrap.errors import ErrorHandler, InputError
from apetrap.storage.atomic import write_all_atomically, write_atomically
from apetrap.storage.card import DEFAULT_CARD_ID, Card
from apetrap.storage.tracks import verify_track
from apetrap.storage.uptime import decode_entries

logger = logging.getLogger(__name__)

_BATCH_FILE_COUNT, _LARGE_FILE_BYTES = 100, 1_000_000
_COMPLETE_FILE, INCOMPLETE_FILE, _CLEARED_FILE = "COMPLETE.txt", "INCOMPLETE.txt", "cleared.txt"


def copy_card(card: Card, output_directory: Path, on_error: ErrorHandler) -> None:
    """Copy new and changed files, then write COMPLETE.txt if every file was readable."""
    is_inside_card = output_directory.resolve().is_relative_to(card.directory.resolve())
    if is_inside_card or not output_directory.is_dir():
        raise InputError(f"{output_directory}: is not a directory outside the card")
    copy_directory = output_directory / _get_copy_name(card)
    write_atomically(copy_directory / INCOMPLETE_FILE, b"The copy has not finished.\n")
    (copy_directory / _COMPLETE_FILE).unlink(missing_ok=True)
    names = _list_files(card.directory)
    copied_count, is_complete = 0, True
    batch: dict[Path, bytes] = {}
    with track_progress("files", len(names)) as progress:
        for name in names:
            progress.update(1)
            path, target = card.directory / name, copy_directory / name
            try:
                data = path.read_bytes()
            except FileNotFoundError:
                continue  # deleted by the running daemon
            except OSError as error:
                is_complete = False
                on_error(error)
                continue
            if not target.exists() or _is_better(path, data, target.read_bytes(), on_error):
                batch[target] = data
                copied_count += 1
            if len(batch) == _BATCH_FILE_COUNT or len(data) > _LARGE_FILE_BYTES:
                write_all_atomically(batch)
                batch.clear()
        write_all_atomically(batch)
    if is_complete:
        _write_file_count(copy_directory, len(_list_files(copy_directory)))
        (copy_directory / INCOMPLETE_FILE).unlink()
        logger.info(
            f"Copied {format_count(copied_count, 'file')} of {len(names):,} to {copy_directory}"
        )


def describe_incomplete_copy(card: Card) -> str | None:
    """Return None for a complete copy, and for a card that is not a copy."""
    if (expected_count := _read_file_count(card.directory)) is not None:
        missing_count = expected_count - len(_list_files(card.directory))
        files = format_count(missing_count, "file")
        return f"lacks {files} of those in {_COMPLETE_FILE}" if missing_count > 0 else None
    name = card.directory.resolve().name
    is_copy = (
        (card.directory / INCOMPLETE_FILE).exists()
        or name == _get_copy_name(card)
        or (card.id == DEFAULT_CARD_ID and re.fullmatch("card-[0-9a-f]{12}", name))
    )
    return f"the copy is incomplete (no {_COMPLETE_FILE})" if is_copy else None


def record_cleared_files(card: Card, paths: Sequence[Path]) -> None:
    """Record that `paths` were removed on purpose, so that a later sync does not miss them."""
    if (file_count := _read_file_count(card.directory)) is not None:
        _write_file_count(card.directory, file_count - len(paths))
    track_ids = read_cleared_ids(card) | {path.name.partition(".")[0] for path in paths}
    write_atomically(card.directory / _CLEARED_FILE, "\n".join(sorted(track_ids)).encode())


def read_cleared_ids(card: Card) -> set[str]:
    path = card.directory / _CLEARED_FILE
    return set(path.read_text("utf-8", "replace").split()) if path.exists() else set()


def _is_better(path: Path, data: bytes, copy: bytes, on_error: ErrorHandler) -> bool:
    """Return whether `data`, the content of `path` on the card, should replace its `copy`."""
    if data == copy:
        return False
    score, copy_score = _score_integrity(path, data), _score_integrity(path, copy)
    if score < copy_score:
        on_error(InputError(f"{path}: damaged on the card, so its earlier copy is kept"))
    elif path.suffix == ".zip" and copy_score and len(copy) > len(data):
        # The copy has images that DiskQuota has since evicted, unless the track itself changed.
        return verify_track(path, data).record != verify_track(path, copy).record
    return score >= copy_score


def _score_integrity(path: Path, data: bytes) -> int:
    """Return a log's count of valid entries. For another file, return 0 if it is damaged, or 1."""
    if path.suffix == ".jsonl":
        return len(list(decode_entries(data)))
    with suppress(InputError, ValueError, msgspec.DecodeError):
        if path.suffix == ".zip":
            verify_track(path, data)
        elif path.suffix == ".json":
            msgspec.json.decode(data)
        return 1
    return 0


def _get_copy_name(card: Card) -> str:
    return f"card-{card.id[:12]}"


def _list_files(directory: Path) -> list[str]:
    """Return relative paths, without the markers and hidden files."""
    return [
        f"{parent}/{name}"[len(str(directory)) + 1 :]
        for parent, _, names in os.walk(directory)
        for name in names
        if not (name.startswith(".") or name in (_COMPLETE_FILE, INCOMPLETE_FILE))
    ]


def _read_file_count(directory: Path) -> int | None:
    with suppress(FileNotFoundError, ValueError):
        return int((directory / _COMPLETE_FILE).read_bytes().partition(b" ")[0])
    return None


def _write_file_count(directory: Path, file_count: int) -> None:
    write_atomically(directory / _COMPLETE_FILE, f"{file_count} files\n".encode())
