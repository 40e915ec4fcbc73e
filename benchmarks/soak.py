import time
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import cv2

from apetrap.commands.options import PATH
from apetrap.identity.bundle import read_bundle
from apetrap.settings import Settings
from apetrap.trap.daemon import Daemon
from apetrap.trap.face_worker import FaceWorker
from apetrap.trap.gpio import GpioInputs
from apetrap_export.demo import render
from benchmarks.timing import read_memory_mb
from synthetic.pi import FakeBoard, synchronise_calls
from synthetic.replay import RenderedScene, ReplayCamera, Visit, render_stream

_VISIT = Visit("Fredy", start_s=20.0, duration_s=1.5)
_VISIT_INTERVAL_S = 100.0


@click.command()
@click.argument("bundle_path", type=PATH)
@click.argument("frame_count", type=click.IntRange(10), default=1_000_000)
def main(bundle_path: Path, frame_count: int) -> None:
    """Measure the daemon's memory at 1080p on a virtual clock, with a visit every 100 s.

    BUNDLE_PATH is the bundle that `apetrap demo` writes. Linux only.
    """
    indices = count(1)

    def on_request(time_s: float) -> None:
        if (index := next(indices)) % (frame_count // 10) == 0:
            print(
                f"{index:,} frames, {time_s / 3600:.1f} h, {daemon.reporter.status.stored_count}"
                f" tracks: {read_memory_mb('VmRSS'):.0f} MB (peak {read_memory_mb('VmHWM'):.0f}),"
                f" {len(list(Path('/proc/self/fd').iterdir()))} files open,"
                f" {time.process_time() / time_s:.1%} of a core",
                flush=True,
            )
        if index == frame_count:
            daemon.request_stop("done")

    def should_wait() -> bool:
        """In every second visit, capture outruns the worker, so that frames are compressed."""
        phase_s = board.elapsed_s % (2 * _VISIT_INTERVAL_S) - _VISIT.start_s
        return not 0 < phase_s < _VISIT.duration_s

    cv2.setNumThreads(1)
    FaceWorker.submit_frame = synchronise_calls(FaceWorker.submit_frame, should_wait)  # type: ignore[method-assign]
    scene = RenderedScene([_VISIT], render.render_foliage(render.FRAME_SIZE, 0))
    with TemporaryDirectory() as directory:
        board, settings = FakeBoard(Path(directory)), Settings()
        ReplayCamera(
            board,
            lambda time_s, stream: render_stream(scene, time_s % _VISIT_INTERVAL_S, stream),
            on_request,
        ).install_module()
        daemon = Daemon(Path(directory, "card"), settings, board, GpioInputs(settings.power, board))
        daemon.run_until_stopped(lambda: read_bundle(bundle_path))
    visit_count = (board.elapsed_s - _VISIT.start_s - _VISIT.duration_s) // _VISIT_INTERVAL_S + 1
    print(f"{daemon.reporter.status.stored_count} of {visit_count:.0f} visits stored")


if __name__ == "__main__":
    main()
