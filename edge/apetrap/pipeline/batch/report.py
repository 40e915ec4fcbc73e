"""Tell the user what became of each file of a batch."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from apetrap.console import ErrorReporter, format_count, print_json
from apetrap.errors import InputError
from apetrap.files import format_path
from apetrap.pipeline.batch.inventory import InputFile
from apetrap.pipeline.batch.plan import SourceJob
from apetrap.pipeline.batch.processor import SourceResult
from apetrap.pipeline.summary import (
    format_drop_counts,
    format_file_counts,
    format_label_counts,
    summarise_record,
)
from apetrap.storage.record import FileRecord

logger = logging.getLogger(__name__)

_MAX_NAMED_FILES = 5


class BatchReport:
    def __init__(self, as_json: bool) -> None:
        self.errors, self._as_json = ErrorReporter(), as_json
        self._files: list[FileRecord] = []
        self._face_counts: Counter[str] = Counter()
        self._body_counts: Counter[str] = Counter()
        self._drop_counts: Counter[str] = Counter()
        self._paths_by_note: dict[str, list[str]] = defaultdict(list)
        self._known_track_count = 0

    def add_plan(self, files: Sequence[InputFile], jobs: Sequence[SourceJob]) -> None:
        for file in files:
            if not file.is_usable:
                self._add_file(file.record)
        for job in jobs:
            recorded = job.record.recorded
            if recorded and recorded.reset_id:
                note = "The camera's clock was reset; correct it after sync, with `apetrap clock`"
            elif recorded and recorded.origin == "file_date":
                note = "No date inside, so the file's date is used; check it with `apetrap clock`"
            else:
                continue
            self._paths_by_note[note] += map(format_path, job.paths.values())

    def add_completed_job(self, job: SourceJob) -> None:
        for file in job.present_files:
            self._add_file(replace(file, status="done_before"))

    def add_result(self, job: SourceJob, result: SourceResult) -> None:
        for file in result.files:
            self._add_file(replace(file, path=format_path(job.paths[file.id])))
        if result.annotation_error:
            self.errors(InputError(result.annotation_error))
        for record in result.new_records:
            (self._face_counts if record.subject == "face" else self._body_counts)[
                record.label
            ] += 1
            if self._as_json and record.subject == "face":
                print_json(summarise_record(record, job.record))
        self._drop_counts.update(drop.reason for drop in result.drops)
        self._known_track_count += result.known_track_count

    def format_lines(self, elapsed_s: float) -> Iterator[str]:
        for note, paths in self._paths_by_note.items():
            others = f" and {len(paths) - _MAX_NAMED_FILES:,} more" * (
                len(paths) > _MAX_NAMED_FILES
            )
            yield f"{note}: {', '.join(paths[:_MAX_NAMED_FILES])}{others}"
        analysed = [file for file in self._files if file.status in ("processed", "failed")]
        photos = format_count(sum(file.kind == "photo" for file in analysed), "photo")
        video_s = sum(file.duration_s for file in analysed)
        yield format_file_counts(self._files)
        yield f"Read {photos} and {video_s:,.0f} s of video in {elapsed_s:,.1f} s"
        yield f"Stored {format_label_counts(self._face_counts, 'track')}"
        if self._body_counts:
            yield f"Stored {format_label_counts(self._body_counts, 'sighting')}"
        if self._known_track_count:
            yield f"Already on the card: {format_count(self._known_track_count, 'track')}"
        if self._drop_counts:
            yield format_drop_counts(self._drop_counts)
        if self._drop_counts["unknown"]:
            yield "--keep-unknown would store the unknown faces too"

    def _add_file(self, file: FileRecord) -> None:
        self._files.append(file)
        if file.status == "failed":
            self.errors(InputError(f"{file.path}: {file.reason}"))
        elif file.status == "skipped":
            self._paths_by_note[f"Skipped ({file.reason})"].append(file.path)
        elif file.status == "processed" and file.reason:
            logger.warning("Warning: %s: %s", file.path, file.reason)
