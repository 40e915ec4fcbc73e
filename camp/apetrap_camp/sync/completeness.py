"""Report what is missing from a card, once everything that it has is imported."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from apetrap.console import format_count
from apetrap.storage.card import Card
from apetrap.storage.card_copy import describe_incomplete_copy, read_cleared_ids
from apetrap.storage.record import SourceRecord
from apetrap.storage.uptime import list_run_files
from apetrap_camp.project import recordings
from apetrap_camp.project.database import Project

_CLIP_ADVICE = "repeat `apetrap run`, or copy the card again"


def list_problems(
    project: Project,
    card: Card,
    card_id: int,
    sources: Mapping[str, SourceRecord | None],
    track_paths: Sequence[Path],
) -> Iterator[str]:
    """Anything that the project has from an earlier sync is not missing."""
    if problem := describe_incomplete_copy(card):
        yield f"{card.directory}: {problem}; run `apetrap collect` again before clearing the trap"
    present_ids = {path.name.partition(".")[0] for path in track_paths} | read_cleared_ids(card)
    unlogged = recordings.read_unlogged_recordings(project, card_id)
    has_uptime_log = bool(list_run_files(card.directory))
    for source_id, source in sources.items():
        if source is None:
            # A trap's own sources have no source.json, and are empty once cleared.
            directory = card.get_source_directory(source_id)
            is_clip = (directory / "source.json").exists() or not (
                has_uptime_log or any(directory.glob("*.zip"))
            )
            is_new_clip = is_clip and not recordings.find_recording_id(project, source_id)
            if is_new_clip or unlogged.get(source_id):
                yield f"{directory}: source.json is missing or damaged; {_CLIP_ADVICE}"
        elif (absent_ids := set(source.track_ids) - present_ids) and (
            count := recordings.count_unknown_uids(project, absent_ids)
        ):
            directory, tracks = card.get_source_directory(source_id), format_count(count, "track")
            yield f"{directory}: lacks {tracks} of {source.source}; {_CLIP_ADVICE}"
    if boot_count := sum(clip is None for clip in unlogged.values()):
        yield (
            f"{card.directory / 'uptime'}: has no log of {format_count(boot_count, 'boot')} with"
            " tracks, so that effort is not counted; copy the card again"
        )
