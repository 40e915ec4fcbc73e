"""Find the cards under a directory."""

import logging
import os
from pathlib import Path

from apetrap.errors import ErrorHandler, InputError
from apetrap.files import is_ignored_name
from apetrap.storage.card import CARD_METADATA_FILE
from apetrap.storage.card_copy import INCOMPLETE_FILE
from apetrap_camp.project.database import DATABASE_FILE

logger = logging.getLogger(__name__)

_PI_DATA_DIRECTORY = "var/lib/apetrap"
_CONTENT_PATTERNS = ("sources/*/source.json", "sources/*/*.zip", "uptime/*.jsonl")


def find_cards(directory: Path, on_error: ErrorHandler) -> list[Path]:
    """Return `directory` if it is a card or a project, and otherwise the cards at any depth."""
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory")
    if (directory / DATABASE_FILE).exists():
        return [directory]
    cards, visited_paths = [], set()
    for parent, children, names in os.walk(directory, onerror=on_error, followlinks=True):
        path, real_path = Path(parent), os.path.realpath(parent)
        has_marker = CARD_METADATA_FILE in names or INCOMPLETE_FILE in names
        has_card_directory = not {"sources", "uptime"}.isdisjoint(children)
        children[:] = (name for name in children if not _is_system_directory(name))
        if real_path in visited_paths:
            children.clear()
        elif has_marker or (has_card_directory and _has_content(path)):
            cards.append(path)
            children.clear()
        elif DATABASE_FILE in names:
            logger.info(f"{path}: skipped; to merge a project, give its own directory")
            children.clear()
        elif "var" in children and (path / _PI_DATA_DIRECTORY).is_dir():
            children[:] = [_PI_DATA_DIRECTORY]  # skip the rest of a Pi's root file system
        visited_paths.add(real_path)
    return sorted(cards) or [directory]


def _is_system_directory(name: str) -> bool:
    return is_ignored_name(name) or name == "lost+found"


def _has_content(directory: Path) -> bool:
    return any(next(directory.glob(pattern), None) for pattern in _CONTENT_PATTERNS)
