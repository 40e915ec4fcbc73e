"""Options shared between the project's commands."""

import click

from apetrap.commands.options import PATH

project_option = click.option(
    "--project", "project_directory", required=True, type=PATH, help="The project's directory."
)
gallery_option = click.option(
    "--bundle", "bundle_path", type=PATH, help="The traps' bundle; review shows its faces."
)
