"""Propose ape bodies in a still photo, where there is no background model: apes are dark."""

import cv2
import numpy as np

from apetrap.arrays import Image
from apetrap.boxes import Box
from apetrap.imaging import limit_image_size

_SIDE_PX = 96
_MAX_BRIGHTNESS = 0.6  # Relative to the image's median.
_MIN_AREA_FRACTION = 0.003
_MIN_DENSITY = 0.35
_MIN_CHANGE = 0.35  # Relative to the median, and above the flicker of sunlit foliage.
_MIN_CHANGED_FRACTION = 0.15


def create_brightness_map(image: Image) -> Image:
    """Return a small map of the brightest channel over its median, which cancels exposure."""
    brightness = limit_image_size(image, _SIDE_PX).max(axis=2).astype(np.float32)
    return np.asarray(brightness / (np.median(brightness) + 1))


def find_dark_regions(brightness: Image, reference: Image | None = None) -> list[Box]:
    """Return boxes in the pixels of `brightness`, by descending area.

    With `reference`, another photo's map, return only the regions that are darker than in it.
    """
    mask = (brightness < _MAX_BRIGHTNESS).astype(np.uint8)
    opened = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    count, labels, stats, _ = cv2.connectedComponentsWithStats(opened)
    regions = []
    for label in range(1, count):
        left, top, width, height, area = stats[label].tolist()
        if area < _MIN_AREA_FRACTION * mask.size or area < _MIN_DENSITY * width * height:
            continue
        if reference is not None:
            is_changed = (reference - brightness)[labels == label] > _MIN_CHANGE
            if is_changed.mean() < _MIN_CHANGED_FRACTION:
                continue
        regions.append(Box(left, top, width, height))
    return sorted(regions, key=lambda box: -box.area)
