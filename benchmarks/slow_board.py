"""The daemon in real time on an emulated board that is slower than this machine. Linux only.

Each thread sleeps for (factor - 1) times the CPU time that it uses, in networks, OpenCV and Python
alike. docs/figures/trap.md states what that leaves out.
"""

import logging
import multiprocessing
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, product
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import click
import cv2

from apetrap.arrays import Image
from apetrap.boxes import Box
from apetrap.commands.options import PATH
from apetrap.errors import raise_error
from apetrap.identity.bundle import read_bundle
from apetrap.inference import OnnxModel
from apetrap.pipeline.face_stage import FaceStage
from apetrap.pipeline.frame_buffer import FrameBuffer
from apetrap.settings import Settings
from apetrap.sources.images import read_image
from apetrap.storage.card import Card
from apetrap.storage.record import TrackRecord
from apetrap.tracking.supervisor import Supervisor
from apetrap.trap import daemon as daemon_module
from apetrap.trap import threads
from apetrap.trap.board import Board
from apetrap.trap.gpio import GpioInputs
from apetrap.trap.memory import configure_allocator
from apetrap.trap.track_queue import TrackQueue
from apetrap_export.demo.render import ENROLLED_NAMES, UNKNOWN_NAME
from benchmarks import DATA
from benchmarks.timing import measure_cpu_s, read_memory_mb
from synthetic.replay import (
    MAIN_SIZE,
    ClipScene,
    RenderedScene,
    ReplayCamera,
    Scene,
    Visit,
    render_stream,
)

_FIRST_VISIT_S = 6.0
_CLIP_DURATIONS_S = {"forest": 5.3, "rocks": 4.0}
_PARTY = list(
    zip(
        (*ENROLLED_NAMES, UNKNOWN_NAME, UNKNOWN_NAME),
        ((100, 150), (550, 200), (1000, 150), (300, 650), (800, 680)),
        strict=True,
    )
)
# The duration of a visit and the pause after it, in seconds. No period is a multiple of 0.2 s.
SCENARIOS = {
    "1s": (1.0, 4.03),
    "1.5s": (1.5, 4.03),
    "3s": (3.0, 4.03),
    "10s": (10.0, 4.03),
    "back-to-back": (1.5, 0.03),
    "party": (3.0, 17.03),
    "crowd": (3.0, 0.03),
    "clips": (5.3, 6.03),
}
# Each thread pays for its CPU time around these calls, at which another thread can observe it.
_CHECKPOINTS = (
    (OnnxModel, "load"),
    (OnnxModel, "__call__"),
    (Supervisor, "run_modules"),
    (FaceStage, "_publish_state"),
    (FrameBuffer, "put_entry"),
    (FrameBuffer, "take_item"),
    (TrackQueue, "finish_attempt"),
)


class Slowdown(threading.local):
    """Per thread, the CPU time for which it has already slept."""

    factor = 1.0

    def __init__(self) -> None:
        self._paid_s = time.thread_time()

    def sleep_for_cpu_time(self) -> None:
        time.sleep((Slowdown.factor - 1) * (time.thread_time() - self._paid_s))
        self._paid_s = time.thread_time()

    def add_checkpoint(self, owner: type, name: str) -> None:
        method = getattr(owner, name)

        def call_method(*arguments: Any) -> Any:
            self.sleep_for_cpu_time()
            result = method(*arguments)
            self.sleep_for_cpu_time()
            return result

        setattr(owner, name, call_method)

    def call_with_cost(self, cost_s: float, function: Callable[[], Image]) -> Image:
        """Count `cost_s` in place of the CPU time of `function`."""
        start_s = time.thread_time()
        result = function()
        self._paid_s += time.thread_time() - start_s - cost_s
        return result


def create_scene(name: str, duration_s: float, cache_directory: Path) -> Scene:
    visit_s, pause_s = SCENARIOS[name]
    count = int((duration_s - _FIRST_VISIT_S - visit_s) // (visit_s + pause_s)) + 1
    starts_s = [_FIRST_VISIT_S + index * (visit_s + pause_s) for index in range(count)]
    if name == "clips":
        clips = zip(starts_s, cycle(_CLIP_DURATIONS_S.items()))
        visits = [Visit(clip, start_s, length_s) for start_s, (clip, length_s) in clips]
        return ClipScene(visits, DATA / "clips", cache_directory)
    if name in ("party", "crowd"):
        visits = [Visit(ape, s, visit_s, point) for s, (ape, point) in product(starts_s, _PARTY)]
    else:
        visits = [Visit(ape, s, visit_s) for s, ape in zip(starts_s, cycle(ENROLLED_NAMES))]
    return RenderedScene(visits, read_image(DATA / "scenes/empty/05.jpg"))


def run_scenario(
    bundle_path: Path, duration_s: float, factor: float, name: str, scene: Scene
) -> str:
    """Run in a new process. After the last frame, the backlog is processed at full speed."""
    cv2.setNumThreads(1)
    logging.disable(logging.INFO)
    configure_allocator()
    copy_s = measure_cpu_s(scene.render_image(0, MAIN_SIZE).copy)
    slowdown, peak_buffer_bytes = Slowdown(), 0
    for checkpoint in _CHECKPOINTS:
        slowdown.add_checkpoint(*checkpoint)
    # One thread per network, so that its CPU time is that of the thread which calls it.
    vars(threads)["get_cpu_count"] = lambda: 1
    daemon_module._STOP_TIMEOUT_S = 600

    def on_request(time_s: float) -> None:
        nonlocal peak_buffer_bytes
        slowdown.sleep_for_cpu_time()
        peak_buffer_bytes = max(peak_buffer_bytes, daemon._face_worker.buffer.size_bytes)
        is_finished = time_s > duration_s + 1
        Slowdown.factor = 1 if is_finished else factor
        if is_finished:
            daemon.request_stop("done")

    def make_array(time_s: float, stream: str) -> Image:
        """The sensor's work is free, but picamera2's copy of its buffer is not."""
        cost_s = copy_s if stream == "main" else 0
        return slowdown.call_with_cost(cost_s, partial(render_stream, scene, time_s, stream))

    with TemporaryDirectory() as directory:
        board, settings = Board(Path(directory)), Settings().with_keep_unknown()
        ReplayCamera(board, make_array, on_request).install_module()
        card_directory, gpio = Path(directory, "card"), GpioInputs(settings.power, board)
        daemon = daemon_module.Daemon(card_directory, settings, board, gpio)
        daemon.run_until_stopped(lambda: read_bundle(bundle_path))
        records = list(Card(card_directory).read_track_records(raise_error))
    status = daemon.reporter.status
    return (
        f"{factor:2g}x {name:<12} {format_outcome(scene, records)};"
        f" gap {status.max_capture_gap_s:.1f} s; {status.shed_frame_count} frames shed;"
        f" buffer {peak_buffer_bytes / 1e6:.0f} MB; peak {read_memory_mb('VmHWM'):.0f} MB;"
        f" {time.process_time():.0f} s of CPU {status.faults or ''}"
    )


def format_outcome(scene: Scene, records: list[TrackRecord]) -> str:
    """A visit is stored if a stored trajectory has its face. Rejoined visits share one track."""
    names = [
        (visit.name, {record.individual for record in records if _has_visit(scene, record, visit)})
        for visit in scene.visits
    ]
    stored_count = sum(bool(found) for _, found in names)
    named_count = sum(expected in found for expected, found in names)
    wrong_count = sum(bool(found - {expected, None}) for expected, found in names)
    crop_count = fmean([len(record.crops) for record in records] or [0])
    return (
        f"{stored_count} of {len(names)} visits stored, {named_count} named, {wrong_count} wrongly;"
        f" {len(records)} tracks of {crop_count:.1f} crops"
    )


def _has_visit(scene: Scene, record: TrackRecord, visit: Visit) -> bool:
    # Stored times are rounded, so only those that are 1 ms inside the visit are certain.
    return any(
        visit.contains_time(time_s - 1e-3)
        and visit.contains_time(time_s + 1e-3)
        and (
            isinstance(scene, ClipScene) or visit.get_face_box(time_s).compute_iou(Box(*box)) > 0.3
        )
        for time_s, box in record.trajectory
    )


@click.command(help=f"{__doc__}\nBUNDLE_PATH is the bundle that `apetrap demo` writes.")
@click.argument("bundle_path", type=PATH)
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--factor", "factors", type=click.FloatRange(1), multiple=True, default=(1, 5, 20))
@click.option("--duration", "duration_s", type=click.FloatRange(20), default=115)
@click.option("--jobs", default=1, help="Concurrent runs. Each needs about a fifth of a core.")
def main(
    bundle_path: Path,
    names: tuple[str, ...],
    factors: tuple[float, ...],
    duration_s: float,
    jobs: int,
) -> None:
    run = partial(run_scenario, bundle_path, duration_s)
    context = multiprocessing.get_context("spawn")
    with (
        TemporaryDirectory() as cache,
        ProcessPoolExecutor(jobs, context, max_tasks_per_child=1) as pool,
    ):
        scenes = {name: create_scene(name, duration_s, Path(cache)) for name in names or SCENARIOS}
        futures = [pool.submit(run, factor, *item) for factor in factors for item in scenes.items()]
        for future in futures:
            print(future.result(), flush=True)


if __name__ == "__main__":
    main()
