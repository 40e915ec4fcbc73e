"""Power management: active hours, PIR sleep, throttling and halting."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import msgspec

from apetrap.errors import InputError, format_error
from apetrap.settings import PowerSettings
from apetrap.storage.record import Timestamp
from apetrap.storage.uptime import OUT_OF_HOURS, UNTIL_PIR
from apetrap.trap.board import Board, run_command
from apetrap.trap.gpio import LOW_BATTERY, GpioInputs
from apetrap.trap.rtc import set_wake_alarm
from apetrap.trap.status import HALT_REQUEST_FILE, write_runtime_file
from apetrap.trap.witty_pi import WittyPi

if TYPE_CHECKING:  # `board halt` must not wait for ONNX Runtime to load
    from apetrap.trap.status_reporter import StatusReporter

logger = logging.getLogger(__name__)

_IDLE_POLL_INTERVAL_S = 0.2
_HYSTERESIS_C = 5.0
_MIN_UPTIME_S = 600.0  # time to log in after powering on outside the active hours
_MIN_HALT_S = 900.0  # a shorter halt saves less energy than the reboot uses
_QUEUE_TIMEOUT_S = 600.0  # with a failing card, the queue never empties
_LOW_BATTERY_HALT_S = 3 * 3600  # time for a solar panel to recharge the battery
_MAX_IDLE_HALT_S = 6 * 3600  # in case the PIR's wake line fails


class HaltRequest(msgspec.Struct):
    reason: str
    alarm: str | None = None
    wake_in_s: int | None = None


class PowerManager:
    def __init__(
        self,
        settings: PowerSettings,
        board: Board,
        gpio: GpioInputs,
        reporter: "StatusReporter",
        request_stop: Callable[[str], None],
    ) -> None:
        self._settings, self._board, self._gpio = settings, board, gpio
        self._reporter, self._request_stop = reporter, request_stop
        self._halt_request: HaltRequest | None = None
        self._halt_deadline_s: float | None = None
        self._is_overheated = self.is_throttled = False
        self._idle_timeout_s = settings.halt_when_idle_s
        # A Witty Pi wakes only by its switch line, which also cuts the power of a running board.
        if self._idle_timeout_s and settings.alarm == "witty-pi-4":
            self._idle_timeout_s = None
            message = "halt_when_idle_s is ignored: a PIR cannot wake a Witty Pi 4; remove the key"
            reporter.set_fault("idle_halt", message)

    def should_capture(self, now: Timestamp) -> bool:
        return (
            not compute_wait_until_active_s(self._settings, now)
            and self._gpio.pir_idle_s <= self._settings.pir_hold_s
        )

    def sleep_or_halt(self, now: Timestamp, has_queued_tracks: bool) -> None:
        alarm, idle_timeout_s = self._settings.alarm, self._idle_timeout_s
        wait_s = compute_wait_until_active_s(self._settings, now)
        self._reporter.report_state("off_hours" if wait_s else "waiting_for_pir")
        if alarm and wait_s > _MIN_HALT_S and now.monotonic_s > _MIN_UPTIME_S:
            self._halt_deadline_s = self._halt_deadline_s or now.monotonic_s + _QUEUE_TIMEOUT_S
            if not has_queued_tracks or now.monotonic_s > self._halt_deadline_s:
                self._request_halt(HaltRequest(OUT_OF_HOURS, alarm, round(wait_s)))
                return
        elif idle_timeout_s and self._gpio.pir_idle_s > idle_timeout_s and not has_queued_tracks:
            self._request_halt(HaltRequest(UNTIL_PIR, alarm, _MAX_IDLE_HALT_S))
            return
        self._gpio.wait_for_pir(_IDLE_POLL_INTERVAL_S)

    def update_throttling(self) -> None:
        limit_c = self._settings.hot_c - _HYSTERESIS_C * self._is_overheated
        self._is_overheated = (self._board.temperature_c or 0.0) > limit_c
        is_under_voltage = self._board.is_under_voltage
        self.is_throttled = self._is_overheated or is_under_voltage
        for component, is_faulty, cause in (
            ("heat", self._is_overheated, "the board is hot"),
            ("power", is_under_voltage, "the voltage is low"),
        ):
            message = f"{cause}, so the frame rate is halved" if is_faulty else None
            self._reporter.set_fault(component, message)

    def poll_shutdown_pins(self) -> None:
        if reason := self._gpio.poll_shutdown_reason():
            wake_in_s = _LOW_BATTERY_HALT_S if reason == LOW_BATTERY else None
            self._request_halt(HaltRequest(reason, self._settings.alarm, wake_in_s))

    def publish_halt_request(self) -> None:
        """Write the file, if a halt was requested, that makes apetrap-halt.path call halt_board."""
        if request := self._halt_request:
            write_runtime_file(self._board, HALT_REQUEST_FILE, msgspec.json.encode(request))

    def _request_halt(self, request: HaltRequest) -> None:
        self._halt_request = request
        self._request_stop(request.reason)


def compute_wait_until_active_s(settings: PowerSettings, now: Timestamp) -> float:
    """Return 0 within `active_hours`, and also if the clock is untrusted."""
    if settings.active_hours is None or not now.trusted:
        return 0.0
    start, end = settings.active_hours
    local_now = datetime.fromtimestamp(now.wall_s, ZoneInfo(settings.time_zone))
    after_start, before_end = start <= local_now.time(), local_now.time() < end
    if (after_start and before_end) if start < end else (after_start or before_end):
        return 0.0
    day = local_now.date() + timedelta(days=after_start)
    return max(datetime.combine(day, start, local_now.tzinfo).timestamp() - now.wall_s, 0.0)


def halt_board(board: Board) -> None:
    """Consume the daemon's halt request: set the wake alarm and power off. Requires root."""
    path = board.runtime_directory / HALT_REQUEST_FILE
    data = path.read_bytes()
    path.unlink()
    try:
        request = msgspec.json.decode(data, type=HaltRequest)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}") from error
    try:
        if request.alarm and request.wake_in_s:
            set_wake_alarm(board, request.alarm, request.wake_in_s)
        if request.alarm == "witty-pi-4":
            WittyPi(board).arm_power_cut()
    except (InputError, OSError) as error:
        if request.reason == OUT_OF_HOURS:  # nothing else would wake the board
            raise
        logger.warning(f"Halting without an alarm: {format_error(error)}")
    logger.info(f"Halting: {request.reason}")
    run_command("systemctl", "poweroff")
