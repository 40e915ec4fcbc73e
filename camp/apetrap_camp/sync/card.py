"""Import one card's logs, file records and tracks."""

import ntpath
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

from apetrap.errors import ErrorHandler, InputError
from apetrap.files import format_path
from apetrap.storage.card import Card
from apetrap.storage.record import SourceRecord, Timestamp, TrackRecord
from apetrap.storage.tracks import read_track_bytes
from apetrap.storage.uptime import UptimeEntry, list_run_files, read_entries
from apetrap_camp.errors import report_errors
from apetrap_camp.project import recordings, traps
from apetrap_camp.project.card_traps import CardTrap, assign_traps, get_or_create_card_trap
from apetrap_camp.project.clips import import_clips, is_older_copy
from apetrap_camp.project.clocks import extend_corrections
from apetrap_camp.project.database import Project
from apetrap_camp.project.file_records import FileRow, replace_files
from apetrap_camp.project.recordings import Log, Recording, upsert_log, upsert_recording
from apetrap_camp.project.timeline import assign_deployments
from apetrap_camp.sync.completeness import list_problems
from apetrap_camp.sync.tracks import ImportCounts, TrackFileSource, import_tracks

type SyncResult = tuple[ImportCounts, list[int]]  # the list has the ids of the source's traps


def list_card_files(card: Card) -> list[Path]:
    return sorted([*card.find_track_files(), *card.list_pending_files()], key=str)


def sync_card(project: Project, card: Card, on_error: ErrorHandler) -> SyncResult:
    runs, sources = _read_runs(card, on_error), _read_sources(card, on_error)
    run_signatures = {
        run_id.partition("-")[0]: f"{run[0].at.boot_id} {run[0].at.monotonic_s}"
        for run_id, run in runs.items()
    }
    with project.transaction():
        card_id = traps.get_or_create_card(project, card.id, _get_card_name(card), run_signatures)
        logged_boots = _import_runs(project, card_id, runs)
        _import_sources(project, card, card_id, sources, on_error)
        assign_traps(project)

    def get_recording_id(record: TrackRecord) -> int:
        if time := record.started:
            recording_id, logged = logged_boots.get((record.source, time.boot_id), (0, time))
            if recording_id and (logged.trusted, logged.monotonic_s) >= (
                time.trusted,
                time.monotonic_s,
            ):
                return recording_id  # the log has a better reading of this clock
            return _upsert_boot(project, card_id, record.source, time)
        if clip_id := recordings.find_recording_id(project, record.source_id):
            return clip_id
        name = _infer_trap_name(record.source) or _get_card_name(card)
        card_trap = get_or_create_card_trap(project, card_id, name)
        return upsert_recording(project, card_trap, Recording(record.source_id, record.source))

    paths = list_card_files(card)
    track_files = [
        TrackFileSource(path, partial(read_track_bytes, path), get_recording_id) for path in paths
    ]
    counts = import_tracks(project, track_files, on_error)
    with project.transaction():
        trap_ids = traps.list_card_trap_ids(project, card_id)
        extend_corrections(project, trap_ids)
        assign_deployments(project, trap_ids)  # a later clock reading also dates earlier tracks
    for problem in list_problems(project, card, card_id, sources, paths):
        on_error(InputError(problem))
    return counts, traps.list_card_trap_ids(project, card_id)


def _import_runs(
    project: Project, card_id: int, runs: Mapping[str, list[UptimeEntry]]
) -> dict[tuple[str, str], tuple[int, Timestamp]]:
    """Return each boot's recording id and clock reading, by trap name and boot id."""
    boots = {}
    for run_id, run in runs.items():
        entry = next((entry for entry in reversed(run) if entry.at.trusted), run[-1])
        recording_id = _upsert_boot(project, card_id, entry.trap, entry.at)
        upsert_log(project, Log.from_run(recording_id, run_id, run))
        boots[entry.trap, entry.at.boot_id] = recording_id, entry.at
    return boots


def _upsert_boot(project: Project, card_id: int, trap_name: str, time: Timestamp) -> int:
    card_trap = get_or_create_card_trap(project, card_id, trap_name)
    return upsert_recording(project, card_trap, Recording.from_boot(time))


def _import_sources(
    project: Project,
    card: Card,
    card_id: int,
    sources: Mapping[str, SourceRecord | None],
    on_error: ErrorHandler,
) -> None:
    """An older copy of the card undoes no rename and removes no file record."""
    get_by_name = cache(partial(get_or_create_card_trap, project, card_id))
    card_name = _get_card_name(card)

    def get_card_trap(source: SourceRecord) -> CardTrap:
        return get_by_name(source.trap or _infer_trap_name(source.source) or card_name)

    is_current = not is_older_copy(project, card_id, len(sources))
    intact_sources = {source_id: source for source_id, source in sources.items() if source}
    import_clips(project, card_id, intact_sources, get_card_trap, is_current)
    if is_current:
        with report_errors(card.directory, on_error):
            files = map(FileRow.from_record, card.read_sourceless_files())
            replace_files(project, card_id, None, files)


def _get_card_name(card: Card) -> str:
    return format_path(Path(card.directory.resolve().name))


def _read_sources(card: Card, on_error: ErrorHandler) -> dict[str, SourceRecord | None]:
    sources = {}
    for source_id in card.list_source_ids():
        try:
            sources[source_id] = card.read_source_record(source_id)
        except OSError as error:
            on_error(error)
    return sources


def _infer_trap_name(clip_path: str) -> str:
    """A version 1 record names no trap unless the user did, so use its clip's directory."""
    directories = ntpath.splitdrive(clip_path)[1].replace("\\", "/").split("/")[:-1]
    return "/".join(part for part in directories if part not in ("", ".", ".."))


def _read_runs(card: Card, on_error: ErrorHandler) -> dict[str, list[UptimeEntry]]:
    runs = {}
    for path in list_run_files(card.directory):
        with report_errors(path, on_error):
            if not (entries := list(read_entries(path))):
                raise InputError(f"{path}: damaged uptime log; its effort is not counted")
            runs[path.stem] = entries
    return runs
