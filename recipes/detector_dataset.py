"""Collect the --scenes and --lookalikes that the shipped detector was trained on.

STAMPS_DIRECTORY is /usr/share/tuxpaint/stamps, from Debian's tuxpaint-stamps-default. The test
clips' scenes (rocks, forest, leaves) and Pointing04's second person are held out.
"""

from collections.abc import Iterator
from pathlib import Path

import click
import cv2
import numpy as np

from apetrap.arrays import Image
from apetrap.commands.options import PATH
from apetrap.sources.images import read_image
from apetrap.sources.video import VideoReader

AFRICAN_SCENE_PATHS = [f"scenes/empty/{index:02d}.jpg" for index in (0, 3, 4, 6, 7, 8, 9)]
AFRICAN_SCENE_REPEAT_COUNT = 40  # oversampled: they are few, and closest to field conditions
CLIPS_WITHOUT_FACES = ("stream1", "stream3", "pool", "savanna")
EXCLUDED_STAMPS = ("/apes/", "cartoon", "mirror")


def generate_images(data_directory: Path, stamps_directory: Path) -> Iterator[tuple[str, Image]]:
    rng = np.random.default_rng(0)
    backgrounds = [read_image(data_directory / path) for path in AFRICAN_SCENE_PATHS]
    for scene in backgrounds:
        yield from [("scenes", scene)] * AFRICAN_SCENE_REPEAT_COUNT
    for index in range(0, 60, 2):
        scene = read_image(data_directory / f"scenes/other_animals_and_empty/{index:02d}.jpg")
        yield from [("scenes", scene)] * 2
    for clip_name in CLIPS_WITHOUT_FACES:
        frames = VideoReader(data_directory / f"clips/apes/{clip_name}.mp4")
        yield from (("scenes", frame.image) for frame in frames if frame.index % 24 == 0)

    patterns = ("animals/**/*.png", "people/**/*.png", "plants/**/*.png", "food/**/*.png")
    for path in sorted(str(path) for glob in patterns for path in stamps_directory.glob(glob)):
        stamp = np.asarray(cv2.imread(path, cv2.IMREAD_UNCHANGED))
        if stamp.shape[2:] == (4,) and not any(word in path for word in EXCLUDED_STAMPS):
            scene = cv2.resize(backgrounds[rng.integers(len(backgrounds))], stamp.shape[1::-1])
            alpha = stamp[..., 3:] / 255
            composite = (stamp[..., :3] * alpha + scene * (1 - alpha)).astype(np.uint8)
            yield "scenes", composite
            if "/animals/" in path or "/people/" in path:
                yield "lookalikes", composite

    for photo_path in sorted((data_directory / "pointing04/Person01").glob("*.jpg"))[::2]:
        x, y, width, height = map(int, photo_path.with_suffix(".txt").read_text().split()[-4:])
        image, radius = read_image(photo_path), int(max(width, height) * rng.uniform(0.55, 0.8))
        yield "lookalikes", image[max(y - radius, 0) : y + radius, max(x - radius, 0) : x + radius]
        if rng.random() < 0.3:
            yield "scenes", image


@click.command(help=__doc__)
@click.argument("data_directory", type=PATH)
@click.argument("stamps_directory", type=PATH)
@click.argument("output_directory", type=PATH)
def main(data_directory: Path, stamps_directory: Path, output_directory: Path) -> None:
    for index, (category, image) in enumerate(generate_images(data_directory, stamps_directory)):
        (output_directory / category).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(output_directory / category / f"{index:04d}.jpg"), image)


if __name__ == "__main__":
    main()
