"""`apetrap evaluate identity`."""

import logging
from pathlib import Path

import click

from apetrap.commands.options import PATH, cropped_option, json_option
from apetrap.console import ErrorReporter, print_json
from apetrap_export.commands.options import (
    REPORT_KIND,
    embedder_option,
    report_option,
    where_option,
)

logger = logging.getLogger(__name__)

_RECOGNISER_KINDS = ("neural", "classic")


@click.command("identity")
@click.argument("photos", type=PATH)
@cropped_option
@where_option
@click.option(
    "--split",
    "split_column",
    metavar="COLUMN",
    help="The column containing train or test. By default, every second encounter is held out.",
)
@click.option(
    "--strangers", default="", metavar="A,B", help="Individuals to exclude from the gallery."
)
@click.option(
    "--recogniser",
    "recogniser_kinds",
    multiple=True,
    type=click.Choice(_RECOGNISER_KINDS),
    default=_RECOGNISER_KINDS,
    help="By default, both.",
)
@click.option("--degraded", is_flag=True, help="Also test grey, 48 px and blurred faces.")
@embedder_option
@report_option
@json_option
def evaluate_identity(
    photos: Path,
    cropped: bool,
    where: tuple[str, ...],
    split_column: str | None,
    strangers: str,
    recogniser_kinds: tuple[str, ...],
    degraded: bool,
    embedder_path: Path | None,
    report_path: Path | None,
    as_json: bool,
) -> None:
    """Enrol part of a labelled set and identify the rest. PHOTOS is as for `enrol`."""
    from msgspec import to_builtins

    from apetrap.storage.output import check_output_file, stage_file
    from apetrap_export.enrol.neural import load_embedder
    from apetrap_export.evaluate.identity import protocol, report

    check_output_file(report_path, REPORT_KIND, photos, embedder_path)
    errors, embedder = ErrorReporter(), load_embedder(embedder_path)
    split = protocol.load_split(photos, cropped, where, split_column, strangers.split(","), errors)
    results = []
    for metrics in protocol.evaluate_recognisers(split, recogniser_kinds, embedder, degraded):
        results.append(metrics)
        if as_json:
            print_json(to_builtins(metrics))
        else:
            click.echo("\n".join(report.format_lines(metrics)) + "\n")
    warnings = protocol.get_bias_warnings(split.queries, recogniser_kinds, embedder)
    for warning in warnings:
        logger.warning(warning)
    if report_path:
        with stage_file(report_path, REPORT_KIND) as staged:
            report.write_report(staged, photos, results, warnings)
        logger.info(f"Report: {report_path}")
    errors.exit_if_any()
