"""The `board` commands, on an emulation of the Witty Pi 4's I2C registers."""

import json
import sys
import time
from collections import defaultdict
from contextlib import nullcontext
from datetime import datetime
from types import SimpleNamespace

import gpiozero
import pytest

from apetrap.storage.uptime import OUT_OF_HOURS
from support import run_cli

CLOCK_REGISTERS = (58, 59, 60, 61, 63, 64)


class FakeBus:
    def __init__(self):
        self.registers = defaultdict(int, {20: 100, 58: 0x80, 61: 1, 63: 1})  # after a reset
        self.failure_count, self.is_writable, self.on_read = 0, True, lambda register: None

    def set_clock_registers(self, *values):
        self.registers.update(zip(CLOCK_REGISTERS, values, strict=True))

    def read_byte_data(self, address, register):
        assert address == 0x08
        if self.failure_count:
            self.failure_count -= 1
            raise OSError(121, "Remote I/O error")
        self.on_read(register)
        return self.registers[register]

    def write_byte_data(self, address, register, value):
        if self.is_writable:
            self.registers[register] = value


@pytest.fixture
def bus(pi, monkeypatch):
    bus = FakeBus()
    monkeypatch.setitem(sys.modules, "smbus2", SimpleNamespace(SMBus=lambda _: nullcontext(bus)))
    with monkeypatch.context() as environment:
        environment.setenv("TZ", "Europe/London")  # Raspberry Pi OS's default
        time.tzset()
        yield bus
    time.tzset()


def set_clock(pi, time_text):
    """Set the clock, and return the board to its state after a reboot."""
    pi.board.write_file("settings.toml", '[power]\nalarm = "witty-pi-4"')
    run_cli("board", "set-clock", time_text, "--config", pi.board.root / "settings.toml")
    pi.board.clock_marker_path.unlink()
    pi.commands.clear()


def assert_loaded_time(pi, time_text):
    run_cli("board", "load-clock")
    expected_s = datetime.fromisoformat(time_text).timestamp()
    assert pi.commands == [("date", "--utc", f"--set=@{expected_s:.0f}")]
    assert pi.board.is_clock_trusted


@pytest.mark.parametrize("month", ["2027-03", "2026-10"])
def test_clock_is_unaffected_by_daylight_saving(pi, bus, month):
    set_clock(pi, f"{month}-20T12:00:30Z")
    bus.registers[61] = 0x30  # ten days later, after British Summer Time has begun or ended
    assert_loaded_time(pi, f"{month}-30T12:00:30Z")


def test_clock_is_read_again_after_carry(pi, bus):
    set_clock(pi, "2027-06-30T23:59:59Z")
    bus.on_read = lambda register: register == 61 and bus.set_clock_registers(0, 0, 0, 1, 7, 0x27)
    assert_loaded_time(pi, "2027-07-01T00:00:00Z")


def test_unresponsive_bus_is_retried(pi, bus):
    set_clock(pi, "2027-01-15T12:00Z")
    bus.failure_count = 3
    assert_loaded_time(pi, "2027-01-15T12:00Z")
    bus.failure_count = 99
    assert "does not respond" in run_cli("board", "load-clock", exit_code=1).stderr


@pytest.mark.parametrize(
    "registers", [{58: 0x80}, {57: 0}], ids=["oscillator stopped", "reset, then set by the maker"]
)
def test_interrupted_clock_is_not_trusted_but_power_is_configured(pi, bus, registers):
    set_clock(pi, "2027-01-15T12:00Z")
    bus.registers.update(registers)
    assert "has lost power" in run_cli("board", "load-clock", exit_code=1).stderr
    assert (pi.commands, pi.board.is_clock_trusted) == ([], False)
    assert (bus.registers[17], bus.registers[20]) == (1, 0)


@pytest.mark.parametrize("is_writable", [True, False])
def test_halt_powers_off_only_after_alarm_and_system_up_signal(pi, bus, is_writable):
    bus.set_clock_registers(0x80 | 0x50, 0x59, 0x23, 0x31, 0x01, 0x27)
    bus.is_writable, pin = is_writable, gpiozero.Device.pin_factory.pin(17)
    request = {"reason": OUT_OF_HOURS, "alarm": "witty-pi-4", "wake_in_s": 43225}
    pi.board.write_file("run/apetrap/halt.json", json.dumps(request))
    run_cli("board", "halt", exit_code=0 if is_writable else 1)
    assert pi.commands == [("systemctl", "poweroff")] * is_writable
    assert sum(state for _, state in pin.states) == 2 * is_writable
    if is_writable:
        assert [bus.registers[number] for number in (27, 28, 29, 30)] == [0x15, 0x00, 0x12, 0x01]
