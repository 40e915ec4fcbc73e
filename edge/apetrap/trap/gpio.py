"""GPIO inputs: the PIR sensor, the shutdown button and the low-battery signal."""

from typing import Any

from apetrap.errors import InputError
from apetrap.settings import PowerSettings
from apetrap.trap.board import Board

LOW_BATTERY = "low battery"
# Moisture and voltage dips cause short false pulses.
_DEBOUNCE_S = 2.0
_PIR_POLL_INTERVAL_S = 0.04


class GpioInputs:
    def __init__(self, settings: PowerSettings, board: Board) -> None:
        self._board, self._devices = board, list[Any]()
        self._last_pir_s = board.get_monotonic_s()  # the PIR may have caused this boot
        self._active_since_s: dict[str, float] = {}
        self._pir = self._open_pin(settings.pir_pin, pull_up=False)
        self._shutdown_inputs = {
            "button": self._open_pin(settings.button_pin, pull_up=True),
            LOW_BATTERY: self._open_pin(settings.low_battery_pin, pull_up=True),
        }

    @property
    def pir_idle_s(self) -> float:
        """Time since the PIR was last active; 0 without a PIR."""
        self._poll_pir()
        return self._board.get_monotonic_s() - self._last_pir_s

    def wait_for_pir(self, timeout_s: float) -> None:
        """Sleep for `timeout_s`, or until the PIR becomes active."""
        poll_count = round(timeout_s / _PIR_POLL_INTERVAL_S) if self._pir else 1
        was_active = self._poll_pir()
        for _ in range(poll_count):
            self._board.sleep(timeout_s / poll_count)
            if self._poll_pir() and not was_active:
                return

    def poll_shutdown_reason(self) -> str | None:
        self._poll_pir()  # during a visit, nothing else reads it
        now_s = self._board.get_monotonic_s()
        self._active_since_s = {
            reason: self._active_since_s.get(reason, now_s)
            for reason, device in self._shutdown_inputs.items()
            if device and device.is_active
        }
        for reason, since_s in self._active_since_s.items():
            if now_s - since_s >= _DEBOUNCE_S:
                return reason
        return None

    def close(self) -> None:
        for device in self._devices:
            device.close()

    def _poll_pir(self) -> bool:
        is_active = not self._pir or bool(self._pir.is_active)
        if is_active:
            self._last_pir_s = self._board.get_monotonic_s()
        return is_active

    def _open_pin(self, pin: int | None, pull_up: bool) -> Any:
        if pin is None:
            return None
        import gpiozero

        try:
            # Not DigitalInputDevice: lgpio's edge detection polls at 2 kHz, using 5% of a core.
            self._devices.append(gpiozero.InputDevice(pin, pull_up=pull_up))
        except Exception as error:  # each GPIO backend has its own exception types
            self.close()
            raise InputError(f"GPIO {pin}: cannot be opened ({error})") from error
        return self._devices[-1]
