"""Parse dates and coordinates from spreadsheet cells. Ambiguous text raises ValueError."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, time, timedelta, timezone
from typing import Literal

from dateutil import parser

type DateOrder = Literal["dmy", "mdy", "ymd"]
# Its first field is not a four-digit year. A middle field of letters is a month's name.
_SHORT_DATE = re.compile(
    r"(?:[a-z]{3,9},? )??(\d\d?)([/. -]) ?(\d\d?|[a-z]{3,9})\2 ?(\d{4}|\d\d?)(?![\d:])",
    re.IGNORECASE,
)
_MIN_SHORT_YEAR = 15
_TIME_OF_DAY = re.compile(
    r"(\d\d?)[:.h]? ?(\d\d)(?::(\d\d))?(?:\.\d+)? ?(?:([ap])\.?m\.?)?", re.IGNORECASE
)
_HEMISPHERE = re.compile(r"(?<![a-z])([nsew]|north|south|east|west)(?![a-z])")
_EXCEL_EPOCH = datetime(1899, 12, 30)
_VALID_YEARS = range(1990, 2100)
_NUMBER = r"(\d+(?:[.,]\d*)?|[.,]\d+)"
_ANGLE = re.compile(
    rf"([NSEW]?) ?([+-]?){_NUMBER}(?:[°º ]+(?:{_NUMBER}(?:['\u2032\u2019 ]+{_NUMBER}?)?)?)?"
    r"[\"\u2033\u201d' ]*([NSEW]?)"
)


def infer_date_order(dates: Iterable[str]) -> DateOrder | None:
    """A field above 12 is the day, and dots or a month's name imply dmy. None is inconclusive."""
    matches = list(filter(None, map(_SHORT_DATE.match, dates)))
    if matches and _may_be_year_first(matches):
        return None
    orders: set[DateOrder] = set()
    for first, separator, middle, _ in (match.groups() for match in matches):
        if middle.isdecimal() and int(middle) > 12:
            orders.add("mdy")
        elif int(first) > 12 or separator == ".":
            orders.add("dmy")
    if not orders and matches and all(match[3].isalpha() for match in matches):
        return "dmy"
    return orders.pop() if len(orders) == 1 else None


def parse_datetime(
    text: str, order: DateOrder | None = None, is_end: bool = False, time_of_day: time | None = None
) -> datetime:
    """A bare date takes `time_of_day`, or else its first second; if `is_end`, its last."""
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        days = float(text.replace(",", "."))
        text = str(_EXCEL_EPOCH + timedelta(seconds=round(days * 86400))).removesuffix(" 00:00:00")
    elif match := _SHORT_DATE.match(text):
        text = _reorder_date(match, order) + text[match.end() :]
    text = re.sub(r"^(\d{4}):(\d\d):(\d\d)", r"\1-\2-\3", text)  # EXIF's form
    text = re.sub(r" ?(UTC|GMT) ?(?=[+-])", " ", text, flags=re.IGNORECASE)  # dateutil inverts it
    try:
        # Parsing with two different defaults reveals a missing field.
        parsed, other = (
            parser.parse(text, default=datetime(1900 + n, n, n, n - 1), tzinfos=_create_zone)
            for n in (1, 3)
        )
    except ValueError, OverflowError:
        raise ValueError("not a date like 2027-03-14 or 2027-03-14 09:30") from None
    if parsed.date() != other.date() or parsed.year not in _VALID_YEARS:
        raise ValueError("needs a day, a month and a year from 1990 to 2099")
    if time_of_day is None:
        is_whole_day = is_end and parsed != other
        return parsed.replace(hour=23, minute=59, second=59) if is_whole_day else parsed
    if parsed.time() not in (time(), time_of_day):
        raise ValueError(f"has its own time, but the time column says {time_of_day}")
    return datetime.combine(parsed, time_of_day, parsed.tzinfo)


def parse_time_of_day(text: str) -> time:
    if re.fullmatch(r"0[.,]\d{3,}", text):  # Excel's fraction of a day
        return (_EXCEL_EPOCH + timedelta(seconds=round(float(f"0.{text[2:]}") * 86400))).time()
    if match := _TIME_OF_DAY.fullmatch(text):
        hour, minute, second = (int(field or 0) for field in match.groups()[:3])
        if match[4]:
            hour = hour % 12 + 12 * (match[4].lower() == "p")
        with suppress(ValueError):
            return time(hour, minute, second)
    raise ValueError("not a time like 09:30")


def get_hemisphere(text: str) -> str:
    """Return N, S, E or W if `text` has exactly one of them as a word, and otherwise ""."""
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", text).lower()
    letters = {word[0].upper() for word in _HEMISPHERE.findall(words)}
    return letters.pop() if len(letters) == 1 else ""


def parse_degrees(text: str, limit_deg: int, hemispheres: str) -> float:
    """Accept decimal or sexagesimal degrees. `hemispheres` is "NS" or "EW"."""
    with suppress(ValueError):
        text = f"{float(text):.7f}"
    if match := _ANGLE.fullmatch(text.upper()):
        prefix, sign, *parts, suffix = match.groups(default="0")
        degrees, minutes, seconds = (float(part.replace(",", ".")) for part in parts)
        angle, hemisphere = degrees + minutes / 60 + seconds / 3600, prefix + suffix
        if angle <= limit_deg and max(minutes, seconds) < 60 and hemisphere in ("", *hemispheres):
            if sign == "-" and hemisphere == hemispheres[0]:
                raise ValueError(f"has both a minus sign and {hemisphere}")
            return round(-angle if sign == "-" or hemisphere == hemispheres[1] else angle, 7)
    raise ValueError(f"not degrees from -{limit_deg} to {limit_deg}, such as 5.8312")


def _may_be_year_first(matches: list[re.Match[str]]) -> bool:
    """27-03-01 may be in 2027. 20/03/27 is taken for 2027 too, rather than the older 2020."""
    firsts, lasts = ([int(match[group]) for match in matches] for group in (1, 4))
    return (
        min(firsts) >= _MIN_SHORT_YEAR
        and max(lasts) <= 31
        and (
            max(lasts) - min(lasts) > 2
            or any(first >= last for first, last in zip(firsts, lasts, strict=True))
            or any(match[2] == "-" and match[3].isdecimal() for match in matches)
        )
    )


def _reorder_date(match: re.Match[str], order: DateOrder | None) -> str:
    day, _, month, year = match.groups()
    if order is None and _may_be_year_first([match]):
        raise ValueError("the two-digit year is ambiguous; write 2027-03-14, or give --date-order")
    if order is None and month.isdecimal() and int(day) != int(month):
        raise ValueError("day and month are ambiguous; write 2027-03-14, or give --date-order")
    if order == "ymd" and len(year) <= 2:
        day, year = year, day
    elif order == "mdy" and month.isdecimal():
        day, month = month, day
    if len(year) == 1 or (order == "ymd" and len(year) == 4):
        raise ValueError("needs a day, a month and a year, in the order of the other dates")
    return f"{'20' * (len(year) == 2)}{year}-{month:0>2}-{day:0>2}"


def _create_zone(name: str | None, offset_s: int | None) -> timezone | None:
    """Reject an abbreviation such as WAT, which dateutil would ignore."""
    if name and offset_s is None:
        raise ValueError(name)
    return None if offset_s is None else timezone(timedelta(seconds=offset_s))
