"""`apetrap list`."""

import logging
from pathlib import Path

import click

from apetrap.commands.options import PATH, json_option
from apetrap.console import ErrorReporter, print_json, print_table

logger = logging.getLogger(__name__)


@click.command("list")
@click.argument("card_directory", metavar="CARD", type=PATH)
@click.option("--bodies", is_flag=True, help="With --json: include sightings without a face.")
@click.option("--files", is_flag=True, help="Show what became of each input file instead.")
@json_option
def list_tracks(card_directory: Path, bodies: bool, files: bool, as_json: bool) -> None:
    """Show the tracks stored on a card."""
    from apetrap.pipeline import summary
    from apetrap.storage.card import Card

    card, errors = Card(card_directory), ErrorReporter()
    tracks = summary.read_track_summaries(card, errors)
    rows = summary.read_file_summaries(card) if files else tracks
    if as_json:
        for row in rows:
            if files or bodies or row["subject"] == "face":
                print_json(row)
    elif rows and files:
        print_table(summary.FILE_TABLE_HEADER, list(map(summary.format_file_row, rows)))
    elif rows:
        print_table(summary.TRACK_TABLE_HEADER, list(map(summary.format_track_row, rows)))
    logger.info("\n".join(summary.format_card_summary(card, tracks)))
    errors.exit_if_any()
