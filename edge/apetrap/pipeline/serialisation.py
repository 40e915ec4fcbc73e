"""Conversion between track snapshots and stored tracks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from apetrap import __version__
from apetrap.boxes import Box
from apetrap.faces.face import Crop
from apetrap.faces.pose import estimate_head_rotation
from apetrap.faces.sample import FaceSample
from apetrap.faces.track import TrackSnapshot
from apetrap.identity.decision import EMPTY_IDENTIFICATION, Identification
from apetrap.identity.embedder import Embedder
from apetrap.imaging import decode_jpeg, encode_jpeg, encode_jpeg_within
from apetrap.storage.record import CropRecord, PixelBox, StoredTrack, Timestamp, TrackRecord
from apetrap.tracking.trajectory import Trajectory, Waypoint

# These limits keep a stored track, including its record and embeddings, under 100 KB.
_MAX_CROP_BYTES = 5_600
_MAX_CONTEXT_BYTES = 16_000


class SourceInfo(NamedTuple):
    source: str
    source_id: str
    start_timestamp: Timestamp | None = None
    """Camera only: the time of the first frame."""
    run_number: int | None = None
    """Camera only: orders records across restarts of the daemon."""


def serialise_track(
    track: TrackSnapshot,
    samples: Sequence[FaceSample],
    source_info: SourceInfo,
    identification: Identification = EMPTY_IDENTIFICATION,
    individual: str | None = None,
    embedder: Embedder | None = None,
    bundle_id: str | None = None,
    is_tentative: bool = False,
) -> StoredTrack:
    """Without `embedder`, run no model and keep JPEG quality high, for later classification."""
    source, source_id, start_timestamp, run_number = source_info
    embedded = [sample for sample in samples if embedder and sample.embedding is not None]
    samples = [*embedded, *(sample for sample in samples if sample not in embedded)]
    record = TrackRecord(
        id=f"{source_id}-{track.key}",
        source=source,
        source_id=source_id,
        start_s=round(track.start_s, 3),
        end_s=round(track.end_s, 3),
        frames=track.detection_count,
        individual=individual,
        confidence=round(identification.confidence, 4),
        candidates=identification.candidates,
        enrolled_probability=round(identification.enrolled_probability, 4) if bundle_id else None,
        tentative=is_tentative,
        frame_size=track.frame_size,
        trajectory=_serialise_trajectory(track.trajectory),
        body=_serialise_trajectory(track.body_trajectory),
        crops=[
            CropRecord(
                round(sample.time_s, 3),
                sample.box.round_to_pixels(),
                sample.crop.rounded_landmarks,
                round(sample.quality, 3),
                estimate_head_rotation(sample.crop.pixels).round(3).tolist() if embedder else None,
            )
            for sample in samples
        ],
        bundle_id=bundle_id,
        embedder_id=embedder.id if embedder else "",
        release=__version__,
        continues=track.previous_key and f"{source_id}-{track.previous_key}",
        run=run_number,
        context_box=track.context_box and track.context_box.round_to_pixels(),
        party_size=track.party_size,
        started=start_timestamp.add_seconds(track.start_s) if start_timestamp else None,
    )
    if embedder is None:
        jpegs = [encode_jpeg(sample.crop.pixels, 95) for sample in samples]
        return StoredTrack(record, jpegs, encode_jpeg(track.context_image, 80), np.zeros((0, 0)))
    jpegs = [encode_jpeg_within(sample.crop.pixels, _MAX_CROP_BYTES) for sample in samples]
    context_jpeg = encode_jpeg_within(track.context_image, _MAX_CONTEXT_BYTES)
    return StoredTrack(record, jpegs, context_jpeg, embedder.embed(embedded))


def deserialise_track(stored: StoredTrack) -> tuple[TrackSnapshot, SourceInfo]:
    record, prefix = stored.record, f"{stored.record.source_id}-"
    snapshot = TrackSnapshot(
        key=record.id.removeprefix(prefix),
        detection_count=record.frames,
        is_confirmed=True,
        samples=list(map(_deserialise_sample, record.crops, stored.crop_jpegs)),
        context_image=decode_jpeg(stored.context_jpeg or stored.crop_jpegs[0]),
        trajectory=deserialise_trajectory(record.trajectory),
        body_trajectory=deserialise_trajectory(record.body),
        frame_size=record.frame_size,
        previous_key=record.continues and record.continues.removeprefix(prefix),
        context_box=record.context_box and Box(*record.context_box),
        party_size=record.party_size,
    )
    start_timestamp = record.started.add_seconds(-record.start_s) if record.started else None
    return snapshot, SourceInfo(record.source, record.source_id, start_timestamp, record.run)


def scale_record(record: TrackRecord, frame_size: tuple[int, int]) -> TrackRecord:
    """Express every box in a frame of `frame_size`, such as an anamorphic video's own pixels."""
    if frame_size == record.frame_size:
        return record
    scales = np.tile(np.divide(frame_size, record.frame_size), 2)

    def scale_box(box: PixelBox) -> PixelBox:
        return Box(*(scales * box).tolist()).round_to_pixels()

    return replace(
        record,
        frame_size=frame_size,
        trajectory=[(time_s, scale_box(box)) for time_s, box in record.trajectory],
        body=[(time_s, scale_box(box)) for time_s, box in record.body],
        crops=[replace(crop, box=scale_box(crop.box)) for crop in record.crops],
        context_box=record.context_box and scale_box(record.context_box),
    )


def deserialise_trajectory(waypoints: Sequence[tuple[float, PixelBox]]) -> Trajectory:
    return Trajectory(Waypoint(time_s, Box(*box)) for time_s, box in waypoints)


def _serialise_trajectory(trajectory: Trajectory) -> list[tuple[float, PixelBox]]:
    return [(round(time_s, 3), box.round_to_pixels()) for time_s, box in trajectory.waypoints]


def _deserialise_sample(record: CropRecord, jpeg: bytes) -> FaceSample:
    box = Box(*record.box)
    landmarks = None if record.landmarks is None else np.array(record.landmarks)
    crop = Crop(decode_jpeg(jpeg), landmarks, box.size)
    return FaceSample(crop, record.quality, record.time_s, box)
