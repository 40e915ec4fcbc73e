"""Load a bundle or settings file from the boot partition, or else the last valid one."""

import filecmp
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from apetrap.errors import InputError, format_error
from apetrap.settings import CardSettings
from apetrap.storage.atomic import write_atomically
from apetrap.storage.quota import require_volume

_T = TypeVar("_T")


def list_update_files(inbox_directory: Path, suffix: str) -> list[Path]:
    return [
        path
        for path in inbox_directory.glob("[!.]*")
        if path.name.lower().removesuffix(".txt").endswith(suffix)  # Notepad appends .txt
    ]


def find_update_file(inbox_directory: Path, suffix: str) -> Path | None:
    paths = list_update_files(inbox_directory, suffix)
    if len(paths) > 1:
        raise InputError(f"{inbox_directory}: has {len(paths)} {suffix} files; leave one")
    return paths[0] if paths else None


def load_with_fallback(
    inbox_directory: Path | None,
    suffix: str,
    fallback_path: Path | None,
    load: Callable[[Path], _T],
) -> tuple[_T | None, Path | None, str | None]:
    """Load the `suffix` file in `inbox_directory`, or `fallback_path` if it is missing or invalid.

    Return the loaded value or None, the inbox file's path if it was used, and any error message.
    """
    value, messages = None, []
    try:
        if inbox_directory and (update_path := find_update_file(inbox_directory, suffix)):
            return load(update_path), update_path, None
    except (InputError, OSError) as error:
        messages.append(f"not adopted: {format_error(error)}")
    if fallback_path and (fallback_path.exists() or not inbox_directory):
        try:
            value = load(fallback_path)
        except (InputError, OSError) as error:
            messages.append(format_error(error))
    return value, None, "; ".join(messages) or None


def save_fallback(
    update_path: Path | None, fallback_path: Path | None, settings: CardSettings
) -> None:
    if not (update_path and fallback_path):
        return
    # The update is already loaded, and StatusReporter reports card faults.
    with suppress(InputError, OSError):
        if not (fallback_path.exists() and filecmp.cmp(update_path, fallback_path, shallow=False)):
            require_volume(fallback_path, settings)
            write_atomically(fallback_path, update_path.read_bytes())
