"""Keep `reserve_mb` free on a trap's card by evicting the least valuable data first."""

import heapq
import math
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from apetrap.errors import InputError
from apetrap.settings import CardSettings
from apetrap.storage.card import TRACK_SUFFIXES, Card
from apetrap.storage.record import StoredTrack, TrackRecord
from apetrap.storage.tracks import read_track, write_track

EVICTION_STAGES = (
    "nothing",
    "context pictures",
    "unknown tracks",
    "spare crops",
    "tentative tracks",
)
"""As `status` prints them. A named track's record and best crop are never evicted."""
_NO_CONTEXT, _NO_UNKNOWNS, _ONE_CROP, _FEWER_TENTATIVES = 1, 2, 3, 4


class DiskQuota:
    def __init__(
        self,
        card: Card,
        settings: CardSettings,
        on_progress: Callable[[], None] = lambda: None,
        on_delete: Callable[[TrackRecord], None] = lambda _: None,
    ) -> None:
        self._card, self._settings = card, settings
        self._on_progress, self._on_delete = on_progress, on_delete
        self._stage = 0
        self._evictions = self._evict_files()
        self._unknown_bytes: int | None = None
        self._tentative_heap: list[tuple[float, str]] = []
        """Enrolled probability and path. It is filled when the last stage begins."""

    @property
    def eviction_stage(self) -> str:
        return EVICTION_STAGES[self._stage]

    def store_track(self, track: StoredTrack) -> bool:
        """Return False if `track` has no name and was rejected for lack of space."""
        while self._is_below_reserve() and next(self._evictions, False):
            self._on_progress()
        record = track.record
        if record.status == "unknown":
            return self._store_unknown_track(track)
        if record.individual:
            self._delete_tentative_tracks(math.inf)
            self._card.store_track(self._strip_images(track))
            return True
        probability = record.enrolled_probability or 0.0
        self._delete_tentative_tracks(probability)
        if self._is_below_reserve():
            return False
        path = self._card.store_track(self._strip_images(track))
        if self._stage == _FEWER_TENTATIVES:
            heapq.heappush(self._tentative_heap, (probability, str(path)))
        return True

    def _store_unknown_track(self, track: StoredTrack) -> bool:
        if self._unknown_bytes is None:
            paths = self._card.find_track_files(suffix=TRACK_SUFFIXES["unknown"])
            self._unknown_bytes = sum(path.stat().st_size for path in paths)
        quota_bytes = self._settings.unknown_quota_mb * 1e6
        if self._stage >= _NO_UNKNOWNS or self._unknown_bytes >= quota_bytes:
            return False
        self._unknown_bytes += self._card.store_track(self._strip_images(track)).stat().st_size
        return True

    def _delete_tentative_tracks(self, below_probability: float) -> None:
        heap = self._tentative_heap
        while heap and heap[0][0] < below_probability and self._is_below_reserve():
            with suppress(InputError, OSError):
                self._delete_file(Path(heapq.heappop(heap)[1]))

    def _is_below_reserve(self) -> bool:
        return shutil.disk_usage(self._card.directory).free < self._settings.reserve_mb * 1e6

    def _evict_files(self) -> Iterator[bool]:
        """Yield after each file, so that eviction stops once the reserve is free."""
        for self._stage in (_NO_CONTEXT, _NO_UNKNOWNS, _ONE_CROP):
            delete = self._stage == _NO_UNKNOWNS
            suffix = TRACK_SUFFIXES["unknown"] if delete else ".zip"
            for path in self._card.find_track_files(suffix=suffix):
                with suppress(InputError, OSError):  # skip corrupt and unwritable files
                    self._delete_file(path) if delete else self._strip_file(path)
                yield True
        self._stage = _FEWER_TENTATIVES
        for path in self._card.find_track_files(suffix=TRACK_SUFFIXES["tentative"]):
            with suppress(InputError, OSError):
                probability = read_track(path).record.enrolled_probability or 0.0
                heapq.heappush(self._tentative_heap, (probability, str(path)))
            self._on_progress()

    def _delete_file(self, path: Path) -> None:
        record = read_track(path).record
        path.unlink()
        self._on_delete(record)

    def _strip_file(self, path: Path) -> None:
        track = read_track(path)
        stripped = self._strip_images(track)
        if (stripped.context_jpeg, stripped.crop_jpegs) != (track.context_jpeg, track.crop_jpegs):
            write_track(path, stripped)

    def _strip_images(self, track: StoredTrack) -> StoredTrack:
        return replace(
            track,
            context_jpeg=None if self._stage >= _NO_CONTEXT else track.context_jpeg,
            crop_jpegs=track.crop_jpegs[:1] if self._stage >= _ONE_CROP else track.crop_jpegs,
        )


def require_volume(path: Path, settings: CardSettings) -> None:
    """Writes below an unmounted mount point would fill the root file system."""
    if settings.volume is None:
        return
    volume = Path(settings.volume).resolve()
    if not path.resolve().is_relative_to(volume):
        raise InputError(f"{path}: is not on the data volume (card.volume = {volume})")
    if not volume.is_mount():
        raise InputError(f"{volume}: the data volume is not mounted, so nothing is written")
