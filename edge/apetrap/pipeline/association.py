"""Combine face tracks with body targets: each face's body, and the party size."""

from collections import deque
from collections.abc import Sequence

from apetrap.boxes import Box
from apetrap.faces.track import FaceTrack
from apetrap.tracking.target import Target
from apetrap.tracking.trajectory import Trajectory, Waypoint

_TRACKLET_TIMEOUT_S = 4.0
_PARTY_WINDOW_S = 0.8


class BodyAssociator:
    """Keeps one trajectory per tracklet, so that none crosses an unresolved merge."""

    def __init__(self) -> None:
        self._trajectories: dict[tuple[int, int], Trajectory] = {}
        self._last_seen_s: dict[tuple[int, int], float] = {}

    def assign_bodies(
        self, time_s: float, targets: Sequence[Target], tracks: Sequence[FaceTrack]
    ) -> None:
        """Set `body_trajectory` on each track that is the only face within a target."""
        self._last_seen_s = {
            key: seen_s
            for key, seen_s in self._last_seen_s.items()
            if time_s - seen_s < _TRACKLET_TIMEOUT_S
        } | {target.tracklet_key: time_s for target in targets}
        self._trajectories = {
            key: self._trajectories.get(key) or Trajectory() for key in self._last_seen_s
        }
        detected = [track for track in tracks if track.end_s == time_s]
        for target in targets:
            if target.group:
                continue
            trajectory, gate = self._trajectories[target.tracklet_key], target.box.scale_size(1.2)
            trajectory.add_waypoint(Waypoint(time_s, target.box))
            matches = [track for track in detected if gate.contains_point(*track.last_box.centre)]
            if len(matches) > 1:  # ambiguous, as for a mother carrying an infant
                trajectory.waypoints.clear()
            elif (
                matches
                and target.box.area > matches[0].last_box.area
                and not self.is_visible(matches[0].body_trajectory)
            ):
                matches[0].body_trajectory = trajectory

    def is_visible(self, trajectory: Trajectory | None) -> bool:
        return trajectory in self._trajectories.values()


class PartySizeEstimator:
    """A lower bound: adjacent targets count once, and a count must persist for 0.8 s."""

    def __init__(self) -> None:
        self._counts: deque[tuple[float, int]] = deque([(0.0, 0)])

    def estimate_size(self, time_s: float, targets: Sequence[Target], faces: Sequence[Box]) -> int:
        bodies: list[Box] = []
        for target in sorted(targets, key=lambda target: -target.box.area):
            box = target.box
            if target.has_travelled and not any(map(box.scale_size(1.3).compute_overlap, bodies)):
                bodies.append(box)
        # Enlarge each face box: the target may cover only the moving part of that face's body.
        faceless_count = sum(
            not any(body.compute_overlap(face.scale_size(3)) for face in faces) for body in bodies
        )
        self._counts.append((time_s, len(faces) + faceless_count))
        while self._counts[1][0] <= time_s - _PARTY_WINDOW_S:
            self._counts.popleft()
        return max(min(count for _, count in self._counts), len(faces))
