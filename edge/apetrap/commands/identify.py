"""`apetrap identify`."""

import logging
from pathlib import Path

import click

from apetrap.commands.options import PATH, config_option, cropped_option, json_option
from apetrap.console import ErrorReporter, format_count, print_json
from apetrap.files import IMAGE_SUFFIXES, find_files

logger = logging.getLogger(__name__)


@click.command()
@click.argument("inputs", metavar="IMAGE...", nargs=-1, required=True, type=PATH)
@click.option("--bundle", "bundle_path", required=True, type=PATH, help="From `apetrap enrol`.")
@cropped_option
@click.option(
    "--track-by-folder", "by_directory", is_flag=True, help="Treat each directory as one track."
)
@config_option
@json_option
def identify(
    inputs: tuple[Path, ...],
    bundle_path: Path,
    cropped: bool,
    by_directory: bool,
    config: Path | None,
    as_json: bool,
) -> None:
    """Identify the apes in photos. IMAGE may be a directory."""
    from apetrap.identity.bundle import read_bundle
    from apetrap.pipeline.images import ImageIdentifier
    from apetrap.settings import read_settings

    settings, errors, is_named = read_settings(config), ErrorReporter(), []
    identifier = ImageIdentifier(read_bundle(bundle_path).recogniser, settings, cropped)
    identify_all = identifier.identify_directories if by_directory else identifier.identify_faces
    paths = find_files(inputs, IMAGE_SUFFIXES, errors)
    for answer in identify_all(paths, errors):
        is_named.append(answer.individual is not None)
        if as_json:
            print_json(answer.to_dict())
        else:
            click.echo(answer.format_text())
    total = format_count(len(is_named), "track" if by_directory else "face")
    logger.info(f"Named {sum(is_named):,} of {total}, from {format_count(len(paths), 'image')}")
    errors.exit_if_any()
