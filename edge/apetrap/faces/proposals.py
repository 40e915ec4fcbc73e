"""Face proposals from a small, high-recall network.

The network outputs 11 maps. Map 0 is the logit that a face is centred on a cell. Maps 1 and 2 are
log(width / 48 px) and log(height / 48 px). The others are the x and y offsets from the cell to the
face's centre and its three landmarks, in quarters of the face size.
"""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from apetrap.arrays import Floats, Image
from apetrap.boxes import Box
from apetrap.faces.face import Face
from apetrap.imaging import scale_image
from apetrap.inference import WEIGHTS_DIRECTORY, OnnxModel

MIN_SCORE = 0.3
MAP_STRIDE_PX = 8
_REFERENCE_SIZE_PX = 48.0
_INPUT_MULTIPLE_PX = 32
_MAX_FACE_PX = 128  # Per pyramid level. The network was trained on faces of 19 to 150 px.
_PYRAMID_FACTOR = 3
_OPTIMAL_FACE_PX = 64
_UPSCALED_FACE_PX = 32
_TILE_PX = 544
_PADDING_BGR = (80, 80, 80)


class FaceProposer:
    def __init__(self, model_path: Path = WEIGHTS_DIRECTORY / "finder.onnx") -> None:
        self._model = OnnxModel(model_path)

    def search_region(
        self, image: Image, region: Box | None = None, scale: float = 1.0
    ) -> list[Face]:
        """Search an image pyramid for faces from 24 px / `scale` up to the size of `region`."""
        crop, origin = _crop_region(image, region or Box.from_shape(image.shape))
        level = scale_image(crop, scale) if scale != 1 else crop
        faces: list[Face] = []
        while True:
            scales = _get_scales(crop, level)
            for face in self._search_tiles(level):
                if face.box.size < 1.15 * _MAX_FACE_PX:
                    faces.append(_transform_face(face, scales, origin))
            if min(level.shape[:2]) <= 0.8 * _MAX_FACE_PX:
                return suppress_non_maxima(faces)
            level = scale_image(level, 1 / _PYRAMID_FACTOR)

    def search_window(self, image: Image, predicted_box: Box, window_scale: float) -> list[Face]:
        """Search a square of `window_scale` face sizes, at the best resolution for landmarks."""
        size_px = predicted_box.size
        side_px = window_scale * size_px
        crop, origin = _crop_region(image, Box.from_centre(*predicted_box.centre, side_px, side_px))
        # Upscaling is limited, because the network overestimates the size of a blurred face.
        scale = min(_OPTIMAL_FACE_PX / size_px, max(_UPSCALED_FACE_PX / size_px, 1))
        level = scale_image(crop, scale)
        faces, scales = self.run_model(level, MIN_SCORE), _get_scales(crop, level)
        return suppress_non_maxima(_transform_face(face, scales, origin) for face in faces)

    def refine_proposal(self, image: Image, proposal: Face) -> Face | None:
        """Detect again in a centred window, where a false positive tends to vanish or shift."""
        for face in self.search_window(image, proposal.box, window_scale=2.5):
            if face.box.compute_iou(proposal.box) > 0.45:
                box = Box(*((a + b) / 2 for a, b in zip(face.box, proposal.box, strict=True)))
                return Face(box, (face.score + proposal.score) / 2, face.landmarks)
        return None

    def locate_landmarks(self, face_image: Image) -> Floats | None:
        height, width = face_image.shape[:2]
        scale = min(80 / math.sqrt(width * height), 160 / max(width, height))
        level = scale_image(face_image, scale)
        padded = cv2.copyMakeBorder(level, 16, 16, 16, 16, cv2.BORDER_CONSTANT, value=_PADDING_BGR)
        if not (faces := self.run_model(padded, 0.1)):
            return None
        best_face = max(faces, key=lambda face: face.score * face.box.size)
        return np.asarray((best_face.landmarks - 16) * _get_scales(face_image, level))

    def run_model(self, image: Image, min_score: float) -> list[Face]:
        dy, dx = (-side % _INPUT_MULTIPLE_PX for side in image.shape[:2])
        padded = cv2.copyMakeBorder(image, 0, dy, 0, dx, cv2.BORDER_CONSTANT, value=_PADDING_BGR)
        bounds = Box.from_shape(image.shape)
        return [
            face
            for face in decode_maps(self._model(padded[None])[0], min_score)
            if face.box.get_intersection(bounds).area > 0.25 * face.box.area
        ]

    def _search_tiles(self, image: Image) -> Iterator[Face]:
        """Search overlapping tiles, so that memory use is independent of the image size."""
        step_px = _TILE_PX - _MAX_FACE_PX
        for top in range(0, max(image.shape[0] - _MAX_FACE_PX, 1), step_px):
            for left in range(0, max(image.shape[1] - _MAX_FACE_PX, 1), step_px):
                tile = image[top : top + _TILE_PX, left : left + _TILE_PX]
                for face in self.run_model(tile, MIN_SCORE):
                    yield _transform_face(face, (1, 1), (left, top))


def suppress_non_maxima(faces: Iterable[Face]) -> list[Face]:
    """Return the best face of each overlapping set, by descending score."""
    maxima: list[Face] = []
    for face in sorted(faces, key=lambda face: -face.score):
        if all(face.box.compute_overlap(maximum.box) < 0.5 for maximum in maxima):
            maxima.append(face)
    return maxima


def encode_maps(face: Face, cells_px: Floats) -> Floats:
    """Return the training targets of maps 1 to 10, one row per cell centre in `cells_px`."""
    log_sides = np.log(np.array(face.box[2:]) / _REFERENCE_SIZE_PX)
    points = np.vstack([face.box.centre, face.landmarks])
    offsets = (points - cells_px[:, None]) / (face.box.size / 4)
    return np.hstack([np.tile(log_sides, (len(cells_px), 1)), offsets.reshape(-1, 8)])


def decode_maps(maps: Floats, min_score: float) -> list[Face]:
    """Return one face per local maximum of map 0."""
    logits, faces = maps[0], []
    is_peak = logits >= cv2.dilate(logits, np.ones((3, 3), np.uint8))
    is_peak &= logits > np.log(min_score / (1 - min_score))
    for row, column in np.argwhere(is_peak).tolist():
        # A weighted mean over 3 x 3 cells reduces jitter between frames.
        top, left = max(row - 1, 0), max(column - 1, 0)
        window = maps[:, top : row + 2, left : column + 2]
        cells = np.indices(window.shape[1:]).reshape(2, -1).T[:, ::-1] + (left, top)
        values = window.reshape(11, -1).T.astype(float)
        scores = 1 / (1 + np.exp(-values[:, 0]))
        weights = scores**2 / (scores**2).sum()
        sides = np.exp(weights @ values[:, 1:3]) * _REFERENCE_SIZE_PX
        offsets = (weights @ values[:, 3:]).reshape(4, 2) * np.sqrt(sides.prod()) / 4
        points = weights @ ((cells + 0.5) * MAP_STRIDE_PX) + offsets
        box = Box.from_centre(*points[0].tolist(), *sides.tolist())
        faces.append(Face(box, float(scores.max()), points[1:]))
    return faces


def _crop_region(image: Image, region: Box) -> tuple[Image, tuple[int, int]]:
    rows, columns = region.get_slices(image.shape)
    return image[rows, columns], (columns.start, rows.start)


def _get_scales(original: Image, resized: Image) -> tuple[float, float]:
    return original.shape[1] / resized.shape[1], original.shape[0] / resized.shape[0]


def _transform_face(face: Face, scales: tuple[float, float], origin: tuple[int, int]) -> Face:
    (left, top, width, height), (scale_x, scale_y) = face.box, scales
    box = Box(left * scale_x, top * scale_y, width * scale_x, height * scale_y)
    return Face(box.add_offset(*origin), face.score, face.landmarks * scales + origin)
