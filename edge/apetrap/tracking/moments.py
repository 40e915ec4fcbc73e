"""Estimate a body's position, size and slant from image moments."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from apetrap.arrays import Floats
from apetrap.boxes import Box

# Relative to the predicted box's sides.
_PRIOR_SIGMA = 0.7  # Damps outliers.
_ASSIGNMENT_SIGMA = 0.25  # Divides pixels between neighbouring bodies.
# In standard deviations of the mass.
_BOX_SIDE = 3.65
_CENTRE_OFFSET = 0.1  # The centroid of a body lies below the centre of its box.
_TABLE_STEPS_PER_PX = 4
_TABLE_RADIUS = 4096


class Observation(NamedTuple):
    box: Box
    slant_deg: float  # Major axis, clockwise from vertical, from -90 to 90.
    mass_px: float


class SampleGrid(NamedTuple):
    """An array index that selects every `stride`-th pixel of a box."""

    rows: slice
    columns: slice

    @classmethod
    def from_box(cls, box: Box, shape: tuple[int, ...], stride: int) -> "SampleGrid":
        rows, columns = box.get_slices(shape)
        return cls(slice(rows.start, rows.stop, stride), slice(columns.start, columns.stop, stride))


def compute_observation(
    energy: Floats, grid: SampleGrid, predicted_box: Box, neighbours: Sequence[Box]
) -> Observation | None:
    """Weight `energy`, from 0 to 1 at each point of `grid`, by a Gaussian at `predicted_box`."""
    weights, stride = energy.astype(np.float32), grid.rows.step
    if neighbours:
        likelihood = _get_gaussian_2d(grid, predicted_box, _ASSIGNMENT_SIGMA)
        total = likelihood + 1e-20
        for box in neighbours:
            total += _get_gaussian_2d(grid, box, _ASSIGNMENT_SIGMA)
        weights *= likelihood / total
    mass_px = cv2.sumElems(weights)[0] * stride**2
    moments = cv2.moments(weights * _get_gaussian_2d(grid, predicted_box, _PRIOR_SIGMA))
    mass = moments["m00"]
    if mass < 1e-3:
        return None
    variance_x, variance_y = moments["mu20"] / mass, moments["mu02"] / mass
    centre_row = moments["m01"] / mass - _CENTRE_OFFSET * math.sqrt(abs(variance_y))
    box = Box.from_centre(
        grid.columns.start + 0.5 + stride * moments["m10"] / mass,
        grid.rows.start + 0.5 + stride * centre_row,
        _BOX_SIDE * stride * math.sqrt(variance_x + 1 / 12) + 1,
        _BOX_SIDE * stride * math.sqrt(variance_y + 1 / 12) + 1,
    )
    slant_deg = math.degrees(math.atan2(-2 * (moments["mu11"] / mass), variance_y - variance_x)) / 2
    return Observation(box, slant_deg, mass_px)


def _get_gaussian_2d(grid: SampleGrid, box: Box, sigma: float) -> Floats:
    weights_x = _get_gaussian_1d(grid.columns, box.left, box.width, sigma)
    return _get_gaussian_1d(grid.rows, box.top, box.height, sigma)[:, None] * weights_x


def _get_gaussian_1d(indices: slice, start: float, side: float, sigma: float) -> Floats:
    offset = round(_TABLE_STEPS_PER_PX * (indices.start + 0.5 - start - side / 2))
    table = _build_gaussian_table(round(_TABLE_STEPS_PER_PX * sigma * side))
    length = _TABLE_STEPS_PER_PX * (indices.stop - indices.start)
    first = min(max(_TABLE_RADIUS + offset, 0), len(table) - length)
    return table[first : first + length : _TABLE_STEPS_PER_PX * indices.step]


@lru_cache(maxsize=256)
def _build_gaussian_table(sigma_steps: int) -> Floats:
    steps = np.arange(-_TABLE_RADIUS, _TABLE_RADIUS + 1, dtype=np.float32)
    # The exponent is clipped to avoid denormal float32 values, which are very slow.
    return np.asarray(np.exp(np.maximum(-0.5 * (steps / max(sigma_steps, 1)) ** 2, -18)))
