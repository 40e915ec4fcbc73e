"""Classify and store queued tracks in a background thread, so that face tracking never waits."""

import logging
import threading
from concurrent.futures import Future
from pathlib import Path

from apetrap.errors import InputError, attribute_errors_to, format_error, ignore_error
from apetrap.faces.track import TrackSnapshot
from apetrap.pipeline.face_stage import FinishedTrack
from apetrap.pipeline.models import Models
from apetrap.pipeline.serialisation import SourceInfo, deserialise_track, deserialise_trajectory
from apetrap.pipeline.track_classifier import TrackClassifier, create_drop
from apetrap.settings import Settings
from apetrap.storage.card import Card
from apetrap.storage.quota import EVICTION_STAGES, DiskQuota
from apetrap.storage.record import DropRecord, TrackRecord
from apetrap.storage.tracks import read_track
from apetrap.trap.status import CORRUPT_SUFFIX
from apetrap.trap.threads import ErrorGuard, lower_thread_priority
from apetrap.trap.track_queue import TrackQueue

logger = logging.getLogger(__name__)

_MAX_CACHED_CLASSIFIERS = 8


class TrackWorker:
    def __init__(self, card_directory: Path, settings: Settings) -> None:
        self._settings = settings
        self._classifiers: dict[str, TrackClassifier] = {}
        self._record_cache: dict[str, list[TrackRecord]] = {}  # at most one source
        self._quota: DiskQuota | None = None
        self._thread = threading.Thread(target=self._drain_queue, name="track-worker", daemon=True)
        self.queue = TrackQueue(card_directory, settings, self._reset_quota)
        self.guard = ErrorGuard("identification", expected=(InputError, OSError))
        self.stored_count = self.progress_count = 0

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def eviction_stage(self) -> str:
        return self._quota.eviction_stage if self._quota else EVICTION_STAGES[0]

    def start_worker(self, models: Future[Models]) -> None:
        self._models = models
        self._thread.start()

    def stop_worker(self, timeout_s: float) -> None:
        """Process tracks for up to `timeout_s`, spill the rest, and wait for the current one."""
        self.queue.close(timeout_s)
        self._thread.join(timeout_s / 2)

    def _drain_queue(self) -> None:
        lower_thread_priority()
        if self._models.result().recogniser is None:
            self._settings = self._settings.with_keep_unknown()
        while self.queue.wait_for_track():
            card_error = None
            try:
                card = self.queue.open_card()
                if self.queue.in_memory:
                    self._process_queued_track()
                elif self.queue.pending_paths:
                    self._process_pending_track(card)
            except (InputError, OSError) as error:
                card_error = format_error(error)
            self._record_progress()
            self.queue.finish_attempt(card_error)

    def _process_queued_track(self) -> None:
        finished, source = self.queue.in_memory[0]
        if not self._try_track(finished, source):
            with self.guard:
                self.queue.write_pending_file(finished.track, source)
        self.queue.in_memory.popleft()

    def _process_pending_track(self, card: Card) -> None:
        path = self.queue.pending_paths[0]
        try:
            with attribute_errors_to(path):
                track, source = deserialise_track(read_track(path))
        except FileNotFoundError as error:
            logger.warning(f"Failed: {format_error(error)}")
        except InputError as error:
            logger.warning(f"Failed: {format_error(error)}")
            path.rename(path.with_suffix(CORRUPT_SUFFIX))
        else:
            # The previous run may have stored the track without deleting its pending file.
            is_stored = any(card.get_source_directory(source.source_id).glob(f"{path.stem}.*zip"))
            if not is_stored:
                self._restore_claims(card, track, source.source_id)
            if is_stored or self._try_track(FinishedTrack(track, []), source):
                path.unlink()
        self.queue.pending_paths.popleft()
        if not self.queue.pending_paths:
            self._record_cache = {}

    def _try_track(self, finished: FinishedTrack, source: SourceInfo) -> bool:
        """After False, the track belongs in `pending/`, for the next run or for `sync`."""
        with self.guard:
            self._process_track(finished, source)
            return True
        return False

    def _restore_claims(self, card: Card, track: TrackSnapshot, source_id: str) -> None:
        """Give the classifier the names of the stored tracks that overlap `track` in time."""
        if source_id not in self._record_cache:
            records = card.read_track_records(ignore_error, source_id)
            self._record_cache = {source_id: [record for record in records if record.individual]}
        for record in self._record_cache[source_id]:
            trajectory = deserialise_trajectory(record.trajectory)
            if record.individual and trajectory.overlaps_in_time(track.trajectory):
                classifier = self._get_classifier(source_id)
                classifier.record_claim(record.individual, record.id, trajectory)

    def _process_track(self, finished: FinishedTrack, source: SourceInfo) -> None:
        assert self._quota is not None
        classifier = self._get_classifier(source.source_id)
        classification = classifier.classify_track(*finished)
        result = classifier.create_result(finished.track, classification, source)
        if isinstance(result, DropRecord):
            self.queue.record_drop(result, source)
        elif self._quota.store_track(result):
            self.stored_count += 1
            if source.source_id in self._record_cache:
                self._record_cache[source.source_id].append(result.record)
            logger.info(f"Stored {result.record.id}: {result.record.label}")
        else:
            self.queue.record_drop(create_drop(finished.track, "card_full"), source)

    def _get_classifier(self, source_id: str) -> TrackClassifier:
        if source_id not in self._classifiers:
            self._classifiers[source_id] = TrackClassifier(self._models.result(), self._settings)
            if len(self._classifiers) > _MAX_CACHED_CLASSIFIERS:
                del self._classifiers[next(iter(self._classifiers))]
        return self._classifiers[source_id]

    def _reset_quota(self, card: Card) -> None:
        self._quota = DiskQuota(
            card, self._settings.card, self._record_progress, self._record_eviction
        )

    def _record_eviction(self, record: TrackRecord) -> None:
        if record.started:
            drop = DropRecord(record.start_s, record.end_s, record.frames, "card_full")
            self.queue.record_drop(
                drop, SourceInfo("", "", record.started.add_seconds(-record.start_s))
            )

    def _record_progress(self) -> None:
        self.progress_count += 1
