"""The state of one face track, in bounded memory."""

import math
from collections import deque
from dataclasses import dataclass

from apetrap.arrays import Image
from apetrap.boxes import Box
from apetrap.faces.face import Crop, Face
from apetrap.faces.quality import assess_quality
from apetrap.faces.sample import MAX_SAMPLES, FaceSample, select_best_samples
from apetrap.imaging import limit_image_size
from apetrap.sources.frame import Frame
from apetrap.tracking.kalman import KalmanFilter2D
from apetrap.tracking.trajectory import Trajectory, Waypoint

_CONTEXT_SIDE_PX = 400
_BOX_HISTORY_LENGTH = 5
# Relative to the face size, and thus independent of the distance from the camera.
_PROCESS_NOISE_PER_S = 2.0
_MEASUREMENT_NOISE = 0.06


@dataclass(frozen=True, eq=False)
class TrackSnapshot:
    """An immutable copy of a `FaceTrack`, which another thread can classify."""

    key: str  # First frame index and position: deterministic, and independent of the clock.
    detection_count: int
    is_confirmed: bool  # Long enough, and accepted by the verifier.
    samples: list[FaceSample]  # By descending quality.
    context_image: Image
    trajectory: Trajectory
    body_trajectory: Trajectory
    frame_size: tuple[int, int]
    previous_key: str | None = None  # Of the preceding segment of a long track.
    context_box: Box | None = None  # The face in `context_image`, in source pixels.
    party_size: int = 1  # Lower bound on the number of animals in view at once.

    @property
    def start_s(self) -> float:
        return self.trajectory.waypoints[0].time_s

    @property
    def end_s(self) -> float:
        return self.trajectory.waypoints[-1].time_s


class FaceTrack:
    def __init__(self, face: Face, frame: Frame, previous_key: str | None = None) -> None:
        self.start_s = self.end_s = self.last_confident_s = frame.time_s
        (x, y), size_px = face.box.centre, face.box.size
        self.key = f"{frame.index}-{max(x, 0):.0f}x{max(y, 0):.0f}"
        self.previous_key = previous_key
        self.first_box = self._median_box = self._context_box = face.box
        self.frame_size = frame.image.shape[1], frame.image.shape[0]
        self.detection_count = self.verified_detection_count = 0
        self.is_confirmed = False
        self.samples: list[FaceSample] = []
        self.context_image: Image = frame.image[:0, :0].copy()
        self.party_size = 1
        self.trajectory = Trajectory()
        self.body_trajectory: Trajectory | None = None
        self._boxes: deque[Box] = deque(maxlen=_BOX_HISTORY_LENGTH)
        self._context_quality = -1.0
        self._filter = KalmanFilter2D(x, y, frame.time_s, 0.1 * size_px, 2 * size_px)
        self.add_detection(face, frame)

    @property
    def last_box(self) -> Box:
        return self.trajectory.waypoints[-1].box

    @property
    def predicted_box(self) -> Box:
        return Box.from_centre(self._filter.x, self._filter.y, *self._median_box[2:])

    @property
    def gating_radius(self) -> float:
        """Maximum distance of a matching detection from `predicted_box`, in face sizes."""
        return min(0.4 + 1.5 * self._filter.position_std_px / self._median_box.size, 1.3)

    @property
    def is_steady(self) -> bool:
        """Whether it was detected in the last frame, and moves less than its size per second."""
        speed_px_s = math.hypot(self._filter.velocity_x_px_s, self._filter.velocity_y_px_s)
        return self._filter.time_s == self.end_s and speed_px_s < self._median_box.size

    def predict_state(self, time_s: float) -> None:
        if self._filter.time_s > self.end_s:
            self._filter.damp_velocity(0.6)
        self._filter.predict_state(time_s, _PROCESS_NOISE_PER_S * self._median_box.size)

    def add_detection(self, face: Face, frame: Frame) -> None:
        self._filter.correct_state(*face.box.centre, _MEASUREMENT_NOISE * face.box.size)
        self.end_s = frame.time_s
        visible_box = face.box.get_intersection(frame.bounds)
        self.trajectory.add_waypoint(Waypoint(frame.time_s, visible_box))
        if face.is_low_confidence:
            return
        self._boxes.append(face.box)
        # The median prevents one oversized box from growing the search window over the body.
        boxes = sorted(self._boxes, key=lambda box: box.size)
        self._median_box = boxes[(len(boxes) - 1) // 2]
        self.last_confident_s = frame.time_s
        self.detection_count += 1
        crop = Crop.from_box(frame.image, face.box, face.landmarks)
        # `face.score` is low for occluded, averted or badly localised faces.
        visible_fraction = visible_box.area / face.box.area
        quality = assess_quality(crop).overall * visible_fraction * face.score**0.5
        self._add_sample(FaceSample(crop, quality, frame.time_s, visible_box))
        if quality > 1.15 * self._context_quality:
            self.context_image = limit_image_size(frame.image, _CONTEXT_SIDE_PX)
            self._context_quality, self._context_box = quality, visible_box

    def append_track(self, later: "FaceTrack") -> None:
        self._filter, self._boxes, self.end_s = later._filter, later._boxes, later.end_s
        self._median_box, self.last_confident_s = later._median_box, later.last_confident_s
        self.detection_count += later.detection_count
        self.party_size = max(self.party_size, later.party_size)
        self.body_trajectory = later.body_trajectory or self.body_trajectory
        for waypoint in later.trajectory.waypoints:
            self.trajectory.add_waypoint(waypoint)
        for sample in later.samples:
            self._add_sample(sample)
        if later._context_quality > self._context_quality:
            self.context_image, self._context_box = later.context_image, later._context_box
            self._context_quality = later._context_quality

    def create_snapshot(self) -> TrackSnapshot:
        return TrackSnapshot(
            self.key,
            self.detection_count,
            self.is_confirmed,
            self.samples,
            self.context_image,
            self.trajectory.copy(),
            (self.body_trajectory or Trajectory()).copy(),
            self.frame_size,
            self.previous_key,
            self._context_box,
            self.party_size,
        )

    def _add_sample(self, new_sample: FaceSample) -> None:
        samples = [*self.samples, new_sample]
        if len(samples) > MAX_SAMPLES:
            # Adjacent frames have correlated errors, so evict one of those if possible.
            time_s, gap_s = new_sample.time_s, (self.end_s - self.start_s) / (3 * MAX_SAMPLES)
            nearby = [sample for sample in samples if abs(sample.time_s - time_s) <= gap_s]
            candidates = nearby if len(nearby) > 1 else samples
            samples.remove(min(candidates, key=lambda sample: sample.quality))
        self.samples = select_best_samples(samples)
