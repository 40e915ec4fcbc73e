"""Summaries of a run and of a card's contents, for `run`, `list` and `status`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from msgspec import to_builtins

from apetrap.console import format_count
from apetrap.errors import ErrorHandler
from apetrap.files import get_natural_sort_key
from apetrap.storage.card import Card
from apetrap.storage.record import (
    FILE_STATUSES,
    SUBJECT_LABELS,
    FileRecord,
    SourceRecord,
    TrackRecord,
)

TRACK_TABLE_HEADER = ("source", "start_s", "end_s", "individual", "confidence", "id")
FILE_TABLE_HEADER = ("path", "trap", "status", "tracks", "reason")
_FILE_FIELDS = "path trap kind status reason source_id track_ids is_blank"
_SUMMARY_FIELDS = (
    "id source start_s end_s frames individual confidence candidates started run continues"
    " status enrolled_probability subject"
)
_DROP_DESCRIPTIONS = {
    "too_short": "too short",
    "not_an_ape": "not an ape",
    "poor_quality": "too poor to recognise",
    "unknown": "unknown",
    "name_taken": "matched the same individual as another face",
    "card_full": "no space on the card",
    "card_failed": "card could not be written",
}


def summarise_record(record: TrackRecord, source: SourceRecord | None) -> dict[str, Any]:
    """Return the fields of `list --json`."""
    summary = {name: to_builtins(getattr(record, name)) for name in _SUMMARY_FIELDS.split()}
    return summary | {
        "box": record.crops[0].box,
        "quality": record.crops[0].quality,
        "trap": source and source.trap,
        "event": source and source.event_id,
    }


def read_track_summaries(card: Card, on_error: ErrorHandler) -> list[dict[str, Any]]:
    """Return a summary per stored track, sorted by source and then by time."""
    read_source = cache(card.read_source_record)
    records = card.read_track_records(on_error)
    return sorted(
        (summarise_record(record, read_source(record.source_id)) for record in records),
        key=lambda track: (
            get_natural_sort_key(track["source"]),
            track["run"] or 0,
            track["started"]["monotonic_s"] if track["started"] else 0.0,
            track["start_s"],
            track["id"],
        ),
    )


def format_track_row(track: dict[str, Any]) -> tuple[str, ...]:
    return (
        track["source"],
        f"{track['start_s']:.1f}",
        f"{track['end_s']:.1f}",
        track["individual"] or SUBJECT_LABELS.get(track["subject"], track["status"]),
        f"{track['confidence']:.2f}" if track["individual"] else "",
        track["id"],
    )


def read_file_summaries(card: Card) -> list[dict[str, Any]]:
    """Return the fields of `list --files --json`, sorted by path."""
    files = sorted(card.read_file_records(), key=lambda file: get_natural_sort_key(file.path))
    return [{name: getattr(file, name) for name in _FILE_FIELDS.split()} for file in files]


def format_file_row(file: dict[str, Any]) -> tuple[str, ...]:
    tracks = "blank" if file["is_blank"] else str(len(file["track_ids"]) or "")
    status = file["status"].replace("_", " ")
    return file["path"], file["trap"] or "", status, tracks, file["reason"] or ""


def format_card_summary(card: Card, tracks: Sequence[dict[str, Any]]) -> Iterator[str]:
    files = card.read_file_records()
    yield format_count(sum(track["subject"] == "face" for track in tracks), "track")
    if bodies := [SUBJECT_LABELS[t["subject"]] for t in tracks if t["subject"] != "face"]:
        yield format_label_counts(Counter(bodies), "sighting")
    if drop_counts := card.count_drops():
        yield format_drop_counts(drop_counts)
    if files:
        yield format_file_counts(files)
    for file in files:
        if file.status == "failed":
            yield f"Not read to its end: {file.path}: {file.reason}"


def format_file_counts(files: Sequence[FileRecord]) -> str:
    counts = Counter(file.status for file in files)
    parts = {status: f"{counts[status]:,} {status.replace('_', ' ')}" for status in FILE_STATUSES}
    if blank_count := sum(file.is_blank and file.status == "processed" for file in files):
        parts["processed"] += f" ({blank_count:,} with no ape found)"
    totals = ", ".join(text for status, text in parts.items() if counts[status])
    return format_count(len(files), "file") + (totals and f": {totals}")


def format_label_counts(counts: Counter[str], noun: str) -> str:
    labels = ", ".join(f"{label} {count:,}" for label, count in counts.most_common())
    return format_count(counts.total(), noun) + (labels and f": {labels}")


def format_drop_counts(counts: Counter[str]) -> str:
    reasons = (f"{count:,} {_DROP_DESCRIPTIONS[reason]}" for reason, count in counts.most_common())
    return f"Dropped {format_count(counts.total(), 'track')}: {', '.join(reasons)}"
