"""A photo's time, camera and trigger, from EXIF and from Reconyx's maker notes."""

from datetime import datetime
from typing import NamedTuple

import PIL.Image
from PIL.ExifTags import Base

from apetrap.sources.images import read_exif_tags
from apetrap.sources.times import parse_time


class _MakerNoteLayout(NamedTuple):
    signature: bytes
    event_offset: int
    serial_slice: slice


# HyperFire, UltraFire and HyperFire 2, as ExifTool documents them. Pillow does not parse these.
_RECONYX_LAYOUTS = (
    _MakerNoteLayout(b"\x01\xf1", 0x12, slice(0x2A, 0x48)),
    _MakerNoteLayout(b"RECONYXUF\0", 0x37, slice(0x4B, 0x5A)),
    _MakerNoteLayout(b"RECONYXH2\0", 0x3A, slice(0x7E, 0x9C)),
)
# Each date, with the tags of its fractional seconds and its UTC offset.
_TIME_TAGS = (
    (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal),
    (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized),
    (Base.DateTime, Base.SubsecTime, Base.OffsetTime),
)
SERIAL_SEPARATOR = " #"


class PhotoMetadata(NamedTuple):
    time: datetime | None
    camera: str | None
    """Make and model, followed by SERIAL_SEPARATOR and the serial number if there is one."""
    trigger_id: str | None
    """Equal for the photos of one trigger, if the camera records it."""


def read_photo_metadata(image: PIL.Image.Image) -> PhotoMetadata:
    tags = read_exif_tags(image)

    def get_text(tag: int) -> str:
        return _decode_text(tags.get(tag, ""))

    times = (
        parse_time(f"{get_text(date)}.{get_text(fraction) or 0}{get_text(offset)}")
        for date, fraction, offset in _TIME_TAGS
    )
    serial, trigger_id, note = get_text(Base.BodySerialNumber), None, tags.get(Base.MakerNote)
    for layout in _RECONYX_LAYOUTS:
        if isinstance(note, bytes) and note.startswith(layout.signature):
            serial = _decode_text(note[layout.serial_slice])
            trigger_id = note[layout.event_offset : layout.event_offset + 4].hex()
    camera = f"{get_text(Base.Make)} {get_text(Base.Model)}".strip()
    if serial.strip("0"):
        camera += SERIAL_SEPARATOR + serial
    return PhotoMetadata(next(filter(None, times), None), camera or None, trigger_id)


def _decode_text(value: object) -> str:
    text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
    return "".join(filter(str.isprintable, text)).strip()
