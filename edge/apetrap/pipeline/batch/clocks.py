"""Check each camera's dates against the order in which it numbered its files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from apetrap.files import get_natural_sort_key
from apetrap.pipeline.batch.cameras import get_camera_directory
from apetrap.pipeline.batch.inventory import InputFile
from apetrap.storage.record import RecordingTime

# IMAG0001, 00001, or 03140001 with the month and day first; but not 20260314 or 150926.
_NUMBERED_NAME = re.compile(r"(.*\D|)(?:\d|[01]\d[0-3]\d)??(\d{3,4})")
_MAX_COUNTER_STEP = 5000  # A larger one is a counter that wrapped within a directory.
_MIN_YEAR = 2002
_MAX_YEARS_AHEAD = 5
_MAX_JUMP_BACK = timedelta(minutes=5)
_MAX_HYBRID_DELAY_S = 60


class _NumberedFile(NamedTuple):
    directory_key: str
    counter: int
    prefix: str
    file: InputFile


def get_clock_time(recorded: RecordingTime) -> datetime:
    """Return the reading of the camera's clock, comparable whether or not it states a zone."""
    return recorded.time.replace(tzinfo=None)


def check_clocks(files: Sequence[InputFile]) -> None:
    """Mark reset clocks, and date a hybrid camera's undated videos by the photo before each."""
    for sequence in _list_sequences(files):
        # A camera may date its photos and videos differently, so each series is checked alone.
        series = defaultdict(list)
        for item in sequence:
            series[item.prefix, item.file.record.kind].append(item)
        for items in series.values():
            _mark_jumps(items)
    _mark_implausible_dates(files)
    for sequence in _list_sequences(files):
        for previous, item in pairwise(sequence):
            if item.counter - previous.counter in (0, 1):
                _date_video(item.file, previous.file)


def _list_sequences(files: Iterable[InputFile]) -> Iterator[list[_NumberedFile]]:
    """Yield the numbered files of each card, in the order of recording."""
    sequences = defaultdict(list)
    for file in files:
        if match := _NUMBERED_NAME.fullmatch(file.path.stem):
            directory = file.path.parent
            item = _NumberedFile(
                get_natural_sort_key(str(directory)), int(match[2]), match[1], file
            )
            sequences[get_camera_directory(directory), file.record.trap].append(item)
    for items in sequences.values():
        yield sorted(items, key=lambda item: (*item[:2], item.file.record.kind))


def _mark_jumps(items: Sequence[_NumberedFile]) -> None:
    """A reset lasts until the clock passes its last valid reading."""
    valid_time = previous_time = datetime.min + _MAX_JUMP_BACK
    reset_id, previous_counter = None, 0
    for _, counter, _, file in items:
        if not (file.recorded and file.recorded.origin == "metadata"):
            continue
        time = max(get_clock_time(file.recorded), datetime.min + _MAX_JUMP_BACK)
        if _is_plausible(time) and (
            time >= valid_time or counter - previous_counter > _MAX_COUNTER_STEP
        ):
            reset_id, valid_time = None, time
        elif time < previous_time - _MAX_JUMP_BACK or not (reset_id or _is_plausible(time)):
            reset_id = file.recorded.reset_id or file.record.id
        if reset_id:
            file.recorded = replace(file.recorded, reset_id=reset_id)
        previous_time, previous_counter = time, counter


def _mark_implausible_dates(files: Iterable[InputFile]) -> None:
    reset_ids: dict[str | None, str] = {}
    for file in files:
        if file.recorded and not (file.recorded.reset_id or _is_plausible(file.recorded.time)):
            reset_id = reset_ids.setdefault(file.record.trap, file.record.id)
            file.recorded = replace(file.recorded, reset_id=reset_id)


def _is_plausible(time: datetime) -> bool:
    return _MIN_YEAR <= time.year <= max(datetime.now().year, 2027) + _MAX_YEARS_AHEAD


def _date_video(video: InputFile, photo: InputFile) -> None:
    """Only the difference of the two file dates is used, which no time zone or copying shifts."""
    if not (
        (photo.record.kind, video.record.kind) == ("photo", "video")
        and photo.recorded
        and photo.recorded.origin == "metadata"
        and video.recorded
        and video.recorded.origin == "file_date"
        and not video.record.source_id
    ):
        return
    # A video's file date is usually its end.
    delay_s = video.path.stat().st_mtime - photo.path.stat().st_mtime - video.record.duration_s
    if -video.record.duration_s - _MAX_HYBRID_DELAY_S <= delay_s <= _MAX_HYBRID_DELAY_S:
        time = photo.recorded.time + timedelta(seconds=max(round(delay_s), 1))
        video.recorded = replace(photo.recorded, time=time, origin="file_date")
        video.is_dated_by_photo = True
