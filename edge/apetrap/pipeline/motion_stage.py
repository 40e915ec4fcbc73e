"""The motion stage of a frame. It runs no network, so a trap runs it on the capture thread."""

import math
from collections.abc import Callable
from typing import NamedTuple

from apetrap.faces.scheduler import ScanTimer
from apetrap.settings import Settings
from apetrap.sources.frame import Frame
from apetrap.tracking.supervisor import Mark, Supervisor, load_modules
from apetrap.tracking.target import Target
from apetrap.tracking.tracker import BodyTracker

# 10 Hz and 5 Hz, less 5% so that rounding in the timestamps does not skip a frame.
_ACTIVE_INTERVAL_S = 0.095
_IDLE_INTERVAL_S = 0.19


class Motion(NamedTuple):
    targets: list[Target]
    is_scan_due: bool  # Whether the whole frame is to be searched for faces.
    marks: list[Mark]


class MotionStage:
    def __init__(self, settings: Settings, clock: Callable[[], float] | None = None) -> None:
        """Pass `clock` only for a live source: it makes the results depend on the load."""
        self._body_tracker, self._scan_timer = BodyTracker(settings.motion), ScanTimer()
        self._supervisor = Supervisor(load_modules(settings.modules))
        self._clock = clock
        self.analysed_s = -math.inf
        self.has_fast_target = False

    def is_frame_due(self, time_s: float, has_unstable_face: bool) -> bool:
        is_active = self.has_fast_target or has_unstable_face
        # Load shedding multiplies the active interval only, so no interval exceeds 0.4 s.
        interval_s = _ACTIVE_INTERVAL_S * self._supervisor.level.frame_interval_factor
        return time_s >= self.analysed_s + max(interval_s, 0 if is_active else _IDLE_INTERVAL_S)

    def analyse_frame(self, frame: Frame) -> Motion:
        self.analysed_s, body_tracker, supervisor = (
            frame.time_s,
            self._body_tracker,
            self._supervisor,
        )
        start_s = self._clock() if self._clock else 0.0
        targets = body_tracker.update_targets(frame, supervisor.level.stride_factor)
        marks = supervisor.run_modules(frame, targets)
        if self._clock:
            supervisor.adapt_level(frame.time_s, self._clock() - start_s)
        self.has_fast_target = body_tracker.has_fast_target
        is_scan_due = self._scan_timer.schedule_scan(frame.time_s, body_tracker.scene_changes)
        return Motion(targets, is_scan_due, marks)
