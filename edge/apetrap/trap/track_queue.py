"""The bounded queue between face tracking and identification. Overflow spills to `pending/`."""

import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from apetrap.errors import InputError, format_error
from apetrap.faces.track import TrackSnapshot
from apetrap.pipeline.face_stage import FinishedTrack
from apetrap.pipeline.serialisation import SourceInfo, serialise_track
from apetrap.pipeline.track_classifier import create_drop, get_early_drop_reason
from apetrap.settings import Settings
from apetrap.storage.card import Card
from apetrap.storage.quota import require_volume
from apetrap.storage.record import DropRecord, Timestamp
from apetrap.storage.tracks import write_track

_SPILL_THRESHOLD = 8
_MAX_IN_MEMORY = 24  # reached only while the card is failing
_RETRY_INTERVAL_S = 5.0


class TrackQueue:
    """The worker removes an item only after storing it, so a card error causes a retry."""

    def __init__(
        self, card_directory: Path, settings: Settings, on_card_opened: Callable[[Card], None]
    ) -> None:
        self._card_directory, self._settings = card_directory, settings
        self._on_card_opened = on_card_opened
        self._card: Card | None = None
        self._condition, self._is_closed = threading.Condition(), False
        self._drops: deque[tuple[Timestamp, DropRecord]] = deque(maxlen=10_000)
        self.in_memory: deque[tuple[FinishedTrack, SourceInfo]] = deque()
        self.pending_paths: deque[Path] = deque()
        self.card_error: str | None = None

    @property
    def size(self) -> int:
        return len(self.in_memory) + len(self.pending_paths)

    def open_card(self) -> Card:
        """Return the card, or raise if it is unavailable. Opening it queues its pending tracks."""
        require_volume(self._card_directory, self._settings.card)
        with self._condition:
            if self._card is None or not self._card_directory.exists():
                self._card = Card.open_or_create(self._card_directory)
                self._on_card_opened(self._card)
                self.pending_paths = deque(self._card.list_pending_files())
                self._condition.notify_all()
            return self._card

    def submit_track(self, finished: FinishedTrack, source: SourceInfo) -> None:
        if reason := get_early_drop_reason(finished.track, self._settings.faces):
            self.record_drop(create_drop(finished.track, reason), source)
            return
        if len(self.in_memory) >= _SPILL_THRESHOLD and self._spill_to_card(finished.track, source):
            return
        if len(self.in_memory) >= _MAX_IN_MEMORY:
            self.record_drop(create_drop(finished.track, "card_failed"), source)
            return
        with self._condition:
            self.in_memory.append((finished, source))
            self._condition.notify_all()

    def wait_for_track(self) -> bool:
        """Block until the queue has a track. Return False once it is closed."""
        with self._condition:
            self._condition.wait_for(lambda: self.size or self._is_closed)
            return not self._is_closed

    def finish_attempt(self, card_error: str | None) -> None:
        """Publish the result of the worker's attempt, and delay its retry after an error."""
        with self._condition:
            self.card_error = card_error
            self._condition.notify_all()
            if card_error:
                self._condition.wait_for(lambda: self._is_closed, _RETRY_INTERVAL_S)

    def close(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for the queue to drain, then spill the remaining tracks."""
        with self._condition:
            self._condition.wait_for(lambda: not self.size or self.card_error, timeout_s)
            self._is_closed, remaining = True, list(self.in_memory)
            self._condition.notify_all()
        for (track, _), source in remaining:
            if not self._spill_to_card(track, source):
                self.record_drop(create_drop(track, "card_failed"), source)

    def record_drop(self, drop: DropRecord, source: SourceInfo) -> None:
        assert source.start_timestamp is not None
        self._drops.append((source.start_timestamp.add_seconds(drop.start_s), drop))

    def pop_drops(self) -> list[tuple[Timestamp, DropRecord]]:
        return [self._drops.popleft() for _ in range(len(self._drops))]

    def write_pending_file(self, track: TrackSnapshot, source: SourceInfo) -> Path:
        stored_track = serialise_track(track, track.samples, source)
        path = self.open_card().get_pending_path(stored_track.record.id)
        write_track(path, stored_track)
        return path

    def _spill_to_card(self, track: TrackSnapshot, source: SourceInfo) -> bool:
        try:
            path = self.write_pending_file(track, source)
        except (InputError, OSError) as error:
            self.card_error = format_error(error)
            return False
        with self._condition:
            self.pending_paths.append(path)
            self._condition.notify_all()
        return True
