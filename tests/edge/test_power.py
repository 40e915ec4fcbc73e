"""PIR sleep, active hours, throttling, and the `board` commands."""

import struct
from datetime import time
from unittest.mock import Mock

import gpiozero
import pytest

from apetrap.settings import PowerSettings
from apetrap.storage.record import Timestamp
from apetrap.trap.gpio import GpioInputs
from apetrap.trap.power import PowerManager, compute_wait_until_active_s
from support import list_individuals, run_cli
from synthetic.pi import NOON_UTC_S, FakeBoard

IDLE_HALT_SETTINGS = "[power]\npir_pin = 22\npir_hold_s = 1\nhalt_when_idle_s = 60\n"


def get_pin(number):
    return gpiozero.Device.pin_factory.pin(number)


def test_pir_starts_camera_and_button_requests_halt(pi):
    pi.visits_s = [(57, 63)]
    pi.board.schedule_action(60.01, lambda: get_pin(22).drive_high())
    pi.board.schedule_action(60.1, lambda: get_pin(22).drive_low())
    pi.board.schedule_action(100, lambda: get_pin(23).drive_low())
    pi.run_daemon(999, "[power]\npir_pin = 22\npir_hold_s = 5\nbutton_pin = 23")
    assert list_individuals(pi.card) == ["Fredy"]
    assert len(pi.cameras.instances) == 2
    assert pi.get_status()["hours"]["waiting_for_pir"] * 3600 > 80
    assert pi.read_halt_request()["reason"] == "button"
    assert pi.board.elapsed_s == pytest.approx(102, abs=1)


def test_idle_pir_requests_halt_after_timeout(pi):
    pi.run_daemon(999, f'{IDLE_HALT_SETTINGS}alarm = "pi5"')
    expected = {"reason": "until the PIR wakes it", "alarm": "pi5", "wake_in_s": 21_600}
    assert pi.read_halt_request() == expected
    assert pi.board.elapsed_s == pytest.approx(60, abs=1)


def test_witty_pi_is_not_halted_when_idle(pi):
    pi.run_daemon(70, f'{IDLE_HALT_SETTINGS}alarm = "witty-pi-4"')
    assert not (pi.board.runtime_directory / "halt.json").exists()
    assert "a PIR cannot wake a Witty Pi 4" in pi.get_status()["problems"][0]


def test_low_battery_powers_off_even_if_alarm_fails(pi):
    pi.board.schedule_action(1, lambda: get_pin(24).drive_low())
    pi.run_daemon(999, '[power]\nlow_battery_pin = 24\nalarm = "pi5"')
    assert pi.read_halt_request() == {"reason": "low battery", "alarm": "pi5", "wake_in_s": 10_800}
    run_cli("board", "halt")  # the emulated board has no wakealarm file
    assert pi.commands == [("systemctl", "poweroff")]


def test_outside_active_hours_board_halts_with_alarm(pi):
    hours = 'active_hours = ["06:00:00", "13:00:00"]\ntime_zone = "Africa/Kampala"'
    pi.run_daemon(999, f'[power]\n{hours}\nalarm = "pi5"')
    assert not pi.cameras.instances
    pi.board.write_file("sys/class/rtc/rtc0/wakealarm", "")
    run_cli("board", "halt")
    # 12:00 UTC is 15:00 in Kampala, 15 h before 06:00.
    assert (pi.board.root / "sys/class/rtc/rtc0/wakealarm").read_text() == f"+{15 * 3600}"
    assert pi.commands == [("systemctl", "poweroff")]


def test_halt_outside_active_hours_waits_for_queue_until_timeout(tmp_path):
    settings = PowerSettings(active_hours=(time(6), time(7)), alarm="pi5")
    board, stop_reasons = FakeBoard(tmp_path), []
    power = PowerManager(settings, board, GpioInputs(settings, board), Mock(), stop_reasons.append)
    for elapsed_s, expected_count in ((0, 0), (599, 0), (601, 1)):
        board.elapsed_s = elapsed_s
        power.sleep_or_halt(board.get_timestamp(), has_queued_tracks=True)
        assert len(stop_reasons) == expected_count


@pytest.mark.parametrize(
    ("hours", "trusted", "expected_h"),
    [
        ((6, 18), True, 0),
        ((13, 18), True, 1),
        ((18, 6), True, 6),
        ((22, 13), True, 0),
        ((6, 12), True, 18),
        ((6, 12), False, 0),
    ],
)
def test_wait_until_active_at_noon(hours, trusted, expected_h):
    settings = PowerSettings(active_hours=tuple(map(time, hours)))
    now = Timestamp("", 0, NOON_UTC_S, trusted)
    assert compute_wait_until_active_s(settings, now) == expected_h * 3600


def test_overheating_halves_frame_rate_with_hysteresis(pi):
    intervals_us, path = [], "sys/class/thermal/thermal_zone0/temp"
    for time_s, millidegrees in ((0, 81_000), (5, 73_000), (10, 60_000)):
        pi.board.schedule_action(
            time_s, lambda value=millidegrees: pi.board.write_file(path, value)
        )
        pi.board.schedule_action(
            time_s + 4.5, lambda: intervals_us.append(pi.cameras.controls["FrameDurationLimits"][0])
        )
    pi.run_daemon(15)
    assert intervals_us == [400_000, 400_000, 200_000]


def test_set_clock_requires_utc_offset_and_marks_clock_trusted(pi):
    pi.board.clock_marker_path.unlink()
    result = run_cli("board", "set-clock", "2027-01-15T13:00", exit_code=1)
    assert "needs its offset" in result.stderr
    assert (pi.commands, pi.board.is_clock_trusted) == ([], False)
    run_cli("board", "set-clock", "2027-01-15T13:00+01:00")
    assert f"--set=@{NOON_UTC_S}" in pi.commands[0]
    assert pi.board.is_clock_trusted


def test_set_clock_writes_utc_to_kernel_rtc(pi, monkeypatch):
    calls = []
    monkeypatch.setattr("fcntl.ioctl", lambda file, *rest: calls.append((file.name, *rest)))
    for path in ("sys/class/rtc/rtc0/since_epoch", "dev/rtc0"):
        pi.board.write_file(path, 0)
    run_cli("board", "set-clock", "2027-03-01T00:30:15+01:00")
    rtc_time = struct.pack("9i", 15, 30, 23, 28, 1, 127, 0, 0, 0)
    rtc_set_time = 1 << 30 | len(rtc_time) << 16 | ord("p") << 8 | 0x0A  # _IOW in linux/rtc.h
    assert calls == [(str(pi.board.root / "dev/rtc0"), rtc_set_time, rtc_time)]
