"""Time each command on a typical synthetic input and on one ten times as large."""

import os
import shutil
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import click
import numpy as np

from apetrap.arrays import Image
from apetrap.imaging import encode_jpeg, resize_image
from apetrap_export.demo import render
from benchmarks.season import create_card
from benchmarks.timing import measure_cli
from synthetic.cards import Boot, Visit

_SMALL_BUNDLE_PATH = Path(__file__).parents[1] / "tests/released/v1/neural.bundle"
_WALK = render.Walk("Fredy", 0, 2, (100, 150), (500, 160), 110)


def measure_run(source: Path, *options: str) -> str:
    card, bundle_path = source.with_name("card"), source.parents[1] / "site.bundle"
    usage = measure_cli("run", source, "--bundle", bundle_path, "--card", card, *options)
    return f"{usage}; {len(list(card.glob('sources/*/*.zip')))} named tracks"


def render_visit(width: int, height: int) -> list[Image]:
    return [resize_image(image, width, height) for image in render.render_frames([_WALK])]


def render_background(width: int, height: int) -> Image:
    return resize_image(render.render_foliage(render.FRAME_SIZE, 0), width, height)


def create_photos(directory: Path, photo_count: int) -> Path:
    """Write 150 crops per individual, in encounters of ten."""
    face_paths = cycle(sorted(render.FACES_DIRECTORY.glob("*.jpg")))
    for index in range(photo_count):
        path = directory / f"photos/{index // 150}/{index // 10}/{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(next(face_paths), path)
    return directory / "photos"


def measure_frame_size(directory: Path, scale: int) -> str:
    size = (1280, 720) if scale == 1 else (3840, 2160)
    images = (resize_image(image, *size) for image in render.render_frames([_WALK]))
    render.write_clip(clip := directory / "clip.mp4", images)
    track_usage = measure_cli("track", clip, "--mot", directory / "mot.txt")
    return f"run, 2 s at {size[1]}p: {measure_run(clip)}; track: {track_usage}"


def measure_duration(directory: Path, scale: int) -> str:
    images = render_visit(320, 180)[::4]
    images += [render_background(320, 180)] * (900 - len(images))
    render.write_clip(clip := directory / "clip.mp4", islice(cycle(images), scale * 1800), 5)
    return f"run, {6 * scale} minutes with a visit every three: {measure_run(clip)}"


def measure_clip_count(directory: Path, scale: int) -> str:
    render.write_clip(clip := directory / "clip.mp4", [render_background(96, 64)] * 3)
    (clips := directory / "clips").mkdir()
    for index in range(1000 * scale):
        # An MP4 `free` box gives each copy its own content ID.
        (clips / f"{index}.mp4").write_bytes(clip.read_bytes() + b"\0\0\0\x10free%08d" % index)
    first_run, second_run = (measure_run(clips, "--jobs", "1") for _ in range(2))
    usage = measure_cli("sync", directory / "card", "--project", directory / "project")
    return f"run, {1000 * scale} tiny clips: {first_run}\n  again: {second_run}\n  sync: {usage}"


def measure_party_size(directory: Path, scale: int) -> str:
    """Ten apes share four faces, so mutual exclusion may leave all of them unnamed."""
    positions = [(70 + 125 * (index % 5), 70 + 170 * (index // 5)) for index in range(scale)]
    names = cycle((*render.ENROLLED_NAMES, render.UNKNOWN_NAME))
    walks = [render.Walk(next(names), 0, 3, (x, y), (x + 15, y), 80) for x, y in positions]
    render.write_clip(clip := directory / "clip.mp4", render.render_frames(walks))
    return f"run, {scale} apes at once: {measure_run(clip)}"


def measure_photo_size(directory: Path, scale: int) -> str:
    width, height = (2560, 1440) if scale == 1 else (8192, 4608)
    image = resize_image(next(render.render_frames([_WALK])), width, height)
    (photo := directory / "photo.jpg").write_bytes(encode_jpeg(image, 90))
    return (
        f"identify, {width * height / 1e6:.0f} megapixels:"
        f" {measure_cli('identify', photo, '--bundle', directory.parent / 'site.bundle')};"
        f" detect: {measure_cli('detect', photo)}"
    )


def measure_photo_count(directory: Path, scale: int) -> str:
    """Use a tiny embedder: the default one adds a constant time per face."""
    embedder_path = ZipFile(_SMALL_BUNDLE_PATH).extract("embedder.onnx", directory)
    arguments = (create_photos(directory, 3000 * scale), "--cropped", "--embedder", embedder_path)
    enrol_usage = measure_cli("enrol", *arguments, "--out", directory / "bundle")
    evaluate_usage = measure_cli("evaluate", "identity", *arguments, "--recogniser", "neural")
    return f"enrol, {3000 * scale} crops: {enrol_usage}; evaluate identity: {evaluate_usage}"


def measure_training(directory: Path, scale: int) -> str:
    """Run one step: the time per step is independent of the photo count."""
    options = ("--cropped", "--steps", "1", "--out", directory / "embedder.onnx")
    usage = measure_cli("train", "embedder", create_photos(directory, 3000 * scale), *options)
    return f"train embedder, {3000 * scale} crops, one step: {usage}"


def measure_card_size(directory: Path, scale: int) -> str:
    duration_s = 10 * scale * 86400
    visits = [Visit(start_s, "Fredy") for start_s in range(0, duration_s, 432)]
    card = create_card(directory / "card", Boot("ridge", "aaaa0001"), visits, duration_s)
    (usb_drive := directory / "usb").mkdir()
    os.sync()
    project_option = ("--project", directory / "project")
    commands: dict[str, tuple[str | Path, ...]] = {
        "list": ("list", card),
        "status": ("status", "--card", card),
        "collect": ("collect", usb_drive, "--card", card),
        "collect again": ("collect", usb_drive, "--card", card),
        "sync": ("sync", card, *project_option),
        "clock": ("clock", *project_option, "--trap", "ridge", "--shift", "+1h"),
        "clear": ("clear", card, *project_option, "--yes"),
    }
    lines = (f"\n  {name}: {measure_cli(*command)}" for name, command in commands.items())
    return f"a card of {len(visits)} tracks:{''.join(lines)}"


def measure_labelled_frames(directory: Path, scale: int) -> str:
    """Use the tracker's output as ground truth, which suffices for timing."""
    images = [render_background(320, 180)] * 60 + render_visit(320, 180)
    render.write_clip(clip := directory / "clip.mp4", islice(cycle(images), 500 * scale))
    measure_cli("track", clip, "--mot", truth := directory / "truth.txt")
    evaluate_usage = measure_cli("evaluate", "tracking", clip, "--truth", truth)
    tune_usage = measure_cli("tune", clip, "--truth", truth, "--out", directory / "tuned.toml")
    return f"evaluate tracking, {500 * scale} frames: {evaluate_usage}; tune: {tune_usage}"


def measure_rotation_count(directory: Path, scale: int) -> str:
    rng, options = np.random.default_rng(0), []
    reference = rng.normal(0, 0.3, (1000 * scale, 3))
    for name, rows in (("reference", reference), ("estimates", rng.normal(reference, 0.05))):
        np.savetxt(directory / f"{name}.csv", rows, delimiter=",", header="rx,ry,rz", comments="")
        options.append(f"--{name}={directory / name}.csv")
    return f"evaluate pose, {len(reference)} rotations: {measure_cli('evaluate', 'pose', *options)}"


BENCHMARKS = {
    "frame_size": measure_frame_size,
    "duration": measure_duration,
    "clip_count": measure_clip_count,
    "party_size": measure_party_size,
    "photo_size": measure_photo_size,
    "photo_count": measure_photo_count,
    "training": measure_training,
    "card_size": measure_card_size,
    "labelled_frames": measure_labelled_frames,
    "rotation_count": measure_rotation_count,
}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
def main(names: tuple[str, ...]) -> None:
    with TemporaryDirectory() as root:
        render.write_photos(Path(root, "photos"))
        measure_cli("enrol", Path(root, "photos"), "--out", Path(root, "site.bundle"))
        for name in names or BENCHMARKS:
            for scale in (1, 10):
                with TemporaryDirectory(dir=root) as directory:
                    print(BENCHMARKS[name](Path(directory), scale), flush=True)


if __name__ == "__main__":
    main()
