"""Input discovery and path checks."""

import hashlib
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from apetrap.errors import ErrorHandler, InputError

logger = logging.getLogger(__name__)


def _split_suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


IMAGE_SUFFIXES = _split_suffixes("avif bmp gif heic heif jfif jpeg jpg png tif tiff webp")
VIDEO_SUFFIXES = _split_suffixes(
    "3gp asf avi h264 m2ts m4v mkv mod mov mp4 mpeg mpg mts tlv ts webm wmv"
)
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
ANNOTATED_SUFFIX = ".annotated.mp4"
CONTACT_SHEET_SUFFIX = ".contact-sheet.jpg"
UNKNOWN_FORMAT_REASON = "not a photo or a video"
# A decoder would accept these, but return only a small preview.
_RAW_SUFFIXES = _split_suffixes("arw cr2 cr3 dng nef nrw orf pef raf rw2 srw")
_PREVIEW_SUFFIXES = _split_suffixes("lrv thm")
_SYSTEM_NAMES = frozenset(
    ("$recycle.bin", "__macosx", "system volume information", "@eadir", "thumbs.db", "desktop.ini")
)


def find_files(
    paths: Iterable[Path], suffixes: frozenset[str], on_error: ErrorHandler
) -> list[Path]:
    """Expand each directory in `paths` to its files with one of `suffixes`; log the others."""
    file_paths: list[Path] = []
    for path in paths:
        if path.is_dir():
            count = len(file_paths)
            for file_path in walk_files(path, on_error):
                if file_path.suffix.lower() in suffixes:
                    file_paths.append(file_path)
                else:
                    logger.warning("Skipped: %s: unsupported file type", format_path(file_path))
            if len(file_paths) == count:
                on_error(InputError(f"{path}: contains no {', '.join(sorted(suffixes))} files"))
        elif not path.exists():
            on_error(InputError(f"{path}: no such file or directory"))
        # A shell glob also matches the operating system's metadata files.
        elif not (path.name.startswith("._") or path.name.lower() in _SYSTEM_NAMES):
            file_paths.append(path)
    return list(dict.fromkeys(file_paths))


def walk_files(
    directory: Path, on_error: ErrorHandler, include_ignored: bool = False
) -> Iterator[Path]:
    """Yield the files under `directory`, in natural sort order."""

    def select_names(names: list[str]) -> list[str]:
        selected = (name for name in names if include_ignored or not is_ignored_name(name))
        return sorted(selected, key=get_natural_sort_key)

    visited = set()
    for parent, subdirectories, names in os.walk(directory, onerror=on_error, followlinks=True):
        real_path = os.path.realpath(parent)
        if real_path in visited:  # a symbolic link cycle
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = select_names(subdirectories)
        yield from (Path(parent, name) for name in select_names(names))


def is_ignored_name(name: str) -> bool:
    """Match hidden files, the operating system's files and apetrap's own output."""
    name = name.lower()
    return (
        name.startswith(".")
        or name in _SYSTEM_NAMES
        or name.endswith((ANNOTATED_SUFFIX, CONTACT_SHEET_SUFFIX))
    )


def get_skip_reason(relative_path: Path) -> str | None:
    """Return why a file is not to be decoded, judging by its path below the searched directory."""
    name = relative_path.name.lower()
    if name.endswith((ANNOTATED_SUFFIX, CONTACT_SHEET_SUFFIX)):
        return "written by apetrap"
    if any(map(is_ignored_name, relative_path.parts)):
        return "hidden or system file"
    if relative_path.suffix.lower() in _RAW_SUFFIXES:
        return "raw photo; convert it to JPEG"
    if relative_path.suffix.lower() in _PREVIEW_SUFFIXES:
        return "the camera's preview of another file"
    return None


def get_natural_sort_key(name: str) -> str:
    """Return a key that sorts IMG_9 before IMG_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def format_path(path: Path) -> str:
    """Return `path` as text for JSON, replacing bytes that are not valid UTF-8."""
    return os.fsencode(path).decode(errors="replace")


def require_nonempty_file(path: Path) -> None:
    size_bytes = path.stat().st_size
    if not path.is_file():
        raise InputError(f"{path}: not a regular file")
    if size_bytes == 0:
        raise InputError(f"{path}: the file is empty")


def compute_content_id(path: Path) -> str:
    """Identify a file by its SHA-256 digest: cameras reuse file names, and users rename files."""
    try:
        require_nonempty_file(path)
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
