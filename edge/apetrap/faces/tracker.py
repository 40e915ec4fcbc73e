"""Tracking by detection: associate each frame's faces with the existing tracks."""

import math
from collections.abc import Callable, Iterator, Sequence

from apetrap.faces.face import Face
from apetrap.faces.track import FaceTrack
from apetrap.settings import FaceSettings
from apetrap.sources.frame import Frame

_MISS_TIMEOUT_S = 0.55
_MIN_MISSES = 2
_MAX_SIZE_RATIO = 1.5
# Low-confidence detections bridge blur and occlusion. Without limits, tracks drift onto the body.
_LOW_CONFIDENCE_SIZE_RATIO = 1.3
_LOW_CONFIDENCE_TIMEOUT_S = 1.0
_REJOIN_RADIUS = 3.0  # In face sizes.
_COMPARISON_DELAY_S = 5.0
_MAX_LOST_TRACKS = 30
# Verify again when the detection count grows by this factor, to end static false positives.
_REVERIFICATION_FACTOR = 3


class FaceTracker:
    """A track is active, then lost, then finished.

    A lost track resumes only if `is_same_individual(earlier, later, wait)` is true, since another
    ape may have moved to its position. That callback returns None while its result is pending.
    """

    def __init__(
        self,
        settings: FaceSettings,
        is_ape: Callable[[FaceTrack], bool],
        is_same_individual: Callable[[FaceTrack, FaceTrack, bool], bool | None],
        is_body_visible: Callable[[FaceTrack], bool],
    ) -> None:
        self._settings, self._is_ape = settings, is_ape
        self._is_same_individual, self._is_body_visible = is_same_individual, is_body_visible
        self.max_segment_s = math.inf  # Longer tracks are split, to limit the loss in a power cut.
        self._miss_counts: dict[FaceTrack, int] = {}  # Its keys are the active tracks.
        self._lost_tracks: list[FaceTrack] = []
        # The possible predecessors of each new track, nearest first.
        self._candidates: dict[FaceTrack, list[FaceTrack]] = {}

    @property
    def active_tracks(self) -> list[FaceTrack]:
        return list(self._miss_counts)

    @property
    def unfinished_tracks(self) -> list[FaceTrack]:
        return [*self._lost_tracks, *self._miss_counts]

    def update_tracks(self, frame: Frame, faces: Sequence[Face]) -> list[FaceTrack]:
        """Return the tracks that finish. Call `predict_state` on the active tracks first."""
        finished = list(self._assign_faces(frame, faces))
        finished += self._deactivate_tracks(self._find_timed_out_tracks(frame.time_s))
        # Comparison is delayed until a track has the good samples that are embedded anyway.
        due_tracks = [
            track
            for track in self._candidates
            if track not in self._miss_counts or frame.time_s - track.start_s > _COMPARISON_DELAY_S
        ]
        for track in due_tracks:
            self._rejoin_track(track, wait=False)
        return [*finished, *self._expire_lost_tracks(frame.time_s)]

    def interrupt_tracks(self) -> list[FaceTrack]:
        """Mark the confirmed active tracks as lost, and return the others, which finish."""
        return list(self._deactivate_tracks(self.active_tracks))

    def finish_tracks(self) -> list[FaceTrack]:
        for track in list(self._candidates):
            self._rejoin_track(track, wait=True)
        tracks = sorted(self.unfinished_tracks, key=lambda track: track.start_s)
        self._lost_tracks, self._miss_counts = [], {}
        return tracks

    def _assign_faces(self, frame: Frame, faces: Sequence[Face]) -> Iterator[FaceTrack]:
        """Extend or start a track for each face. Yield completed segments and rejected tracks."""
        matches = _match_faces(self.active_tracks, faces, frame.time_s)
        for active_track in self._miss_counts:
            self._miss_counts[active_track] += 1
        updated_tracks = []
        for index, face in enumerate(faces):
            track, is_confident = matches.get(index), not face.is_low_confidence
            if track and is_confident and frame.time_s - track.start_s >= self.max_segment_s:
                del self._miss_counts[track]
                yield track
                track = FaceTrack(face, frame, track.key)
            elif track:
                track.add_detection(face, frame)
            elif is_confident:
                track = FaceTrack(face, frame)
            else:
                continue
            self._miss_counts[track] = 0
            updated_tracks.append(track)
        for track in updated_tracks:
            if self._is_verification_due(track) and not self._verify_track(track):
                del self._miss_counts[track]
                self._candidates.pop(track, None)
                yield track

    def _find_timed_out_tracks(self, time_s: float) -> list[FaceTrack]:
        return [
            track
            for track, miss_count in self._miss_counts.items()
            if miss_count >= _MIN_MISSES
            and (track.detection_count == 1 or time_s - track.end_s > _MISS_TIMEOUT_S)
        ]

    def _deactivate_tracks(self, tracks: Sequence[FaceTrack]) -> Iterator[FaceTrack]:
        """Mark `tracks` as lost if they are confirmed, and yield the others."""
        for track in tracks:
            del self._miss_counts[track]
            if track.is_confirmed:
                self._lost_tracks.append(track)
            else:
                yield track

    def _expire_lost_tracks(self, time_s: float) -> Iterator[FaceTrack]:
        pending_tracks = set(self._candidates).union(*self._candidates.values())
        for track in list(self._lost_tracks):
            is_needed = track in pending_tracks or self._may_resume(track, time_s)
            if not is_needed or len(self._lost_tracks) > _MAX_LOST_TRACKS:
                self._lost_tracks.remove(track)
                yield track

    def _may_resume(self, track: FaceTrack, time_s: float) -> bool:
        return time_s - track.end_s <= self._settings.rejoin_within_s or self._is_body_visible(
            track
        )

    def _is_verification_due(self, track: FaceTrack) -> bool:
        if track.is_confirmed:
            return track.detection_count >= _REVERIFICATION_FACTOR * track.verified_detection_count
        return self._settings.is_long_enough(track.detection_count, track.end_s - track.start_s)

    def _verify_track(self, track: FaceTrack) -> bool:
        was_confirmed, track.is_confirmed = track.is_confirmed, self._is_ape(track)
        track.verified_detection_count = track.detection_count
        if track.is_confirmed and not was_confirmed:
            distances = {
                earlier: _compute_gap_distance(earlier, track)
                for earlier in self.unfinished_tracks
                if earlier.is_confirmed
                and earlier.end_s < track.start_s
                and self._may_resume(earlier, track.start_s)
            }
            if nearby := [earlier for earlier in distances if distances[earlier] < _REJOIN_RADIUS]:
                self._candidates[track] = sorted(nearby, key=distances.__getitem__)
        return track.is_confirmed

    def _rejoin_track(self, track: FaceTrack, wait: bool) -> None:
        candidates = self._candidates[track]
        while candidates:
            if (is_same := self._is_same_individual(candidates[0], track, wait)) is None:
                return
            earlier = candidates.pop(0)
            # Either track may have finished or been extended while the result was pending.
            is_unfinished = {track, earlier} <= {*self.unfinished_tracks}
            if is_same and is_unfinished and earlier.end_s < track.start_s:
                self._merge_tracks(earlier, track)
                break
        del self._candidates[track]

    def _merge_tracks(self, earlier: FaceTrack, later: FaceTrack) -> None:
        earlier.append_track(later)
        self._miss_counts.pop(earlier, None)
        self._lost_tracks = [track for track in self._lost_tracks if track not in (earlier, later)]
        if later in self._miss_counts:
            self._miss_counts[earlier] = self._miss_counts.pop(later)
        else:
            self._lost_tracks.append(earlier)
        for candidates in self._candidates.values():
            candidates[:] = [earlier if track is later else track for track in candidates]


def _compute_gap_distance(earlier: FaceTrack, later: FaceTrack) -> float:
    """Return the distance in face sizes, or 0 if both tracks belong to one body."""
    if later.body_trajectory and earlier.body_trajectory is later.body_trajectory:
        return 0.0
    size_px = max(earlier.last_box.size, later.first_box.size)
    return math.dist(earlier.last_box.centre, later.first_box.centre) / size_px


def _match_faces(
    tracks: Sequence[FaceTrack], faces: Sequence[Face], time_s: float
) -> dict[int, FaceTrack]:
    """Map face indices to tracks, greedily by ascending cost."""
    pairs = []
    for track_index, track in enumerate(tracks):
        box, elapsed_s = track.predicted_box, time_s - track.last_confident_s
        for face_index, face in enumerate(faces):
            if face.is_low_confidence and elapsed_s > _LOW_CONFIDENCE_TIMEOUT_S:
                continue
            distance = math.dist(face.box.centre, box.centre) / box.size
            log_ratio = abs(math.log(face.box.size / box.size))
            max_ratio = _LOW_CONFIDENCE_SIZE_RATIO if face.is_low_confidence else _MAX_SIZE_RATIO
            if distance < track.gating_radius and log_ratio < math.log(max_ratio):
                pairs.append((distance + log_ratio, face_index, track_index))
    matches: dict[int, FaceTrack] = {}
    for _, face_index, track_index in sorted(pairs):
        if face_index not in matches and tracks[track_index] not in matches.values():
            matches[face_index] = tracks[track_index]
    return matches
