"""`apetrap run` on trail-camera cards that are made from the real scenes and clips."""

from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import PIL.Image
from PIL.ExifTags import IFD, Base

from apetrap.arrays import Image
from apetrap.imaging import resize_image
from apetrap.pipeline.summary import format_file_counts
from apetrap.sources.video import VideoReader
from apetrap.storage.card import Card
from apetrap_export.demo.render import write_clip
from benchmarks import DATA
from benchmarks.timing import measure_cli, measure_python

_STILL_SIZE = (4000, 3000)
_MIXED_SIZE = (640, 480)
_BURST_LENGTH = 3
_IGNORE_STATUS_SCRIPT = "from apetrap.cli import main; main(standalone_mode=False)"
_MOG2_SCRIPT = """
import sys, cv2
cv2.setNumThreads(1)
subtractor = cv2.createBackgroundSubtractorMOG2()
for path in sys.argv[1:]:
    subtractor.apply(cv2.imread(path))
"""


def benchmark_stills(bundle_path: Path) -> None:
    """Each burst is three frames of a real clip, a second apart, enlarged to 12 megapixels."""
    for label, pattern in (("without apes", "no_apes/*"), ("with apes", "apes/[flr]*")):
        clips = sorted(DATA.glob(f"clips/{pattern}"))
        with TemporaryDirectory() as directory:
            paths: list[Path] = []
            for index, burst in enumerate(burst for clip in clips for burst in _read_bursts(clip)):
                images = [_enlarge_image(image, index) for image in burst]
                paths += _write_burst(Path(directory, "SD"), index, images)
            options = ("--bundle", bundle_path, "--card", Path(directory, "card"), "--jobs", "1")
            usage = measure_cli("run", Path(directory, "SD"), *options)
            baseline = measure_python("-c", _MOG2_SCRIPT, *paths)
        print(f"{len(paths)} photos {label}: {usage}")
        print(f"  imread and MOG2: {baseline}; ratio {usage.cpu_s / baseline.cpu_s:.2f}")


def benchmark_mixed_card(bundle_path: Path) -> None:
    """2,000 files: 1,800 photos, 60 clips, 100 text files, 20 copies and 20 truncated photos."""
    clips = [*sorted(DATA.glob("clips/no_apes/*")), DATA / "clips/apes/forest.mp4"]
    bursts = [
        [resize_image(image, *_MIXED_SIZE) for image in burst]
        for clip in clips
        for burst in _read_bursts(clip)
    ]
    with TemporaryDirectory() as directory:
        source, card = Path(directory, "SD"), Path(directory, "card")
        for index in range(600):
            burst = bursts[-1 if index % 50 == 0 else index % (len(bursts) - 2)]
            path = _write_burst(source, index, burst)[-1]
            if index % 10 == 0:
                write_clip(path.with_suffix(".MP4"), [np.roll(burst[0], index, 1)] * 20)
            if index % 6 == 0:
                path.with_suffix(".TXT").write_text(f"trigger {index}")
            if index % 30 == 0:
                path.with_name(f"copy{index}.JPG").write_bytes(path.read_bytes())
                path.with_name(f"cut{index}.JPG").write_bytes(path.read_bytes()[:9000])
        arguments = ("run", source, "--bundle", bundle_path, "--card", card, "--jobs", "1")
        first, second = (measure_python("-c", _IGNORE_STATUS_SCRIPT, *arguments) for _ in range(2))
        print(f"{format_file_counts(Card(card).read_file_records())}\n  first run: {first}")
    print(f"  second run: {second}; {second.cpu_s / first.cpu_s:.1%} of the CPU time")


def _read_bursts(clip: Path) -> list[list[Image]]:
    video = VideoReader(clip)
    frames = islice(video, 0, None, round(video.frame_rate_hz))
    images = [frame.image for frame in islice(frames, 2 * _BURST_LENGTH)]
    return [images[:_BURST_LENGTH], images[_BURST_LENGTH:]]


def _enlarge_image(image: Image, seed: int) -> Image:
    """Add sensor noise, without which the JPEG would be small and fast to decode."""
    enlarged = cv2.resize(image, (_STILL_SIZE[0], _STILL_SIZE[0] * len(image) // image.shape[1]))
    # A mirror image fills the 4:3 frame, so the faces keep their shape.
    padding = (0, _STILL_SIZE[1] - len(enlarged), 0, 0)
    enlarged = cv2.copyMakeBorder(enlarged, *padding, cv2.BORDER_REFLECT)
    noise = np.random.default_rng([seed, *image[0, 0]]).integers(0, 12, enlarged.shape, np.uint8)
    return cv2.add(enlarged, noise)


def _write_burst(source: Path, index: int, images: list[Image]) -> list[Path]:
    directory = source / f"DCIM/{100 + index // 300}MEDIA"
    directory.mkdir(parents=True, exist_ok=True)
    paths = [directory / f"IMAG{_BURST_LENGTH * index + n + 1:04d}.JPG" for n in range(len(images))]
    for seconds, (path, image) in enumerate(zip(paths, images, strict=True)):
        time, exif = (
            datetime(2026, 3, 1) + timedelta(hours=index, seconds=seconds),
            PIL.Image.Exif(),
        )
        exif[IFD.Exif] = {Base.DateTimeOriginal: f"{time:%Y:%m:%d %H:%M:%S}"}
        PIL.Image.fromarray(image[..., ::-1]).save(path, exif=exif, quality=92)
    return paths
