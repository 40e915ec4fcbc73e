"""Remove from a card the track files of which a project has an identical copy."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from apetrap.errors import ErrorHandler, InputError
from apetrap.storage.card import Card
from apetrap.storage.card_copy import record_cleared_files
from apetrap.storage.tracks import read_track_bytes
from apetrap_camp.errors import report_errors
from apetrap_camp.project.database import Project
from apetrap_camp.project.media import has_intact_file
from apetrap_camp.sync.card import list_card_files
from apetrap_camp.sync.discovery import find_cards


def find_synced_files(
    project: Project, directory: Path, on_error: ErrorHandler
) -> dict[Card, list[Path]]:
    """Return the files whose copy in `project` reads back intact, and report the others."""
    paths_by_card = defaultdict(list)
    for card_directory in find_cards(directory, on_error):
        with report_errors(card_directory, on_error):
            for path in list_card_files(card := Card(card_directory)):
                with report_errors(path, on_error):
                    data = read_track_bytes(path)
                    if not has_intact_file(project, hashlib.sha256(data).digest(), data):
                        raise InputError(f"{path}: kept; the project has no intact copy of it")
                    paths_by_card[card].append(path)
    return paths_by_card


def remove_files(paths_by_card: Mapping[Card, list[Path]], on_error: ErrorHandler) -> int:
    removed_count = 0
    for card, paths in paths_by_card.items():
        removed_paths = []
        for path in paths:
            with report_errors(path, on_error):
                path.unlink()
                removed_paths.append(path)
        removed_count += len(removed_paths)
        with report_errors(card.directory, on_error):
            record_cleared_files(card, removed_paths)  # last, because the card may have been full
    return removed_count
