"""Find the body of a probable ape in a clip or burst that has no usable face."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from apetrap import __version__
from apetrap.arrays import Image
from apetrap.boxes import Box
from apetrap.faces.detector import Verifier, crop_body, get_body_region
from apetrap.faces.track import TrackSnapshot
from apetrap.imaging import encode_jpeg_within, limit_image_size
from apetrap.pipeline.association import PartySizeEstimator
from apetrap.pipeline.serialisation import SourceInfo
from apetrap.pipeline.track_classifier import TrackClassification
from apetrap.sources.detections import FileDetections
from apetrap.sources.frame import Frame
from apetrap.storage.record import CropRecord, StoredTrack, Subject, TrackRecord
from apetrap.tracking.dark_regions import create_brightness_map, find_dark_regions
from apetrap.tracking.target import Target

MIN_BODY_PX = 16
_MAX_SAMPLES = 6  # Bounds the verifier's calls per source.
_INITIAL_INTERVAL_S = 0.3
_SCORED_SAMPLE_COUNT = 2
_SINGLE_PHOTO_MIN_LOG_ODDS = 2.0  # Without motion, a stump may pass in every photo of a card.
_CROP_SIDE_PX, _CONTEXT_SIDE_PX, _MAX_JPEG_BYTES = 320, 400, 16_000


@dataclass(frozen=True)
class _BodySample:
    time_s: float
    box: Box  # In source pixels.
    frame_size: tuple[int, int]
    pixels: Image
    context_image: Image


class BodyObserver:
    """Use one per source. It runs no network until `create_track`."""

    def __init__(self, verifier: Verifier) -> None:
        self._verifier, self._party_estimator = verifier, PartySizeEstimator()
        self._samples: list[_BodySample] = []
        self._ape_sample: _BodySample | None = None
        self._interval_s, self._sampled_s = _INITIAL_INTERVAL_S, -math.inf
        self._party_size, self._frame_index = 1, -1
        self._has_usable_face = self._has_person = False
        self._previous_photo: tuple[Image, Image, float] | None = None
        self._min_log_odds = 0.0

    def add_frame(
        self, frame: Frame, targets: Sequence[Target], detections: FileDetections | None = None
    ) -> None:
        previous_index, self._frame_index = self._frame_index, frame.index
        if detections:
            if any(previous_index < box.frame_index <= frame.index for box in detections.animals):
                size = int(frame.bounds.width), int(frame.bounds.height)
                self._add_detections(frame.image, frame.time_s, size, detections, previous_index)
            return
        moving = [target for target in targets if target.has_travelled]
        party_size = self._party_estimator.estimate_size(frame.time_s, moving, [])
        self._party_size = max(self._party_size, party_size)
        if moving and frame.time_s - self._sampled_s >= self._interval_s:
            box = max((target.box for target in moving), key=lambda box: box.area)
            if box.size >= MIN_BODY_PX:
                size = int(frame.bounds.width), int(frame.bounds.height)
                self._add_sample(_create_sample(frame.image, frame.time_s, box, size))

    def add_photo(
        self,
        image: Image,
        time_s: float,
        frame_size: tuple[int, int],
        detections: FileDetections | None = None,
    ) -> None:
        """`image` may be a reduced copy of the photo, whose size is `frame_size`."""
        if detections:
            self._frame_index = 0
            self._add_detections(image, time_s, frame_size, detections, -1)
            return
        brightness, previous = create_brightness_map(image), self._previous_photo
        self._previous_photo = image, brightness, time_s
        scale = frame_size[0] / brightness.shape[1]

        def sample_region(photo: tuple[Image, Image, float], reference: Image | None) -> None:
            for box in find_dark_regions(photo[1], reference)[:1]:
                box = box.scale_coordinates(scale)
                self._add_sample(_create_sample(photo[0], photo[2], box, frame_size))

        if previous is None:
            self._min_log_odds = _SINGLE_PHOTO_MIN_LOG_ODDS
            sample_region(self._previous_photo, None)
        elif previous[1].shape == brightness.shape:
            if self._min_log_odds:  # The second photo shows what moved in the first.
                self._min_log_odds, self._samples = 0.0, []
                sample_region(previous, brightness)
            sample_region(self._previous_photo, previous[1])

    def add_face_track(self, track: TrackSnapshot, classification: TrackClassification) -> None:
        self._has_usable_face |= classification.has_usable_face
        if classification.drop_reason == "poor_quality" and track.context_box:
            # A face that is too poor to identify still shows where to look for the body.
            box = track.context_box.scale_size(2)
            time_s = track.samples[0].time_s
            self._add_sample(_create_sample(track.context_image, time_s, box, track.frame_size))

    def create_track(self, source_info: SourceInfo) -> StoredTrack | None:
        if self._has_usable_face:
            return None
        if self._ape_sample:
            return self._serialise_samples([self._ape_sample], "ape", source_info)
        if self._has_person or not self._samples:
            return None
        scores = [self._verifier.compute_body_log_odds(sample.pixels) for sample in self._samples]
        ranked = sorted(zip(scores, self._samples, strict=True), key=lambda pair: -pair[0])
        if fmean(score for score, _ in ranked[:_SCORED_SAMPLE_COUNT]) <= self._min_log_odds:
            return None
        samples = [sample for score, sample in ranked if score > 0]
        return self._serialise_samples(samples, "movement", source_info)

    def _add_detections(
        self,
        image: Image,
        time_s: float,
        frame_size: tuple[int, int],
        detections: FileDetections,
        previous_index: int,
    ) -> None:
        self._has_person |= detections.has_person
        due = [a for a in detections.animals if previous_index < a.frame_index <= self._frame_index]
        if not due:
            return
        animal = max(due, key=lambda animal: (animal.is_ape, Box(*animal.box).area))
        count = sum(other.frame_index == animal.frame_index for other in due)
        self._party_size = max(self._party_size, count)
        box = Box(*np.multiply(animal.box, frame_size * 2).tolist())
        if animal.is_ape:
            if self._ape_sample is None or box.area > self._ape_sample.box.area:
                self._ape_sample = _create_sample(image, time_s, box, frame_size)
        elif time_s - self._sampled_s >= self._interval_s:
            self._add_sample(_create_sample(image, time_s, box, frame_size))

    def _add_sample(self, sample: _BodySample) -> None:
        """Halve the sampling rate when full, so that the samples span the source evenly."""
        self._sampled_s = sample.time_s
        self._samples.append(sample)
        if len(self._samples) > _MAX_SAMPLES:
            self._samples, self._interval_s = self._samples[::2], 2 * self._interval_s

    def _serialise_samples(
        self, samples: Sequence[_BodySample], subject: Subject, source_info: SourceInfo
    ) -> StoredTrack:
        """Store the images of the first sample."""
        best = samples[0]
        region = get_body_region(best.box).get_intersection(Box(0, 0, *best.frame_size))
        boxes = {round(sample.time_s, 3): sample.box.round_to_pixels() for sample in samples}
        record = TrackRecord(
            id=f"{source_info.source_id}-body",
            source=source_info.source,
            source_id=source_info.source_id,
            start_s=min(boxes),
            end_s=max(boxes),
            frames=len(boxes),
            individual=None,
            confidence=0.0,
            candidates=[],
            frame_size=best.frame_size,
            trajectory=sorted(boxes.items()),
            body=sorted(boxes.items()),
            crops=[CropRecord(round(best.time_s, 3), region.round_to_pixels(), None, 0.0)],
            bundle_id=None,
            embedder_id="",
            release=__version__,
            context_box=best.box.round_to_pixels(),
            party_size=self._party_size,
            subject=subject,
        )
        images = best.pixels, best.context_image
        crop_jpeg, context_jpeg = (encode_jpeg_within(image, _MAX_JPEG_BYTES) for image in images)
        return StoredTrack(record, [crop_jpeg], context_jpeg, np.zeros((0, 0)))


def _create_sample(
    image: Image, time_s: float, box: Box, frame_size: tuple[int, int]
) -> _BodySample:
    box = box.get_intersection(Box(0, 0, *frame_size))
    crop = crop_body(image, box.scale_coordinates(image.shape[1] / frame_size[0]))
    pixels = limit_image_size(crop, _CROP_SIDE_PX)
    return _BodySample(time_s, box, frame_size, pixels, limit_image_size(image, _CONTEXT_SIDE_PX))
