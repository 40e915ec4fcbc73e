"""`apetrap tune`."""

import logging
from pathlib import Path

import click

from apetrap.commands.options import PATH, config_option, json_option
from apetrap.console import print_json, print_table
from apetrap_export.commands.options import REPORT_KIND, report_option, truth_option

logger = logging.getLogger(__name__)


@click.command()
@click.argument("video", type=PATH)
@truth_option
@click.option(
    "--out",
    "output_path",
    default="tuned.toml",
    show_default=True,
    type=PATH,
    help="The settings file to write.",
)
@click.option(
    "--tune-frames",
    "tuning_frame_count",
    type=click.IntRange(min=1),
    help="How many initial frames to tune on. By default, half.",
)
@config_option
@report_option
@json_option
def tune(
    video: Path,
    truth_path: Path,
    output_path: Path,
    tuning_frame_count: int | None,
    config: Path | None,
    report_path: Path | None,
    as_json: bool,
) -> None:
    """Fit the tracker's settings to the start of a labelled video, and check them on the rest."""
    from apetrap.settings import read_settings
    from apetrap.storage.output import check_output_file, stage_file
    from apetrap_export.evaluate.tracking import report, tuning

    report_path = report_path or output_path.with_name(f"{output_path.stem}.sweeps.html")
    check_output_file(report_path, REPORT_KIND, video, truth_path, config)
    with stage_file(output_path, "tuned settings file", video, truth_path, config) as staged:
        result = tuning.tune_settings(read_settings(config), video, truth_path, tuning_frame_count)
        tuning.write_settings(staged, result.settings)
    if as_json:
        print_json(report.serialise_tuning_result(result))
    else:
        print_table(report.TUNING_HEADER, report.format_tuning_rows(result))
    if not result.is_improvement:
        logger.warning("Tuning did not reduce the held-out error: keep your current settings")
    with stage_file(report_path, REPORT_KIND) as staged:
        report.write_tuning_report(staged, video, result)
    logger.info(f"Settings: {output_path}\nReport: {report_path}")
