"""Real-time clocks and their wake alarms. Requires root."""

import struct
from datetime import UTC, datetime
from pathlib import Path

from apetrap.trap.board import Board, run_command
from apetrap.trap.witty_pi import WittyPi

_RTC_SET_TIME = 0x4024700A  # linux/rtc.h


def set_wake_alarm(board: Board, alarm: str, wake_in_s: int) -> None:
    if alarm == "pi5":
        alarm_path = board.root / "sys/class/rtc/rtc0/wakealarm"
        alarm_path.write_text("0")  # the kernel rejects a new alarm while one is set
        alarm_path.write_text(f"+{wake_in_s}")
    else:
        WittyPi(board).set_alarm(wake_in_s)


def set_clock(board: Board, new_time: datetime, alarm: str | None) -> None:
    _set_system_time(new_time)
    if alarm == "witty-pi-4":
        WittyPi(board).write_time(new_time)
    elif directory := board.rtc_directory:
        _write_kernel_rtc(board.root / "dev" / directory.name, new_time)
    board.mark_clock_trusted()


def load_witty_pi_clock(board: Board) -> None:
    witty_pi = WittyPi(board)
    witty_pi.configure_power()
    _set_system_time(witty_pi.read_trusted_time())
    board.mark_clock_trusted()


def _set_system_time(new_time: datetime) -> None:
    run_command("date", "--utc", f"--set=@{new_time.timestamp():.0f}")


def _write_kernel_rtc(device_path: Path, new_time: datetime) -> None:
    """Equivalent to `hwclock --set`, whose package Trixie does not install by default."""
    import fcntl  # not on Windows

    year, month, day, hour, minute, second = new_time.astimezone(UTC).timetuple()[:6]
    rtc_time = struct.pack("9i", second, minute, hour, day, month - 1, year - 1900, 0, 0, 0)
    with device_path.open("rb") as device:
        fcntl.ioctl(device, _RTC_SET_TIME, rtc_time)
