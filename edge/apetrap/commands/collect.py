"""`apetrap collect`."""

from pathlib import Path

import click

from apetrap.commands.options import PATH, card_option
from apetrap.console import ErrorReporter


@click.command()
@click.argument("output_directory", metavar="STICK", type=PATH)
@card_option
def collect(output_directory: Path, card_directory: Path) -> None:
    """Copy a trap's card to a USB stick, which Windows and macOS can read.

    The card is only read. Copying again adds what is new.
    """
    from apetrap.storage.card import Card
    from apetrap.storage.card_copy import copy_card

    errors = ErrorReporter()
    copy_card(Card(card_directory), output_directory, errors)
    errors.exit_if_any()
