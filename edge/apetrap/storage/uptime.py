"""A trap's append-only log of state changes and dropped tracks, one file per daemon run."""

import os
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from apetrap.storage.atomic import write_atomically
from apetrap.storage.record import DropRecord, Timestamp

TrapState = Literal[
    "watching", "waiting_for_pir", "off_hours", "camera_fault", "card_fault", "stopped"
]
EFFORT_STATES = ("watching", "waiting_for_pir")
"""The states that count as survey effort."""
OUT_OF_HOURS, UNTIL_PIR = "outside the active hours", "until the PIR wakes it"
STATE_WHILE_HALTED: dict[str, TrapState] = {OUT_OF_HOURS: "off_hours", UNTIL_PIR: "waiting_for_pir"}
"""Keyed by the note of a run's last entry, so those texts are part of the stored format."""
_LOG_DIRECTORY = "uptime"


class UptimeEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """`state` holds until the next entry; it is undefined after a run's last entry."""

    at: Timestamp
    state: TrapState
    trap: str
    drops: list[tuple[Timestamp, DropRecord]] = msgspec.field(default_factory=list)
    note: str = ""


class StateInterval(NamedTuple):
    start: Timestamp
    duration_s: float
    state: TrapState


def append_entries(card_directory: Path, run_id: str, entries: Sequence[UptimeEntry]) -> None:
    path = card_directory / _LOG_DIRECTORY / f"{run_id}.jsonl"
    # The leading newline terminates a line that a failed write truncated.
    data = b"\n" + msgspec.json.Encoder().encode_lines(entries)
    if not path.exists():
        write_atomically(path, data)
        return
    with path.open("ab") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def read_runs(card_directory: Path) -> list[list[UptimeEntry]]:
    return [list(read_entries(path)) for path in list_run_files(card_directory)]


def list_run_files(card_directory: Path) -> list[Path]:
    """Return the log files in order of run number, which is independent of the wall clock."""
    return sorted(card_directory.glob(f"{_LOG_DIRECTORY}/[!.]*.jsonl"))


def read_entries(path: Path) -> Iterator[UptimeEntry]:
    return decode_entries(path.read_bytes())


def decode_entries(data: bytes) -> Iterator[UptimeEntry]:
    for line in data.splitlines():
        try:
            yield msgspec.json.decode(line, type=UptimeEntry)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue  # empty, or truncated by a power cut


def compute_intervals(run: Sequence[UptimeEntry]) -> Iterator[StateInterval]:
    for entry, next_entry in pairwise(run):
        yield StateInterval(entry.at, next_entry.at.monotonic_s - entry.at.monotonic_s, entry.state)


def get_next_run_number(card_directory: Path) -> int:
    prefixes = (path.name.partition("-")[0] for path in list_run_files(card_directory))
    return max((int(prefix) for prefix in prefixes if prefix.isdecimal()), default=0) + 1
