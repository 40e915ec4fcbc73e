"""Time each stage on this board, and estimate the shortest visit and the daily energy."""

import time
import timeit
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from apetrap.arrays import Image
from apetrap.faces.detector import Detector
from apetrap.faces.sample import FaceSample
from apetrap.faces.scheduler import get_search_region
from apetrap.identity.embedder import Embedder
from apetrap.imaging import resize_image
from apetrap.pipeline.motion_stage import MotionStage
from apetrap.pipeline.regions import compress_frame
from apetrap.settings import PowerSettings, Settings
from apetrap.sources.camera import ACTIVE_FRAME_RATE_HZ, IDLE_FRAME_RATE_HZ
from apetrap.sources.frame import Frame


class BoardPower(NamedTuple):
    name: str  # As in the device tree's model.
    idle_w: float  # Published; measurements differ by up to 50%.
    core_w: float  # Assumed, per busy core.


BOARD_POWERS = (
    BoardPower("Pi Zero 2", 0.6, 0.6),
    BoardPower("Pi 4", 1.6, 1.0),
    BoardPower("Pi 5", 2.8, 2.0),
)
_CAMERA_W = 1.25  # Raspberry Pi's figure of 250 mA.
_HALTED_W = 0.015  # Its 3 mA for a Pi 5; assumed for a Witty Pi too.
# The assumed day.
_VISIT_COUNT, _VISIT_DURATION_S, _EMBEDDINGS_PER_VISIT = 100, 10.0, 6
_SCAN_INTERVAL_S = 60.0
_PIR_DUTY_CYCLE = 0.1
_BOOT_DURATION_S = 30.0
_FRAMES_TO_CONFIRM_BODY = 3


class StageTimings(NamedTuple):
    """CPU time on one core."""

    static_frame_s: float
    motion_frame_s: float  # On the capture thread: tracking one body and buffering its region.
    scan_s: float
    face_tracking_s: float
    verification_s: float
    embedding_s: float

    def format_stages(self) -> str:
        names = (field.removesuffix("_s").replace("_", " ") for field in self._fields)
        return ", ".join(
            f"{name} {1000 * time_s:,.1f} ms" for name, time_s in zip(names, self, strict=True)
        )


def measure_stages(settings: Settings, face_image: Image) -> StageTimings:
    """`face_image` must show exactly one face."""
    detector, embedder = Detector(), Embedder()
    ((face, crop),) = detector.detect_crops(face_image)
    # Blurred noise compresses about as well as foliage.
    noise = np.random.default_rng(0).integers(80, 200, (180, 320, 3), np.uint8)
    image = resize_image(noise, *settings.camera.size)
    stage, indices = MotionStage(Settings()), count()

    def capture_frame(has_body: bool) -> None:
        index, low_res_image = next(indices), noise.copy()
        if has_body:
            low_res_image[60:120, 4 * index : 4 * index + 36] = 20
        frame = Frame(index, index / 5, image.copy, low_res_image.view, settings.camera.size)
        if targets := stage.analyse_frame(frame).targets:
            compress_frame(frame, [(get_search_region(target), 1.0) for target in targets])

    return StageTimings(
        _measure_cpu_s(lambda: capture_frame(False), 10, warm_up_count=2),
        _measure_cpu_s(lambda: capture_frame(True), 10, warm_up_count=_FRAMES_TO_CONFIRM_BODY),
        _measure_cpu_s(lambda: detector.proposer.search_region(image), 1, warm_up_count=0),
        _measure_cpu_s(lambda: detector.proposer.search_window(face_image, face.box, 2.5), 5),
        _measure_cpu_s(lambda: detector.verifier.compute_log_odds(crop), 3),
        _measure_cpu_s(lambda: embedder.embed([FaceSample.from_crop(crop)]), 1),
    )


def estimate_shortest_visit_s(timings: StageTimings, settings: Settings) -> float:
    """The networks do not count: they run on buffered frames, after the visit if necessary."""
    faces, frame_s = settings.faces, timings.motion_frame_s
    confirmation_s = _FRAMES_TO_CONFIRM_BODY * max(frame_s, 1 / IDLE_FRAME_RATE_HZ)
    tracking_s = (faces.min_detections - 1) * max(frame_s, 1 / ACTIVE_FRAME_RATE_HZ)
    return confirmation_s + max(tracking_s, faces.min_track_s)


def estimate_daily_wh(timings: StageTimings, settings: PowerSettings, board: BoardPower) -> float:
    active_h = 24.0
    if settings.active_hours:
        start, end = settings.active_hours
        active_h = (end.hour - start.hour + (end.minute - start.minute) / 60) % 24
    camera_h = active_h * (1 if settings.pir_pin is None else _PIR_DUTY_CYCLE)
    board_h = active_h if settings.alarm else 24.0
    if settings.halt_when_idle_s:
        awake_s = _BOOT_DURATION_S + max(settings.halt_when_idle_s, settings.pir_hold_s)
        board_h = min(board_h, camera_h * awake_s / max(settings.pir_hold_s, 1))
    idle_load = timings.static_frame_s * IDLE_FRAME_RATE_HZ + timings.scan_s / _SCAN_INTERVAL_S
    frame_s = timings.motion_frame_s + timings.face_tracking_s
    visit_s = _VISIT_DURATION_S * ACTIVE_FRAME_RATE_HZ * frame_s
    visit_s += _EMBEDDINGS_PER_VISIT * timings.embedding_s
    core_h = camera_h * idle_load + _VISIT_COUNT * visit_s / 3600
    board_wh = board_h * board.idle_w + (24 - board_h) * _HALTED_W
    return board_wh + camera_h * _CAMERA_W + core_h * board.core_w


def _measure_cpu_s(
    function: Callable[[], object], call_count: int, warm_up_count: int = 1
) -> float:
    timeit.timeit(function, number=warm_up_count)
    return timeit.timeit(function, timer=time.process_time, number=call_count) / call_count
