"""`apetrap status`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from apetrap.commands.options import card_option, json_option
from apetrap.console import ErrorReporter, format_count, print_json


@click.command()
@card_option
@json_option
def status(card_directory: Path, as_json: bool) -> None:
    """Show a trap's stored tracks, uptime, faults and free space."""
    from apetrap.trap.board import Board
    from apetrap.trap.status import build_report

    errors = ErrorReporter()
    report = build_report(Board(), card_directory, errors)
    if as_json:
        print_json(report)
    else:
        click.echo("\n".join(_format_report(report)))
    errors.exit_if_any()


def _format_report(report: dict[str, Any]) -> Iterator[str]:
    from apetrap.pipeline.summary import format_drop_counts

    yield f"State: {report['state']}"
    names = ", ".join(f"{name} {count}" for name, count in report["tracks"].items())
    total = format_count(sum(report["tracks"].values()), "track")
    yield f"Stored {total}" + (f": {names}" if names else "")
    if report["waiting"]:
        yield f"Waiting to be identified: {report['waiting']}"
    if report["longest_gap_s"] is not None:
        yield (
            f"Frames in this run: {report['buffered_frames']:,} waiting,"
            f" {report['shed_frames']:,} shed under overload;"
            f" longest gap {report['longest_gap_s']:.1f} s"
        )
    if report["dropped"]:
        yield format_drop_counts(report["dropped"])
    hours = report["hours"]
    outages = "".join(f", {hours[state]:.1f} h {state}" for state in hours if "fault" in state)
    yield (
        f"Effort: {report['effort_h']:.1f} h in {format_count(report['runs'], 'run')},"
        f" {report['cut_short']} cut short{outages}"
    )
    if report["clock_trusted"] is False:
        yield "Clock: NOT trusted"
    yield f"Space: {report['free_mb']:,} MB free; given up: {report['given_up']}"
    yield from (f"Problem: {fault}" for fault in report["problems"])
    yield from (f"Log: {note}" for note in report["notes"])
