"""Analyse one source, a clip or a burst, and store its results on the card, idempotently."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from apetrap.errors import InputError, attribute_errors_to
from apetrap.pipeline.annotate import VideoAnnotator
from apetrap.pipeline.batch.config import BatchConfig
from apetrap.pipeline.batch.inventory import format_cause
from apetrap.pipeline.batch.plan import SourceJob
from apetrap.pipeline.batch.track_store import TrackStore
from apetrap.pipeline.body_observer import BodyObserver
from apetrap.pipeline.bursts import BurstTracker
from apetrap.pipeline.face_stage import FinishedTrack
from apetrap.pipeline.frame_processor import FrameProcessor
from apetrap.pipeline.models import Models
from apetrap.pipeline.serialisation import SourceInfo
from apetrap.pipeline.track_classifier import TrackClassification, TrackClassifier
from apetrap.sources.frame import Frame
from apetrap.sources.video import VideoReader
from apetrap.storage.card import Card
from apetrap.storage.quota import require_volume
from apetrap.storage.record import DropRecord, FileRecord, SourceRecord, TrackRecord

ProgressCallback = Callable[[VideoReader], None]


@dataclass
class SourceResult:
    files: list[FileRecord]
    """The outcomes of the files in the job's `paths`."""
    new_records: list[TrackRecord] = field(default_factory=list)
    known_track_count: int = 0
    """Tracks that an earlier run had stored."""
    drops: list[DropRecord] = field(default_factory=list)
    annotation_error: str | None = None


class SourceProcessor:
    """Use one per source. Errors of an input are results; errors of the card are raised."""

    def __init__(self, config: BatchConfig, card: Card, models: Models, job: SourceJob) -> None:
        self._config, self._card, self._models, self._job = config, card, models, job
        self._settings = settings = config.settings
        if job.record.kind == "burst":  # a face in one photo has passed the stricter still test
            faces = replace(settings.faces, min_track_s=0.0, min_detections=1)
            self._settings = replace(settings, faces=faces)
        self._classifier = TrackClassifier(models, self._settings)
        self._source_info = SourceInfo(job.record.source, job.source_id)
        self._store = TrackStore(card, job)
        self._observer = BodyObserver(models.detector.verifier)
        self._annotator = VideoAnnotator() if config.get_annotation_path(job) else None

    def process_source(self, on_progress: ProgressCallback | None = None) -> SourceResult:
        job, store = self._job, self._store
        require_volume(self._card.directory, self._settings.card)
        paths = [self._get_path(file) for file in job.present_files]
        try:
            with attribute_errors_to(paths[0]):
                is_clip = job.record.kind == "clip"
                files = [self._process_clip(on_progress)] if is_clip else self._process_burst()
        except InputError as error:
            return store_failure(self._card, job, format_cause(error, paths[0]))
        files = list(map(store.add_findings, files))
        record = replace(
            job.record,
            recipe=self._config.compute_recipe(self._models.bundle_id, job),
            track_ids=store.track_ids,
            drops=store.drops,
        )
        # The record comes last, so that a run that is killed while annotating is repeated.
        error_message = self._write_annotated_video(paths[0]) if files[0].duration_s else None
        _write_source_record(self._card, job, record, files)
        return SourceResult(files, store.new_records, store.known_count, store.drops, error_message)

    def _get_path(self, file: FileRecord) -> Path:
        return self._config.working_directory / self._job.paths[file.id]

    def _process_clip(self, on_progress: ProgressCallback | None) -> FileRecord:
        (file,), models, errors = (
            self._job.present_files,
            self._models,
            list[InputError | OSError](),
        )
        video = VideoReader(self._get_path(file), square_pixels=True)
        processor = FrameProcessor(models.detector, models.embedder, self._settings)
        detections = self._job.detections.get(file.id)

        def record_frame(frame: Frame) -> None:
            self._observer.add_frame(frame, processor.targets, detections)
            if self._annotator:
                self._annotator.add_frame(processor.targets, processor.marks)
            if on_progress:
                on_progress(video)

        for finished in processor.process_frames(video, record_frame, errors.append):
            classification = self._add_track(finished, video.stored_size)
            if self._annotator and classification.has_usable_face:
                self._annotator.add_track(finished.track, classification)
        self._store_body_track(video.stored_size)
        warning = None
        if count := video.damaged_frame_count:
            warning = f"{count} of {count + video.decoded_frame_count} frames could not be decoded"
        return replace(
            file,
            status="failed" if errors else "processed",
            reason=format_cause(errors[0], video.path) if errors else warning,
            duration_s=round(video.duration_s, 3),
            frame_rate_hz=round(video.frame_rate_hz, 3),
        )

    def _process_burst(self) -> list[FileRecord]:
        tracker, files = BurstTracker(self._models), []
        for index, file in enumerate(self._job.record.files):
            if file.id in self._job.paths:
                try:
                    with attribute_errors_to(path := self._get_path(file)):
                        image, size = tracker.add_photo(path, index, file.offset_s)
                        detections = self._job.detections.get(file.id)
                        self._observer.add_photo(image, file.offset_s, size, detections)
                    files.append(replace(file, status="processed", reason=None))
                except (InputError, OSError) as error:
                    files.append(replace(file, status="failed", reason=format_cause(error, path)))
        for finished in tracker.finish_tracks():
            self._add_track(finished, finished.track.frame_size)
        self._store_body_track()
        return files

    def _add_track(self, finished: FinishedTrack, size: tuple[int, int]) -> TrackClassification:
        track, classifier = finished.track, self._classifier
        classification = classifier.classify_track(track, finished.concurrent_tracks)
        result = classifier.create_result(track, classification, self._source_info)
        self._store.add_result(track, result, size)
        self._observer.add_face_track(track, classification)
        return classification

    def _store_body_track(self, size: tuple[int, int] | None = None) -> None:
        if not self._store.has_face and (track := self._observer.create_track(self._source_info)):
            self._store.add_track(track, size or track.record.frame_size)

    def _write_annotated_video(self, input_path: Path) -> str | None:
        """Return an error message, if any: the tracks are stored all the same."""
        if self._annotator and (output_path := self._config.get_annotation_path(self._job)):
            try:
                with (
                    attribute_errors_to(output_path),
                    closing(VideoReader(input_path, square_pixels=True)) as video,
                ):
                    self._annotator.write_video(video, output_path, "annotated clip")
            except InputError as error:
                return str(error)
        return None


def store_failure(card: Card, job: SourceJob, cause: str) -> SourceResult:
    failed = [replace(f, status="failed", reason=cause, is_blank=False) for f in job.present_files]
    _write_source_record(card, job, job.record, failed)
    return SourceResult(failed)


def _write_source_record(
    card: Card, job: SourceJob, record: SourceRecord, files: list[FileRecord]
) -> None:
    updates = {file.id: file for file in files}
    all_files = tuple(updates.get(file.id, file) for file in record.files)
    failure = next((file.reason for file in all_files if file.status == "failed"), None)
    duration_s = all_files[-1].offset_s + all_files[-1].duration_s
    record = replace(record, failure=failure, duration_s=duration_s, files=all_files)
    # An earlier, complete result outlives a failed repetition, as when a card is unplugged.
    if failure and job.record.recipe and not job.record.failure:
        record = job.record
    card.write_source_record(job.source_id, record)
