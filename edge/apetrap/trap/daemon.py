"""The capture loop, which runs no network. A frame passes through three threads:

capture (motion) -> FrameBuffer -> FaceWorker (face tracks) -> TrackQueue -> TrackWorker (card)
"""

import threading
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from apetrap.faces.detector import Detector
from apetrap.identity.bundle import Bundle
from apetrap.imaging import encode_jpeg, limit_image_size
from apetrap.pipeline.face_stage import FaceStage
from apetrap.pipeline.models import Models
from apetrap.pipeline.motion_stage import MotionStage
from apetrap.pipeline.serialisation import SourceInfo
from apetrap.pipeline.track_matcher import TrackMatcher
from apetrap.settings import Settings
from apetrap.sources.camera import ACTIVE_FRAME_RATE_HZ, IDLE_FRAME_RATE_HZ, Camera, CameraError
from apetrap.sources.frame import Frame
from apetrap.trap.board import Board
from apetrap.trap.face_worker import FaceWorker, LiveSource
from apetrap.trap.gpio import LOW_BATTERY, GpioInputs
from apetrap.trap.memory import configure_allocator, preload_models
from apetrap.trap.power import PowerManager
from apetrap.trap.status import IMAGE_FILE, IMAGE_REQUEST_FILE, DaemonStatus, write_runtime_file
from apetrap.trap.status_reporter import StatusReporter, notify_systemd
from apetrap.trap.threads import ErrorGuard, configure_threads, lower_thread_priority
from apetrap.trap.track_worker import TrackWorker

EXPOSURE_SETTLING_S = 2.0
_MAX_SEGMENT_S = 120.0
_MAX_CAMERA_FAILURES = 3
_CAMERA_RETRY_DELAY_S = 3.0
_CAMERA_RECOVERY_S = 10.0
_POLL_INTERVAL_S = 1.0
_THROTTLED_FRAME_RATE_HZ = 2.5
_STOP_TIMEOUT_S = 25.0  # For each worker. apetrap.service allows 90 s in all.
_MAX_LOAD_DELAY_S = 2.0


class Daemon:
    def __init__(
        self, card_directory: Path, settings: Settings, board: Board, gpio: GpioInputs
    ) -> None:
        self._settings, self._board, self._detector = settings, board, Detector()
        self._track_worker = TrackWorker(card_directory, settings)
        self._face_worker = FaceWorker(self._track_worker.queue)
        now = board.get_timestamp()
        status = DaemonStatus(settings.name, str(card_directory.absolute()), now, now)
        self.reporter = StatusReporter(board, self._face_worker, self._track_worker, status)
        self._power = PowerManager(settings.power, board, gpio, self.reporter, self.request_stop)
        self._executor = ThreadPoolExecutor(1, initializer=lower_thread_priority)
        self._may_load_models = threading.Event()
        self._guard = ErrorGuard("motion detection")
        self._image_request_path = board.runtime_directory / IMAGE_REQUEST_FILE
        self._stop_reason: str | None = None
        self._camera_failure_count = 0

    def request_stop(self, reason: str) -> None:
        """Safe to call from a signal handler."""
        self._stop_reason = self._stop_reason or reason

    def run_until_stopped(self, load_bundle: Callable[[], Bundle | None]) -> None:
        """Raise CameraError if reopening the camera keeps failing, so that systemd restarts."""
        configure_allocator()
        configure_threads()
        self._models = self._executor.submit(self._load_models, load_bundle)
        self._track_worker.start_worker(self._models)
        self._face_worker.start_worker(self._models)
        notify_systemd("READY=1")
        try:
            while not self._stop_reason:
                now = self.reporter.get_timestamp()
                self._power.poll_shutdown_pins()
                self._require_workers()
                if self._power.should_capture(now) or self._image_request_path.exists():
                    self._run_camera()
                else:
                    has_frames = not self._face_worker.buffer.is_idle
                    self._power.sleep_or_halt(now, has_frames or self._track_worker.queue.size > 0)
        finally:
            notify_systemd("STOPPING=1")
            self._may_load_models.set()
            timeout_s = 0 if self._stop_reason == LOW_BATTERY else _STOP_TIMEOUT_S
            self._face_worker.stop_worker(timeout_s)
            self._track_worker.stop_worker(timeout_s)
            note = self._stop_reason or self.reporter.status.faults.get("camera", "an error")
            self.reporter.report_state("stopped", note)
        self._power.publish_halt_request()

    def _load_models(self, load_bundle: Callable[[], Bundle | None]) -> Models:
        self._may_load_models.wait(_MAX_LOAD_DELAY_S)  # The first frame has priority.
        models = Models.from_bundle(load_bundle())._replace(detector=self._detector)
        preload_models(models)
        return models

    def _require_workers(self) -> None:
        if not (self._face_worker.is_alive and self._track_worker.is_alive):
            raise RuntimeError("a worker thread has failed; its traceback is in the log")

    def _run_camera(self) -> None:
        opened_s = self._board.get_monotonic_s()
        try:
            with closing(Camera(self._settings.camera)) as camera:
                self._capture_source(camera, opened_s)
        except CameraError as error:
            self._camera_failure_count += 1
            self.reporter.set_fault("camera", str(error))
            self.reporter.report_state("camera_fault", str(error))
            if self._camera_failure_count >= _MAX_CAMERA_FAILURES:
                raise
            self._board.sleep(_CAMERA_RETRY_DELAY_S)

    def _capture_source(self, camera: Camera, opened_s: float) -> None:
        """Capture until the camera should be closed. This interval is one source on the card."""
        motion_stage = MotionStage(self._settings, self._board.get_monotonic_s)
        matcher = TrackMatcher(lambda: self._models.result().embedder, self._executor)
        face_stage = FaceStage(self._detector, matcher, self._settings.faces, _MAX_SEGMENT_S)
        source = LiveSource(face_stage, SourceInfo(self._settings.name, uuid.uuid4().hex[:16]))
        next_poll_s = 0.0
        try:
            with closing(camera.capture_frames()) as frames:
                for frame in frames:
                    if not frame.index:
                        self.reporter.status.camera_start_s = camera.start_monotonic_s - opened_s
                        self._update_timestamp(source, camera)
                    if motion_stage.is_frame_due(frame.time_s, source.may_have_unstable_face):
                        self._process_frame(frame, motion_stage, source)
                    self._may_load_models.set()
                    is_active = motion_stage.has_fast_target or source.may_have_unstable_face
                    self.reporter.status.frame_count += 1
                    has_clock_jumped = self.reporter.report_state("watching")
                    if has_clock_jumped or frame.time_s >= next_poll_s:
                        next_poll_s = frame.time_s + _POLL_INTERVAL_S
                        self._update_timestamp(source, camera)
                        if not self._poll_inputs(
                            frame, is_active or face_stage.state.has_active_tracks
                        ):
                            return
                    if self._stop_reason:
                        return
                    camera.set_frame_rate(self._select_frame_rate_hz(source, is_active))
        finally:
            self._face_worker.close_source(source)

    def _process_frame(self, frame: Frame, motion_stage: MotionStage, source: LiveSource) -> None:
        status = self.reporter.status
        if frame.index:
            gap_s = round(frame.time_s - motion_stage.analysed_s, 3)
            status.max_capture_gap_s = max(status.max_capture_gap_s, gap_s)
        with self._guard:
            self._face_worker.submit_frame(source, frame, motion_stage.analyse_frame(frame))
        self.reporter.set_fault("motion detection", self._guard.fault)

    def _poll_inputs(self, frame: Frame, is_occupied: bool) -> bool:
        """Serve `doctor`'s image request and read the sensors. Return False to close the camera."""
        self._require_workers()
        if frame.time_s > _CAMERA_RECOVERY_S:
            self._camera_failure_count = 0
            self.reporter.set_fault("camera", None)
        if self._image_request_path.exists():
            if frame.time_s < EXPOSURE_SETTLING_S:
                return True
            image = limit_image_size(frame.image, 1280)
            write_runtime_file(self._board, IMAGE_FILE, encode_jpeg(image, 85))
            self._image_request_path.unlink(missing_ok=True)
        self._power.poll_shutdown_pins()
        self._power.update_throttling()
        if is_occupied:
            return True  # a PIR does not detect a stationary ape
        return self._power.should_capture(self.reporter.get_timestamp())

    def _select_frame_rate_hz(self, source: LiveSource, is_active: bool) -> float:
        if self._power.is_throttled and not source.face_stage.state.has_active_tracks:
            return _THROTTLED_FRAME_RATE_HZ
        return ACTIVE_FRAME_RATE_HZ if is_active else IDLE_FRAME_RATE_HZ

    def _update_timestamp(self, source: LiveSource, camera: Camera) -> None:
        now, source.start_monotonic_s = self.reporter.get_timestamp(), camera.start_monotonic_s
        start = now.add_seconds(source.start_monotonic_s - now.monotonic_s)
        run_number = self.reporter.run_number
        source.info = source.info._replace(start_timestamp=start, run_number=run_number)
