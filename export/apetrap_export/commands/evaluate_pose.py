"""`apetrap evaluate pose` and `apetrap evaluate board`."""

import logging
import re
from pathlib import Path

import click

from apetrap.commands.options import PATH, json_option
from apetrap.console import ErrorReporter, print_json, print_table
from apetrap_export.commands.options import REPORT_KIND, report_option

logger = logging.getLogger(__name__)


def _parse_board_size(_context: click.Context, _option: object, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d\d?) ?[xX\N{MULTIPLICATION SIGN}] ?(\d\d?)", text.strip())
    if not match or min(map(int, match.groups())) < 3:
        raise click.BadParameter(
            f"{text!r} is not two counts of inner corners from 3 to 99, as 9x6"
        )
    return int(match[1]), int(match[2])


_board_option = click.option(
    "--board",
    "board_size",
    default="7x7",
    show_default=True,
    callback=_parse_board_size,
    help="The chessboard's inner corners.",
)
_calibration_option = click.option(
    "--calibration",
    "calibration_path",
    type=PATH,
    help="Views of the board, or an OpenCV calibration file. By default, the input images.",
)


@click.command("pose")
@click.option("--estimates", "table_paths", multiple=True, type=PATH, help="A table; repeatable.")
@click.option("--reference", "reference_path", type=PATH, help="The table of board rotations.")
@click.option("--pictures", "source", type=PATH, help="Or images or video of the head and board.")
@_board_option
@_calibration_option
@click.option("--tables", "table_directory", type=PATH, help="Output directory for --pictures.")
@report_option
@json_option
def evaluate_pose(
    table_paths: tuple[Path, ...],
    reference_path: Path | None,
    source: Path | None,
    board_size: tuple[int, int],
    calibration_path: Path | None,
    table_directory: Path | None,
    report_path: Path | None,
    as_json: bool,
) -> None:
    """Measure head-pose estimators against a reference fixed to the head at any angle.

    Tables match row for row, and have rx, ry, rz (radians); qx, qy, qz, qw; or yaw_deg,
    pitch_deg, roll_deg. With --pictures, apetrap's own estimators are measured too.
    """
    from msgspec import to_builtins

    from apetrap.storage.output import check_output_file, stage_file
    from apetrap_export.datasets.rotations import read_rotations
    from apetrap_export.evaluate.pose import report
    from apetrap_export.evaluate.pose.protocol import evaluate_estimates

    check_output_file(
        report_path, REPORT_KIND, reference_path, source, calibration_path, *table_paths
    )
    errors = ErrorReporter()
    if source and not reference_path:
        from apetrap_export.evaluate.pose.chessboard import Chessboard
        from apetrap_export.evaluate.pose.views import estimate_poses

        reference, estimates = estimate_poses(
            source, Chessboard(*board_size), calibration_path, table_directory, errors
        )
    elif reference_path and table_paths and not source:
        reference, estimates = read_rotations(reference_path), {}
    else:
        raise click.UsageError("give either --estimates with --reference, or --pictures")
    results = evaluate_estimates(reference, estimates, table_paths)
    if as_json:
        for metrics in results:
            print_json(to_builtins(metrics))
    else:
        print_table(report.HEADER, report.format_rows(results))
    if results[0].is_spread_too_low:
        logger.warning(
            "The poses vary too little for a meaningful result: a constant estimator would have"
            f" epsilon_deg={results[0].spread_deg:.1f}"
        )
    if report_path:
        with stage_file(report_path, REPORT_KIND) as staged:
            report.write_report(staged, results)
    errors.exit_if_any()


@click.command("board")
@click.argument("source", metavar="PICTURES", type=PATH)
@_board_option
@_calibration_option
@json_option
def evaluate_board(
    source: Path, board_size: tuple[int, int], calibration_path: Path | None, as_json: bool
) -> None:
    """Calibrate a camera, and print the chessboard's rotation vector in each view."""
    from apetrap_export.evaluate.pose.chessboard import Chessboard
    from apetrap_export.evaluate.pose.views import load_views

    board, errors = Chessboard(*board_size), ErrorReporter()
    views, intrinsics = load_views(source, board, calibration_path, errors)
    rotations = board.estimate_rotations([view.corners for view in views], intrinsics)
    vectors = rotations.as_rotvec().round(5).tolist()
    header = ("view", "rx", "ry", "rz")
    rows = [(view.name, *vector) for view, vector in zip(views, vectors, strict=True)]
    if as_json:
        for row in rows:
            print_json(dict(zip(header, row, strict=True)))
    else:
        print_table(header, [list(map(str, row)) for row in rows])
    (focal_px, _, centre_x), (_, _, centre_y), _ = intrinsics.matrix
    logger.info(f"Focal length {focal_px:.1f} px, centre {centre_x:.1f}, {centre_y:.1f}")
    errors.exit_if_any()
