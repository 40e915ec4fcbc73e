"""Estimate the poses of the chessboard and the model head in images and video frames."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
from scipy.spatial.transform import Rotation

from apetrap.arrays import Floats, Image
from apetrap.boxes import Box
from apetrap.errors import ErrorHandler, InputError
from apetrap.faces.face import Crop, Face
from apetrap.faces.proposals import FaceProposer
from apetrap.files import IMAGE_SUFFIXES, VIDEO_SUFFIXES, find_files, format_path
from apetrap.parallel import map_in_threads
from apetrap.sources.images import read_image
from apetrap.sources.video import VideoReader
from apetrap.storage.output import stage_file
from apetrap_export.datasets.rotations import RotationTable, write_rotations
from apetrap_export.evaluate.pose.chessboard import Chessboard, Intrinsics, read_intrinsics
from apetrap_export.evaluate.pose.estimators import ESTIMATORS

logger = logging.getLogger(__name__)

_VIDEO_INTERVAL_S = 0.2
_SEARCH_SIDE_PX = 400
_INTRINSICS_SUFFIXES = (".json", ".xml", ".yaml", ".yml")


class View(NamedTuple):
    name: str
    still_id: str
    """The subdirectory, whose images all show one pose."""
    size_px: tuple[int, int]
    corners: Floats
    face_centre_px: tuple[float, float] | None
    head_rotations: dict[str, Floats]


def estimate_poses(
    source: Path,
    board: Chessboard,
    calibration_path: Path | None,
    table_directory: Path | None,
    on_error: ErrorHandler,
) -> tuple[RotationTable, dict[str, Rotation]]:
    """Return the board's rotations and each estimator's, and write them to `table_directory`."""
    views, intrinsics = load_views(source, board, calibration_path, on_error, FaceProposer())
    centres_px = [view.face_centre_px for view in views if view.face_centre_px]
    views = [view for view in views if view.face_centre_px]
    logger.info(f"{source}: head detected in {len(views)} of those views")
    if len(views) < 3:
        raise InputError(f"{source}: {len(views)} views show both board and face; 3 are needed")
    rays = Rotation.concatenate(list(map(intrinsics.compute_ray_rotation, centres_px)))
    estimates = {
        name: rays * Rotation.from_rotvec([view.head_rotations[name] for view in views])
        for name in ESTIMATORS
    }
    board_rotations = board.resolve_symmetry(
        board.estimate_rotations([view.corners for view in views], intrinsics), estimates["network"]
    )
    still_ids = [view.still_id for view in views]
    has_stills = len(set(still_ids)) >= 3 and "." not in still_ids
    reference = RotationTable(board_rotations, still_ids if has_stills else None)
    if table_directory:
        for name, rotations in {"board": board_rotations, **estimates}.items():
            table = reference._replace(rotations=rotations)
            with stage_file(table_directory / f"{name}.csv", "rotation table") as staged:
                write_rotations(staged, [view.name for view in views], table)
    return reference, estimates


def load_views(
    source: Path,
    board: Chessboard,
    calibration_path: Path | None,
    on_error: ErrorHandler,
    proposer: FaceProposer | None = None,
) -> tuple[list[View], Intrinsics]:
    """Return the views that show `board`, with head poses if there is a `proposer`."""
    views = _find_views(source, board, proposer, on_error)
    if calibration_path and calibration_path.suffix.lower() in _INTRINSICS_SUFFIXES:
        return views, read_intrinsics(calibration_path)
    calibration_views = views
    if calibration_path:
        calibration_views = _find_views(calibration_path, board, None, on_error)
        _require_equal_sizes([views[0], calibration_views[0]])
    corner_sets = [view.corners for view in calibration_views]
    return views, board.calibrate_camera(corner_sets, views[0].size_px, calibration_path or source)


def _find_views(
    source: Path, board: Chessboard, proposer: FaceProposer | None, on_error: ErrorHandler
) -> list[View]:
    def analyse_image(name: str, still_id: str, image: Image) -> View | None:
        if (corners := board.find_corners(image)) is None:
            return None
        view = View(name, still_id, (image.shape[1], image.shape[0]), corners, None, {})
        if proposer and (face := _find_face(image, corners, proposer)):
            crop = Crop.from_box(image, face.box, face.landmarks)
            rotations = {key: estimate(crop) for key, estimate in ESTIMATORS.items()}
            return view._replace(face_centre_px=face.box.centre, head_rotations=rotations)
        return view

    def analyse_file(path: Path) -> list[View | None]:
        still_id = format_path(path.parent.relative_to(source)) if source.is_dir() else "."
        return [analyse_image(name, still_id, image) for name, image in _read_images(path)]

    paths = find_files([source], IMAGE_SUFFIXES | VIDEO_SUFFIXES, on_error)
    results_by_file = map_in_threads(analyse_file, paths, "views", on_error)
    results = [result for _, file_results in results_by_file for result in file_results]
    views = list(filter(None, results))
    logger.info(f"{source}: board detected in {len(views)} of {len(results)} views")
    if not views:
        raise InputError(f"{source}: no {board} board detected; --board counts inner corners")
    _require_equal_sizes(views)
    return views


def _require_equal_sizes(views: Sequence[View]) -> None:
    for view in views:
        if view.size_px != views[0].size_px:
            raise InputError(
                f"{view.name}: its size {view.size_px} differs from {views[0].size_px} in"
                f" {views[0].name}; use one camera and one orientation"
            )


def _read_images(path: Path) -> Iterator[tuple[str, Image]]:
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        yield format_path(path), read_image(path)
        return
    next_time_s = 0.0
    for frame in VideoReader(path):
        if frame.time_s >= next_time_s:
            next_time_s = frame.time_s + _VIDEO_INTERVAL_S - 1e-3
            yield f"{format_path(path)}, frame {frame.index + 1}", frame.image


def _find_face(image: Image, corners: Floats, proposer: FaceProposer) -> Face | None:
    """Return the best face beside the board. The verifier is skipped: it rejects model heads."""
    board_box = Box(*cv2.boundingRect(corners))
    scale = min(_SEARCH_SIDE_PX / board_box.size, 1)
    faces = (
        proposer.refine_proposal(image, proposal)
        for proposal in proposer.search_region(image, board_box.scale_size(6), scale)
        if proposal.box.compute_overlap(board_box) < 0.3 < proposal.box.size / board_box.size
    )
    return max(filter(None, faces), key=lambda face: face.score, default=None)
