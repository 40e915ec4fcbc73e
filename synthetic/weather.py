"""Weather and camera effects on a background image, with a rendered ape crossing it."""

from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np

from apetrap.arrays import Image
from apetrap.imaging import resize_image
from apetrap.sources.frame import Frame
from apetrap_export.augmentation import convert_to_grey
from apetrap_export.demo.render import paste_sprite, render_ape

APE_ENTRY_S = 40.0
_CROSSING_S = 4
_SWITCH_S = 12
_FRAME_RATE_HZ = 30
_SIZE_PX = (640, 360)
_X, _Y = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in _SIZE_PX))


def _create_noise_field(seed: int, row_count: int) -> Image:
    noise = np.random.default_rng(seed).standard_normal((row_count, 2 * row_count), np.float32)
    return cv2.resize(noise, _SIZE_PX, interpolation=cv2.INTER_CUBIC)


_SWAY, _FLUTTER, _CANOPY = map(_create_noise_field, (0, 1, 2), (6, 14, 5))


def _add_wind(image: Image, time_s: float) -> Image:
    """Displace pixels by up to about 8 px."""
    gain = 2 + float(np.sin(0.5 * time_s))
    shift = gain * (float(np.sin(5 * time_s)) * _SWAY + 0.5 * float(np.sin(11 * time_s)) * _FLUTTER)
    return cv2.remap(
        image, _X + shift, _Y + 0.4 * shift, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
    )


def _add_rain(image: Image, time_s: float) -> Image:
    rng, streaks = np.random.default_rng(round(1000 * time_s)), image.copy()
    for x, y in rng.integers(_SIZE_PX, size=(150, 2)).tolist():
        cv2.line(streaks, (x, y), (x + 4, y + 28), (230, 230, 230), 1 + x % 2)
    return cv2.addWeighted(streaks, 0.6, image, 0.4, 0)


def _add_sun_patches(image: Image, time_s: float) -> Image:
    mask = np.clip(4 * (np.roll(_CANOPY, round(8 * time_s), 1) - 0.7), 0, 1)
    gain = 1 + mask * 0.8 * float(np.clip(3 * np.sin(0.9 * time_s), 0, 1))
    return cv2.multiply(image, cv2.merge([gain] * 3), dtype=cv2.CV_8U)


def _step_exposure(image: Image, time_s: float) -> Image:
    return cv2.convertScaleAbs(image, alpha=(1, 0.6, 1.35, 0.85)[int(time_s / 4) % 4])


def _switch_to_infrared(image: Image, time_s: float) -> Image:
    if time_s < _SWITCH_S:
        return image
    rng = np.random.default_rng(round(1000 * time_s))
    noise = rng.standard_normal((*_SIZE_PX[::-1], 1), np.float32)
    grey = 13 * np.sqrt(convert_to_grey(image), dtype=np.float32)
    return np.asarray(np.clip(grey + 12 * noise, 0, 255), np.uint8)


def _shift_camera(image: Image, time_s: float) -> Image:
    return np.roll(image, (7, 13), (0, 1)) if time_s >= _SWITCH_S else image


EFFECTS: dict[str, Callable[[Image, float], Image]] = {
    "wind": _add_wind,
    "rain": _add_rain,
    "sun_patches": _add_sun_patches,
    "exposure": _step_exposure,
    "infrared": _switch_to_infrared,
    "camera_shift": _shift_camera,
}


def render_frames(background: Image, effect_name: str) -> Iterator[Frame]:
    """Yield lazily rendered frames. The ape enters at APE_ENTRY_S and crosses in 4 s."""
    background, sprite = resize_image(background, *_SIZE_PX), render_ape("Fredy-clip", 90)

    def render_image(time_s: float) -> Image:
        image = background.copy()
        if time_s >= APE_ENTRY_S:
            paste_sprite(image, sprite, (200 * (time_s - APE_ENTRY_S) - 80, 140))
        return EFFECTS[effect_name](image, time_s)

    for index in range(round((APE_ENTRY_S + _CROSSING_S) * _FRAME_RATE_HZ)):
        time_s = index / _FRAME_RATE_HZ
        yield Frame(index, time_s, partial(render_image, time_s))
