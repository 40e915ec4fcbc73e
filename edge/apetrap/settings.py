"""The schema of the TOML settings file. firmware_config/settings.toml documents each key."""

import tomllib
from datetime import time
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta, field
from msgspec.structs import replace

from apetrap.errors import InputError

Seconds = Annotated[float, Meta(ge=0, le=3600)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Pixels = Annotated[int, Meta(ge=64, le=8192)]
GpioPin = Annotated[int, Meta(ge=2, le=27)]
GreyLevels = Annotated[float, Meta(ge=1, le=255)]


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


Region = tuple[Fraction, Fraction, Fraction, Fraction]
"""Left, top, width and height as fractions of the frame."""


class MotionSettings(_Section, frozen=True):
    energy: Literal["background", "chrominance"] = "background"
    sensitivity: GreyLevels = 20.0
    background_memory_s: Annotated[float, Meta(ge=0.1, le=3600)] = 8.0
    min_density: Fraction = 0.2
    min_fill: Fraction = 0.16
    min_size: Fraction = 0.04
    merge_ratio: Fraction = 0.8
    split_fraction: Annotated[float, Meta(ge=0, le=10)] = field(default=0.3, name="split_share")
    stride_area_px: Annotated[int, Meta(ge=4)] = 1500
    recover_identity: bool = True
    regions: tuple[Region, ...] = ((0.0, 0.0, 1.0, 1.0),)
    masks: tuple[Region, ...] = ()


class FaceSettings(_Section, frozen=True):
    min_track_s: Seconds = 0.4
    min_detections: Annotated[int, Meta(ge=1)] = 3
    min_quality: Fraction = 0.03
    rejoin_within_s: Seconds = 10.0

    def is_long_enough(self, detection_count: int, duration_s: float) -> bool:
        return detection_count >= self.min_detections and duration_s >= self.min_track_s - 1e-3


class IdentitySettings(_Section, frozen=True):
    min_confidence: Annotated[float, Meta(ge=0.5, le=1)] = 0.85


class CardSettings(_Section, frozen=True):
    keep_tentative: bool = True
    keep_unknown: bool = False
    unknown_quota_mb: Annotated[float, Meta(ge=0)] = 2000.0
    reserve_mb: Annotated[float, Meta(ge=0.1)] = 200.0
    volume: str | None = None


class CameraSettings(_Section, frozen=True):
    size: tuple[Pixels, Pixels] = (1920, 1080)
    sensor_size: tuple[Pixels, Pixels] | None = None
    focus_m: Annotated[float, Meta(ge=0.1)] = 3.0
    max_exposure_ms: Annotated[float, Meta(ge=0.1, le=100)] = 20.0
    tuning_file: str | None = None


class PowerSettings(_Section, frozen=True):
    active_hours: tuple[time, time] | None = None
    time_zone: str = "UTC"
    alarm: Literal["pi5", "witty-pi-4"] | None = None
    pir_pin: GpioPin | None = None
    pir_hold_s: Seconds = 30.0
    halt_when_idle_s: Annotated[float, Meta(ge=60)] | None = None
    button_pin: GpioPin | None = None
    low_battery_pin: GpioPin | None = None
    hot_c: Annotated[float, Meta(ge=40, le=85)] = 75.0

    def __post_init__(self) -> None:
        pins = list(filter(None, (self.pir_pin, self.button_pin, self.low_battery_pin)))
        if len(set(pins)) < len(pins):
            raise ValueError(
                f"pir_pin={self.pir_pin}, button_pin={self.button_pin} and"
                f" low_battery_pin={self.low_battery_pin} must be different GPIO numbers"
            )
        if self.alarm == "witty-pi-4" and (conflicts := {2, 3, 4, 17} & set(pins)):
            raise ValueError(
                f"GPIO {min(conflicts)} is not available: a Witty Pi 4 uses pins 2, 3, 4 and 17"
            )
        if self.halt_when_idle_s and self.pir_pin is None:
            raise ValueError("halt_when_idle_s needs a pir_pin to wake the board")
        if self.active_hours:
            start, end = self.active_hours
            if start == end or start.tzinfo or end.tzinfo:
                raise ValueError(f"active_hours=[{start}, {end}] must be two different local times")
            try:
                ZoneInfo(self.time_zone)
            except (KeyError, ValueError, OSError):
                raise ValueError(
                    f"time_zone '{self.time_zone}' is not an IANA name such as Africa/Abidjan"
                ) from None


class Settings(_Section, frozen=True):
    motion: MotionSettings = MotionSettings()
    faces: FaceSettings = FaceSettings()
    identity: IdentitySettings = IdentitySettings()
    card: CardSettings = CardSettings()
    camera: CameraSettings = CameraSettings()
    power: PowerSettings = PowerSettings()
    modules: tuple[str, ...] = ()
    name: Annotated[str, Meta(min_length=1, max_length=60)] = "camera"

    def with_keep_unknown(self) -> "Settings":
        return replace(self, card=replace(self.card, keep_unknown=True))


def read_settings(path: Path | None) -> Settings:
    if path is None:
        return Settings()
    try:
        return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), Settings)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it again as UTF-8") from error
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        cause = str(error).replace("Object contains unknown field", "unknown key")
        raise InputError(f"{path}: {cause.replace('`$.', '`')}") from error
