"""Find blobs in a binary mask by recursive XY cut."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2

from apetrap.arrays import Image, Integers
from apetrap.boxes import Box
from apetrap.settings import Region


class Blob(NamedTuple):
    box: Box
    mass_px: int


def get_region_box(region: Region, shape: tuple[int, ...]) -> Box:
    left, top, width, height = region
    return Box(left * shape[1], top * shape[0], width * shape[1], height * shape[0])


def find_blobs(mask: Image, region: Box, min_mass_px: float) -> list[Blob]:
    """Return the blobs in `region` of a 0/1 mask, by descending mass."""
    rows, columns = region.get_slices(mask.shape)
    blobs = _split_mask(mask[rows, columns], columns.start, rows.start, min_mass_px)
    return sorted(blobs, key=lambda blob: -blob.mass_px)


def find_runs(values: Integers, threshold: float, max_gap: int) -> list[tuple[int, int]]:
    """Return the (start, stop) intervals above `threshold`, joined across gaps up to `max_gap`."""
    runs: list[tuple[int, int]] = []
    for index in (values > threshold).nonzero()[0].tolist():
        if runs and index - runs[-1][1] <= max_gap:
            runs[-1] = runs[-1][0], index + 1
        else:
            runs.append((index, index + 1))
    return runs


def compute_projection(mask: Image, axis: int) -> Integers:
    return cv2.reduce(mask, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel()


def _split_mask(mask: Image, left: int, top: int, min_mass_px: float) -> Iterator[Blob]:
    if cv2.countNonZero(mask) < min_mass_px:
        return
    column_sums = compute_projection(mask, 0)
    for start, stop in find_runs(column_sums, 1, 1):
        if column_sums[start:stop].sum() < min_mass_px:
            continue
        strip = mask[:, start:stop]
        max_row_gap = 2 + min(stop - start, 24) // 3  # Bridges a branch in front of a body.
        for row_start, row_stop in find_runs(compute_projection(strip, 1), 0, max_row_gap):
            block = strip[row_start:row_stop]
            if block.shape == mask.shape:
                yield Blob(Box(left, top, stop, row_stop), cv2.countNonZero(block))
            else:
                yield from _split_mask(block, left + start, top + row_start, min_mass_px)
