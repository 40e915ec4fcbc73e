"""The start time that a video file embeds."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, timezone
from uuid import UUID

from apetrap.sources.times import parse_time, parse_utc_offset

HEADER_BYTES = 1 << 16
_TIME_TAGS = ("com.apple.quicktime.creationdate", "creation_time", "date")
_ASF_FILE_PROPERTIES = UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le
_AVCHD_SEI = UUID("17ee8c60-f84d-11d9-8cd6-0800200c9a66").bytes + b"MDPM"
# A writer that has no date stores zero, which reads as its format's epoch.
_EPOCHS = [datetime(year, 1, 1) for year in (1601, 1904, 1970)]


def find_video_time(tags: Mapping[str, str], header: bytes, first_packet: bytes) -> datetime | None:
    """Return a naive time unless the file states its UTC offset.

    FFmpeg exports `tags`, but not the dates of AVCHD and ASF, nor most spellings of AVI's.
    """
    times = (
        _parse_avchd_time(first_packet),
        _parse_avi_time(header),
        _parse_tag_time(tags),
        _parse_asf_time(header),
    )
    return next((time for time in times if time and time.replace(tzinfo=None) not in _EPOCHS), None)


def _parse_tag_time(tags: Mapping[str, str]) -> datetime | None:
    # MP4 specifies UTC, but trail cameras write local time there, so parse_time ignores "Z".
    times = [time for tag in _TIME_TAGS if (time := parse_time(tags.get(tag, "")))]
    time = next((time for time in times if time.tzinfo), times[0] if times else None)
    if time and not time.tzinfo:
        zone = parse_utc_offset(tags.get("com.samsung.android.utc_offset", ""))
        if zone or "com.android.version" in tags:  # phones do write UTC
            return time.replace(tzinfo=UTC).astimezone(zone or UTC)
    return time


def _parse_avi_time(header: bytes) -> datetime | None:
    match = re.search(rb"IDIT.\0\0\0([^\0]{,40})", header, re.DOTALL)
    return parse_time(match[1].decode("latin-1")) if match else None


def _parse_asf_time(header: bytes) -> datetime | None:
    properties = header.partition(_ASF_FILE_PROPERTIES)[2]
    ticks = int.from_bytes(properties[32:40], "little")
    return _EPOCHS[0] + timedelta(microseconds=ticks // 10) if 0 < ticks < 2**61 else None


def _parse_avchd_time(packet: bytes) -> datetime | None:
    """The SEI has a count, then five-byte records. 0x18 and 0x19 hold the zone and a BCD time."""
    payload = packet.partition(_AVCHD_SEI)[2][:2000].replace(b"\0\0\3", b"\0\0")
    starts = range(1, len(payload) - 4, 5)[: payload[0]] if payload else ()
    records = {payload[start]: payload[start + 1 : start + 5] for start in starts}
    if not {0x18, 0x19} <= records.keys():
        return None
    zone, digits = records[0x18][0], records[0x18][1:] + records[0x19]
    time = parse_time("{}{}-{}-{} {}:{}:{}".format(*digits.hex(" ").split()))
    offset = timedelta(minutes=30 * (zone & 0x1F))
    if time is None or offset > timedelta(hours=14):  # all ones: no zone was set
        return time
    return time.replace(tzinfo=timezone(-offset if zone & 0x20 else offset))
