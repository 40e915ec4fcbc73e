"""Parse the dates that cameras embed, and read a file's date."""

import re
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import cache
from pathlib import Path

_NUMERIC_TIME = re.compile(
    r"(\d{4})[-:/.] ?(\d\d?)[-:/.] ?(\d\d?)[/T\s]+(\d\d?): ?(\d\d?)(?::(\d\d?(?:\.\d+)?))?"
    r"\s*([AP]M)?\s*(.*)",
    re.IGNORECASE,
)
_CTIME = re.compile(r"([a-z]{3})\s+(\d\d?)\s+(\d\d?:\d\d:\d\d)\s+(\d{4})", re.IGNORECASE)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_FAT_TYPES = ("exfat", "fat", "fat32", "msdos", "vfat")


def parse_time(text: str) -> datetime | None:
    """Accept year-first and C `ctime` spellings. The result is naive unless it states an offset."""
    if (match := _CTIME.search(text)) and match[1].lower() in _MONTHS:
        text = f"{match[4]}-{_MONTHS.index(match[1].lower()) + 1}-{match[2]} {match[3]}"
    if match := _NUMERIC_TIME.search(text):
        year, month, day, hour, minute = map(int, match.groups()[:5])
        if match[7]:
            hour = hour % 12 + 12 * (match[7].upper() == "PM")
        with suppress(ValueError, OverflowError):
            time = datetime(year, month, day, hour, minute, tzinfo=parse_utc_offset(match[8]))
            return time + timedelta(seconds=float(match[6] or 0))
    return None


def parse_utc_offset(text: str) -> timezone | None:
    if match := re.match(r"([-+])([01]\d):?([0-5]\d)", text.strip()):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3]))
        return timezone(offset if match[1] == "+" else -offset)
    return None


def read_file_date(path: Path) -> datetime:
    """Return the modification time, independently of this computer's time zone.

    FAT stores the camera's local time, so the result is naive there. Otherwise it is in UTC.
    """
    status = path.stat()
    time = datetime.fromtimestamp(0, UTC) + timedelta(seconds=round(status.st_mtime))
    if status.st_dev not in _list_fat_devices():
        return time
    # Linux reads FAT's dates as UTC; Windows and macOS read them in the computer's time zone.
    return (time if sys.platform == "linux" else time.astimezone()).replace(tzinfo=None)


@cache
def _list_fat_devices() -> set[int]:
    import psutil

    devices = set()
    for partition in psutil.disk_partitions(all=True):
        if partition.fstype.lower() in _FAT_TYPES:
            with suppress(OSError):
                devices.add(Path(partition.mountpoint).stat().st_dev)
    return devices
