"""Select where and how often to search video frames for faces, to limit energy use."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import cv2

from apetrap.arrays import Image
from apetrap.boxes import Box
from apetrap.faces.detector import MAX_SEARCH_PIXELS
from apetrap.faces.face import Face
from apetrap.faces.proposals import FaceProposer, suppress_non_maxima
from apetrap.faces.quality import MIN_FACE_PX
from apetrap.faces.track import FaceTrack
from apetrap.imaging import resize_image
from apetrap.sources.frame import Frame
from apetrap.tracking.target import SceneChanges, Target

# Full-frame scans find apes that are in view from the start, or that do not move.
_SECOND_SCAN_S = 1.5
_SCAN_INTERVAL_S = 30.0
_STATIC_SCAN_INTERVAL_S = 300.0  # Finite, because gradual lighting changes are not motion.
_MIN_TARGET_INTERVAL_S = 0.18
_MAX_TARGET_INTERVAL_S = 1.0
_BACKOFF_PER_MISS_S = 0.07
_LOW_RES_SEARCH_PIXELS = 320 * 320
_FULL_RES_INTERVAL_S = 1.0
_MAX_BODY_SIDE_PX = 320  # At this size, the face of a carried infant still exceeds 24 px.
# Token buckets limit searches after stationary or global change: mostly foliage and lighting.
_MAX_TOKENS = 6.0
_TOKEN_RATE_HZ = 0.2
STATIONARY_AFTER_S = 5.0


class TokenBucket:
    def __init__(self) -> None:
        self.available_s = -math.inf  # From this time, the bucket holds at least one token.

    def acquire_token(self, time_s: float) -> bool:
        if time_s < self.available_s:
            return False
        full_s = time_s - (_MAX_TOKENS - 1) / _TOKEN_RATE_HZ
        self.available_s = max(self.available_s, full_s) + 1 / _TOKEN_RATE_HZ
        return True


class ScanTimer:
    """Selects the frames that are searched whole."""

    def __init__(self) -> None:
        self._scanned_s, self._tokens = -math.inf, TokenBucket()

    def schedule_scan(self, time_s: float, changes: SceneChanges) -> bool:
        """Return whether the frame at `time_s` is to be scanned, and record the scan if so."""
        scanned_s, elapsed_s = self._scanned_s, time_s - self._scanned_s
        has_motion = changes.last_motion_s > scanned_s
        has_global_change = changes.last_global_change_s > scanned_s
        is_due = (
            elapsed_s >= (_SCAN_INTERVAL_S if has_motion else _STATIC_SCAN_INTERVAL_S)
            or scanned_s < _SECOND_SCAN_S <= time_s
            or (has_global_change and elapsed_s > 0.4 and self._tokens.acquire_token(time_s))
        )
        if is_due:
            self._scanned_s = time_s
        return is_due


class FalsePositiveCache:
    """Boxes that the verifier rejected. An entry matches only while its pixels are unchanged."""

    def __init__(self) -> None:
        self._entries: deque[tuple[Box, Image]] = deque(maxlen=64)

    def add_box(self, image: Image, box: Box) -> None:
        self._entries.append((box, _create_thumbnail(image, box)))

    def contains_box(self, image: Image, box: Box) -> bool:
        return any(
            box.compute_iou(cached_box) > 0.5
            and cv2.absdiff(thumbnail, _create_thumbnail(image, cached_box)).mean() < 8
            for cached_box, thumbnail in self._entries
        )


@dataclass
class _SearchState:
    created_s: float
    searched_s: float = -math.inf
    full_res_searched_s: float = -math.inf
    miss_count: int = 0  # Searches since any proposal overlapped the target.


class DetectionScheduler:
    def __init__(self, proposer: FaceProposer) -> None:
        self._proposer = proposer
        self._states: dict[int, _SearchState] = {}
        self.stationary_tokens = TokenBucket()
        self.false_positives = FalsePositiveCache()
        self.searched_frame_count = 0

    def detect_faces(
        self,
        frame: Frame,
        tracks: Sequence[FaceTrack],
        targets: Sequence[Target],
        is_scan_due: bool,
    ) -> list[Face]:
        """Advance `tracks` to the frame's time, then search around them and any due `targets`."""
        faces = []
        for track in tracks:
            track.predict_state(frame.time_s)
            window_scale = 1 + 1.5 * track.gating_radius
            faces += self._proposer.search_window(frame.image, track.predicted_box, window_scale)
        if is_scan_due:
            regions = [(frame.bounds, _compute_scale(frame.bounds, MAX_SEARCH_PIXELS))]
        else:
            due_targets = self._select_targets(frame.time_s, targets, faces)
            regions = merge_regions([self._plan_search(frame, target) for target in due_targets])
        for region, scale in regions:
            for proposal in self._proposer.search_region(frame.image, region, scale):
                box = proposal.box
                for target in targets:
                    if target.id in self._states and target.box.compute_overlap(box):
                        self._states[target.id].miss_count = 0
                if not (
                    proposal.is_low_confidence
                    or box.overlaps_any((face.box for face in faces), 0.5)
                    or self.false_positives.contains_box(frame.image, box)
                ):
                    face = self._proposer.refine_proposal(frame.image, proposal)
                    if face and not face.is_low_confidence:
                        faces.append(face)
        self.searched_frame_count += bool(tracks or regions)
        return [face for face in suppress_non_maxima(faces) if face.box.size >= MIN_FACE_PX]

    def _select_targets(
        self, time_s: float, targets: Sequence[Target], faces: Sequence[Face]
    ) -> list[Target]:
        previous_states, self._states = self._states, {}
        moving, stationary = list[Target](), list[Target]()
        for target in targets:
            state = self._states[target.id] = previous_states.get(target.id) or _SearchState(time_s)
            backoff_s = 0.03 * (time_s - state.created_s) + _BACKOFF_PER_MISS_S * state.miss_count
            interval_s = min(_MIN_TARGET_INTERVAL_S + backoff_s, _MAX_TARGET_INTERVAL_S)
            if target.box.overlaps_any((face.box for face in faces), 0.5):
                interval_s = _MAX_TARGET_INTERVAL_S
            elif not is_moving(target):
                interval_s = max(interval_s, _MAX_TARGET_INTERVAL_S / 2)
            if time_s - state.searched_s >= interval_s and min(target.box[2:]) >= 0.7 * MIN_FACE_PX:
                (moving if is_moving(target) else stationary).append(target)
        if stationary and self.stationary_tokens.acquire_token(time_s):
            return moving + stationary
        return moving

    def _plan_search(self, frame: Frame, target: Target) -> tuple[Box, float]:
        """Record a search of `target`, and return its region and scale."""
        state, box, max_pixels = self._states[target.id], target.box, _LOW_RES_SEARCH_PIXELS
        state.searched_s, state.miss_count = frame.time_s, state.miss_count + 1
        if frame.time_s - state.full_res_searched_s >= _FULL_RES_INTERVAL_S:
            state.full_res_searched_s, max_pixels = frame.time_s, MAX_SEARCH_PIXELS
        region = get_search_region(target).get_intersection(frame.bounds)
        return region, min(_compute_scale(region, max_pixels), _MAX_BODY_SIDE_PX / min(box[2:]))


def is_moving(target: Target) -> bool:
    return target.has_travelled and target.still_s < STATIONARY_AFTER_S


def get_search_region(target: Target) -> Box:
    """Add a margin, because the box may cover only the moving part of a body."""
    return target.box.add_margin(24 + 0.3 * target.box.size)


def _create_thumbnail(image: Image, box: Box) -> Image:
    return resize_image(image[box.get_slices(image.shape)], 12, 12)


def _compute_scale(region: Box, max_pixels: int) -> float:
    return min(math.sqrt(max_pixels / max(region.area, 1)), 1.0)


def merge_regions(regions: Sequence[tuple[Box, float]]) -> list[tuple[Box, float]]:
    """Replace two regions by their hull if that reduces the number of pixels to search."""
    merged: list[tuple[Box, float]] = []
    for region, scale in regions:
        for index, (box, box_scale) in enumerate(merged):
            hull, hull_scale = region.get_hull(box), max(scale, box_scale)
            if hull.area * hull_scale**2 <= region.area * scale**2 + box.area * box_scale**2:
                merged[index] = hull, hull_scale
                break
        else:
            merged.append((region, scale))
    return merged
