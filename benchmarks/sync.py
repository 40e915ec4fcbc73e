"""Time `apetrap sync` on synthetic cards, in turn with another release."""

import operator
import os
import shutil
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import click

from apetrap.storage.archive import Format
from apetrap.storage.card import Card
from apetrap.storage.record import RecordingTime, SourceRecord
from synthetic.cards import Boot, Visit, create_synthetic_card, create_synthetic_track

_TRACK_COUNT, _CLIP_COUNT, _PAIR_COUNT = 4000, 10_000, 5


def create_clip_card(directory: Path) -> Path:
    """One clip in ten has a track."""
    card = Card.open_or_create(directory)
    for index in range(_CLIP_COUNT):
        source_id = f"{index:016x}"
        tracks = [create_synthetic_track(0, "Fredy", source_id)] if index % 10 == 0 else []
        for track in tracks:
            card.store_track(track)
        record = SourceRecord(
            source=f"CAM{index % 10}/{index}.mp4",
            recipe="",
            failure=None,
            duration_s=30,
            track_ids=[track.record.id for track in tracks],
            drops=[],
            recorded=RecordingTime(datetime(2027, 3, 1) + timedelta(minutes=index), "metadata"),
        )
        card.write_source_record(source_id, record)
    return directory


def measure_sync(python: str, card: Path) -> dict[str, float]:
    """Return the wall and CPU seconds of the first sync and of a repeated one."""
    shutil.rmtree(project := card.with_name("project"), ignore_errors=True)
    command = [python, "-m", "apetrap", "sync", str(card), "--project", str(project)]
    times_s: dict[str, float] = {}
    for name in ("first", "repeated"):
        start = os.times()
        subprocess.run(command, check=True, capture_output=True)
        _, _, user_s, system_s, wall_s = map(operator.sub, os.times(), start, strict=True)
        times_s |= {f"{name}, wall": wall_s, f"{name}, CPU": user_s + system_s}
    return times_s


@click.command()
@click.argument("other_python")
def main(other_python: str) -> None:
    """OTHER_PYTHON is an interpreter with the release to compare with."""
    with TemporaryDirectory() as directory:
        visits = [Visit(60 * index, "Fredy") for index in range(_TRACK_COUNT)]
        # Every release reads version 1.
        with (
            patch("apetrap.storage.tracks.TRACK_FORMAT", Format("apetrap track", 1)),
            patch("apetrap.storage.card.CARD_FORMAT", Format("apetrap card", 1)),
        ):
            cards = [
                create_synthetic_card(Path(directory, "trap"), Boot("ridge", "a1"), visits),
                create_clip_card(Path(directory, "clips")),
            ]
        for card in cards:
            pairs = [
                (measure_sync(sys.executable, card), measure_sync(other_python, card))
                for _ in range(_PAIR_COUNT)
            ]
            for name in pairs[0][0]:
                own_s, other_s = (median(pair[side][name] for pair in pairs) for side in (0, 1))
                ratio = median(own[name] / other[name] for own, other in pairs)
                click.echo(
                    f"{card.name}, {name}: {own_s:.2f} s, {other_s:.2f} s, ratio {ratio:.2f}"
                )


if __name__ == "__main__":
    main()
