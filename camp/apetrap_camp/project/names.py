"""Validation and comparison of the names of individuals, places and traps."""

import unicodedata
from collections.abc import Callable
from itertools import count

from apetrap.errors import InputError
from apetrap_export.datasets.photos import normalise_name
from apetrap_export.tables import FORMULA_PREFIXES

MAX_NAME_LENGTH = 60


def validate_name(text: str) -> str:
    """Return the normalised name, unless an export format would alter it."""
    name = normalise_name(text)
    if not text.strip():
        raise InputError("the name is empty")
    if not name:
        raise InputError(f"'{text}' cannot be a name: R and other tools read it as missing")
    if name.startswith(FORMULA_PREFIXES):
        raise InputError(f"'{name}' cannot be a name: a spreadsheet would read it as a formula")
    if len(name) > MAX_NAME_LENGTH or {"Cc", "Cs"} & set(map(unicodedata.category, name)):
        raise InputError(f"a name has at most {MAX_NAME_LENGTH} characters, and no control codes")
    return name


def get_name_key(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def find_unused_name(name: str, is_used: Callable[[str], object]) -> str:
    """Return the first unused of "Zoe", "Zoe (2)", "Zoe (3)" and so on."""
    candidates = (name if number == 1 else f"{name} ({number})" for number in count(1))
    return next(candidate for candidate in candidates if not is_used(candidate))
