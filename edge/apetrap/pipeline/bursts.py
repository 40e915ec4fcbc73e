"""Detect the faces in a burst of photos, and link them into tracks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from apetrap.arrays import Image
from apetrap.boxes import Box
from apetrap.faces.face import MAX_CROP_SIDE_PX, Crop, Face
from apetrap.faces.proposals import suppress_non_maxima
from apetrap.faces.sample import FaceSample, select_best_samples
from apetrap.faces.track import TrackSnapshot
from apetrap.imaging import limit_image_size, scale_image
from apetrap.pipeline.face_stage import FinishedTrack
from apetrap.pipeline.models import Models
from apetrap.pipeline.track_matcher import MATCH_SIMILARITY
from apetrap.sources.images import decode_image, open_image
from apetrap.tracking.trajectory import Trajectory, Waypoint

# The range of a searched image's longer side. A face must be about 2% of that to be found.
_MIN_SEARCH_SIDE_PX, _MAX_SEARCH_SIDE_PX = 960, 1280
_CONTEXT_SIDE_PX = 400
_CELL_PX = 8
_CHANGE_GREY_LEVELS = 8
_CHANGE_MARGIN_CELLS = 6
# A face that overlaps one in the previous photo, this soon after it, needs less similarity.
_CONTINUITY_IOU, _CONTINUITY_S, _CONTINUITY_SIMILARITY = 0.4, 2.0, 0.2


class ReducedPhoto(NamedTuple):
    image: Image
    size: tuple[int, int]
    """The upright width and height at full scale."""


@dataclass(eq=False)
class _BurstTrack:
    key: str
    samples: list[FaceSample] = field(default_factory=list)  # In time order.
    context: tuple[FaceSample, Image, tuple[int, int]] | None = None
    party_size: int = 1


class BurstTracker:
    """Photos are too far apart for a motion model, so faces link by embedding similarity."""

    def __init__(self, models: Models) -> None:
        self._detector, self._embedder = models.detector, models.embedder
        self._tracks: list[_BurstTrack] = []
        self._previous: tuple[Image, list[Face]] | None = None

    def add_photo(self, path: Path, index: int, time_s: float) -> ReducedPhoto:
        with open_image(path) as file:
            short_px, long_px = sorted(file.size)
            decoded = decode_image(file, _MIN_SEARCH_SIDE_PX / long_px)
        size = (long_px, short_px) if decoded.shape[1] > len(decoded) else (short_px, long_px)
        photo = ReducedPhoto(limit_image_size(decoded, _MAX_SEARCH_SIDE_PX), size)
        if faces := self._detect_faces(photo.image):
            samples = list(self._create_samples(path, photo, decoded, faces, time_s))
            for sample, track in zip(samples, self._match_samples(samples), strict=True):
                if track is None:
                    x, y = sample.box.centre
                    self._tracks.append(track := _BurstTrack(f"{index}-{x:.0f}x{y:.0f}"))
                track.samples.append(sample)
                track.party_size = max(track.party_size, len(samples))
                if track.context is None or sample.quality > track.context[0].quality:
                    track.context = sample, limit_image_size(photo.image, _CONTEXT_SIDE_PX), size
        return photo

    def finish_tracks(self) -> Iterator[FinishedTrack]:
        snapshots = list(map(_create_snapshot, self._tracks))
        for index, track in enumerate(snapshots):
            later, overlaps = snapshots[index + 1 :], track.trajectory.overlaps_in_time
            yield FinishedTrack(track, [other for other in later if overlaps(other.trajectory)])

    def _detect_faces(self, image: Image) -> list[Face]:
        cells = cv2.cvtColor(scale_image(image, 1 / _CELL_PX), cv2.COLOR_BGR2GRAY)
        regions = [Box.from_shape(image.shape)]
        if self._previous and self._previous[0].shape == cells.shape:
            changed_regions = _find_changed_regions(cells, *self._previous)
            if sum(region.area for region in changed_regions) < regions[0].area:
                regions = changed_regions
        faces = []
        for region in regions:
            rows, columns = region.get_slices(image.shape)
            origin = columns.start, rows.start
            faces += [
                Face(face.box.add_offset(*origin), face.score, face.landmarks + origin)
                for face in self._detector.detect_faces(image[rows, columns])
            ]
        self._previous = cells, suppress_non_maxima(faces)
        return self._previous[1]

    def _create_samples(
        self, path: Path, photo: ReducedPhoto, image: Image, faces: Sequence[Face], time_s: float
    ) -> Iterator[FaceSample]:
        """Decode again, at a larger scale, only if a face in `image` is smaller than a crop."""
        source_scale = photo.size[0] / photo.image.shape[1]
        min_scale = MAX_CROP_SIDE_PX / (source_scale * min(max(face.box[2:]) for face in faces))
        if image.shape[1] < photo.size[0] * min(min_scale, 1):
            with open_image(path) as file:
                image = decode_image(file, min_scale)
        scale = image.shape[1] / photo.image.shape[1]
        for reduced in faces:
            face = Face(
                reduced.box.scale_coordinates(scale), reduced.score, reduced.landmarks * scale
            )
            if scale > 1:
                face = self._detector.proposer.refine_proposal(image, face) or face
            sample = FaceSample.from_crop(Crop.from_box(image, face.box, face.landmarks))
            box = face.box.scale_coordinates(source_scale / scale)
            yield replace(sample, time_s=time_s, box=box.get_intersection(Box(0, 0, *photo.size)))

    def _match_samples(self, samples: Sequence[FaceSample]) -> list[_BurstTrack | None]:
        """Return each sample's track, if any. A track takes at most one face of a photo."""
        pairs = [
            (self._compute_margin(sample, track), index, track)
            for index, sample in enumerate(samples)
            for track in self._tracks
        ]
        matches: dict[int, _BurstTrack] = {}
        for margin, index, track in sorted(pairs, key=lambda pair: -pair[0]):
            if margin > 0 and index not in matches and track not in matches.values():
                matches[index] = track
        return [matches.get(index) for index in range(len(samples))]

    def _compute_margin(self, sample: FaceSample, track: _BurstTrack) -> float:
        last = track.samples[-1]
        is_continuous = (
            sample.time_s - last.time_s <= _CONTINUITY_S
            and sample.box.compute_iou(last.box) > _CONTINUITY_IOU
        )
        embeddings = self._embedder.embed([sample, *select_best_samples(track.samples)[:2]])
        similarity = float((embeddings[1:] @ embeddings[0]).mean())
        return similarity - (_CONTINUITY_SIMILARITY if is_continuous else MATCH_SIMILARITY)


def _find_changed_regions(cells: Image, previous_cells: Image, faces: Sequence[Face]) -> list[Box]:
    """Cover the previous photo's `faces`, and every part that differs from that photo."""
    gain = previous_cells.mean() / max(cells.mean(), 1)
    mask = (np.abs(cells * gain - previous_cells) > _CHANGE_GREY_LEVELS).astype(np.uint8)
    for face in faces:
        mask[face.box.scale_size(1.5).scale_coordinates(1 / _CELL_PX).get_slices(mask.shape)] = 1
    kernel = np.ones((2 * _CHANGE_MARGIN_CELLS + 1,) * 2, np.uint8)
    statistics = cv2.connectedComponentsWithStats(cv2.dilate(mask, kernel))[2]
    return [Box(*row[:4]).scale_coordinates(_CELL_PX) for row in statistics[1:].tolist()]


def _create_snapshot(track: _BurstTrack) -> TrackSnapshot:
    assert track.context
    context_sample, context_image, frame_size = track.context
    return TrackSnapshot(
        key=track.key,
        detection_count=len(track.samples),
        is_confirmed=True,
        samples=select_best_samples(track.samples),
        context_image=context_image,
        trajectory=Trajectory(Waypoint(sample.time_s, sample.box) for sample in track.samples),
        body_trajectory=Trajectory(),
        frame_size=frame_size,
        context_box=context_sample.box,
        party_size=track.party_size,
    )
