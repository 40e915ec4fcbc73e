"""Merge a source's tracks with those that earlier runs stored, so that each face is stored once."""

from collections.abc import Sequence

from msgspec.structs import replace

from apetrap.boxes import Box
from apetrap.errors import ignore_error
from apetrap.faces.track import TrackSnapshot
from apetrap.pipeline.batch.plan import SourceJob
from apetrap.pipeline.serialisation import scale_record
from apetrap.storage.card import Card
from apetrap.storage.record import DropRecord, FileRecord, StoredTrack, TrackRecord
from apetrap.tracking.trajectory import Trajectory

_MIN_DUPLICATE_IOU = 0.5


class TrackStore:
    def __init__(self, card: Card, job: SourceJob) -> None:
        self._card, self._job = card, job
        # Damaged tracks are omitted here, so they are stored again.
        self._earlier_records = list(card.read_track_records(ignore_error, job.source_id))
        self._records = {record.id: record for record in self._earlier_records}
        self._dropped_ape_times_s: set[float] = set()
        self.new_records: list[TrackRecord] = []
        self.drops: list[DropRecord] = []
        self.known_count = 0

    @property
    def track_ids(self) -> list[str]:
        return sorted(self._records)

    @property
    def has_face(self) -> bool:
        return any(record.subject == "face" for record in self._records.values())

    def add_result(
        self, track: TrackSnapshot, result: StoredTrack | DropRecord, source_size: tuple[int, int]
    ) -> None:
        track_id = f"{self._job.source_id}-{track.key}"
        duplicates = (
            old
            for old in self._earlier_records
            if old.subject == "face" and (old.id == track_id or _is_same_face(old, track))
        )
        if isinstance(result, StoredTrack):
            self.add_track(result, source_size, next(duplicates, None))
        elif next(duplicates, None):
            self.known_count += 1
        else:
            self.drops.append(result)
            if result.is_ape:
                self._dropped_ape_times_s.update(_list_times_s(track.trajectory))

    def add_track(
        self, track: StoredTrack, source_size: tuple[int, int], duplicate: TrackRecord | None = None
    ) -> None:
        record = scale_record(track.record, source_size)
        if old := duplicate or self._records.get(record.id):
            record = replace(record, id=old.id)
            is_completed = self._job.record.failure and record.end_s > old.end_s
            # A new bundle may name an unknown track, but an existing name is never overwritten.
            if not (record.supersedes(old) or (is_completed and record.label == old.label)):
                self.known_count += 1
                return
        self._card.store_track(replace(track, record=record))
        self._records[record.id] = record
        self.new_records.append(record)

    def add_findings(self, file: FileRecord) -> FileRecord:
        """Set `track_ids` and `is_blank`. A photo has only the tracks that include its time."""
        track_ids, has_dropped_ape = self.track_ids, bool(self._dropped_ape_times_s)
        if file.kind == "photo":
            has_dropped_ape = file.offset_s in self._dropped_ape_times_s
            track_ids = [
                key for key in track_ids if file.offset_s in dict(self._records[key].trajectory)
            ]
        is_blank = file.status == "processed" and not (track_ids or has_dropped_ape)
        return replace(file, track_ids=tuple(track_ids), is_blank=is_blank)


def _list_times_s(trajectory: Trajectory) -> Sequence[float]:
    return [time_s for time_s, _ in trajectory.waypoints]


def _is_same_face(old: TrackRecord, new: TrackSnapshot) -> bool:
    """Compare trajectories, because other settings may change a track's start and id."""
    old = scale_record(old, new.frame_size)
    pairs = ((Box(*box), new.trajectory.interpolate_box(time_s)) for time_s, box in old.trajectory)
    matches = [box.compute_iou(other) > _MIN_DUPLICATE_IOU for box, other in pairs if other]
    return sum(matches) > len(matches) / 2
