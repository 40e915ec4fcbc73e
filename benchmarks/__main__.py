from pathlib import Path

import click
import cv2

from apetrap.commands.options import PATH
from benchmarks import end_to_end, stages, static_scene, trail_camera

BENCHMARKS = {
    "start": end_to_end.benchmark_startup,
    "quiet": lambda _: static_scene.benchmark_static_scene(),
    "tracking": lambda _: stages.benchmark_tracking(),
    "identification": stages.benchmark_identification,
    "clips": end_to_end.benchmark_clips,
    "jobs": end_to_end.benchmark_jobs,
    "stills": trail_camera.benchmark_stills,
    "card": trail_camera.benchmark_mixed_card,
}


@click.command()
@click.argument("bundle_path", type=PATH)
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
def main(bundle_path: Path, names: tuple[str, ...]) -> None:
    """Compare CPU time and memory with baselines, on an idle Linux machine.

    The baselines need Debian's `motion`, `pip install --no-deps trackers supervision` and the
    `train` extra.
    """
    cv2.setNumThreads(1)
    for name in names or BENCHMARKS:
        BENCHMARKS[name](bundle_path)


main()
