"""Daemon start-up. The trap is unattended, so invalid inputs are reported and not fatal."""

import signal
from contextlib import closing
from pathlib import Path

from apetrap.errors import InputError, format_error
from apetrap.identity.bundle import Bundle, read_bundle
from apetrap.settings import PowerSettings, Settings, read_settings
from apetrap.tracking.supervisor import load_modules
from apetrap.trap.board import Board
from apetrap.trap.daemon import Daemon
from apetrap.trap.gpio import GpioInputs
from apetrap.trap.inbox import load_with_fallback, save_fallback
from apetrap.trap.status import HALT_REQUEST_FILE


def run_trap(
    card_directory: Path,
    bundle_path: Path | None,
    settings_path: Path | None,
    inbox_directory: Path | None,
    keep_unknown: bool,
) -> None:
    board, faults = Board(), {}
    settings, new_settings_path, faults["settings"] = load_with_fallback(
        inbox_directory, ".toml", settings_path, _load_settings
    )
    if faults["settings"] and not inbox_directory:  # an interactive run, not the service
        raise InputError(faults["settings"])
    settings = settings or Settings()
    save_fallback(new_settings_path, settings_path, settings.card)
    if keep_unknown:
        settings = settings.with_keep_unknown()
    try:
        gpio = GpioInputs(settings.power, board)
    except (InputError, ModuleNotFoundError) as error:
        faults["gpio"] = f"{format_error(error)}; running without the PIR and shutdown pins"
        gpio = GpioInputs(PowerSettings(), board)

    def load_bundle() -> Bundle | None:
        bundle, new_bundle_path, fault = load_with_fallback(
            inbox_directory, ".bundle", bundle_path, read_bundle
        )
        save_fallback(new_bundle_path, bundle_path, settings.card)
        if bundle is None and not settings.card.keep_unknown:
            fault = f"{fault or 'there is no bundle'}; keeping unknown faces, to be named at camp"
        daemon.reporter.set_fault("bundle", fault)
        return bundle

    (board.runtime_directory / HALT_REQUEST_FILE).unlink(missing_ok=True)
    daemon = Daemon(card_directory, settings, board, gpio)
    for component, message in faults.items():
        daemon.reporter.set_fault(component, message)
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        signal.signal(
            stop_signal, lambda number, _: daemon.request_stop(signal.Signals(number).name)
        )
    with closing(gpio):
        daemon.run_until_stopped(load_bundle)


def _load_settings(path: Path) -> Settings:
    settings = read_settings(path)
    load_modules(settings.modules)  # raises for a plug-in that is not installed
    return settings
