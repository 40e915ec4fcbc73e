"""`apetrap run` as a process on the real ape clips, compared with two baselines."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from apetrap.faces.detector import Detector
from apetrap.faces.sample import FaceSample
from apetrap.identity.bundle import read_bundle
from apetrap.imaging import resize_image
from apetrap.settings import IdentitySettings
from apetrap.sources.video import VideoReader
from apetrap.storage.card import Card
from apetrap_export.demo.render import write_clip
from benchmarks import DATA
from benchmarks.timing import ResourceUsage, measure_cli, measure_cpu_s, measure_python

CLIPS = sorted(DATA.glob("clips/apes/*"))
_FRAME_STRIDE = 10
_MOG2_SCRIPT = """
import sys, cv2
cv2.setNumThreads(1)
for path in sys.argv[1:]:
    video = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    subtractor = cv2.createBackgroundSubtractorMOG2()
    while (image := video.read()[1]) is not None:
        subtractor.apply(image)
"""
_FIRST_FRAME_SCRIPT = """
import os
from apetrap.cli import main
main.callback()
from apetrap.pipeline.frame_processor import FrameProcessor
process_frame = FrameProcessor.process_frame
FrameProcessor.process_frame = lambda *arguments: (process_frame(*arguments), os._exit(0))
main()
"""


def measure_run(clips: Sequence[Path], bundle_path: Path, jobs: int) -> tuple[ResourceUsage, str]:
    with TemporaryDirectory() as directory:
        options = ("--bundle", bundle_path, "--card", directory, "--jobs", str(jobs))
        usage, card = measure_cli("run", *clips, *options), Card(Path(directory))
        names = sorted(record.individual or "" for record in card.read_track_records(print))
        return usage, f"{usage}; names {names}, {card.count_drops()['unknown']} unknown tracks"


def measure_per_frame_baseline(clips: Sequence[Path], bundle_path: Path) -> str:
    """Detect and identify every face in every tenth frame, and extrapolate to all frames."""
    detector, recogniser = Detector(), read_bundle(bundle_path).recogniser
    frames = (
        frame for clip in clips for frame in islice(VideoReader(clip), 0, None, _FRAME_STRIDE)
    )
    images = [frame.image for frame in frames]
    names: list[str | None] = []

    def identify_faces() -> None:
        for image in images:
            for _, crop in detector.detect_crops(image):
                result = recogniser.identify_samples([FaceSample.from_crop(crop)])
                names.append(result.get_accepted_name(IdentitySettings().min_confidence))

    cpu_s = _FRAME_STRIDE * measure_cpu_s(identify_faces, 1)
    return f"{cpu_s:.0f} s of CPU; names {sorted(filter(None, set(names)))} of {len(names)} faces"


def benchmark_startup(bundle_path: Path) -> None:
    print(f"--help: {min(measure_cli('--help') for _ in range(5))}")
    with TemporaryDirectory() as card:
        arguments = ("run", DATA / "clips/apes/forest.mp4", "--bundle", bundle_path, "--card", card)
        usage = min(measure_python("-c", _FIRST_FRAME_SCRIPT, *arguments) for _ in range(5))
    print(f"to the first processed frame: {usage}")


def benchmark_clips(bundle_path: Path) -> None:
    with TemporaryDirectory() as directory:
        # The sample clips are small, whereas trail cameras record at least 720p.
        upscaled = [Path(directory, f"{name}.mp4") for name in ("forest", "rocks", "pool")]
        for path in upscaled:
            frames = islice(VideoReader(DATA / "clips/apes" / path.name), 240)
            write_clip(path, (resize_image(frame.image, 1280, 720) for frame in frames), 30)
        for label, clips in (("original size", CLIPS), ("upscaled to 720p", upscaled)):
            print(f"{len(clips)} ape clips, {label}: {measure_run(clips, bundle_path, 1)[1]}")
            print(f"  decoding and MOG2: {measure_python('-c', _MOG2_SCRIPT, *clips)}")
            print(f"  every face of every frame: {measure_per_frame_baseline(clips, bundle_path)}")


def benchmark_jobs(bundle_path: Path) -> None:
    with TemporaryDirectory() as directory:
        for index, clip in enumerate(CLIPS * 3):
            # The padding gives each copy its own content ID.
            Path(directory, f"{index}.mp4").write_bytes(clip.read_bytes() + bytes(8 + index))
        serial, serial_summary = measure_run([Path(directory)], bundle_path, 1)
        parallel, parallel_summary = measure_run([Path(directory)], bundle_path, 2)
    print(f"{3 * len(CLIPS)} clips, one job: {serial_summary}")
    print(f"  two jobs: {parallel_summary}: {serial.wall_s / parallel.wall_s:.2f} times as fast")
