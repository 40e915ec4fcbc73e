"""Scenes of timed visits, and a Picamera2 that replays them on a real or a virtual clock."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from apetrap.arrays import Image
from apetrap.boxes import Box
from apetrap.imaging import decode_jpeg, encode_jpeg, resize_image
from apetrap.sources.video import VideoReader
from apetrap.trap.board import Board
from apetrap_export.demo import render
from synthetic.pi import SENSOR_SIZE

Size = tuple[int, int]

MAIN_SIZE = (1920, 1080)
LOW_RES_SIZE = (320, 180)
_FACE_PX = 120
_SPEED_PX_S = 240
_MAX_PATH_PX = 1100
_CLIP_RATE_HZ = 10
_NOISE_GREY_LEVELS = 2


class Visit(NamedTuple):
    name: str  # Of a rendered ape, or of a clip.
    start_s: float
    duration_s: float
    start_px: tuple[float, float] = (400, 450)

    def contains_time(self, time_s: float) -> bool:
        return 0 <= time_s - self.start_s < self.duration_s

    def get_face_box(self, time_s: float) -> Box:
        """A rendered ape walks right at two face widths per second, or slower in a long visit."""
        speed_px_s = min(_SPEED_PX_S, _MAX_PATH_PX / self.duration_s)
        x, y = self.start_px
        return Box.from_centre(x + speed_px_s * (time_s - self.start_s), y, _FACE_PX, _FACE_PX)


class Scene(Protocol):
    visits: Sequence[Visit]

    def render_image(self, time_s: float, size: Size) -> Image: ...


class RenderedScene:
    """Rendered apes, which appear and vanish abruptly, on a still background."""

    def __init__(self, visits: Sequence[Visit], background: Image) -> None:
        self.visits = visits
        background = resize_image(background, *MAIN_SIZE)
        # Sensor noise enlarges a JPEG, and an upscaled background has none.
        noise = np.random.default_rng(0).integers(
            2 * _NOISE_GREY_LEVELS + 1, size=background.shape, dtype=np.uint8
        )
        cv2.add(background, noise, background)
        self._backgrounds = {
            MAIN_SIZE: background,
            LOW_RES_SIZE: resize_image(background, *LOW_RES_SIZE),
        }
        self._sprites = {}
        for name in {visit.name for visit in visits}:
            for size in self._backgrounds:
                pixels, alpha = render.render_ape(
                    f"{name}-clip", _FACE_PX * size[0] // MAIN_SIZE[0]
                )
                self._sprites[name, size] = pixels, (alpha > 0.5).view(np.uint8)

    def render_image(self, time_s: float, size: Size) -> Image:
        image = self._backgrounds[size].copy()
        for visit in self.visits:
            if visit.contains_time(time_s):
                pixels, mask = self._sprites[visit.name, size]
                box = visit.get_face_box(time_s).scale_coordinates(size[0] / MAIN_SIZE[0])
                left, top = (round(centre - len(pixels) / 2) for centre in box.centre)
                square = Box(left, top, len(pixels), len(pixels))
                visible = square.get_intersection(Box(0, 0, *size))
                source = visible.add_offset(-left, -top).get_slices(mask.shape)
                cv2.copyTo(pixels[source], mask[source], image[visible.get_slices(image.shape)])
        return image


class ClipScene:
    """Real clips, enlarged, in turn. Between two, it shows the next clip's empty scene."""

    def __init__(
        self, visits: Sequence[Visit], clips_directory: Path, cache_directory: Path
    ) -> None:
        """The frames are kept in `cache_directory`, so that they are no part of a measured peak."""
        self.visits = visits
        self._paths = {
            (kind, name): _extract_frames(
                clips_directory / f"{kind}/{name}.mp4", cache_directory / f"{kind}-{name}"
            )
            for kind, name in product(("apes", "no_apes"), {visit.name for visit in visits})
        }

    def render_image(self, time_s: float, size: Size) -> Image:
        pending = (visit for visit in self.visits if time_s < visit.start_s + visit.duration_s)
        visit = next(pending, self.visits[-1])
        paths = self._paths["apes" if visit.contains_time(time_s) else "no_apes", visit.name]
        index = math.floor((time_s - visit.start_s) * _CLIP_RATE_HZ) % len(paths)
        return resize_image(decode_jpeg(paths[index].read_bytes()), *size)


class ReplayCamera:
    """Like a sensor, it does not wait: a late caller gets the newest frame and misses the rest.

    It is no mock, because a mock would retain every call.
    """

    def __init__(
        self,
        board: Board,
        render_stream: Callable[[float, str], Image],
        on_request: Callable[[float], None],
    ) -> None:
        """Both callbacks receive the time since the first frame."""
        self.camera_controls, self.sensor_resolution = {"FrameDurationLimits": None}, SENSOR_SIZE
        self._board, self._render_stream, self._on_request = board, render_stream, on_request
        self._start_s: float | None = None
        self._time_s, self._interval_s = 0.0, 0.2

    def __getattr__(self, _: str) -> Any:
        return lambda *_, **__: None

    def install_module(self) -> None:
        module: Any = SimpleNamespace(Picamera2=lambda tuning: self)
        sys.modules["picamera2"] = module

    def camera_configuration(self) -> dict[str, Any]:
        return {"main": {"size": MAIN_SIZE}, "lores": {"size": LOW_RES_SIZE}}

    def set_controls(self, controls: dict[str, Any]) -> None:
        self._interval_s = controls["FrameDurationLimits"][0] / 1e6

    def capture_request(self, wait: float) -> Any:
        self._on_request(self._time_s)
        now_s = self._board.get_monotonic_s()
        if self._start_s is None:
            self._start_s = now_s
        else:
            late_s = now_s - self._start_s - self._time_s
            self._time_s += max(late_s // self._interval_s, 1) * self._interval_s
            self._board.sleep(max(self._start_s + self._time_s - now_s, 0))
        metadata = {"SensorTimestamp": (self._start_s + self._time_s) * 1e9}
        return SimpleNamespace(
            get_metadata=lambda: metadata,
            make_array=partial(self._render_stream, self._time_s),
            release=lambda: None,
        )


def render_stream(scene: Scene, time_s: float, name: str) -> Image:
    """Return the array of picamera2's stream `name`."""
    if name == "main":
        return scene.render_image(time_s, MAIN_SIZE)
    return cv2.cvtColor(scene.render_image(time_s, LOW_RES_SIZE), cv2.COLOR_BGR2YUV_I420)


def _extract_frames(clip_path: Path, directory: Path) -> list[Path]:
    directory.mkdir()
    paths: list[Path] = []
    for frame in VideoReader(clip_path):
        if frame.time_s * _CLIP_RATE_HZ >= len(paths) - 1e-3:
            paths.append(directory / f"{len(paths)}.jpg")
            paths[-1].write_bytes(encode_jpeg(frame.image, 95))
    return paths
