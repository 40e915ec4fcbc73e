"""File locations on a provisioned trap. `apetrap --help` imports this module."""

from pathlib import Path

STATE_DIRECTORY = Path("/var/lib/apetrap")
CARD_DIRECTORY = STATE_DIRECTORY / "card"
SETTINGS_PATH = STATE_DIRECTORY / "settings.toml"
BUNDLE_PATH = STATE_DIRECTORY / "site.bundle"
INBOX_DIRECTORY = Path("/boot/firmware/apetrap")
BOOT_DIRECTORY = Path("boot/firmware")
"""Relative to the root, which can be a mounted image."""
INSTALLER_DIRECTORY = Path(INBOX_DIRECTORY.name, "installer")
"""Relative to the boot partition."""


def resolve_settings_path(path: Path | None) -> Path | None:
    return path or (SETTINGS_PATH if SETTINGS_PATH.exists() else None)
