"""Ray-cast a model ape head, optionally with a chessboard attached. Lengths are in head sizes."""

from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from apetrap.arrays import Booleans, Floats, Image
from apetrap.boxes import Box
from apetrap.faces.alignment import align_crop
from apetrap.faces.face import Crop
from apetrap.imaging import encode_jpeg
from apetrap_export.demo.render import render_foliage

# Centres and radii of the skull, muzzle, brow and ears, in head coordinates.
_ELLIPSOIDS = np.array(
    [
        [[0, -0.08, 0.05], [0.36, 0.42, 0.40]],
        [[0, 0.22, -0.22], [0.23, 0.26, 0.27]],
        [[0, -0.27, -0.24], [0.27, 0.07, 0.12]],
        [[-0.40, -0.14, 0.08], [0.11, 0.15, 0.04]],
        [[0.40, -0.14, 0.08], [0.11, 0.15, 0.04]],
    ],
    np.float32,
)
_TEXTURE_PX = 128
_FUR_START_DEPTH = 0.1
_AMBIENT_LIGHT = 0.7
_SIZE_PX, _FOCAL_PX = (480, 560), 800.0
_MAX_ROTATION_DEG = 45
_SQUARE_SIZE = 0.17
_BOARD_CENTRE = np.array([0, 1.5, 0.0])
# Near a half turn and off-axis, since the evaluation must not assume any mounting.
_BOARD_MOUNTING = Rotation.from_euler("zxy", (176, 6, -4), degrees=True)


class ModelHead:
    """Five randomly scaled ellipsoids, textured with a frontal face."""

    def __init__(self, frontal_face: Crop, rng: np.random.Generator) -> None:
        scales = np.exp(rng.normal(0, 0.06, (4, 2, 3)) + rng.normal(0, (0.02, 0.02, 0.08)))
        self._ellipsoids = (_ELLIPSOIDS * scales[[0, 1, 2, 3, 3]]).astype(np.float32)
        self._texture = align_crop(frontal_face, _TEXTURE_PX)

    def cast_rays(self, origin: Floats, rays: Floats, light: Floats) -> tuple[Image, Booleans]:
        """Return each ray's colour and the hit mask. All vectors are in head coordinates."""
        depths = np.full(rays.shape[:2], 1e3, np.float32)
        normals = np.zeros_like(rays)
        for centre, radii in self._ellipsoids:
            start, directions = (origin - centre) / radii, rays / radii
            a, half_b = np.einsum("ijk,ijk->ij", directions, directions), directions @ start
            discriminant = half_b**2 - a * (start @ start - 1)
            depth = (-half_b - np.sqrt(discriminant.clip(0))) / a
            is_nearer = (discriminant > 0) & (depth < depths)
            depths[is_nearer] = depth[is_nearer]
            normals[is_nearer] = (start + depth[is_nearer, None] * directions[is_nearer]) / radii
        points = origin + depths[..., None] * rays
        map_x, map_y = cv2.split(((points[..., :2] + 0.5) * _TEXTURE_PX).astype(np.float32))
        colours = cv2.remap(
            self._texture, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        # The texture covers only the front, so blend the back towards its darkened mean.
        fur_weight = ((points[..., 2:] - _FUR_START_DEPTH) * 8).clip(0, 0.8)
        colours = colours + fur_weight * (0.7 * np.array(cv2.mean(self._texture)[:3]) - colours)
        diffuse = (normals @ light / (np.linalg.norm(normals, axis=2) + 1e-9)).clip(0)
        shaded = colours * (_AMBIENT_LIGHT + 0.45 * diffuse[..., None])
        return shaded.clip(0, 255).astype(np.uint8), depths < 1e3


def create_camera_rays(width: int, height: int, focal_px: float) -> Floats:
    x, y = np.meshgrid(np.arange(width) - (width - 1) / 2, np.arange(height) - (height - 1) / 2)
    return np.dstack([x / focal_px, y / focal_px, np.ones_like(y)]).astype(np.float32)


def write_views(directory: Path, frontal_face: Crop, seed: int, view_count: int) -> None:
    """Write JPEGs of a head in random poses, fixed to a board with 7x7 inner corners."""
    rng = np.random.default_rng(seed)
    head, background = ModelHead(frontal_face, rng), render_foliage(_SIZE_PX, seed)
    directory.mkdir(parents=True, exist_ok=True)
    angles_deg = rng.uniform(-1, 1, (99 * view_count, 3)) * (45, 30, 15)
    rotations = Rotation.from_euler("YXZ", angles_deg, degrees=True)
    rotations = rotations[rotations.magnitude() < np.radians(_MAX_ROTATION_DEG)][:view_count]
    for index, rotation in enumerate(rotations):
        position = rng.normal((0, 0, 7), (0.15, 0.1, 0.3)) - rotation.apply(_BOARD_CENTRE * 0.6)
        image = _render_view(head, rotation.as_matrix(), position, background)
        (directory / f"{index}.jpg").write_bytes(encode_jpeg(image, 90))


def _render_view(head: ModelHead, rotation: Floats, position: Floats, background: Image) -> Image:
    camera_matrix = np.diag([_FOCAL_PX, _FOCAL_PX, 1])
    camera_matrix[:2, 2] = (np.array(_SIZE_PX) - 1) / 2
    squares = np.pad(np.indices((8, 8)).sum(0) % 2 * 200 + 25, 1, constant_values=225)
    board = cv2.merge([squares.repeat(16, 0).repeat(16, 1).astype(np.uint8)] * 3)
    board_axes = _BOARD_MOUNTING.as_matrix()[:, :2] * _SQUARE_SIZE / 16
    board_to_head = np.column_stack([board_axes, _BOARD_CENTRE - board_axes @ (79.5, 79.5)])
    homography = camera_matrix @ (rotation @ board_to_head + np.outer(position, (0, 0, 1)))
    image = cv2.warpPerspective(
        board, homography, _SIZE_PX, background.copy(), borderMode=cv2.BORDER_TRANSPARENT
    )
    x, y, depth = camera_matrix @ position
    side_px = 1.4 * _FOCAL_PX / depth
    window = Box.from_centre(x / depth, y / depth, side_px, side_px).get_slices(image.shape)
    rays = create_camera_rays(*_SIZE_PX, _FOCAL_PX)[window] @ rotation
    light = np.array([0.3, -0.5, -0.8]) @ rotation
    colours, mask = head.cast_rays(-position @ rotation, rays, light)
    image[window][mask] = colours[mask]
    return cv2.GaussianBlur(image, (3, 3), 0.6)
