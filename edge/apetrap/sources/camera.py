"""Frames from a Raspberry Pi camera, with a low-resolution stream for motion detection."""

from collections.abc import Generator
from functools import partial
from itertools import count
from typing import Any

import cv2

from apetrap.arrays import Image
from apetrap.errors import InputError
from apetrap.settings import CameraSettings
from apetrap.sources.frame import Frame

IDLE_FRAME_RATE_HZ = 5.0
ACTIVE_FRAME_RATE_HZ = 10.0
# libcamera discards about seven frames while the exposure converges: 1.4 s at the idle rate.
_START_FRAME_RATE_HZ = 30.0
# Exposure time x gain, relative to `max_exposure_ms`. An IMX708's minimum gain is 1.12.
_CAP_ABOVE_RATIO = 1.35
_UNCAP_BELOW_RATIO = 1.2
_LOW_RES_WIDTH_PX = 320
_CAPTURE_TIMEOUT_S = 5.0
_MANUAL_FOCUS = 0


class CameraError(InputError):
    """The camera is missing, in use or stalled."""


class Camera:
    def __init__(self, settings: CameraSettings) -> None:
        from picamera2 import Picamera2

        self._settings = settings
        self._frame_rate_hz = min(_START_FRAME_RATE_HZ, 1000 / settings.max_exposure_ms)
        self._is_exposure_capped = False
        self._camera: Any = None
        self.start_monotonic_s = 0.0  # Of the first frame.
        try:
            tuning = settings.tuning_file and Picamera2.load_tuning_file(settings.tuning_file)
            self._camera = Picamera2(tuning=tuning)
            self._configure_streams()
            self._camera.start()
        # Some picamera2 releases raise IndexError when no camera is connected.
        except (RuntimeError, IndexError, OSError) as error:
            self.close()
            raise CameraError(f"camera: cannot be opened ({error}); check its cable") from error

    def capture_frames(self) -> Generator[Frame, None, None]:
        """Close the generator before the camera, to release the current buffer."""
        streams, time_s = self._camera.camera_configuration(), -1.0
        for index in count():
            try:
                # Without `wait`, this blocks indefinitely after a sensor timeout.
                request = self._camera.capture_request(wait=_CAPTURE_TIMEOUT_S)
            except (TimeoutError, RuntimeError) as error:
                raise CameraError(f"camera: no frame for {_CAPTURE_TIMEOUT_S:.0f} s") from error
            try:
                metadata = request.get_metadata()
                monotonic_s = metadata["SensorTimestamp"] / 1e9
                if not index:
                    self.start_monotonic_s = monotonic_s
                    self.set_frame_rate(IDLE_FRAME_RATE_HZ)
                time_s = max(monotonic_s - self.start_monotonic_s, time_s + 1e-3)
                self._limit_exposure(metadata)
                # picamera2's RGB888 is BGR in memory, which is OpenCV's channel order.
                read_main = partial(request.make_array, "main")
                read_low_res = partial(_read_low_res_image, request, streams["lores"]["size"])
                yield Frame(index, time_s, read_main, read_low_res, tuple(streams["main"]["size"]))
            finally:
                request.release()

    def set_frame_rate(self, frame_rate_hz: float) -> None:
        if frame_rate_hz != self._frame_rate_hz:
            self._frame_rate_hz = frame_rate_hz
            self._camera.set_controls(
                self._filter_controls(FrameDurationLimits=(round(1e6 / frame_rate_hz),) * 2)
            )

    def close(self) -> None:
        if self._camera is not None:
            # After a stall, close() hangs unless the pending jobs are cancelled first.
            self._camera.cancel_all_and_flush()
            self._camera.close()
            self._camera = None

    def _configure_streams(self) -> None:
        settings, camera = self._settings, self._camera
        width, height = settings.size
        low_res_width = min(_LOW_RES_WIDTH_PX, width)
        low_res_height = round(low_res_width * height / width / 2) * 2
        # libcamera defaults to a cropped mode; half resolution has the full field of view.
        sensor_size = settings.sensor_size or tuple(side // 2 for side in camera.sensor_resolution)
        camera.configure(
            camera.create_video_configuration(
                main={"size": (width, height), "format": "RGB888"},
                lores={"size": (low_res_width, low_res_height), "format": "YUV420"},
                sensor={"output_size": sensor_size, "bit_depth": 10},
                buffer_count=4,
                controls=self._filter_controls(
                    FrameDurationLimits=(round(1e6 / self._frame_rate_hz),) * 2,
                    AfMode=_MANUAL_FOCUS,
                    LensPosition=1 / settings.focus_m,
                ),
            )
        )

    def _limit_exposure(self, metadata: dict[str, Any]) -> None:
        """Cap the exposure at `max_exposure_ms` against motion blur; automatic gain compensates."""
        limit_us = round(1000 * self._settings.max_exposure_ms)
        exposure_us = metadata.get("ExposureTime", 0)
        # Unlike either factor, the product is the same before and after a control takes effect.
        ratio = exposure_us * metadata.get("AnalogueGain", 1.0) / limit_us
        if self._is_exposure_capped:
            is_capped = ratio >= _UNCAP_BELOW_RATIO
        else:
            is_capped = ratio > _CAP_ABOVE_RATIO and exposure_us > limit_us
        if is_capped != self._is_exposure_capped:
            self._is_exposure_capped = is_capped
            exposure_us = limit_us if is_capped else 0
            self._camera.set_controls(self._filter_controls(ExposureTime=exposure_us))

    def _filter_controls(self, **controls: Any) -> dict[str, Any]:
        supported = self._camera.camera_controls
        return {name: value for name, value in controls.items() if name in supported}


def _read_low_res_image(request: Any, size: tuple[int, int]) -> Image:
    # Rows are padded to the stride, so convert first and crop afterwards.
    padded: Image = cv2.cvtColor(request.make_array("lores"), cv2.COLOR_YUV2BGR_I420)
    return padded[: size[1], : size[0]].copy()
