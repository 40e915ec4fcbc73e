"""Parse and format clock readings and shifts."""

import re
from datetime import datetime
from typing import NamedTuple, Self

from apetrap.errors import InputError
from apetrap_camp.project.timeline import to_timestamp_s

_UNITS_S = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_SHIFT_TERM = r"(\d{1,10}(?:\.\d+)?) ?([dhms]) ?"


class Reading(NamedTuple):
    """What a clock showed, and the true time at that moment."""

    shown_s: float
    true_s: float

    @classmethod
    def parse(cls, shown_text: str, true_text: str) -> Self:
        return cls(parse_time_s(shown_text, "--showed"), parse_time_s(true_text, "--showed"))

    @property
    def shift_s(self) -> float:
        return self.true_s - self.shown_s


def parse_time_s(text: str, option_name: str) -> float:
    try:
        return to_timestamp_s(datetime.fromisoformat(text.strip()))
    except ValueError:
        raise InputError(f"{option_name} '{text}' is not a time like 2027-03-14T09:30") from None


def parse_shift_s(text: str) -> float:
    if not re.fullmatch(rf"[+-]?({_SHIFT_TERM})+", text := text.strip().lower()):
        raise InputError(f"--shift '{text}' is not like +1h, -90s or +365d2h30m")
    shift_s = sum(float(count) * _UNITS_S[unit] for count, unit in re.findall(_SHIFT_TERM, text))
    return -shift_s if text.startswith("-") else shift_s


def format_shift(shift_s: float) -> str:
    remainder_s, text = round(abs(shift_s)), ""
    for unit, unit_s in _UNITS_S.items():
        count, remainder_s = divmod(remainder_s, unit_s)
        text += f"{count}{unit}" if count else ""
    return ("-" if shift_s < 0 else "+") + (text or "0s")
