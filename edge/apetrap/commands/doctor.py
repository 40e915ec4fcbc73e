"""`apetrap doctor`."""

import shutil
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from apetrap.commands.options import PATH, card_option, config_option, json_option
from apetrap.console import print_json
from apetrap.errors import InputError
from apetrap.trap.paths import BUNDLE_PATH, resolve_settings_path

if TYPE_CHECKING:
    from apetrap.arrays import Image

_CURSOR_HOME = "\x1b[H"


@click.command()
@card_option
@click.option("--bundle", "bundle_path", type=PATH, help=f"By default, {BUNDLE_PATH}.")
@click.option(
    "--picture",
    "image_path",
    default="view.jpg",
    type=PATH,
    show_default=True,
    help="Where to write the test image.",
)
@click.option("--aim", is_flag=True, help="Only show the view, in the terminal, until Ctrl-C.")
@config_option
@json_option
def doctor(
    card_directory: Path,
    bundle_path: Path | None,
    image_path: Path,
    aim: bool,
    config: Path | None,
    as_json: bool,
) -> None:
    """Check that a trap is ready to be left unattended, and time its board."""
    from apetrap.trap.board import Board
    from apetrap.trap.diagnostics import capture_image, check_settings, draw_regions, run_checks

    board, (settings, settings_result) = Board(), check_settings(resolve_settings_path(config))
    while aim:
        image = draw_regions(capture_image(board, settings), settings)
        click.echo(_CURSOR_HOME + _render_ansi_image(image), color=True)
    results, failed_checks = (
        run_checks(board, settings, card_directory, bundle_path, image_path),
        [],
    )
    for name, passed, detail in chain([settings_result], results):
        if as_json:
            print_json({"check": name, "ok": passed, "detail": detail})
        else:
            click.echo(f"{'ok' if passed else 'FAIL':<5} {name:<9} {detail}")
        if not passed:
            failed_checks.append(name)
    if failed_checks:
        raise InputError(f"the trap is not ready: {', '.join(failed_checks)}")


def _render_ansi_image(image: "Image") -> str:
    """Render two pixels per character, for a serial terminal."""
    from apetrap.imaging import scale_image

    column_count, line_count = shutil.get_terminal_size()
    scale = min(column_count / image.shape[1], 2 * (line_count - 1) / len(image))
    rgb_rows = scale_image(image, scale)[..., ::-1].tolist()
    return "\n".join(
        "".join(
            click.style("\N{UPPER HALF BLOCK}", tuple(upper), tuple(lower))
            for upper, lower in zip(*row_pair, strict=True)
        )
        for row_pair in zip(rgb_rows[::2], rgb_rows[1::2], strict=False)
    )
