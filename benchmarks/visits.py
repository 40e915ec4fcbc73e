"""Count the visits of enrolled apes that `run` stores, on clips rendered from real face crops.

EMBEDDER_PATH is a hold-out network. Each community has ten of its held-out C-Tai individuals,
enrolled from every second encounter. Each other encounter, of any of them, becomes one clip.
"""

import csv
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from apetrap.arrays import Image
from apetrap.commands.options import PATH
from apetrap.errors import raise_error
from apetrap.imaging import resize_image
from apetrap.sources.images import read_image
from apetrap.storage.card import Card
from apetrap_export.datasets.photos import Photo, list_photos
from apetrap_export.demo import render
from apetrap_export.evaluate.identity.communities import HELD_OUT_INDIVIDUALS
from benchmarks import DATA

_FACE_SIZE_PX = 130
_FRAMES_PER_PHOTO = 4
_PHOTOS_PER_VISIT = 10


def render_visit(photos: Sequence[Photo]) -> Iterator[Image]:
    """Blend each crop into the same place on dim foliage."""
    scene = (render.render_foliage(render.FRAME_SIZE, seed=0) * 0.6).astype(np.uint8)
    border_distance = 1 - np.abs(np.linspace(-1, 1, _FACE_SIZE_PX))
    opacity = (12 * np.minimum.outer(border_distance, border_distance)).clip(0, 1)[..., None]
    for photo in photos[:_PHOTOS_PER_VISIT]:
        frame = scene.copy()
        region = frame[100 : 100 + _FACE_SIZE_PX, 250 : 250 + _FACE_SIZE_PX]
        face = resize_image(read_image(photo.path), _FACE_SIZE_PX, _FACE_SIZE_PX)
        region[:] = opacity * face + (1 - opacity) * region
        yield from [frame] * _FRAMES_PER_PHOTO


def run_community(
    encounters: dict[str, list[list[Photo]]], names: Sequence[str], embedder_path: Path, root: Path
) -> Iterator[tuple[str, str]]:
    """Yield each visit's group, and its best outcome."""
    with (root / "gallery.csv").open("w", encoding="utf-8", newline="") as file:
        photos = (photo for name in names for group in encounters[name][::2] for photo in group)
        rows = ((photo.path, photo.individual, photo.encounter) for photo in photos)
        csv.writer(file).writerows([("path", "individual", "encounter"), *rows])
    for name, groups in encounters.items():
        for index, group in enumerate(groups[1::2]):
            if len(group) >= 3:
                render.write_clip(root / "clips" / f"{name}-{index}.mp4", render_visit(group))
    for arguments in (
        ("enrol", "gallery.csv", "--cropped", "--embedder", embedder_path, "--out", "bundle"),
        ("run", "clips", "--bundle", "bundle", "--card", "card"),
    ):
        command = [sys.executable, "-m", "apetrap", *map(str, arguments)]
        subprocess.run(command, cwd=root, check=True, capture_output=True)
    card = Card(root / "card")
    records = [record for record in card.read_track_records(raise_error) if record.candidates]
    for source in card.read_source_records():
        name = Path(source.source).stem.partition("-")[0]
        stored_names = {record.individual for record in records if record.id in source.track_ids}
        outcomes = {
            "named wrongly": stored_names - {name, None},
            "named rightly": name in stored_names,
            "tentative": stored_names,
            "dropped": any(drop.reason == "unknown" for drop in source.drops),
            "no usable face": True,
        }
        yield "enrolled" if name in names else "strangers", next(filter(outcomes.get, outcomes))


@click.command(help=__doc__)
@click.argument("embedder_path", type=PATH)
def main(embedder_path: Path) -> None:
    filters = ["split=train", f"individual={HELD_OUT_INDIVIDUALS}"]
    groups = defaultdict[tuple[str, str], list[Photo]](list)
    for photo in list_photos(DATA.absolute() / "ctai/faces.csv", raise_error, filters):
        groups[photo.individual, photo.encounter].append(photo)
    encounters = defaultdict[str, list[list[Photo]]](list)
    for (name, _), photos in groups.items():
        encounters[name].append(photos)
    counts, names = defaultdict[str, Counter[str]](Counter), sorted(encounters)
    for community in (names[0:20:2], names[1:20:2]):
        with TemporaryDirectory() as directory:
            visits = run_community(encounters, community, embedder_path.absolute(), Path(directory))
            for group, outcome in visits:
                counts[group][outcome] += 1
    for group, outcome_counts in counts.items():
        click.echo(f"{group}: {dict(outcome_counts.most_common())}")


if __name__ == "__main__":
    main()
