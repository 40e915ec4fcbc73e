"""Convert one deployment from and to text fields, for the sheet and the review page."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import partial

from apetrap.errors import InputError
from apetrap_camp.deployments import parsing
from apetrap_camp.deployments.parsing import DateOrder
from apetrap_camp.project.deployments import Deployment, parse_time_zone
from apetrap_camp.project.names import validate_name
from apetrap_export.tables import MISSING_VALUES

_BOOLEANS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}


def parse_deployment(fields: Mapping[str, str], date_order: DateOrder | None = None) -> Deployment:
    """`fields` has the keys of COLUMNS, and optionally `start_time`, `start_is_utc` and so on."""

    def parse_field[T](name: str, parse: Callable[[str], T]) -> T:
        text = fields.get(name, "").strip()
        try:
            if not text:
                raise ValueError("empty")
            return parse(text.removeprefix("'").replace("\N{MINUS SIGN}", "-"))
        except (ValueError, InputError) as error:
            raise InputError(f"{name} '{text}': {error}") from None

    def parse_optional[T](name: str, parse: Callable[[str], T]) -> T | None:
        is_missing = fields.get(name, "").strip().casefold() in MISSING_VALUES
        return None if is_missing else parse_field(name, parse)

    def parse_time(name: str, text: str) -> datetime:
        time_of_day = parse_optional(f"{name}_time", parsing.parse_time_of_day)
        time = parsing.parse_datetime(text, date_order, name == "end", time_of_day)
        return time.replace(tzinfo=time.tzinfo or (UTC if fields.get(f"{name}_is_utc") else None))

    start = parse_field("start", partial(parse_time, "start"))
    end = parse_optional("end", partial(parse_time, "end"))
    if not (zone := parse_optional("time_zone", parse_time_zone)):
        if (offset := start.utcoffset()) is None:
            raise InputError("has no time_zone; add that column, or give --time-zone")
        zone = timezone(offset)
    start, end = _to_site_time(start, zone), end and _to_site_time(end, zone)
    if end and end <= start:
        raise InputError(f"end {end} is not after start {start}")
    camera_zone = parse_optional("camera_time_zone", parse_time_zone)
    return Deployment(
        parse_field("trap", partial(unicodedata.normalize, "NFC")),
        parse_field("place", validate_name),
        parse_field("latitude", lambda text: parsing.parse_degrees(text, 90, "NS")),
        parse_field("longitude", lambda text: parsing.parse_degrees(text, 180, "EW")),
        str(start),
        str(end) if end else None,
        str(zone),
        str(camera_zone) if camera_zone else None,
        parse_optional("camera_follows_dst", _parse_boolean) or False,
        parse_optional("session", validate_name),
        parse_optional("outages", lambda text: _parse_outages(text, date_order, zone, start, end)),
    )


def format_deployment(deployment: Deployment) -> dict[str, str]:
    fields = asdict(deployment) | {"camera_follows_dst": "yes" * deployment.camera_follows_dst}
    return {name: "" if value is None else str(value) for name, value in fields.items()}


def split_outages(text: str) -> list[tuple[str, str]]:
    """Return each period's start and end. A single date is a period of that day."""
    periods = (re.split(r"\bto\b", period, maxsplit=1) for period in text.split(";"))
    return [
        (parts[0].strip(), parts[-1].strip()) for parts in periods if parts[0].strip() or parts[1:]
    ]


def _parse_outages(
    text: str, order: DateOrder | None, zone: tzinfo, start: datetime, end: datetime | None
) -> str:
    periods = []
    for from_text, to_text in split_outages(text):
        first = _to_site_time(parsing.parse_datetime(from_text, order), zone)
        last = _to_site_time(parsing.parse_datetime(to_text, order, True), zone) if to_text else end
        if (last and last <= max(first, start)) or (end and first >= end):
            raise ValueError(f"the period from {from_text} is empty, or outside start and end")
        last = min(filter(None, (last, end)), default=None)
        periods.append(f"{max(first, start)} to {last or ''}".strip())
    return "; ".join(periods)


def _to_site_time(time: datetime, zone: tzinfo) -> datetime:
    site_time = time.astimezone(zone).replace(tzinfo=None) if time.tzinfo else time
    return site_time - timedelta(microseconds=site_time.microsecond)


def _parse_boolean(text: str) -> bool:
    if text.casefold() not in _BOOLEANS:
        raise ValueError("not yes or no")
    return _BOOLEANS[text.casefold()]
