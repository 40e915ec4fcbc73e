"""Helpers that write small trail-camera cards, and run them."""

import struct
import zlib
from datetime import datetime, timedelta

import numpy as np
import PIL.Image
from PIL.ExifTags import IFD, Base

from apetrap.storage.card import Card
from support import run_cli, write_video

START = datetime(2026, 3, 14, 15, 9, 26)


def run_files(*arguments, card, exit_code=0):
    options = ("--keep-unknown", "--card", card, "--jobs", 1)
    return run_cli("run", *options, *arguments, exit_code=exit_code).stderr


def list_files(card):
    return run_cli("list", card, "--files", "--json").json_lines


def read_sources(card):
    return sorted(Card(card).read_source_records(), key=lambda source: source.source)


def create_empty_scene(seed_text):
    """Return a small, nearly flat image that differs for each `seed_text`."""
    rng = np.random.default_rng(zlib.crc32(seed_text.encode()))
    return rng.integers(100, 130, (48, 64, 3), np.uint8)


def write_photo(path, time=START, image=None, serial=None, event_number=None, orientation=1):
    """`time` is a datetime, seconds after START, or None. `event_number` is as on a Reconyx."""
    if isinstance(time, int):
        time = START + timedelta(seconds=time)
    tags = {Base.DateTimeOriginal: f"{time:%Y:%m:%d %H:%M:%S}"} if time else {}
    if serial:
        tags[Base.BodySerialNumber] = serial
    if event_number:
        note = b"RECONYXH2".ljust(0x3A, b"\0") + struct.pack("<2H", 0, event_number)
        tags[Base.MakerNote] = note.ljust(0xA0, b"\0")
    exif = PIL.Image.Exif()
    exif.update({Base.Orientation: orientation, IFD.Exif: tags})
    image = create_empty_scene(f"{path} {time} {serial}") if image is None else image
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(image[..., ::-1]).save(path, "JPEG", exif=exif, quality=92)
    return path


def write_empty_clip(path, seed_text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_video(path, [create_empty_scene(f"{path} {seed_text}")] * 4, codec="mjpeg")
