"""Chessboard detection, camera calibration and board pose."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from apetrap.arrays import Floats, Image
from apetrap.errors import InputError
from apetrap.imaging import limit_image_size
from apetrap_export.tables import read_text

_MIN_CALIBRATION_VIEWS, _MAX_CALIBRATION_VIEWS = 5, 40
_MAX_RELATIVE_FOCAL_STD = 0.03
_SEARCH_SIDE_PX = 1280
_SUBPIXEL_CRITERIA = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 30, 0.01)


class Intrinsics(NamedTuple):
    matrix: Floats
    distortion: Floats

    def compute_ray_rotation(self, point_px: tuple[float, float]) -> Rotation:
        """Return the rotation from the optical axis to the ray through `point_px`."""
        ray = cv2.undistortPoints(np.array([[point_px]]), self.matrix, self.distortion).ravel()
        return Rotation.align_vectors([[*ray, 1]], [[0, 0, 1]])[0]


class Chessboard(NamedTuple):
    """The counts are of inner corners."""

    column_count: int
    row_count: int

    def __str__(self) -> str:
        return f"{self.column_count}x{self.row_count}"

    @property
    def object_points(self) -> Floats:
        grid = np.mgrid[: self.column_count, : self.row_count, :1].T.reshape(-1, 3)
        return np.ascontiguousarray(grid, np.float32)

    @property
    def symmetries(self) -> Rotation:
        return Rotation.create_group("C4" if self.column_count == self.row_count else "C2", "Z")

    def find_corners(self, image: Image) -> Floats | None:
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        low_res = limit_image_size(grey, _SEARCH_SIDE_PX)
        flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE
        is_found, corners = cv2.findChessboardCorners(low_res, self, flags=flags)
        if not is_found:
            return None
        grid = (corners.reshape(self.row_count, -1, 2) + 0.5) * len(grey) / len(low_res) - 0.5
        if np.linalg.det([grid[0, -1] - grid[0, 0], grid[-1, 0] - grid[0, 0]]) < 0:
            grid = grid[::-1]  # OpenCV returned the corners in mirrored order
        square_px = min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))
        half_window_px = (max(round(0.35 * square_px), 2),) * 2
        points = np.ascontiguousarray(grid.reshape(-1, 1, 2), np.float32)
        refined = cv2.cornerSubPix(grey, points, half_window_px, (-1, -1), _SUBPIXEL_CRITERIA)
        return np.asarray(refined)

    def estimate_rotations(self, corner_sets: Sequence[Floats], intrinsics: Intrinsics) -> Rotation:
        poses = (cv2.solvePnP(self.object_points, corners, *intrinsics) for corners in corner_sets)
        return Rotation.from_rotvec([vector.ravel() for _, vector, _ in poses])

    def calibrate_camera(
        self, corner_sets: Sequence[Floats], size_px: tuple[int, int], source: Path
    ) -> Intrinsics:
        if len(corner_sets) < _MIN_CALIBRATION_VIEWS:
            raise InputError(
                f"{source}: {len(corner_sets)} views show a board of {self} inner corners;"
                f" calibration needs {_MIN_CALIBRATION_VIEWS}"
            )
        corner_sets = corner_sets[:: len(corner_sets) // _MAX_CALIBRATION_VIEWS + 1]
        _, matrix, distortion, _, _, deviations, _, _ = cv2.calibrateCameraExtended(
            [self.object_points] * len(corner_sets),
            corner_sets,
            size_px,
            np.eye(3),
            np.zeros(5),
            flags=cv2.CALIB_FIX_ASPECT_RATIO,
        )
        if not deviations.ravel()[:2].max() < _MAX_RELATIVE_FOCAL_STD * matrix[0, 0]:
            raise InputError(
                f"{source}: the focal length's standard error exceeds"
                f" {_MAX_RELATIVE_FOCAL_STD:.0%}; add views with the board tilted"
            )
        return Intrinsics(matrix, distortion)

    def resolve_symmetry(self, board_rotations: Rotation, head_rotations: Rotation) -> Rotation:
        """Apply to each view the symmetry that keeps the board-to-head rotation constant."""
        mountings = [
            head_rotations.inv() * board_rotations * symmetry for symmetry in self.symmetries
        ]

        def compute_angles(reference: Rotation) -> Floats:
            return np.array([(mounting * reference.inv()).magnitude() for mounting in mountings])

        # The medoid of up to 50 views is robust to outlying head estimates.
        candidates = mountings[0][:: len(board_rotations) // 50 + 1]
        medoid = min(candidates, key=lambda candidate: compute_angles(candidate).min(0).sum())
        return board_rotations * self.symmetries[compute_angles(medoid).argmin(0)]


def read_intrinsics(path: Path) -> Intrinsics:
    """Read an OpenCV calibration file."""
    keys = ("camera_matrix", "distortion_coefficients")
    try:
        storage = cv2.FileStorage(read_text(path), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        intrinsics = Intrinsics(*(storage.getNode(key).mat() for key in keys))
        intrinsics.compute_ray_rotation((0.0, 0.0))  # validates both matrices
    except (cv2.error, SystemError, ValueError) as error:
        raise InputError(f"{path}: has no valid {' and '.join(keys)}") from error
    return intrinsics
