"""Group the input files into sources: clips, and bursts of photos."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from apetrap.pipeline.batch.cameras import assign_traps, get_camera_directory
from apetrap.pipeline.batch.clocks import check_clocks, get_clock_time
from apetrap.pipeline.batch.copies import (
    IntactFiles,
    create_copy_record,
    is_at_recorded_path,
    link_truncated_clips,
    mark_identical_copies,
)
from apetrap.pipeline.batch.inventory import CardIndex, InputFile
from apetrap.sources.detections import FileDetections
from apetrap.storage.record import FileRecord, SourceRecord

MAX_BURST_PHOTOS = 100
_MAX_BURST_GAP_S = 10
_MAX_EVENT_GAP_S = 60
_MIN_PHOTO_INTERVAL_S = 0.1  # EXIF times are whole seconds, but offsets must increase.


@dataclass
class SourceJob:
    source_id: str
    record: SourceRecord
    """Final except for the results, which are those of an earlier run or else empty."""
    paths: dict[str, Path]
    """By content id. Files of a known source may have moved, or be absent from this run."""
    detections: dict[str, FileDetections] = field(default_factory=dict)
    """By content id, from the user's results file."""

    @property
    def present_files(self) -> list[FileRecord]:
        return [file for file in self.record.files if file.id in self.paths]


def plan_sources(
    files: Sequence[InputFile], index: CardIndex, new_trap: str | None, default_trap: str | None
) -> list[SourceJob]:
    """Return a job for each source. Afterwards, a file is usable only if a job includes it."""
    mark_identical_copies(files, index)
    link_truncated_clips(files, index)
    assign_traps(files, index, new_trap, default_trap)
    usable_files = [file for file in files if file.is_usable]
    for file in usable_files:
        _restore_time(file, index)
    check_clocks(usable_files)
    jobs, first_files = [], []
    for group in _group_files(usable_files):
        is_known = group[0].record.source_id is not None
        reasons = [file.detections and file.detections.skip_reason for file in group]
        if all(reasons) and not is_known:
            for file, reason in zip(group, reasons, strict=True):
                file.update_record(status="skipped", reason=reason)
            continue
        source_id, record = _update_source(group, index) if is_known else _create_source(group)
        job = SourceJob(source_id, record, {file.record.id: file.path for file in group})
        if not all(reasons):  # otherwise, the results file is no reason to repeat a known source
            job.detections = {file.record.id: file.detections for file in group if file.detections}
        jobs.append(job)
        first_files.append(group[0])
    _assign_events(jobs, first_files)
    return jobs


def list_sourceless_files(files: Sequence[InputFile], index: CardIndex) -> list[FileRecord]:
    """Return the new content of the card's files.json: this run's records replace earlier ones."""
    records = [file.record for file in files if not file.is_usable]
    for file in files:
        known = index.files.get(file.record.id)
        if file.is_usable and known and not is_at_recorded_path(file, index):
            records.append(create_copy_record(file.record, f"a copy of {known.path}"))
    # A path alone is no key: two cameras' cards may have been mounted at one path.
    keys = {(file.record.path, key) for file in files for key in _list_keys(file.record)}
    processed = [record for record in index.files.values() if record.status == "processed"]
    intact_files = IntactFiles([*processed, *(file.record for file in files if file.is_usable)])
    return records + [
        record
        for record in index.sourceless_files
        if keys.isdisjoint((record.path, key) for key in _list_keys(record))
        and not (record.status == "failed" and intact_files.find_original(record))
    ]


def _list_keys(record: FileRecord) -> tuple[str | None, ...]:
    return record.trap, record.stat_id


def _restore_time(file: InputFile, index: CardIndex) -> None:
    """A known file keeps its time, unless that is a file date and an embedded one is now read."""
    source = index.sources.get(file.record.source_id or "")
    if source and source.recorded:
        origins = source.recorded.origin, file.recorded and file.recorded.origin
        if origins != ("file_date", "metadata"):
            offset_s = index.files.get(file.record.id, file.record).offset_s
            time = source.recorded.time + timedelta(seconds=offset_s)
            file.recorded = replace(source.recorded, time=time)


def _group_files(files: Sequence[InputFile]) -> Iterator[list[InputFile]]:
    """Yield each source's files, with the sources in the order of their first files."""
    known_groups, series = defaultdict(list), defaultdict(list)
    groups: list[list[InputFile]] = []
    for file in files:
        record, recorded = file.record, file.recorded
        if record.source_id:
            known_groups[record.source_id].append(file)
        # Copying gives unrelated photos one file date, so only embedded times form bursts.
        elif record.kind == "photo" and recorded and recorded.origin == "metadata":
            directory = get_camera_directory(file.path.parent)
            series[directory, record.trap, file.camera, recorded.reset_id].append(file)
        else:
            groups.append([file])
    for photos in series.values():
        for position, photo in enumerate(sorted(photos, key=_get_time)):
            if position and _is_continuation(groups[-1], photo):
                groups[-1].append(photo)
            else:
                groups.append([photo])
    positions = {file: position for position, file in enumerate(files)}
    yield from sorted([*groups, *known_groups.values()], key=lambda group: positions[group[0]])


def _is_continuation(burst: Sequence[InputFile], photo: InputFile) -> bool:
    gap_s = (_get_time(photo) - _get_time(burst[-1])).total_seconds()
    max_gap_s = _MAX_EVENT_GAP_S if photo.trigger_id else _MAX_BURST_GAP_S
    is_same_trigger = photo.trigger_id == burst[-1].trigger_id
    return is_same_trigger and gap_s <= max_gap_s and len(burst) < MAX_BURST_PHOTOS


def _get_time(file: InputFile) -> datetime:
    return get_clock_time(file.recorded) if file.recorded else datetime.min


def _create_source(files: Sequence[InputFile]) -> tuple[str, SourceRecord]:
    first, records, offset_s = files[0], [], -_MIN_PHOTO_INTERVAL_S
    for file in files:
        elapsed_s = (_get_time(file) - _get_time(first)).total_seconds()
        offset_s = round(max(elapsed_s, offset_s + _MIN_PHOTO_INTERVAL_S), 3)
        records.append(replace(file.record, offset_s=offset_s, trap=None))
    record = SourceRecord(
        source=first.record.path,
        recipe="",
        failure=None,
        duration_s=offset_s + first.record.duration_s,
        track_ids=[],
        drops=[],
        recorded=first.recorded,
        trap=first.record.trap,
        kind="burst" if first.record.kind == "photo" else "clip",
        camera=first.camera,
        files=tuple(records),
    )
    return first.record.id, record


def _update_source(files: Sequence[InputFile], index: CardIndex) -> tuple[str, SourceRecord]:
    """Keep a known source's paths, time and results, as far as this run was not asked otherwise."""
    first, source_id = files[0], files[0].record.source_id or ""
    source = index.sources[source_id]
    records = {record.id: record for record in source.list_files(source_id)}
    if first.record.id not in records:  # the intact original of a truncated clip
        records = {first.record.id: first.record}
    for file in files:
        if (known := records[file.record.id]).path == file.record.path:
            fields = {
                name: getattr(file.record, name) for name in ("stat_id", "data_bytes", "head_ids")
            }
            records[known.id] = replace(known, **fields)
    recorded = source.recorded
    if first.recorded and (source.kind == "clip" or recorded is None):
        recorded = first.recorded
    elif first.recorded and recorded:
        recorded = replace(recorded, reset_id=first.recorded.reset_id)
    stored = tuple(replace(record, trap=None, source_id=None) for record in records.values())
    source = replace(
        source, source=stored[0].path, trap=first.record.trap, recorded=recorded, files=stored
    )
    return source_id, source


def _assign_events(jobs: Sequence[SourceJob], first_files: Sequence[InputFile]) -> None:
    """Join consecutive sources of one trap and clock. A known source keeps its event."""
    series: Mapping[object, list[tuple[datetime, SourceJob]]] = defaultdict(list)
    for job, file in zip(jobs, first_files, strict=True):
        recorded = job.record.recorded
        if recorded and (recorded.origin == "metadata" or file.is_dated_by_photo):
            series[job.record.trap, recorded.reset_id].append((get_clock_time(recorded), job))
        else:
            series[job.source_id].append((datetime.min, job))
    for members in series.values():
        event_id, end = None, datetime.min
        for start, job in sorted(members, key=lambda member: member[0]):
            if event_id is None or (start - end).total_seconds() > _MAX_EVENT_GAP_S:
                event_id = job.source_id
            job.record = replace(job.record, event_id=(event_id := job.record.event_id or event_id))
            end = max(end, start + timedelta(seconds=job.record.duration_s))
