"""Text that is safe to publish. A path may name the laptop's user, or a trap's coordinates."""

import re
from collections.abc import Iterable

from apetrap_camp.project.names import find_unused_name

_COORDINATE = re.compile(r"""(?<!\d)\d{1,3}[.,]\d{3,}|\d+[°º]\s?\d[\d\s.,'"\u2032\u2033]*""")
_SEPARATOR = re.compile(r"[/\\]")
_DIRECTORIES = re.compile(r"""[^\s'"(]*[/\\](.*[/\\])?""")
_CAMERA_DIRECTORY = re.compile(r"[1-9]\d\d\w{5}")  # DCF, such as 100EK113


def redact_coordinates(text: str) -> str:
    return _COORDINATE.sub("#", text)


def strip_directories(message: str) -> str:
    """Remove everything from the start of the first path to its last separator."""
    return _DIRECTORIES.sub("", message)


def get_public_name(path: str) -> str:
    """Return the last component. A trap may be named after the whole path of its directory."""
    return redact_coordinates(_SEPARATOR.split(path)[-1])


def assign_public_names(labels: Iterable[str]) -> dict[str, str]:
    """Return a distinct public name by label."""
    names, used_names = {}, set[str]()
    for label in sorted(labels, key=lambda label: label != get_public_name(label)):
        names[label] = find_unused_name(get_public_name(label), used_names.__contains__)
        used_names.add(names[label])
    return names


def get_public_path(trap_name: str, path: str) -> str:
    """Keep the camera's own directory, because file names repeat after a rollover."""
    *directories, name = _SEPARATOR.split(path)
    kept = [part for part in directories[-1:] if _CAMERA_DIRECTORY.fullmatch(part)]
    parts = dict.fromkeys([trap_name, *kept, redact_coordinates(name)])
    return re.sub(r"\.\.+", ".", "/".join(filter(None, parts)))  # Camtrap DP forbids ".."
