"""`apetrap evaluate tracking`."""

import logging
from pathlib import Path

import click

from apetrap.commands.options import PATH, config_option, json_option
from apetrap.console import print_json, print_table
from apetrap_export.commands.options import REPORT_KIND, report_option, truth_option

logger = logging.getLogger(__name__)

_FRAME_NUMBER = click.IntRange(min=1)


@click.command("tracking")
@click.argument("source", type=PATH)
@truth_option
@click.option("--first-frame", default=1, type=_FRAME_NUMBER, help="Counted from 1.")
@click.option("--last-frame", type=_FRAME_NUMBER, help="By default, the last with a true box.")
@config_option
@report_option
@json_option
def evaluate_tracking(
    source: Path,
    truth_path: Path,
    first_frame: int,
    last_frame: int | None,
    config: Path | None,
    report_path: Path | None,
    as_json: bool,
) -> None:
    """Score body tracks against ground truth. SOURCE is a video, or MOTChallenge text."""
    from msgspec import to_builtins

    from apetrap.storage.output import check_output_file, stage_file
    from apetrap_export.evaluate.tracking import protocol, report

    check_output_file(report_path, REPORT_KIND, source, truth_path, config)
    metrics = protocol.evaluate_tracks(source, truth_path, first_frame, last_frame, config)
    if as_json:
        print_json(to_builtins(metrics))
    else:
        print_table(report.METRICS_HEADER, report.format_metrics_rows(metrics))
    if metrics.hota is None:
        # Not a dependency: trackeval requires an OpenCV wheel that overwrites the headless one.
        logger.info("For HOTA and MOTA, run: pip install --no-deps trackeval tabulate")
    if report_path:
        with stage_file(report_path, REPORT_KIND) as staged:
            report.write_metrics_report(staged, source, metrics)
