"""The face stage of a frame: detect, track, associate with bodies and estimate the party size."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from apetrap.boxes import Box
from apetrap.faces.detector import Detector
from apetrap.faces.scheduler import DetectionScheduler, get_search_region, is_moving
from apetrap.faces.track import FaceTrack, TrackSnapshot
from apetrap.faces.tracker import FaceTracker
from apetrap.pipeline.association import BodyAssociator, PartySizeEstimator
from apetrap.pipeline.motion_stage import Motion
from apetrap.pipeline.track_matcher import TrackMatcher
from apetrap.settings import FaceSettings
from apetrap.sources.frame import Frame
from apetrap.tracking.target import Target

_MIN_STABLE_DETECTIONS = 6
# Below the verifier's threshold of 0, so that a dim, stationary ape is not suppressed.
_FALSE_POSITIVE_LOG_ODDS = -1.0


class FinishedTrack(NamedTuple):
    track: TrackSnapshot
    concurrent_tracks: list[TrackSnapshot]
    """Confirmed tracks that overlap `track` in time and will be classified after it."""


class FaceStageState(NamedTuple):
    """An immutable summary after the frame at `time_s`, which another thread can read."""

    time_s: float = -math.inf
    has_active_tracks: bool = False
    isolated_face_boxes: Sequence[Box] = ()  # Of the active tracks that no moving body contains.
    has_unstable_track: bool = False  # A new or moving face needs the higher frame rate.
    has_unfinished_tracks: bool = False
    next_stationary_search_s: float = 0.0

    def is_search_possible(self, time_s: float, motion: Motion) -> bool:
        """Return False only if the next call of `update_tracks` will read no pixels."""
        if motion.is_scan_due or self.has_active_tracks:
            return True
        has_token = time_s >= self.next_stationary_search_s
        return any(has_token or is_moving(target) for target in motion.targets)


class FaceStage:
    def __init__(
        self,
        detector: Detector,
        matcher: TrackMatcher,
        settings: FaceSettings,
        max_segment_s: float = math.inf,
    ) -> None:
        self._associator, self._party_estimator = BodyAssociator(), PartySizeEstimator()
        self.scheduler = DetectionScheduler(detector.proposer)
        self.tracker = FaceTracker(
            settings,
            is_ape=lambda track: detector.verifier.verify_samples(track.samples),
            is_same_individual=matcher.match_tracks,
            is_body_visible=lambda track: self._associator.is_visible(track.body_trajectory),
        )
        self.tracker.max_segment_s = max_segment_s
        self.state = FaceStageState()

    def update_tracks(self, frame: Frame, motion: Motion) -> list[FinishedTrack]:
        tracker, (targets, is_scan_due, _) = self.tracker, motion
        if not (targets or is_scan_due or self.state.has_unfinished_tracks):
            return []
        faces = self.scheduler.detect_faces(frame, tracker.active_tracks, targets, is_scan_due)
        finished_tracks = tracker.update_tracks(frame, faces)
        self._cache_false_positives(frame, finished_tracks)
        self._associator.assign_bodies(frame.time_s, targets, tracker.active_tracks)
        self._update_party_sizes(frame.time_s, targets)
        self._publish_state(frame.time_s, targets)
        return self._create_snapshots(finished_tracks)

    def interrupt_tracks(self) -> list[FinishedTrack]:
        """Call after missing frames: a track then resumes only if its embeddings match."""
        self._associator = BodyAssociator()
        return self._create_snapshots(self.tracker.interrupt_tracks())

    def flush_tracks(self) -> list[FinishedTrack]:
        return self._create_snapshots(self.tracker.finish_tracks())

    def _publish_state(self, time_s: float, targets: Sequence[Target]) -> None:
        tracks = self.tracker.active_tracks
        regions = [get_search_region(target) for target in targets if is_moving(target)]
        self.state = FaceStageState(
            time_s,
            bool(tracks),
            [track.last_box for track in tracks if not track.last_box.overlaps_any(regions, 0.9)],
            any(
                not track.is_steady or track.detection_count < _MIN_STABLE_DETECTIONS
                for track in tracks
            ),
            bool(self.tracker.unfinished_tracks),
            self.scheduler.stationary_tokens.available_s,
        )

    def _cache_false_positives(self, frame: Frame, tracks: list[FaceTrack]) -> None:
        for track in tracks:
            log_odds = track.samples[0].ape_log_odds or 0
            if not track.is_confirmed and log_odds < _FALSE_POSITIVE_LOG_ODDS:
                self.scheduler.false_positives.add_box(frame.image, track.last_box)

    def _update_party_sizes(self, time_s: float, targets: Sequence[Target]) -> None:
        face_boxes = [
            track.last_box
            for track in self.tracker.active_tracks
            if track.is_confirmed and track.end_s == time_s
        ]
        party_size = self._party_estimator.estimate_size(time_s, targets, face_boxes)
        for track in self.tracker.unfinished_tracks:
            track.party_size = max(track.party_size, party_size)

    def _create_snapshots(self, tracks: list[FaceTrack]) -> list[FinishedTrack]:
        if not any(track.is_confirmed for track in tracks):
            return [FinishedTrack(track.create_snapshot(), []) for track in tracks]
        snapshots = [
            track.create_snapshot() for track in (*tracks, *self.tracker.unfinished_tracks)
        ]
        return [
            FinishedTrack(snapshot, _find_concurrent_tracks(snapshot, snapshots[index + 1 :]))
            for index, snapshot in enumerate(snapshots[: len(tracks)])
        ]


def _find_concurrent_tracks(
    track: TrackSnapshot, candidates: list[TrackSnapshot]
) -> list[TrackSnapshot]:
    return [
        candidate
        for candidate in candidates
        if candidate.is_confirmed and track.trajectory.overlaps_in_time(candidate.trajectory)
    ]
