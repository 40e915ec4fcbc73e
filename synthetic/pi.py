"""An emulated Pi: a board with a virtual clock, and cameras whose captures advance it.

unittest.mock is imported lazily, to keep it out of the memory that benchmarks.soak measures.
"""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from apetrap.arrays import Image
from apetrap.imaging import resize_image
from apetrap.trap.board import Board
from apetrap.trap.face_worker import FaceWorker

NOON_UTC_S = 1_800_014_400  # 2027-01-15 12:00
INITIAL_MONOTONIC_S = 1000.0
_NATIVE_MODULES = (
    "libcamera kms pykms prctl av av.video av.video.frame simplejpeg piexif pidng"
    " pidng.camdefs pidng.core"
)
SENSOR_SIZE = (4608, 2592)
_LOW_RES_STRIDE_PX = 384
_WORKER_TIMEOUT_S = 600.0

Scene = Callable[[float], Image]
"""Returns the image at an elapsed time in seconds."""


def import_picamera2() -> Any:
    """Import the real package with its native dependencies mocked."""
    from unittest.mock import MagicMock

    if "picamera2" not in sys.modules:
        originals = {name: sys.modules.get(name) for name in _NATIVE_MODULES.split()}
        sys.modules.update({name: MagicMock() for name in originals})
        import picamera2

        sys.modules.update({name: module for name, module in originals.items() if module})
        picamera2.RealPicamera2 = picamera2.Picamera2
    return sys.modules["picamera2"]


def synchronise_calls(
    method: Callable[..., None], is_enabled: Callable[[], bool]
) -> Callable[..., None]:
    """Wrap a FaceWorker method to wait for the worker, which a virtual clock would outrun."""

    def call_and_wait(worker: FaceWorker, *arguments: object) -> None:
        method(worker, *arguments)
        if is_enabled():
            worker.buffer.wait_until_idle(_WORKER_TIMEOUT_S)

    return call_and_wait


class FakeBoard(Board):
    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.elapsed_s, self.wall_offset_s = 0.0, NOON_UTC_S - INITIAL_MONOTONIC_S
        self._actions: list[tuple[float, Callable[[], object]]] = []
        self.write_file("proc/sys/kernel/random/boot_id", "0a1b2c3d-0000")
        self.clock_marker_path.parent.mkdir(exist_ok=True)
        self.mark_clock_trusted()

    def write_file(self, path: str, value: object) -> None:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(str(value))

    def schedule_action(self, elapsed_s: float, action: Callable[[], object]) -> None:
        self._actions.append((elapsed_s, action))
        self._actions.sort(key=lambda item: item[0])

    def schedule_sigterm(self, elapsed_s: float) -> None:
        self.schedule_action(elapsed_s, lambda: os.kill(os.getpid(), signal.SIGTERM))

    def get_monotonic_s(self) -> float:
        return INITIAL_MONOTONIC_S + self.elapsed_s

    def get_wall_s(self) -> float:
        return self.get_monotonic_s() + self.wall_offset_s

    def sleep(self, duration_s: float) -> None:
        self.elapsed_s += duration_s
        while self._actions and self._actions[0][0] <= self.elapsed_s:
            self._actions.pop(0)[1]()


class FakeCameraFactory:
    """Replaces the Picamera2 class, and returns autospecs of it."""

    def __init__(self, board: FakeBoard, render_scene: Scene) -> None:
        self.board, self.render_scene = board, render_scene
        self.instances: list[Any] = []
        self.controls: dict[str, Any] = {}
        self.configuration: dict[str, Any] = {}
        self.metadata = {"ExposureTime": 5000, "AnalogueGain": 1.0}
        self.main_read_count = 0
        self.is_missing = self.is_stalled = self.has_open_request = False

    def __call__(self, tuning: object = None) -> Any:
        from unittest.mock import create_autospec

        if self.is_missing:
            raise IndexError("list index out of range")
        camera = create_autospec(import_picamera2().RealPicamera2, instance=True)
        camera.sensor_resolution = SENSOR_SIZE
        camera.camera_controls = dict.fromkeys(("FrameDurationLimits", "ExposureTime"))
        camera.create_video_configuration.side_effect = dict
        camera.configure.side_effect = self._apply_configuration
        camera.camera_configuration.side_effect = lambda: self.configuration
        camera.set_controls.side_effect = self.controls.update
        camera.capture_request.side_effect = self._capture_request
        self.instances.append(camera)
        return camera

    def _apply_configuration(self, configuration: dict[str, Any]) -> None:
        self.configuration = configuration
        self.controls.update(configuration["controls"])

    def _capture_request(self, wait: float) -> "_FakeRequest":
        assert not self.has_open_request, "the previous request was not released"
        if self.is_stalled:
            self.board.sleep(wait)
            raise TimeoutError
        self.board.sleep(self.controls["FrameDurationLimits"][0] / 1e6)
        self.has_open_request = True
        return _FakeRequest(self, self.render_scene(self.board.elapsed_s))


class _FakeRequest:
    def __init__(self, factory: FakeCameraFactory, image: Image) -> None:
        self._factory = factory
        self._image: Image | None = image

    def get_metadata(self) -> dict[str, float]:
        timestamp_ns = round(self._factory.board.get_monotonic_s() * 1e9)
        return {"SensorTimestamp": timestamp_ns, **self._factory.metadata}

    def make_array(self, name: str) -> Image:
        assert self._image is not None, "make_array was called after release"
        image = resize_image(self._image, *self._factory.configuration[name]["size"])
        if name == "main":
            self._factory.main_read_count += 1
            return image
        padded = np.pad(image, ((0, 0), (0, _LOW_RES_STRIDE_PX - image.shape[1]), (0, 0)))
        return cv2.cvtColor(padded, cv2.COLOR_BGR2YUV_I420)

    def release(self) -> None:
        self._image, self._factory.has_open_request = None, False
