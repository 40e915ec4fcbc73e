"""Options shared between commands."""

from pathlib import Path

import click

from apetrap.trap.paths import CARD_DIRECTORY

# Not `exists=True`: one missing input must not stop the batch.
PATH = click.Path(path_type=Path, readable=False)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines on stdout.")
config_option = click.option("--config", type=PATH, help="A TOML settings file.")
cropped_option = click.option("--cropped", is_flag=True, help="Each image is already one face.")
card_option = click.option(
    "--card", "card_directory", default=CARD_DIRECTORY, type=PATH, show_default=True
)
