"""`doctor`."""

import re
import threading
from datetime import time

import numpy as np
import pytest

from apetrap.settings import PowerSettings, Settings
from apetrap.trap.performance import (
    BoardPower,
    StageTimings,
    estimate_daily_wh,
    estimate_shortest_visit_s,
)
from support import run_cli


@pytest.fixture
def list_failed_checks(pi, bundle, tmp_path):
    def list_failed_checks(exit_code):
        options = ("--card", pi.card, "--bundle", bundle, "--picture", tmp_path / "view.jpg")
        result = run_cli("doctor", *options, "--json", exit_code=exit_code)
        return [line["check"] for line in result.json_lines if not line["ok"]]

    return list_failed_checks


def test_doctor_fails_without_rtc_battery_and_daemon(pi, list_failed_checks):
    pi.board.write_file("sys/class/rtc/rtc0/battery_voltage", 0)
    assert list_failed_checks(1) == ["clock", "service"]


def test_doctor_gets_image_from_running_daemon(pi, list_failed_checks, tmp_path):
    pi.board.write_file("sys/class/rtc/rtc0/battery_voltage", 3_000_000)
    results = []
    doctor = threading.Thread(target=lambda: results.append(list_failed_checks(0)))
    pi.board.schedule_action(6, lambda: (doctor.start(), doctor.join(1)))
    pi.board.schedule_action(12, doctor.join)
    pi.run_daemon(12)
    assert (results, len(pi.cameras.instances)) == ([[]], 1)
    assert (tmp_path / "view.jpg").stat().st_size > 10_000


def test_aim_draws_image_in_terminal_until_interrupted(pi):
    def raise_interrupt():
        raise KeyboardInterrupt

    pi.cameras.render_scene = lambda _: np.full((360, 640, 3), (0, 0, 200), np.uint8)
    pi.board.schedule_action(3, raise_interrupt)
    assert run_cli("doctor", "--aim", exit_code=1).stdout.count("\x1b[38;2;200;0;0m") > 500


def test_doctor_reports_invalid_settings_and_runs_other_checks(pi, bundle, tmp_path):
    pi.board.write_file("proc/device-tree/model", "Raspberry Pi 4 Model B Rev 1.5\0")
    (config := tmp_path / "settings.toml").write_text("[camera]\nsise = [640, 360]")
    options = ("--card", pi.card, "--bundle", bundle, "--picture", tmp_path / "view.jpg")
    lines = run_cli("doctor", *options, "--config", config, "--json", exit_code=1).json_lines
    details = {line["check"]: line["detail"] for line in lines}
    assert [line["check"] for line in lines if not line["ok"]] == ["settings", "clock", "service"]
    assert "sise" in details["settings"]
    assert details["board"].startswith("Raspberry Pi 4 Model B Rev 1.5;")
    assert re.search(r"scan [\d,.]+ ms", details["speed"])
    assert re.search(r"about [\d.]+ s$", details["visits"])
    assert re.match(r"about \d+ Wh a day, from a Pi 4's", details["energy"])


@pytest.mark.parametrize(("motion_frame_s", "expected_s"), [(0.005, 1.0), (0.3, 1.5)])
def test_shortest_visit_depends_on_capture_time_only(motion_frame_s, expected_s):
    timings = StageTimings(0, motion_frame_s, 60, 60, 60, 60)
    assert estimate_shortest_visit_s(timings, Settings()) == pytest.approx(expected_s)


@pytest.mark.parametrize(
    ("options", "board_h", "camera_h"),
    [
        ({}, 24, 24),
        ({"active_hours": (time(18), time(6, 30))}, 24, 12.5),
        ({"active_hours": (time(6), time(18)), "alarm": "pi5", "pir_pin": 22}, 12, 1.2),
        ({"pir_pin": 22, "halt_when_idle_s": 60}, 7.2, 2.4),
    ],
)
def test_daily_energy_follows_power_settings(options, board_h, camera_h):
    timings, board = StageTimings(0.02, 0, 0, 0, 0, 0), BoardPower("test", 2.0, 1.0)
    expected_wh = 2.0 * board_h + 0.015 * (24 - board_h) + (1.25 + 0.1) * camera_h
    assert estimate_daily_wh(timings, PowerSettings(**options), board) == pytest.approx(expected_wh)
