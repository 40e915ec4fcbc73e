"""`apetrap detect`."""

import logging
from functools import partial
from pathlib import Path

import click

from apetrap.commands.options import PATH, json_option
from apetrap.console import ErrorReporter, format_count, print_json
from apetrap.files import IMAGE_SUFFIXES, find_files, format_path

logger = logging.getLogger(__name__)


@click.command()
@click.argument("inputs", metavar="IMAGE...", nargs=-1, required=True, type=PATH)
@json_option
def detect(inputs: tuple[Path, ...], as_json: bool) -> None:
    """Detect great apes' faces in photos. IMAGE may be a directory."""
    from apetrap.faces.detector import Detector
    from apetrap.parallel import map_in_threads
    from apetrap.pipeline.images import describe_faces

    errors, counts = ErrorReporter(), []
    paths = find_files(inputs, IMAGE_SUFFIXES, errors)
    for path, faces in map_in_threads(partial(describe_faces, Detector()), paths, "images", errors):
        counts.append(len(faces))
        if as_json:
            print_json({"path": format_path(path), "faces": faces})
        else:
            boxes = "".join(f" {list(face['box'])}" for face in faces)
            click.echo(f"{format_path(path)}: {format_count(len(faces), 'face')}{boxes}")
    logger.info("%s in %s", format_count(sum(counts), "face"), format_count(len(counts), "image"))
    errors.exit_if_any()
