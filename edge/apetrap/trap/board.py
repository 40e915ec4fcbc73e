"""The board's clocks and sensors, read from /proc and /sys."""

import os
import subprocess
import time
from pathlib import Path

from apetrap.errors import InputError
from apetrap.storage.record import Timestamp

# An RTC that has lost power resets to a date before this one, in September 2026.
_MIN_WALL_S = 1_790_000_000
_MIN_RTC_BATTERY_UV = 2_000_000
_MAX_RTC_OFFSET_S = 60
_MAX_DRIFT_S = 5.0


class Board:
    def __init__(self, root: Path = Path("/")) -> None:
        self.root = root
        self.runtime_directory = Path(os.environ.get("RUNTIME_DIRECTORY") or root / "run/apetrap")
        self.clock_marker_path = root / "run/apetrap-clock-set"

    def get_monotonic_s(self) -> float:
        return time.monotonic()

    def get_wall_s(self) -> float:
        return time.time()

    def sleep(self, duration_s: float) -> None:
        time.sleep(duration_s)

    @property
    def boot_id(self) -> str:
        return self._read_file("proc/sys/kernel/random/boot_id").replace("-", "")

    @property
    def temperature_c(self) -> float | None:
        millidegrees = self._read_file("sys/class/thermal/thermal_zone0/temp")
        return int(millidegrees) / 1000 if millidegrees else None

    @property
    def is_under_voltage(self) -> bool:
        """Always False on a Zero, which has no voltage monitor."""
        return any(
            self._read_file(monitor / "name") == "rpi_volt"
            and self._read_file(monitor / "in0_lcrit_alarm") == "1"
            for monitor in self.root.glob("sys/class/hwmon/*")
        )

    @property
    def rtc_directory(self) -> Path | None:
        """The first battery-backed RTC. A Pi 5 lists its RTC even without a battery."""
        for directory in sorted(self.root.glob("sys/class/rtc/rtc*")):
            voltage_uv = self._read_file(directory / "battery_voltage")
            if not voltage_uv or int(voltage_uv) >= _MIN_RTC_BATTERY_UV:
                return directory
        return None

    @property
    def is_clock_trusted(self) -> bool:
        """Requires an RTC, NTP or `set-clock`: otherwise a Pi boots with a stale time."""
        if self.get_wall_s() < _MIN_WALL_S:
            return False
        if directory := self.rtc_directory:
            rtc_s = int(self._read_file(directory / "since_epoch") or 0)
            if abs(rtc_s - self.get_wall_s()) < _MAX_RTC_OFFSET_S:
                return True
        if (self.root / "run/systemd/timesync/synchronized").exists():
            return True
        offset_s = self._read_file(self.clock_marker_path)
        return bool(offset_s) and abs(float(offset_s) - self._wall_offset_s) < _MAX_DRIFT_S

    def mark_clock_trusted(self) -> None:
        """Valid until the next reboot or clock jump."""
        self.clock_marker_path.write_text(str(self._wall_offset_s))

    def get_timestamp(self) -> Timestamp:
        monotonic_s, wall_s = round(self.get_monotonic_s(), 3), round(self.get_wall_s(), 3)
        return Timestamp(self.boot_id, monotonic_s, wall_s, self.is_clock_trusted)

    @property
    def _wall_offset_s(self) -> float:
        return self.get_wall_s() - self.get_monotonic_s()

    def _read_file(self, path: str | Path) -> str:
        try:
            return (self.root / path).read_text(errors="replace").strip()
        except OSError:
            return ""


def compute_clock_jump_s(before: Timestamp, after: Timestamp) -> float:
    """Return the wall clock's step, or 0 if it is within normal drift."""
    jump_s = (after.wall_s - before.wall_s) - (after.monotonic_s - before.monotonic_s)
    return jump_s if abs(jump_s) > _MAX_DRIFT_S else 0.0


def run_command(*command: str, stdin: str = "") -> str:
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if result.returncode:
        raise InputError(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout
