"""Axis-aligned bounding boxes, in pixels."""

import math
from collections.abc import Iterable
from typing import NamedTuple


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @classmethod
    def from_centre(cls, x: float, y: float, width: float, height: float) -> "Box":
        return cls(x - width / 2, y - height / 2, width, height)

    @classmethod
    def from_shape(cls, image_shape: tuple[int, ...]) -> "Box":
        return cls(0, 0, image_shape[1], image_shape[0])

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def centre(self) -> tuple[float, float]:
        return self.left + self.width / 2, self.top + self.height / 2

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def size(self) -> float:
        return math.sqrt(self.area)

    def contains_point(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom

    def contains_box(self, box: "Box") -> bool:
        return self.contains_point(box.left, box.top) and self.contains_point(box.right, box.bottom)

    def scale_size(self, factor: float) -> "Box":
        """Scale width and height about the centre."""
        left, top, width, height = self
        shift = (1 - factor) / 2
        return Box(left + shift * width, top + shift * height, width * factor, height * factor)

    def scale_coordinates(self, factor: float) -> "Box":
        return Box(self.left * factor, self.top * factor, self.width * factor, self.height * factor)

    def add_margin(self, margin_px: float) -> "Box":
        left, top, width, height = self
        return Box(left - margin_px, top - margin_px, width + 2 * margin_px, height + 2 * margin_px)

    def add_offset(self, dx: float, dy: float) -> "Box":
        return Box(self.left + dx, self.top + dy, self.width, self.height)

    def get_intersection(self, box: "Box") -> "Box":
        # Hot path of the tracker: unpacking is faster than the properties.
        x1, y1, width1, height1 = self
        x2, y2, width2, height2 = box
        left, top = x1 if x1 > x2 else x2, y1 if y1 > y2 else y2
        width = min(x1 + width1, x2 + width2) - left
        height = min(y1 + height1, y2 + height2) - top
        return Box(left, top, width if width > 0 else 0, height if height > 0 else 0)

    def get_hull(self, box: "Box") -> "Box":
        left, top = min(self.left, box.left), min(self.top, box.top)
        right, bottom = max(self.right, box.right), max(self.bottom, box.bottom)
        return Box(left, top, right - left, bottom - top)

    def compute_iou(self, box: "Box") -> float:
        intersection = self.get_intersection(box).area
        return intersection / (self.area + box.area - intersection) if intersection else 0.0

    def compute_overlap(self, box: "Box") -> float:
        """Return the intersection as a fraction of the smaller box."""
        intersection = self.get_intersection(box).area
        return intersection / min(self.area, box.area) if intersection else 0.0

    def overlaps_any(self, boxes: Iterable["Box"], threshold: float) -> bool:
        return any(self.compute_overlap(box) > threshold for box in boxes)

    def round_to_pixels(self) -> tuple[int, int, int, int]:
        left, top = round(self.left), round(self.top)
        return left, top, round(self.right) - left, round(self.bottom) - top

    def get_slices(self, shape: tuple[int, ...]) -> tuple[slice, slice]:
        """Return row and column slices, clipped to `shape` and at least one pixel long."""
        top = min(max(round(self.top), 0), shape[0] - 1)
        left = min(max(round(self.left), 0), shape[1] - 1)
        bottom = min(max(round(self.bottom), top + 1), shape[0])
        right = min(max(round(self.right), left + 1), shape[1])
        return slice(top, bottom), slice(left, right)
