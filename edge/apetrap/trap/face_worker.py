"""Run the face stage on buffered frames in a background thread, so that capture never waits."""

import math
import threading
from collections.abc import Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import NamedTuple

from apetrap.boxes import Box
from apetrap.faces.scheduler import STATIONARY_AFTER_S, get_search_region, is_moving, merge_regions
from apetrap.pipeline.face_stage import FaceStage, FinishedTrack
from apetrap.pipeline.frame_buffer import BufferEntry, FrameBuffer
from apetrap.pipeline.models import Models
from apetrap.pipeline.motion_stage import Motion
from apetrap.pipeline.regions import compress_frame, copy_frame
from apetrap.pipeline.serialisation import SourceInfo
from apetrap.sources.frame import Frame
from apetrap.trap.threads import ErrorGuard, lower_thread_priority
from apetrap.trap.track_queue import TrackQueue

# Until a scan has run, a stationary face may be anywhere, so the next frames are kept whole.
_WHOLE_FRAME_DURATION_S = 2.0
_STATIC_INTERVAL_S = 0.38  # Between frames in which nothing has moved, while the worker is busy.
_FACE_REGION_SCALE = 3.5
_LARGE_BODY_PX = 640  # The face of such a body exceeds a crop's size even at half resolution.
# After a longer interval, a face at the predicted position may be another individual's.
_MAX_TRACKING_INTERVAL_S = 0.65
_STATIONARY_SCORE_FACTOR = 0.25
_FLUSH_TIMEOUT_S = 12.0


@dataclass
class LiveSource:
    """One interval in which the camera is open."""

    face_stage: FaceStage
    info: SourceInfo
    start_monotonic_s: float = 0.0
    last_scan_s: float = -math.inf
    last_buffered_s: float = 0.0
    has_unsearched_target: bool = (
        False  # One that moved recently, in a frame that is still waiting.
    )

    @property
    def may_have_unstable_face(self) -> bool:
        """Whether the higher frame rate is needed. A late worker cannot report a face in time."""
        return self.face_stage.state.has_unstable_track or self.has_unsearched_target


class _Job(NamedTuple):
    source: LiveSource
    frame_and_motion: tuple[Frame, Motion] | None  # None after the source's last frame.


class FaceWorker:
    def __init__(self, queue: TrackQueue) -> None:
        self._queue = queue
        self._source: LiveSource | None = None
        self._thread = threading.Thread(target=self._drain_buffer, name="face-worker", daemon=True)
        self.buffer = FrameBuffer[_Job]()
        self.guard = ErrorGuard("face tracking")
        self.progress_count = 0

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def start_worker(self, models: Future[Models]) -> None:
        self._models = models
        self._thread.start()

    def stop_worker(self, timeout_s: float) -> None:
        """Process frames for up to `timeout_s`, shed the rest, and queue the open tracks."""
        self.buffer.wait_until_idle(timeout_s)
        self.buffer.close()
        self._thread.join(_FLUSH_TIMEOUT_S)

    def submit_frame(self, source: LiveSource, frame: Frame, motion: Motion) -> None:
        """Buffer as much of `frame` as the face stage may need. Runs on the capture thread."""
        if motion.is_scan_due:
            source.last_scan_s = frame.time_s
        is_worker_busy = not self.buffer.is_idle
        source.has_unsearched_target = is_worker_busy and any(
            target.still_s < STATIONARY_AFTER_S for target in motion.targets
        )
        if is_worker_busy:
            if not (regions := _select_regions(source, frame, motion)):
                return
            copy, size_bytes = compress_frame(frame, regions)
        elif (state := source.face_stage.state).is_search_possible(frame.time_s, motion):
            copy, size_bytes = copy_frame(frame)
        elif motion.targets or state.has_unfinished_tracks:
            copy, size_bytes = compress_frame(frame, ())
        else:
            return
        source.last_buffered_s = frame.time_s
        # The size of a JPEG increases with both the area and the sharpness of its image.
        has_moving_target = any(map(is_moving, motion.targets))
        score = math.sqrt(size_bytes) * (1 if has_moving_target else _STATIONARY_SCORE_FACTOR)
        target_ids = frozenset(target.id for target in motion.targets)
        job, time_s = _Job(source, (copy, motion)), source.start_monotonic_s + frame.time_s
        self.buffer.put_entry(
            BufferEntry(job, time_s, size_bytes, score, target_ids, motion.is_scan_due)
        )

    def close_source(self, source: LiveSource) -> None:
        """Finish the source's open tracks after its buffered frames."""
        time_s = source.start_monotonic_s + source.last_buffered_s
        self.buffer.put_entry(BufferEntry(_Job(source, None), time_s))

    def _drain_buffer(self) -> None:
        lower_thread_priority()
        wait([self._models])  # A scan during loading would raise the peak memory by 25 MB.
        try:
            while job := self.buffer.take_item():
                self._switch_source(job.source if job.frame_and_motion else None)
                if job.frame_and_motion:
                    with self.guard:
                        self._process_frame(job.source, *job.frame_and_motion)
                self.progress_count += 1
                del job  # Frees the decoded frame while the worker waits.
        finally:
            self.buffer.close()
            self._switch_source(None)

    def _process_frame(self, source: LiveSource, frame: Frame, motion: Motion) -> None:
        stage = source.face_stage
        if frame.time_s - stage.state.time_s > _MAX_TRACKING_INTERVAL_S:
            self._submit_tracks(source, stage.interrupt_tracks())
        self._submit_tracks(source, stage.update_tracks(frame, motion))

    def _switch_source(self, source: LiveSource | None) -> None:
        previous, self._source = self._source, source
        if previous and previous is not source:
            with self.guard:
                self._submit_tracks(previous, previous.face_stage.flush_tracks())

    def _submit_tracks(self, source: LiveSource, tracks: Iterable[FinishedTrack]) -> None:
        for finished in tracks:
            self._queue.submit_track(finished, source.info)


def _select_regions(source: LiveSource, frame: Frame, motion: Motion) -> list[tuple[Box, float]]:
    """Return each region where a face may be and its scale, from an out-of-date state."""
    state, since_buffered_s = source.face_stage.state, frame.time_s - source.last_buffered_s
    is_due = source.has_unsearched_target or since_buffered_s >= _STATIC_INTERVAL_S
    if not (is_due or motion.is_scan_due):
        return []
    if state.time_s < source.last_scan_s > frame.time_s - _WHOLE_FRAME_DURATION_S:
        return [(frame.bounds, 1.0)]
    regions = [
        (get_search_region(target), 0.5 if min(target.box[2:]) > _LARGE_BODY_PX else 1.0)
        for target in motion.targets
    ]
    regions += [(box.scale_size(_FACE_REGION_SCALE), 1.0) for box in state.isolated_face_boxes]
    return merge_regions([(box.get_intersection(frame.bounds), scale) for box, scale in regions])
