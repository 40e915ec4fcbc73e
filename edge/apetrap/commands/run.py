"""`apetrap run`."""

import logging
import time
from pathlib import Path

import click

from apetrap.commands.options import PATH, config_option, json_option
from apetrap.errors import InputError

logger = logging.getLogger(__name__)

_NO_OUTPUT_MESSAGE = "nothing would be stored: give --bundle, --keep-unknown or both"


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--card", "card_directory", required=True, type=PATH, help="The output directory.")
@click.option("--bundle", "bundle_path", type=PATH, help="The output of `apetrap enrol`.")
@click.option("--keep-unknown", is_flag=True, help="Also store ape faces that get no name.")
@click.option(
    "--annotate",
    is_flag=False,
    flag_value="",
    metavar="[DIRECTORY]",
    help="Write a copy of each clip with boxes and names, by default into CARD/annotated.",
)
@click.option(
    "--detections",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A MegaDetector or SpeciesNet results file: skip files with no animal, and use its boxes.",
)
@click.option("--inbox", type=PATH, help="With camera: a directory with a new bundle or settings.")
@click.option(
    "--trap",
    help="With files: the camera's name, also for files done before. By default, their directory.",
)
@click.option(
    "--jobs",
    type=click.IntRange(1, 256),
    help="Worker processes. By default, one per 5 clips or bursts, up to the number of cores.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Process the files on this Dask cluster.")
@config_option
@json_option
def run(
    sources: tuple[str, ...],
    card_directory: Path,
    bundle_path: Path | None,
    keep_unknown: bool,
    annotate: str | None,
    detections: Path | None,
    inbox: Path | None,
    trap: str | None,
    jobs: int | None,
    scheduler: str | None,
    config: Path | None,
    as_json: bool,
) -> None:
    """Track and identify the apes in videos and photos, and store them on a card.

    SOURCE is a video, a photo, a directory of them, or the word camera on a Raspberry Pi. A
    repeated run skips the completed files and adds no duplicates.
    """
    if sources == ("camera",):
        from apetrap.trap.start import run_trap

        if not (bundle_path or keep_unknown or config or inbox):
            raise click.UsageError(_NO_OUTPUT_MESSAGE)
        run_trap(card_directory, bundle_path, config, inbox, keep_unknown)
        return

    from apetrap.pipeline.batch.config import BatchConfig
    from apetrap.pipeline.batch.report import BatchReport
    from apetrap.pipeline.batch.runner import run_batch
    from apetrap.settings import read_settings

    start_s, settings = time.monotonic(), read_settings(config)
    if keep_unknown:
        settings = settings.with_keep_unknown()
    if bundle_path is None and not settings.card.keep_unknown:
        raise click.UsageError(_NO_OUTPUT_MESSAGE)
    if annotate and Path(annotate).is_file():
        raise InputError(f"{annotate}: is a file, but --annotate takes a directory")
    annotations = None if annotate is None else Path(annotate or card_directory / "annotated")
    batch_config = BatchConfig(card_directory, bundle_path, settings, annotations, detections)
    report, trap = BatchReport(as_json), (trap or "").strip() or None
    run_batch(batch_config, list(map(Path, sources)), report, trap, jobs, scheduler)
    logger.info("\n".join(report.format_lines(time.monotonic() - start_s)))
    if annotations:
        logger.info("Annotated videos: %s", annotations)
    report.errors.exit_if_any()
