"""Collect the --verifier-images that the shipped verifier was fitted on.

STAMPS_DIRECTORY is /usr/share/tuxpaint/stamps, from Debian's tuxpaint-stamps-default.
GCOMPRIS_DIRECTORY is /usr/share/gcompris-qt/rcc, from gcompris-qt-data. benchmarks/detection.py
lists the held-out images.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import click
import cv2

from apetrap.arrays import Image
from apetrap.commands.options import PATH
from apetrap.faces.detector import crop_body
from apetrap.imaging import decode_jpeg, limit_image_size
from apetrap.settings import MotionSettings
from apetrap.sources.images import read_image
from apetrap.sources.video import VideoReader
from apetrap.tracking.dark_regions import create_brightness_map, find_dark_regions
from apetrap.tracking.tracker import BodyTracker
from recipes.detector_dataset import AFRICAN_SCENE_PATHS, CLIPS_WITHOUT_FACES, generate_images

_GCOMPRIS_ACTIVITIES = ("explore_world_animals", "explore_farm_animals", "explore_world_music")
_OTHER_CLIPS = ("infrared_mist.avi", "leaf_at_lens.AVI")
_LAST_PETS_FRAME = 300
_MIN_BODY_PX = 16


def read_gcompris_photos(path: Path) -> list[Image]:
    """Return the WebP images that a Qt resource file stores uncompressed."""
    data = path.read_bytes()
    return [
        decode_jpeg(data[match.start() : match.start() + 8 + int.from_bytes(match[1], "little")])
        for match in re.finditer(rb"RIFF(....)WEBP", data, re.DOTALL)
    ]


def generate_bodies(path: Path, last_frame_index: int = 900) -> Iterator[Image]:
    """Yield crops of the body tracker's moving targets."""
    tracker = BodyTracker(MotionSettings())
    for frame in VideoReader(path):
        if frame.index > last_frame_index:
            return
        targets = tracker.update_targets(frame) if frame.index % 3 == 0 else []
        for target in targets if frame.index % 9 == 0 else []:
            if target.has_travelled and target.box.size >= _MIN_BODY_PX:
                yield crop_body(frame.image, target.box)


def generate_dark_regions(image: Image) -> Iterator[Image]:
    brightness = create_brightness_map(image)
    for box in find_dark_regions(brightness):
        yield crop_body(image, box.scale_coordinates(image.shape[1] / brightness.shape[1]))


def generate_groups(data: Path, stamps: Path, gcompris: Path) -> Iterator[tuple[str, Image]]:
    """Yield each image with its directory. Training samples the directories uniformly."""
    for name in CLIPS_WITHOUT_FACES:
        path = data / f"clips/apes/{name}.mp4"
        yield from ((f"apes/{name}", crop) for crop in generate_bodies(path))
    scene_paths = [f"scenes/other_animals_and_empty/{index:02d}.jpg" for index in range(0, 60, 2)]
    for group, paths in (("africa", AFRICAN_SCENE_PATHS), ("peru", scene_paths)):
        for scene in (read_image(data / path) for path in paths):
            yield f"others/{group}", scene
            yield from (("others/shadows", crop) for crop in generate_dark_regions(scene))
    for name in _OTHER_CLIPS:
        frames = VideoReader(data / "clips/tiny" / name)
        yield from (("others/thumbnails", f.image) for f in frames if f.index % 150 == 0)
    for crop in generate_bodies(data / "pets09/s2l1.avi", _LAST_PETS_FRAME):
        yield "others/pedestrians", crop
    for category, image in generate_images(data, stamps):
        if category == "lookalikes":
            yield "others/lookalikes", image
    for activity in _GCOMPRIS_ACTIVITIES:
        for photo in read_gcompris_photos(gcompris / f"{activity}.rcc"):
            yield "others/photos", photo


@click.command(help=__doc__)
@click.argument("data_directory", type=PATH)
@click.argument("stamps_directory", type=PATH)
@click.argument("gcompris_directory", type=PATH)
@click.argument("output_directory", type=PATH)
def main(
    data_directory: Path, stamps_directory: Path, gcompris_directory: Path, output_directory: Path
) -> None:
    images = generate_groups(data_directory, stamps_directory, gcompris_directory)
    for index, (group, image) in enumerate(images):
        (directory := output_directory / group).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(directory / f"{index:04d}.jpg"), limit_image_size(image, 1024))


if __name__ == "__main__":
    main()
