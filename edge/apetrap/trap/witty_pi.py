"""The Witty Pi 4's clock, wake alarm and power switch. Requires root."""

from datetime import UTC, datetime, timedelta

from apetrap.errors import InputError
from apetrap.trap.board import Board

_I2C_BUS, _I2C_ADDRESS = 1, 0x08
_MAX_ATTEMPTS, _RETRY_DELAY_S = 6, 1.0  # the microcontroller can be unresponsive after power-on
_DEFAULT_ON_REGISTER, _LED_PULSE_REGISTER = 17, 20
# These hold UTC in binary-coded decimal.
_CLOCK_REGISTERS = {"second": 58, "minute": 59, "hour": 60, "day": 61, "month": 63, "year": 64}
_ALARM_REGISTERS = {"second": 27, "minute": 28, "hour": 29, "day": 30}
_OSCILLATOR_STOPPED = 0x80  # a flag in the clock's seconds
# The clock chip's spare byte is reset together with the time. The maker's daemon then writes a
# stale time, which clears _OSCILLATOR_STOPPED but does not restore this marker.
_MARKER_REGISTER, _CLOCK_SET_MARKER = 57, 0xA5
_SYSTEM_UP_PIN, _SYSTEM_UP_PULSE_S = 17, 0.1


class WittyPi:
    def __init__(self, board: Board) -> None:
        self._board = board

    def configure_power(self) -> None:
        """Power on whenever a battery is connected, and keep the LED off while asleep."""
        self._write_register(_DEFAULT_ON_REGISTER, 1)
        self._write_register(_LED_PULSE_REGISTER, 0)

    def read_trusted_time(self) -> datetime:
        """Raise InputError unless the clock has run continuously since `write_time`."""
        if (
            self._read_register(_MARKER_REGISTER) != _CLOCK_SET_MARKER
            or self._read_register(_CLOCK_REGISTERS["second"]) & _OSCILLATOR_STOPPED
        ):
            raise InputError(
                "Witty Pi: its clock is not set, or has lost power; use `apetrap board set-clock`"
            )
        return self._read_time()

    def write_time(self, new_time: datetime) -> None:
        new_time = new_time.astimezone(UTC)
        self._write_register(_MARKER_REGISTER, 0)
        # Starting at second 0 prevents a carry while the other fields are written.
        self._write_time_registers(_CLOCK_REGISTERS, new_time.replace(second=0))
        self._write_register(_CLOCK_REGISTERS["second"], _encode_bcd(new_time.second))
        self._write_register(_MARKER_REGISTER, _CLOCK_SET_MARKER)

    def set_alarm(self, wake_in_s: int) -> None:
        wake_time = self._read_time() + timedelta(seconds=wake_in_s)
        self._write_time_registers(_ALARM_REGISTERS, wake_time)

    def arm_power_cut(self) -> None:
        """Send SYS_UP: without it the Witty Pi keeps a halted board powered, and cannot wake it.

        It is sent only before a halt, because a button press then cuts the power within 7 s.
        """
        import gpiozero

        try:
            with gpiozero.OutputDevice(_SYSTEM_UP_PIN) as pin:
                for _ in range(4):
                    pin.toggle()
                    self._board.sleep(_SYSTEM_UP_PULSE_S)
        except Exception as error:  # each GPIO backend has its own exception types
            raise InputError(f"GPIO {_SYSTEM_UP_PIN}: cannot be driven ({error})") from error

    def _read_time(self) -> datetime:
        fields = self._read_clock_fields()
        # The registers are read one by one, so a carry between two reads corrupts the time.
        if self._read_clock_fields()["second"] < fields["second"]:
            fields = self._read_clock_fields()
        second, minute, hour, day, month, year = fields.values()
        try:
            return datetime(2000 + year, month, day, hour, minute, second, tzinfo=UTC)
        except ValueError as error:
            raise InputError(f"Witty Pi: its clock holds an invalid time ({error})") from error

    def _read_clock_fields(self) -> dict[str, int]:
        fields = {name: self._read_register(number) for name, number in _CLOCK_REGISTERS.items()}
        fields["second"] &= ~_OSCILLATOR_STOPPED
        return {name: 10 * (byte >> 4) + (byte & 0xF) for name, byte in fields.items()}

    def _write_time_registers(self, registers: dict[str, int], new_time: datetime) -> None:
        for name, register in registers.items():
            self._write_register(register, _encode_bcd(getattr(new_time, name) % 100))

    def _read_register(self, register: int) -> int:
        return self._transfer_byte(register, None)

    def _write_register(self, register: int, value: int) -> None:
        self._transfer_byte(register, value)

    def _transfer_byte(self, register: int, value: int | None) -> int:
        """Write `value` unless it is None, then read the register back. Retry on failure."""
        from smbus2 import SMBus

        for attempt in range(_MAX_ATTEMPTS):
            if attempt:
                self._board.sleep(_RETRY_DELAY_S)
            try:
                with SMBus(_I2C_BUS) as bus:
                    if value is not None:
                        bus.write_byte_data(_I2C_ADDRESS, register, value)
                    actual: int = bus.read_byte_data(_I2C_ADDRESS, register)
            except OSError as error:
                cause = f"does not respond ({error})"
                continue
            if value in (None, actual):
                return actual
            cause = f"reads {actual:#04x} after writing {value:#04x}"
        raise InputError(f"Witty Pi: register {register} {cause}")


def _encode_bcd(value: int) -> int:
    return value // 10 << 4 | value % 10
