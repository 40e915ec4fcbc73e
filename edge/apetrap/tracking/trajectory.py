"""A time series of boxes, in bounded memory."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from apetrap.boxes import Box

MAX_WAYPOINTS = 200
_MAX_INTERPOLATION_GAP_S = 0.7


class Waypoint(NamedTuple):
    time_s: float
    box: Box


class Trajectory:
    """Beyond MAX_WAYPOINTS, waypoints are decimated evenly, except the first and the last."""

    def __init__(self, waypoints: Iterable[Waypoint] = ()) -> None:
        self.waypoints: list[Waypoint] = []
        self._spacing_s = 0.0
        for waypoint in waypoints:
            self.add_waypoint(waypoint)

    def add_waypoint(self, waypoint: Waypoint) -> None:
        points = self.waypoints
        if len(points) > 1 and points[-1].time_s - points[-2].time_s < self._spacing_s:
            points.pop()
        points.append(waypoint)
        if len(points) > MAX_WAYPOINTS:
            points[:] = [*points[:-1:2], waypoint]
            self._spacing_s = (waypoint.time_s - points[0].time_s) / len(points)

    def overlaps_in_time(self, trajectory: "Trajectory") -> bool:
        return any(
            second.interpolate_box(time_s)
            for first, second in ((self, trajectory), (trajectory, self))
            for time_s, _ in first.waypoints
        )

    def copy(self) -> "Trajectory":
        clone = Trajectory()
        clone.waypoints, clone._spacing_s = list(self.waypoints), self._spacing_s
        return clone

    def interpolate_box(self, time_s: float) -> Box | None:
        """Return None if `time_s` is outside the trajectory or in a long gap."""
        points = self.waypoints
        if not points or not points[0].time_s <= time_s <= points[-1].time_s:
            return None
        index = bisect_right(points, time_s, key=lambda point: point.time_s) - 1
        start = points[index]
        if start.time_s == time_s:
            return start.box
        end = points[index + 1]
        gap_s = end.time_s - start.time_s
        if gap_s > _MAX_INTERPOLATION_GAP_S + 2 * self._spacing_s:
            return None
        fraction = (time_s - start.time_s) / gap_s
        return Box(*(a + fraction * (b - a) for a, b in zip(start.box, end.box, strict=True)))
